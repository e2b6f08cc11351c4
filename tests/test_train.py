import json
import re

import geopandas as gpd
import numpy as np
import pytest
import torch
from support import exact_maps, footprint, write_raster

import footprint_cli
from footprint_cli.errors import FootprintError
from footprint_cli.networks.storage import load_model
from footprint_cli.recipe import build_recipe

TINY = {
    "architecture": {"encoder": "resnet18", "width": 8},
    "imagenet": False,
    "epochs": 3,
    "steps_per_epoch": 2,
    "batch_size": 2,
    "crop_size": 64,
}
QUICK = ["--no-imagenet", "--epochs", 1, "--steps-per-epoch", 2, "--batch-size", 2, "--crop-size", 64]


def scene(files):
    return {"train": [{"dataset": "scene", "image": str(files[0]), "labels": str(files[1])}]}


def test_a_recipe_trains_a_model_that_learns_and_that_infer_takes(tmp_path, town_files):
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
    losses = [float(value) for value in re.findall(r": interior ([\d.]+)", done.stderr)]
    assert losses[1] < losses[0] < 1
    summary, card = json.loads(done.stdout), load_model(tmp_path / "model.safetensors")[1]
    assert summary["validation_iou"] == card.figures["other town"]["pixel_iou"] > 0.45
    assert sorted(file.name for file in tmp_path.iterdir()) == ["model.safetensors", "recipe.toml"]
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


def test_a_resumed_run_ends_with_the_weights_of_an_unbroken_one(tmp_path, town_files):
    recipe = build_recipe("compact", TINY, scene(town_files))
    footprint_cli.train(recipe, tmp_path / "unbroken")

    def interrupt(stage, done, total):
        if (stage, done) == ("Training", 3):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        footprint_cli.train(recipe, tmp_path / "broken", progress=interrupt)
    with pytest.raises(FootprintError, match=r"other settings \(seed\)"):
        footprint_cli.train(build_recipe("compact", TINY, scene(town_files), {"seed": 1}), tmp_path / "broken")
    steps = []
    footprint_cli.train(recipe, tmp_path / "broken", progress=lambda stage, done, _: steps.append((stage, done)))
    assert [done for stage, done in steps if stage == "Training"] == [3, 4, 5, 6]
    weights = [load_model(tmp_path / name)[0].state_dict() for name in ("broken", "unbroken")]
    torch.testing.assert_close(*weights, atol=0, rtol=0)
    with pytest.raises(FootprintError, match="--overwrite"):
        footprint_cli.train(recipe, tmp_path / "broken")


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
