"""What a file does not say about itself can be told to every command that reads imagery."""

import json
import shutil

import cv2
import geopandas as gpd
import numpy as np
import pytest
import rasterio.features
from support import footprint, write_raster

import footprint_cli
from footprint_cli.datasets.sources import source_entries
from footprint_cli.training.presets import build_recipe, data_settings

TOLD = {"src_crs": "EPSG:32633", "bands": (4, 3, 2), "stretch": (0, 2040)}
OPTIONS = ["--src-crs", "EPSG:32633", "--bands", "4,3,2", "--stretch", "0", "2040"]
ONE_STEP = ["--epochs", "1", "--steps-per-epoch", "1", "--batch-size", "1", "--crop-size", "64", "--no-imagenet"]


@pytest.fixture(scope="module")
def raw(town, tmp_path_factory):
    """The town from a sensor with four bands, without a CRS."""
    assert town.grid.crs == TOLD["src_crs"]
    colours = np.moveaxis(town.pixels, -1, 0)[::-1].astype(np.uint16) * 8
    bands = np.concatenate([2040 - colours[:1], colours])
    return write_raster(tmp_path_factory.mktemp("raw") / "town.tif", bands, crs=None, transform=town.grid.transform)


@pytest.fixture(scope="module")
def plain(town, tmp_path_factory):
    """A folder with the town as a picture of 0.15 m, and its mask."""
    folder, mask = tmp_path_factory.mktemp("plain"), rasterio.features.rasterize(town.polygons, town.grid.shape)
    for name, pixels in (("images", town.pixels[..., ::-1]), ("gt", mask.astype(np.uint8) * 255)):
        (folder / name).mkdir()
        cv2.imwrite(str(folder / name / "town.png"), pixels.repeat(2, axis=0).repeat(2, axis=1))
    return folder


def test_a_model_scores_the_same_on_raw_imagery(town_files, raw):
    clean = footprint_cli.evaluate(truth=town_files[1], model="default", image=town_files[0]).summary()
    scored = ["--truth", town_files[1], "--image", raw, "--json"]
    assert "--src-crs" in footprint("evaluate", "--model", "default", *scored, code=1).stderr
    told = json.loads(footprint("evaluate", "--model", "default", *scored, *OPTIONS).stdout)
    assert clean["iou"] > 0.8
    assert (told["iou"], told["f1_75"]) == pytest.approx((clean["iou"], clean["f1_75"]))
    compared = footprint("compare", "default", *scored, *OPTIONS).stdout
    assert str(told["iou"]) in compared


def test_coco_results_are_placed_by_an_image_without_a_crs(town_files, raw, tmp_path):
    footprint_cli.infer(town_files[0], tmp_path / "found.json")
    scores = [
        footprint_cli.evaluate(tmp_path / "found.json", town_files[1], **how).summary()["iou"]
        for how in ({"image": town_files[0]}, {"image": raw, "src_crs": TOLD["src_crs"]})
    ]
    assert scores[0] == pytest.approx(scores[1]) and scores[0] > 0.8


def test_a_plain_picture_is_scored_at_its_resolution(plain):
    scene = {"image": plain / "images/town.png", "truth": plain / "gt/town.png"}
    for subject in (scene, {"dataset": "folder", "root": plain}):
        assert footprint_cli.evaluate(model="default", res=0.15, **subject).summary()["iou"] > 0.8


def test_training_sees_the_same_crops_in_raw_imagery(town_files, raw, tmp_path):
    for name, image, options in (("clean", town_files[0], []), ("raw", raw, OPTIONS)):
        output = tmp_path / f"{name}.safetensors"
        footprint("train", "--image", image, "--labels", town_files[1], *options, *ONE_STEP, "-o", output)
    assert (tmp_path / "raw.samples.png").read_bytes() == (tmp_path / "clean.samples.png").read_bytes()


def test_a_folder_of_raw_imagery_is_read_as_told(town, town_files, raw, tmp_path):
    for name, file in (("images/town.tif", raw), ("gt/town.gpkg", town_files[1])):
        (tmp_path / name).parent.mkdir()
        shutil.copy(file, tmp_path / name)
    (source,) = build_recipe("compact", data_settings("folder", tmp_path, {}, **TOLD)).train
    with source_entries(source, tmp_path, "train", 0.3)[0].open() as example:
        assert np.array_equal(example.read(example.grid.window).pixels, town.pixels)


@pytest.mark.parametrize("labels", ["gt/town.png", "pixels.gpkg"])
@pytest.mark.filterwarnings("ignore:'crs' was not provided")
def test_a_plain_picture_and_its_labels_are_brought_to_the_models_resolution(town, plain, labels):
    gpd.GeoSeries(town.polygons).scale(2, 2, origin=(0, 0)).to_file(plain / "pixels.gpkg")
    scene = {"dataset": "scene", "image": "images/town.png", "labels": labels, "labelled_area": "all", "res": 0.15}
    (source,) = build_recipe("compact", {"train": [scene]}).train
    with source_entries(source, plain, "train", 0.3)[0].open() as example:
        assert np.array_equal(example.read(example.grid.window).pixels, town.pixels)
        found, true = (
            rasterio.features.rasterize(polygons, town.grid.shape) > 0 for polygons in (example.polygons, town.polygons)
        )
    assert (found & true).sum() / (found | true).sum() > 0.95


def test_changes_are_checked_against_imagery_without_a_crs(town_files, raw, tmp_path):
    arguments = ["changes", town_files[1], town_files[1], "--image", raw, "-o", tmp_path / "out.gpkg", "--json"]
    assert "--src-crs" in footprint(*arguments, code=1).stderr
    summary = json.loads(footprint(*arguments, "--src-crs", TOLD["src_crs"]).stdout)
    assert summary["unchanged"] > 20 and not summary["demolished"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("evaluate a.gpkg --truth b.gpkg --bands 3,2,1", "need --image"),
        ("evaluate --model default --dataset inria --res 0.5", "as it is published"),
        ("train --res 0.5", "need --image"),
        ("changes a.gpkg b.gpkg -o c.gpkg --src-crs EPSG:32633", "--image"),
    ],
)
def test_an_option_that_would_do_nothing_is_refused(tmp_path, arguments, cause):
    assert cause in footprint(*arguments.split(), cwd=tmp_path, code=2).stderr


def test_a_command_without_res_does_not_ask_for_it(town_files, plain, tmp_path):
    image = plain / "images/town.png"
    message = footprint("changes", *[town_files[1]] * 2, "--image", image, "-o", tmp_path / "out.gpkg", code=1).stderr
    assert "no position" in message and "--res" not in message
