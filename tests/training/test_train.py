import csv
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import geopandas as gpd
import numpy as np
import pytest
import torch
from msgspec.structs import replace
from safetensors import safe_open
from safetensors.torch import load, save
from support import CHECKOUT, COMMAND, exact_maps, footprint, free_port, write_raster
from windows_rules import windows_rules

import footprint_cli
from footprint_cli.core.confidence import ConfidenceModel
from footprint_cli.errors import FootprintError
from footprint_cli.model.model_file import BUNDLED_MODEL, copy_with_card, read_card
from footprint_cli.model.storage import load_model
from footprint_cli.training.muon import orthogonalised
from footprint_cli.training.presets import build_recipe, read_recipe

TINY = {
    "architecture": {"encoder": "resnet18", "width": 8},
    "imagenet": False,
    "epochs": 3,
    "steps_per_epoch": 2,
    "batch_size": 2,
    "crop_size": 64,
}
QUICK = ["--no-imagenet", "--epochs", 1, "--steps-per-epoch", 2, "--batch-size", 2, "--crop-size", 64]


@pytest.fixture(autouse=True)
def without_curves(monkeypatch):
    """They take longer to draw than a tiny epoch does to train. The runs of the command line draw them."""
    monkeypatch.setattr("footprint_cli.training.loop.plot_curves", lambda *_: None)


def scene(files):
    return {"train": [{"dataset": "scene", "image": str(files[0]), "labels": str(files[1])}]}


def test_a_recipe_trains_a_model_that_learns_and_that_infer_takes(tmp_path, town_files, unprepared):
    (tmp_path / "recipe.toml").write_text(
        """
        train = [{ dataset = "towns", count = 3 }]
        validation = [{ dataset = "towns", count = 1, first_seed = 5, name = "other town" }]
        imagenet = false
        epochs = 2
        steps_per_epoch = 50
        batch_size = 4
        crop_size = 64
        learning_rate = 4e-3
        [architecture]
        encoder = "resnet18"
        """
    )
    done = footprint("train", "--recipe", "recipe.toml", "--json", cwd=tmp_path)
    with (tmp_path / "model.log.csv").open() as file:
        log = list(csv.DictReader(file))
    assert [row["step"] for row in log] == ["50", "100"] and float(log[1]["interior"]) < float(log[0]["interior"]) < 1
    summary, card = json.loads(done.stdout), load_model(tmp_path / "model.safetensors")[1]
    assert summary["figures"] == card.figures and card.figures["other town"]["iou"] > 0.45
    written = ["model.curves.png", "model.log.csv", "model.safetensors", "model.samples.png", "recipe.toml"]
    assert sorted(file.name for file in tmp_path.iterdir()) == written
    assert footprint_cli.infer(town_files[0], tmp_path / "out.gpkg", model=tmp_path / "model.safetensors").buildings


def test_a_folder_of_masks_with_the_ablation_switches(tmp_path, town):
    for folder in ("images", "gt"):
        (tmp_path / "data" / folder).mkdir(parents=True)
    write_raster(tmp_path / "data/images/a.tif", town.pixels.transpose(2, 0, 1))
    assert "a.tif has no label" in footprint("train", "--dataset", "folder", *QUICK, cwd=tmp_path, code=1).stderr
    write_raster(tmp_path / "data/gt/a.tif", (exact_maps(town.polygons, town.grid.shape)[0] > 0.5).astype(np.uint8))
    footprint("train", "--dataset", "folder", "--no-mask-branch", "--no-guidance", *QUICK, cwd=tmp_path)
    architecture = load_model(tmp_path / "model.safetensors")[1].architecture
    assert (architecture.mask_branch, architecture.edge_branch, architecture.guidance) == (False, True, False)


def as_format_2(checkpoint):
    header = json.loads(safe_open(checkpoint, "pt").metadata()["checkpoint"])
    recipe = header["recipe"]
    del header["data"], recipe["store_teacher"], recipe["pseudo_labels"]
    for key in ("fill", "shaded_slopes", "cast_shadows", "clouds", "infrared", "swapped"):
        del recipe["augmentation"][key]
    del recipe["targets"]["ridge_weight"]
    metadata = {"footprint_checkpoint_format": "2", "checkpoint": json.dumps(header)}
    checkpoint.write_bytes(save(load(checkpoint.read_bytes()), metadata))


def stop_at(step):
    def interrupt(stage, done, total):
        if (stage, done) == step:
            raise KeyboardInterrupt

    return interrupt


def stopped(recipe, output, step=("Training", 3), **options):
    with pytest.raises(KeyboardInterrupt):
        footprint_cli.train(recipe, output, progress=stop_at(step), **options)


def steps_taken(recipe, output, **options):
    steps = []
    footprint_cli.train(recipe, output, progress=lambda stage, done, _: steps.append((stage, done)), **options)
    return [done for stage, done in steps if stage == "Training"]


@pytest.mark.parametrize(
    "settings",
    [
        {"optimiser": "adam"},
        {"teacher": "default", "augmentation": {"blend": 0.5}},
        {"teacher": "default", "store_teacher": True, "keep": "mean", "pseudo_labels": {"scales": [1]}},
    ],
)
def test_a_resumed_run_ends_with_the_weights_of_an_unbroken_one(tmp_path, town_files, settings):
    recipe = build_recipe("compact", TINY, scene(town_files), settings)
    footprint_cli.train(recipe, tmp_path / "unbroken")
    stopped(recipe, tmp_path / "broken")
    with pytest.raises(FootprintError, match=r"other settings \(seed\)"):
        footprint_cli.train(
            build_recipe("compact", TINY, scene(town_files), settings, {"seed": 1}), tmp_path / "broken"
        )
    if "teacher" not in settings:
        as_format_2(tmp_path / "broken.work/checkpoint.safetensors")
    with windows_rules():
        assert steps_taken(recipe, tmp_path / "broken") == [3, 4, 5, 6]
    weights = [load_model(tmp_path / name)[0].state_dict() for name in ("broken", "unbroken")]
    torch.testing.assert_close(*weights, atol=0, rtol=0)
    assert not (tmp_path / "broken.work").exists()
    with pytest.raises(FootprintError, match="--overwrite"):
        footprint_cli.train(recipe, tmp_path / "broken")


def test_a_checkpoint_goes_on_only_with_its_own_data_and_then_also_with_overwrite(tmp_path, town_files):
    for root in ("a", "b"):
        (tmp_path / root).mkdir()
        for file in town_files:
            shutil.copy(file, tmp_path / root)
    recipe = build_recipe("compact", TINY, scene([file.name for file in town_files]))
    output, first, second = tmp_path / "model", {"root": tmp_path / "a"}, {"root": tmp_path / "b"}
    stopped(recipe, output, **first, overwrite=True)
    with pytest.raises(FootprintError, match="other data"):
        footprint_cli.train(recipe, output, **second)
    assert steps_taken(recipe, output, **first, overwrite=True) == [3, 4, 5, 6]

    stopped(recipe, output, **first, overwrite=True)
    stopped(recipe, output, ("Preparing", 1), **second, overwrite=True)
    assert not (tmp_path / "model.work/checkpoint.safetensors").exists()
    assert steps_taken(recipe, output, **second, overwrite=True) == [1, 2, 3, 4, 5, 6]


def test_keep_mean_saves_the_mean_of_the_start_and_each_epoch(tmp_path, town_files):
    one_epoch = {"start_from": "default", "epochs": 1, "steps_per_epoch": 2, "batch_size": 1, "crop_size": 64}
    for keep in ("last", "mean"):
        settings = one_epoch | {"keep": keep, "learning_rate": 0.01}
        footprint_cli.train(build_recipe("compact", scene(town_files), settings), tmp_path / keep)
    start, last, mean = (
        load_model(model)[0].encoder.bn1.bias for model in ("default", tmp_path / "last", tmp_path / "mean")
    )
    assert (last - start).abs().max() > 1e-3
    torch.testing.assert_close(mean, (start + last) / 2)


def test_no_input_is_taken_as_the_output(tmp_path, town_files):
    mine = Path(shutil.copy(BUNDLED_MODEL, tmp_path / "mine.safetensors"))
    for output, changes in ((town_files[0], {}), (town_files[1], {}), (mine, {"teacher": str(mine)})):
        with pytest.raises(FootprintError, match="also an input"):
            footprint_cli.train(build_recipe("compact", TINY, scene(town_files), changes), output, overwrite=True)


def test_a_run_that_is_killed_resumes(tmp_path, town_files):
    arguments = ["train", "--image", town_files[0], "--labels", town_files[1], *QUICK, "--epochs", 3]
    with subprocess.Popen([COMMAND, *map(str, arguments)], cwd=tmp_path, stderr=subprocess.PIPE, text=True) as run:
        next(line for line in run.stderr if line.startswith("Epoch 2"))
        run.kill()
    done = footprint(*arguments, cwd=tmp_path)
    assert "Resuming from step" in done.stderr and "Epoch 1 " not in done.stderr and "after 6 steps" in done.stdout
    assert [line.split(",")[0] for line in (tmp_path / "model.log.csv").read_text().splitlines()] == [
        "epoch",
        "1",
        "2",
        "3",
    ]


def test_fine_tuning_starts_from_the_bundled_model_and_never_keeps_a_worse_one(tmp_path, town_files):
    own = ["--image", town_files[0], "--labels", town_files[1], "--from", "default", "-o", "mine.safetensors"]
    footprint("train", *own, *QUICK, "--steps-per-epoch", 4, "--learning-rate", 0.05, cwd=tmp_path)
    (tuned, card), (bundled, bundled_card) = load_model(tmp_path / "mine.safetensors"), load_model("default")
    assert (card.training_steps, card.credits, card.licence) == (0, bundled_card.credits, "CC BY 4.0")
    assert card.figures["the held-out strip"]["iou"] > 0.9
    torch.testing.assert_close(tuned.state_dict(), bundled.state_dict())


def test_training_fits_the_confidence_anew(tmp_path):
    earlier = ConfidenceModel(-6.0, {})
    copy_with_card(BUNDLED_MODEL, tmp_path / "start", replace(read_card("default"), confidence=earlier))
    towns = {"train": [{"dataset": "towns", "count": 1}], "validation": [{"dataset": "towns", "count": 1}]}
    steps = {"epochs": 1, "steps_per_epoch": 1, "batch_size": 2, "crop_size": 64, "keep": "last"}
    recipe = build_recipe("compact", towns, steps, {"start_from": str(tmp_path / "start")})
    footprint_cli.train(recipe, tmp_path / "tuned", device="cpu")
    fitted = read_card(tmp_path / "tuned").confidence
    assert fitted.outlines >= 30 and fitted.intercept != earlier.intercept


def test_a_student_learns_from_its_teacher_alone(tmp_path):
    (tmp_path / "data.toml").write_text(
        """
        train = [{ dataset = "towns", count = 3 }]
        validation = [{ dataset = "towns", count = 1, first_seed = 5, name = "town" }]
        architecture = { encoder = "resnet18" }
        """
    )
    (tmp_path / "no-labels.toml").write_text("losses = { interior = 0, edge = 0, align = 0, align90 = 0 }")
    recipes, longer = (
        ["--recipe", "data.toml", "--recipe", "no-labels.toml"],
        ["--steps-per-epoch", 80, "--batch-size", 4],
    )
    done = footprint(
        "train", *recipes, "--teacher", "default", *QUICK, *longer, "--learning-rate", 6e-3, "--json", cwd=tmp_path
    )
    assert json.loads(done.stdout)["figures"]["town"]["iou"] > 0.45


@pytest.mark.parametrize(
    ("settings", "cause"),
    [({"teacher": "default", "resolution": 0.5}, "resolution"), ({"augmentation": {"blend": 0.5}}, "need a teacher")],
)
def test_teaching_that_cannot_work_is_refused(tmp_path, town_files, settings, cause):
    with pytest.raises(FootprintError, match=cause):
        footprint_cli.train(build_recipe("compact", TINY, scene(town_files), settings), tmp_path / "m")


@pytest.mark.parametrize("stage", sorted(CHECKOUT.glob("models/*/*.toml")), ids=lambda path: path.stem)
def test_the_bundled_models_recipes_are_valid(stage):
    recipe = build_recipe("compact", read_recipe(stage.parents[1] / "buildings.toml"), read_recipe(stage))
    assert recipe.train and not any(part in repr(recipe.train) for part in ("/val", "unseen"))


def test_muon_steps_are_nearly_orthogonal_and_point_downhill():
    gradients = torch.randn(3, 32, 288, generator=torch.Generator().manual_seed(0)) * torch.logspace(-1, 1, 32)[:, None]
    steps = orthogonalised(gradients)
    assert 0.6 < torch.linalg.svdvals(steps).min() <= torch.linalg.svdvals(steps).max() < 1.25
    assert ((steps * gradients).sum(dim=2) > 0).all()


def test_a_time_budget_runs_the_whole_schedule_in_fewer_steps(tmp_path, town_files, monkeypatch):
    clock = [0.0]
    monkeypatch.setattr("footprint_cli.training.run.time", type("Clock", (), {"monotonic": lambda: clock[0]}))
    monkeypatch.setattr("footprint_cli.training.loop.time", footprint_cli.training.run.time)

    def take_five_seconds_a_step(stage, *_):
        clock[0] += 5 * (stage == "Training")

    recipe = build_recipe("compact", TINY, scene(town_files), {"steps_per_epoch": 1000, "max_minutes": 1})
    assert footprint_cli.train(recipe, tmp_path / "m.safetensors", progress=take_five_seconds_a_step).steps == 13
    with (tmp_path / "m.log.csv").open() as file:
        rates = [float(row["learning_rate"]) / recipe.learning_rate for row in csv.DictReader(file)]
    assert rates == pytest.approx([0.75, 0.25, 0], abs=0.08)


def test_the_paper_preset_scales_and_decays_its_rate_over_passes_of_the_data(tmp_path, town_files):
    small = TINY | {"steps_per_epoch": 0, "crop_size": 256, "batch_size": 4, "epochs": 2}
    small["architecture"] = small["architecture"] | {"upsampler": "additive"}
    footprint_cli.train(build_recipe("paper", small, scene(town_files)), tmp_path / "m.safetensors")
    with (tmp_path / "m.log.csv").open() as file:
        rows = [(int(row["step"]), float(row["learning_rate"])) for row in csv.DictReader(file)]
    assert rows == [(2, pytest.approx(4e-3 * 0.95)), (4, pytest.approx(4e-3 * 0.95**2))]


def test_two_processes_under_torchrun_share_their_norms_and_weights(tmp_path, town_files):
    (tmp_path / "run.py").write_text(
        """
import os, torch
from footprint_cli.cli import main
from footprint_cli.training.trainer import Trainer

step = Trainer.step

def recorded(self, batch, done):
    terms = step(self, batch, done)
    torch.save([self.norms, self.network.encoder.conv1.weight, batch.pixels], f"rank{os.environ['RANK']}.pt")
    return terms

Trainer.step = recorded
main()
"""
    )
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node",
        2,
        "--master-addr",
        "127.0.0.1",
        "--master-port",
        free_port(),
    ]
    arguments = ["run.py", "train", "--image", town_files[0], "--labels", town_files[1], "--device", "cpu", *QUICK]
    loopback = os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    done = subprocess.run(
        list(map(str, torchrun + arguments)), cwd=tmp_path, env=loopback, capture_output=True, text=True, timeout=200
    )
    assert done.returncode == 0, done.stderr
    first, second = (torch.load(tmp_path / f"rank{rank}.pt") for rank in (0, 1))
    assert [torch.equal(*pair) for pair in zip(first, second, strict=True)] == [True, True, False]
    assert done.stdout.count("Wrote") == 1 and load_model(tmp_path / "model.safetensors")[1].training_steps == 2


def test_a_loss_that_is_not_a_number_stops_the_run(tmp_path, town_files):
    with pytest.raises(FootprintError, match="not a number"):
        footprint_cli.train(build_recipe("compact", TINY, scene(town_files), {"learning_rate": 1e30}), tmp_path / "m")


def test_labels_of_another_place_stop_the_run(tmp_path, town_files):
    gpd.read_file(town_files[1]).translate(5000, 0).to_file(tmp_path / "far.gpkg")
    done = footprint("train", "--image", town_files[0], "--labels", "far.gpkg", *QUICK, cwd=tmp_path, code=1)
    assert "No building of" in done.stderr


@pytest.mark.parametrize(
    ("text", "cause"), [("epoks = 3", "epoks"), ("[losses]\nedge = -1", "losses.edge"), ("epochs = ", "line 1")]
)
def test_a_wrong_recipe_names_its_fault(tmp_path, text, cause):
    (tmp_path / "recipe.toml").write_text(text + "\n")
    assert cause in footprint("train", "--recipe", "recipe.toml", cwd=tmp_path, code=1).stderr
