"""The forms that the one network runs in."""

import json
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import geopandas as gpd
import numpy as np
import onnx
import pyogrio
import pytest
import torch
from support import footprint, iou

import footprint_cli
from footprint_cli.core.fields import OFFSETS, SCALES
from footprint_cli.core.settings import NetworkSettings
from footprint_cli.core.tile import Tile
from footprint_cli.errors import FootprintError
from footprint_cli.model.card import EADBFFNConfig, ModelCard
from footprint_cli.model.engines import calibration, quantisation
from footprint_cli.model.engines.accelerator import Accelerator
from footprint_cli.model.engines.openvino_runtime import core
from footprint_cli.model.engines.torch_engine import TorchEngine
from footprint_cli.model.networks.ea_dbffn import EADBFFN
from footprint_cli.model.predictor import NetworkPredictor
from footprint_cli.model.storage import load_model, save_model
from footprint_cli.model.tta import averaged_over_views

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


@pytest.fixture(scope="module")
def picture(town):
    return np.ascontiguousarray(town.pixels[:256, :320])


@pytest.fixture(scope="module")
def expected(picture):
    with torch.no_grad():
        logits, frame = load_model("default")[0](torch.from_numpy(picture)[None])
    return torch.cat([logits.sigmoid(), frame], dim=1)[0].permute(1, 2, 0).numpy() * SCALES + OFFSETS


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    path = tmp_path_factory.mktemp("export") / "model.onnx"
    assert not footprint("export", "default", "-o", path).stderr
    return path


@pytest.mark.parametrize(
    ("device", "precision", "mean_error"),
    [
        ("cpu", "float32", 0.3),
        ("cpu", "auto", 1.5),
        pytest.param("cuda:0,cuda:0", "auto", 0.4, marks=needs_cuda),
        pytest.param("cuda", "float32", 0.3, marks=needs_cuda),
    ],
)
def test_the_predictor_agrees_with_the_plain_network(picture, expected, device, precision, mean_error):
    predictor = NetworkPredictor(NetworkSettings(device=device, precision=precision))
    for fields in predictor([Tile(picture, np.ones(picture.shape[:2], bool))] * 2):
        assert abs(fields.data - expected).mean() < mean_error


def test_the_cpus_cells_are_spread_over_the_right_pixels(picture, expected):
    (fields,) = NetworkPredictor(NetworkSettings(device="cpu", precision="float32"))([Tile.all_valid(picture)])
    assert abs(fields.data - expected).max() < 1.5


def test_a_model_of_the_papers_shape_runs_on_the_cpu(picture, tmp_path, monkeypatch):
    # The usual six towns take such a network half a minute.
    monkeypatch.setattr("footprint_cli.model.engines.calibration.calibration_images", lambda _: [picture] * 2)
    torch.manual_seed(0)
    card = ModelCard(EADBFFNConfig("resnet18", "unet", 64), 0.3)
    save_model(tmp_path / "m", EADBFFN(card), card)
    (fields,) = NetworkPredictor(NetworkSettings(str(tmp_path / "m"), "cpu"))([Tile(picture, picture[..., 0] > 0)])
    assert (
        abs(TorchEngine(load_model(tmp_path / "m")[0], "cpu", True)([picture])[0] - fields.data.astype(int)).max() <= 2
    )


def test_the_engine_that_validation_uses_agrees_too(picture, expected):
    assert abs(TorchEngine(load_model("default")[0], "cpu")([picture])[0] - expected).mean() < 1.5


def test_the_export_is_plain_onnx_of_any_size_with_its_card(exported, picture, expected):
    model = onnx.load(exported)
    onnx.checker.check_model(model, full_check=True)
    assert {node.domain for node in model.graph.node} == {""}
    assert json.loads({entry.key: entry.value for entry in model.metadata_props}["model"])["resolution"] == 0.3
    assert b"footprint_cli" not in exported.read_bytes()
    compiled = core.compile_model(exported, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    assert abs(compiled({"pixels": np.stack([picture] * 3)})["fields"] - expected).max() < 0.6


@pytest.mark.parametrize(
    ("arguments", "code", "cause"), [("default -o m.pt", 2, ".onnx"), ("absent -o m.onnx", 1, "does not exist")]
)
def test_a_wrong_export_gets_one_line(tmp_path, arguments, code, cause):
    assert cause in footprint("export", *arguments.split(), cwd=tmp_path, code=code).stderr


def test_ranges_that_do_not_fit_the_imagery_are_noticed(exported, picture):
    exact = core.read_model(exported)
    assert quantisation.agree(exact, quantisation.quantised(exact, [picture]), [picture])
    assert not quantisation.agree(exact, quantisation.quantised(exact, [np.full_like(picture, 120)]), [picture])


def test_a_model_that_int8_would_harm_is_recorded_as_float32_on_every_run(
    exported, picture, tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr("footprint_cli.model.engines.onnx_export.as_onnx", lambda *_, **__: exported.read_bytes())
    monkeypatch.setattr(calibration, "SIDE", 128)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr("footprint_cli.model.engines.cpu_cache.SHIPPED", tmp_path)
    monkeypatch.setattr(quantisation, "agree", lambda *_: False)
    for name in ("first.gpkg", "second.gpkg"):
        footprint_cli.infer(picture, tmp_path / name, res=0.3, device="cpu")
        assert '"precision": "float32"' in pyogrio.read_info(tmp_path / name)["layer_metadata"]["DESCRIPTION"]
    assert caplog.text.count("runs in float32") == 2


def test_int8_gives_the_same_buildings_on_a_cpu_with_only_avx2(town_files, tmp_path):
    footprint_cli.infer(town_files[0], tmp_path / "own.gpkg", device="cpu")
    limited = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}
    footprint("infer", town_files[0], "-o", tmp_path / "avx2.gpkg", "--device", "cpu", env=limited)
    assert iou(*(gpd.read_file(tmp_path / name).geometry for name in ("own.gpkg", "avx2.gpkg"))) > 0.995


def test_even_the_first_run_on_the_cpu_loads_neither_torch_nor_telemetry(town_files, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    script = "import sys, footprint_cli; footprint_cli.infer(*sys.argv[1:], device='cpu'); print(*sys.modules)"
    command = [sys.executable, "-c", script, town_files[0], tmp_path / "out.gpkg"]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert "openvino" in loaded and "torch" not in loaded
    assert not [name for name in loaded if "telemetry" in name or "ovc" in name]


def test_a_signal_after_several_models_have_come_and_gone_is_handled():
    script = """
import gc, signal, numpy as np
from footprint_cli.model.predictor import NetworkPredictor, NetworkSettings, Tile
signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background jobs ignore it.
predictors = [NetworkPredictor(NetworkSettings(device="cpu")) for _ in range(2)]
[predictor([Tile.blank((32, 32))]) for predictor in predictors]
while predictors:
    del predictors[0]
    gc.collect()
signal.raise_signal(signal.SIGINT)
"""
    assert "KeyboardInterrupt" in subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr


def small_card(most_tiles, sizes, padded_size=0):
    def network(pixels):
        sizes.append(len(pixels))
        if len(pixels) > most_tiles:
            raise torch.OutOfMemoryError
        return pixels + 1

    return Accelerator(network, torch.device("cpu"), 1, padded_size)


def test_batches_shrink_after_an_out_of_memory_error_and_stay_small():
    sizes, pictures = [], [np.full((8, 8, 3), value, np.uint8) for value in range(9)]
    card = small_card(3, sizes)
    assert [result[0, 0, 0] for result in card(pictures) + card(pictures[:3])] == [*range(1, 10), 1, 2, 3]
    assert sizes == [9, 4, 2, 2, 2, 2, 1, 2, 1]
    with pytest.raises(FootprintError, match="--tile-size"):
        small_card(0, [])(pictures)


def test_padded_batches_have_one_size_which_shrinks_to_fit():
    sizes, pictures = [], [np.full((8, 8, 3), value, np.uint8) for value in range(3)]
    card = small_card(2, sizes, padded_size=4)
    assert [result[0, 0, 0] for result in card(pictures[2:]) + card(pictures)] == [3, 1, 2, 3]
    assert sizes == [4, 2, 2, 2]


def test_several_devices_share_the_batches(picture, monkeypatch):
    together, used = threading.Barrier(4, timeout=20), []

    def predict(self, batch):
        used.append(self)
        together.wait()
        return batch

    monkeypatch.setattr("footprint_cli.model.engines.torch_engine.choose_devices", lambda _: [torch.device("cpu")] * 2)
    monkeypatch.setattr(Accelerator, "__call__", predict)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(TorchEngine(load_model("default")[0], "two", batch_size=1), [[picture]] * 8))
    assert [used.count(device) for device in set(used)] == [4, 4]


def test_eight_views_turn_the_field_back():
    def follows_the_slope(pictures):
        """Turns with its input, so each view gives the same answer. Its frame is not right-angled, so c2 counts."""
        down, across = np.gradient(np.array(pictures, float), axis=(1, 2))
        u, v = np.moveaxis((across + 1j * down)[..., :2] / 400, -1, 0)
        c0, c2 = u**2 * v**2, -(u**2) - v**2
        frame = np.stack([c0.real, c0.imag, c2.real, c2.imag], axis=-1)
        return np.concatenate([np.array(pictures)[..., :2], np.rint(frame * 63.5) + 128], axis=-1).astype(np.uint8)

    pictures = list(np.random.default_rng(0).integers(0, 255, (2, 9, 13, 3), np.uint8))
    assert np.ptp(follows_the_slope(pictures), axis=(0, 1, 2)).min() > 4
    assert np.array_equal(averaged_over_views(follows_the_slope, pictures), follows_the_slope(pictures))


@pytest.mark.parametrize("bands", [1, 4])
def test_the_views_of_one_tile_run_at_once(bands):
    together = threading.Barrier(4, timeout=20)

    def first_band(pictures):
        assert pictures[0].shape[2] == bands
        together.wait()
        return [one[..., :1].repeat(6, axis=2) for one in pictures]

    picture = np.random.default_rng(0).integers(0, 255, (9, 13, bands), np.uint8)
    assert np.array_equal(averaged_over_views(first_band, [picture], threads=4)[0][..., 0], picture[..., 0])


def test_with_eight_views_a_turned_tile_gives_the_turned_prediction(town):
    predictor, valid = NetworkPredictor(NetworkSettings(tta=True)), np.ones((96, 96), bool)
    upright, turned = (
        predictor([Tile(np.rot90(town.pixels[200:296, 200:296], turns), valid)])[0].data for turns in (0, 1)
    )
    assert abs(np.rot90(upright)[..., :4].astype(int) - turned[..., :4]).max() <= 1
