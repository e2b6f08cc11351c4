"""Models, checkpoints and caches that are damaged, and networks whose output is not a number."""

import json
import os
import resource
import subprocess
import sys

import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from support import CHECKOUT, footprint, sorted_wkb, write_raster

import footprint_cli
from footprint_cli.errors import FootprintError
from footprint_cli.model.card import EADBFFNConfig, ModelCard
from footprint_cli.model.engines import cpu_cache
from footprint_cli.model.engines.openvino_runtime import core, openvino, operations
from footprint_cli.model.engines.torch_engine import TorchEngine
from footprint_cli.model.model_file import BUNDLED_MODEL, read_card, read_header
from footprint_cli.model.networks.ea_dbffn import EADBFFN
from footprint_cli.model.storage import load_model, save_model, write_tensors
from footprint_cli.roof_faces.graph_faces import GraphFaces

ROOF_MODEL = CHECKOUT / "models/roofs.safetensors"


@pytest.fixture(scope="module")
def image(town, tmp_path_factory):
    return write_raster(tmp_path_factory.mktemp("image") / "image.tif", town.pixels[:192, :192].transpose(2, 0, 1))


def blank(path, share, count):
    data = bytearray(path.read_bytes())
    start = int(share * len(data))
    data[start : start + count] = bytes(len(data[start : start + count]))
    path.write_bytes(data)


def as_released(path, tensors=None, card=None, source=BUNDLED_MODEL):
    """A model as the first release wrote it, without a checksum."""
    card = card or safe_open(source, "pt").metadata()["model"]
    save_file(tensors or load_file(source), path, {"footprint_model_format": "2", "model": card})
    return path


def test_one_changed_bit_is_refused_by_every_command(image, tmp_path):
    save_model(model := tmp_path / "m.safetensors", *load_model("default"))
    assert read_card(model) == read_card("default")
    data = bytearray(model.read_bytes())
    data[len(data) // 2] ^= 1
    model.write_bytes(data)
    for command in (
        ["infer", image, "--model", model, "-o", "a.gpkg"],
        ["info", model],
        ["export", model, "-o", "a.onnx"],
    ):
        message = footprint(*command, cwd=tmp_path, code=1).stderr
        assert "do not match their checksum" in message and len(message.splitlines()) == 1
    assert list(tmp_path.iterdir()) == [model]


def test_a_checkpoint_has_a_checksum_too(tmp_path):
    write_tensors(tmp_path / "c", {"a": torch.ones(999)}, "checkpoint", 2, {"step": 3})
    assert read_header(tmp_path / "c", "checkpoint", 2, dict) == {"step": 3}
    blank(tmp_path / "c", 0.9, 8)
    with pytest.raises(FootprintError, match=r"checksum\. Delete it"):
        read_header(tmp_path / "c", "checkpoint", 2, dict)


@pytest.mark.parametrize("source", [BUNDLED_MODEL, ROOF_MODEL])
@pytest.mark.parametrize(("share", "count"), [(0.5, 10**9), (0.3, 65536), (0.8, 8192)])
def test_a_released_model_opens_whole_but_not_blanked(source, share, count, tmp_path):
    load_model(model := as_released(tmp_path / "m", source=source))
    blank(model, share, count)
    with pytest.raises(FootprintError, match="is blank"):
        load_model(model)


def test_a_released_model_may_hold_the_zeros_that_it_started_with(tmp_path):
    card = ModelCard(EADBFFNConfig("resnet18", context="dinov2-small"), 0.3)
    save_model(tmp_path / "new", EADBFFN(card), card)
    assert any(not tensor.any() and tensor.ndim > 1 for tensor in load_file(tmp_path / "new").values())
    assert load_model(as_released(tmp_path / "old", source=tmp_path / "new"))[1] == card


@pytest.mark.parametrize(
    ("name", "value", "cause"), [("conv1.weight", np.nan, "not numbers"), ("bn1.running_var", -1, "not a number")]
)
def test_a_model_that_gives_nan_ends_the_run(name, value, cause, image, tmp_path):
    tensors = load_file(BUNDLED_MODEL)
    tensors[f"encoder.{name}"].view(-1)[0] = value
    with pytest.raises(FootprintError, match=cause):
        footprint_cli.infer(image, tmp_path / "a.gpkg", model=as_released(tmp_path / "m", tensors), device="cpu")
    assert not (tmp_path / "a.gpkg").exists()


def overflowing(network):
    """Its first layer's output grows past float16's range and shrinks back, which is exact in float32."""
    layer = next(module for module in network.modules() if isinstance(module, torch.nn.Conv2d))
    layer.register_forward_hook(lambda _, __, output: output * 2.0**10 * 2.0**10 / 2.0**10 / 2.0**10)
    return network


def test_an_overflow_in_float16_is_run_again_in_float32(town, monkeypatch, caplog):
    monkeypatch.setattr("footprint_cli.model.engines.torch_engine.fastest_precision", lambda _: torch.float16)
    network, pictures = load_model("default")[0], [np.ascontiguousarray(town.pixels[96:160, 96:160])]
    expected = TorchEngine(network, "cpu", True)(pictures)
    assert abs(TorchEngine(network, "cpu")(pictures)[0].astype(int) - expected[0]).mean() < 1 and not caplog.text
    engine = TorchEngine(overflowing(network), "cpu")
    assert np.array_equal(engine(pictures), expected) and np.array_equal(engine(pictures), expected)
    assert caplog.text.count("goes on in float32") == 1
    network.encoder.bn1.running_var[0] = -1
    with pytest.raises(FootprintError, match="not a number"):
        TorchEngine(network, "cpu")(pictures)


def test_the_roof_model_falls_back_to_float32_too(town, monkeypatch, caplog):
    monkeypatch.setattr("footprint_cli.roof_faces.graph_faces.fastest_precision", lambda _: torch.float16)
    network, pictures = load_model(ROOF_MODEL)[0], [np.ascontiguousarray(town.pixels[96:160, 96:160])]
    (expected,) = GraphFaces(network, "cpu", 1, True)(pictures)
    (found,) = GraphFaces(overflowing(network), "cpu", 1)(pictures)
    assert sorted_wkb(found.polygons) == sorted_wkb(expected.polygons) and "goes on in float32" in caplog.text


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"architecture": {"arch": "ea-dbffn", "width": 10**6}}, "<= 1024"),
        ({"architecture": {"arch": "ea-dbffn", "width": -1}}, "width"),
        ({"architecture": {"arch": "polyroof", "widths": [2000] * 5}}, "at most 4096"),
        ({"architecture": {"arch": "polyroof", "graph_layers": 10**9}}, "<= 64"),
        ({"roof_size": 1 << 20}, "up to 2048"),
        ({"roof_size": 100}, "multiple of 16"),
        ({"resolution": 0}, "resolution"),
        ({"bands": ["red"] * 99}, "bands"),
        ({"mean": [1]}, "one mean"),
        ({"std": [0, 0, 0]}, "std"),
        ({"other": "NESTED"}, "damaged"),
    ],
)
def test_a_card_past_its_limits_is_refused(change, cause, tmp_path):
    card = json.dumps({"architecture": {"arch": "ea-dbffn"}, "resolution": 0.3} | change)
    model = as_released(tmp_path / "m", {"a": torch.ones(1)}, card.replace('"NESTED"', "[" * 99999 + "]" * 99999))
    with pytest.raises(FootprintError, match=cause):
        footprint_cli.export(model, tmp_path / "m.onnx")


def adder():
    values = operations.parameter([9999], np.float32)
    return openvino.Model([operations.add(values, np.arange(9999, dtype=np.float32))], [values])


@pytest.mark.parametrize("share", [0, 0.02, 0.5, 0.999])
def test_a_damaged_cpu_cache_is_rebuilt_once(share, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    cpu_cache.cached_model("name", adder)
    (file,) = (tmp_path / "footprint").iterdir()
    blank(file, share, 64)
    for derive in (adder, lambda: pytest.fail("It was derived again.")):
        model = cpu_cache.cached_model("name", derive)
        compiled = core.compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
        assert np.array_equal(compiled(np.zeros(9999, np.float32))[0], np.arange(9999))


def test_a_full_cpu_cache_stores_nothing_and_stops_nothing(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (39_000, limits[1]))
    try:
        model = cpu_cache.cached_model("name", adder)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert model.inputs and "Cannot write in" in caplog.text and not list((tmp_path / "footprint").iterdir())


KERNEL = """
import resource
from pathlib import Path
from footprint_cli.util.jit import kernel

def double(number):
    return 2 * number

def run():
    compiled = kernel(double)
    assert compiled(21) == 42
    print("loaded" if compiled.dispatcher.stats.cache_hits else "compiled")

run()
run()
(file,) = Path("cache").iterdir()
for damage in (lambda _: b"", lambda data: data[:30], lambda data: data[:900] + bytes(200) + data[1100:]):
    file.write_bytes(damage(file.read_bytes()))
    run()
    run()
file.unlink()
resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10))
run()
"""


def test_damaged_machine_code_is_compiled_anew_and_a_full_folder_stops_nothing(tmp_path):
    (tmp_path / "script.py").write_text(KERNEL)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    done = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.stdout.split() == ["compiled", "loaded"] * 4 + ["compiled"], done.stderr
    assert "NUMBA_CACHE_DIR" in done.stderr
