"""The shallow models, and height as an input."""

import json
import os
import pickle
import sys

import cv2
import geopandas as gpd
import numpy as np
import pytest
import torch
from msgspec.structs import replace
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from support import footprint, iou, write_raster

import footprint_cli
from footprint_cli.core.settings import HeightSettings
from footprint_cli.core.window import Window
from footprint_cli.errors import FootprintError
from footprint_cli.model.card import ModelCard, XGBoost
from footprint_cli.model.model_file import read_card
from footprint_cli.model.storage import load_model
from footprint_cli.model.trees import fitting
from footprint_cli.model.trees.engine import SMOOTHING, TreeEngine
from footprint_cli.model.trees.features import features
from footprint_cli.model.trees.libraries import estimator, forest_of
from footprint_cli.pipeline.scene import Scene
from footprint_cli.raster.mosaic import Mosaic
from footprint_cli.synthetic import generate_town
from footprint_cli.training.presets import TREES, build_recipe, data_settings

FEW = {"crop_size": 64, "architecture": {"pixels": 40_000}}


@pytest.fixture(scope="module")
def dsm(town, tmp_path_factory):
    slope = np.arange(town.grid.shape[1], dtype=np.float32) * 0.01
    return write_raster(tmp_path_factory.mktemp("dsm") / "dsm.tif", 80 + slope + town.above_ground())


@pytest.fixture(scope="module")
def scene(town_files, dsm):
    return data_settings(
        None, dsm.parent, {"image": str(town_files[0]), "labels": str(town_files[1]), "height": [str(dsm)]}
    )


@pytest.fixture(scope="module")
def model(town_files, dsm, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    (folder / "few.toml").write_text("crop_size = 64\n[architecture]\npixels = 40000")
    inputs = ["--image", town_files[0], "--labels", town_files[1], "--height", dsm, "--recipe", "few.toml"]
    footprint("train", "--arch", "lightgbm", *inputs, cwd=folder)
    assert sorted(file.name for file in folder.iterdir()) == ["few.toml", "model.safetensors", "model.samples.png"]
    return folder / "model.safetensors"


@pytest.mark.parametrize("arch", TREES)
def test_the_plain_arrays_predict_what_the_library_does(arch):
    rng = np.random.default_rng(0)
    rows, others = rng.integers(0, 256, (2, 20_000, 4), np.uint8)
    labels = (rows[:, 0] > 2 * rows[:, 1].astype(int) + rng.normal(0, 30, len(rows))) ^ (rows[:, 3] == 255)
    config = replace(TREES[arch], n_estimators=8)
    fitted = estimator(config, 0, 1).fit(rows.astype(np.float32), labels)
    expected, forest = fitted.predict_proba(others.astype(np.float32))[:, 1], forest_of(config, fitted)
    expected = expected if arch == "random-forest" else np.log(expected / (1 - expected))
    # XGBoost starts from a constant, which the calibration makes up for.
    assert np.ptp(expected) > 0.5 and np.ptp(forest.sums(others) - expected) < 1e-4
    engine, picture = (
        TreeEngine(forest.calibrated(rows, labels), ModelCard(config, 0.3)),
        others[:, None, :3] // 64 * 64,
    )
    pixel_by_pixel = engine.forest.probabilities(features(picture, engine.card)[:, 0])
    smoothed = cv2.GaussianBlur(pixel_by_pixel[:, None], (0, 0), SMOOTHING)
    assert (engine([picture])[0][..., 0] == (255 * smoothed).round()).all()


def test_table_one_is_the_default():
    settings = estimator(XGBoost(), 0, 1).get_params()
    table = {
        "colsample_bytree": 0.9,
        "gamma": 8.3,
        "max_depth": 8,
        "min_child_weight": 5,
        "reg_alpha": 177,
        "reg_lambda": 0.04,
    }
    assert settings | table == settings


def test_a_shallow_model_with_height_is_taken_like_any_other(model, town_files, dsm, tmp_path):
    footprint("infer", town_files[0], "--height", dsm, "--model", model, "-o", tmp_path / "out.gpkg")
    found = gpd.read_file(tmp_path / "out.gpkg")
    assert iou(found.geometry, gpd.read_file(town_files[1]).geometry) > 0.93 and found.height_m.min() > 2.7
    result = footprint_cli.compare([model, "default"], town_files[1], image=town_files[0], height=dsm)
    assert result.summary(0)["iou"] > 0.93 and result.summary(1)["iou"] > 0.9
    importances = json.loads(footprint("info", model, "--json").stdout)["importances"]
    assert set(importances) == {"blue", "green", "red", "grey", "height"} and importances["height"] > 0.9
    assert "importances         height 0.9" in footprint("info", model).stdout


def test_a_model_that_needs_height_says_so(model, town_files, dsm, tmp_path):
    assert "--height" in footprint("infer", town_files[0], "--model", model, "-o", tmp_path / "a.gpkg", code=2).stderr
    with pytest.raises(FootprintError, match="--height"):
        footprint_cli.evaluate(None, town_files[1], model=model, image=town_files[0])
    with pytest.raises(FootprintError, match="needs imagery"):
        footprint_cli.infer(None, tmp_path / "a.gpkg", model=model, height=dsm)
    with pytest.raises(FootprintError, match="Only EA-DBFFN"):
        footprint_cli.export(model, tmp_path / "a.onnx")


def test_a_scene_with_heights_travels_to_a_worker(model, town_files, dsm):
    scene = Scene.of(Mosaic(town_files[0], 0.3), HeightSettings((str(dsm),)), footprint_cli.info(model))
    here, there = (one.read(Window(-9, 100, 200, 300)).pixels for one in (scene, pickle.loads(pickle.dumps(scene))))
    assert here[..., 3].max() > 80 and (here == there).all()


def test_changed_heights_are_noticed_on_resume(model, town_files, town, tmp_path):
    def stop(stage, done, total):
        if done == 3:
            raise KeyboardInterrupt

    options = {"model": model, "height": write_raster(tmp_path / "dsm.tif", town.above_ground()), "tile_size": 256}
    with pytest.raises(KeyboardInterrupt):
        footprint_cli.infer(town_files[0], tmp_path / "a.gpkg", progress=stop, **options)
    write_raster(tmp_path / "dsm.tif", 0 * town.above_ground())
    assert footprint_cli.infer(town_files[0], tmp_path / "a.gpkg", **options).buildings == 0


@pytest.mark.parametrize("array", ["child", "feature", "roots", "depths", "value"])
def test_trees_that_point_outside_themselves_are_refused(array, model, town_files, dsm, tmp_path):
    arrays = load_file(model)
    arrays[array] = (
        arrays[array][1:] if array == "value" else np.full_like(arrays[array], np.iinfo(arrays[array].dtype).max)
    )
    save_file(arrays, tmp_path / "bad.safetensors", without_checksum(model))
    with pytest.raises(FootprintError, match="do not fit"):
        footprint_cli.infer(town_files[0], tmp_path / "a.gpkg", height=dsm, model=tmp_path / "bad.safetensors")


def test_filters_and_boundary_masks(scene, town_files, tmp_path, monkeypatch):
    seen = {}

    def watched(learner, rows, labels):
        seen.update(rows=rows, labels=labels)
        return learner.fit_here(rows, labels)

    monkeypatch.setattr(fitting.Classifier, "fit", watched)
    filters = ["equalised", "clahe", "morphological", "gabor", "canny"]
    config = {"arch": "random-forest", "filters": filters, "boundary_mask": True}
    footprint_cli.train(
        build_recipe("compact", scene, FEW, {"architecture": config}), model := tmp_path / "m.safetensors"
    )
    (whole, rims), (first, second) = np.split(seen["labels"], 2), np.split(seen["rows"], 2)
    assert (first == second).all() and first.shape[1] == 9 and len(first) <= 40_000 and np.ptp(first, axis=0).min() > 0
    assert not (rims & ~whole).any() and 0.1 < rims.sum() / whole.sum() < 0.5
    assert set(filters) < set(footprint_cli.info(model).importances)
    assert footprint_cli.evaluate(None, town_files[1], model=model, image=town_files[0]).summary()["iou"] > 0.5


@pytest.mark.parametrize("config", [{"arch": "xgboost", "pixels": 40_000}, {"encoder": "resnet18", "width": 8}])
def test_height_alone_needs_no_imagery(config, town_files, dsm, tmp_path):
    data = data_settings(None, tmp_path, {"labels": str(town_files[1]), "height": [str(dsm)]})
    quick = {
        "epochs": 1,
        "steps_per_epoch": 50,
        "batch_size": 2,
        "crop_size": 128,
        "imagenet": False,
        "learning_rate": 4e-3,
    }
    model = tmp_path / "m.safetensors"
    footprint_cli.train(build_recipe("compact", data, quick, {"architecture": config, "inputs": "height"}), model)
    footprint("infer", "--height", dsm, "--model", model, "-o", tmp_path / "out.gpkg")
    assert iou(gpd.read_file(tmp_path / "out.gpkg").geometry, gpd.read_file(town_files[1]).geometry) > 0.85


def test_fine_tuning_adds_height_to_the_bundled_model_without_upsetting_it(scene, town, tmp_path):
    quick = {
        "start_from": "default",
        "inputs": "both",
        "epochs": 1,
        "steps_per_epoch": 1,
        "batch_size": 2,
        "crop_size": 64,
    }
    footprint_cli.train(build_recipe("compact", scene, quick, {"validation": []}), tmp_path / "m")
    pixels = torch.from_numpy(np.dstack([town.pixels, town.pixels[..., 0]])[None, :128, :128].copy())
    (network, card), bundled = load_model(tmp_path / "m"), load_model("default")[0]
    assert card.bands[3] == "height" and network.encoder.conv1.weight[:, 3].any()
    assert (network(pixels).logits.sigmoid() - bundled(pixels[..., :3]).logits.sigmoid()).abs().mean() < 0.01


def test_mapai_reads_its_lidar_folder_and_gives_its_own_measures(tmp_path):
    for seed, split in enumerate(("train", "validation")):
        town = generate_town(seed, (300, 300))
        town.heights[:] = 7
        # The imagery shows nothing, so only the heights can find the buildings.
        rasters = {"images": np.full((3, 300, 300), 90, np.uint8), "masks": (town.above_ground() > 0).astype(np.uint8)}
        for folder, bands in (rasters | {"lidar": town.above_ground()}).items():
            (tmp_path / split / folder).mkdir(parents=True)
            write_raster(tmp_path / split / folder / "1_2.tif", bands, crs=None, transform=None)
    models = [tmp_path / f"{inputs}.safetensors" for inputs in ("imagery", "both")]
    for model in models:
        changes = {"inputs": model.stem, "architecture": {"arch": "lightgbm"}}
        footprint_cli.train(
            build_recipe("compact", data_settings("mapai", tmp_path, {}), FEW, changes), model, root=tmp_path
        )
    task_1, task_2 = map(footprint_cli.compare(models, dataset="mapai", root=tmp_path).summary, (0, 1))
    assert task_1["mapai_iou"] < 0.5 and task_2["mapai_iou"] > 0.95 and task_2["mapai_boundary_iou"] > 0.9
    (tmp_path / "validation/lidar/1_2.tif").unlink()
    with pytest.raises(FootprintError, match="has no heights"):
        footprint_cli.evaluate(model=models[1], dataset="mapai", root=tmp_path)


def without_checksum(model):
    """The metadata that the first release wrote."""
    return {key: text for key, text in safe_open(model, "numpy").metadata().items() if key != "footprint_crc32"}


@pytest.mark.parametrize("has_checksum", [True, False])
def test_whole_trees_open_and_blanked_ones_are_refused(has_checksum, model, tmp_path):
    save_file(
        load_file(model),
        tmp_path / "m",
        safe_open(model, "numpy").metadata() if has_checksum else without_checksum(model),
    )
    TreeEngine.load(tmp_path / "m", read_card(tmp_path / "m"))
    whole = (tmp_path / "m").read_bytes()
    (tmp_path / "m").write_bytes(whole[:-2000] + bytes(2000))
    with pytest.raises(FootprintError, match=r"is damaged|do not fit"):
        TreeEngine.load(tmp_path / "m", read_card(tmp_path / "m"))


def test_trees_grow_alike_in_a_process_without_torch(tmp_path, monkeypatch):
    rows = np.random.default_rng(0).integers(0, 256, (2000, 4), np.uint8)
    learner = fitting.Classifier(XGBoost(n_estimators=3, reg_alpha=0), 0, 1)
    expected = learner.fit(rows, rows[:, 0] > 100)[0].sums(rows)
    (tmp_path / "torch.py").write_text("raise SystemExit('torch was imported')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setattr(fitting, "NEEDS_OWN_PROCESS", True)
    assert np.ptp(expected) > 0 and (learner.fit(rows, rows[:, 0] > 100)[0].sums(rows) == expected).all()


def test_trees_do_not_discard_a_networks_unfinished_run(scene, tmp_path):
    (checkpoint := tmp_path / "m.work/checkpoint.safetensors").parent.mkdir()
    checkpoint.touch()
    with pytest.raises(FootprintError, match=r"m\.work.checkpoint"):
        footprint_cli.train(build_recipe("compact", scene, {"architecture": {"arch": "xgboost"}}), tmp_path / "m")
    assert checkpoint.exists()


def test_training_trees_without_their_extra_names_the_install_command(scene, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "xgboost", None)
    with pytest.raises(FootprintError, match=r'pip install "footprint-cli\[shallow\]"'):
        footprint_cli.train(build_recipe("compact", scene, {"architecture": {"arch": "xgboost"}}), tmp_path / "m")
    assert not list(tmp_path.iterdir())
