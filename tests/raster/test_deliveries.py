"""Folders as they are delivered: which files are the imagery, and what is said of the rest."""

import json

import cv2
import geopandas as gpd
import numpy as np
import pytest
import rasterio
from affine import Affine
from support import UTM, footprint, sorted_wkb, write_raster

import footprint_cli
from footprint_cli.core.settings import ImagerySettings
from footprint_cli.errors import FootprintError
from footprint_cli.raster.mosaic import Mosaic

PLACE = UTM["transform"]
ROW, COLUMN = np.indices((256, 320))
TERRAIN = (100 + COLUMN / 10 + np.sin(ROW / 30)).astype(np.float32)


@pytest.fixture(scope="module")
def rgb(town):
    return np.ascontiguousarray(town.pixels[:256, :320].transpose(2, 0, 1)).clip(8, 250)


def false_colour(rgb):
    return np.stack([np.where(rgb[1] > rgb[0], 220, rgb[0]), rgb[0], rgb[1]])


def write(path, bands, column=0, scale=1, **profile):
    path.parent.mkdir(parents=True, exist_ok=True)
    return write_raster(path, bands, transform=PLACE @ Affine.translation(column, 0) @ Affine.scale(scale), **profile)


def read(inputs, **settings):
    with Mosaic(inputs, 0.3, ImagerySettings(**settings)) as image:
        return image.read(image.grid.window).pixels.transpose(2, 0, 1)


def test_a_mixed_delivery_gives_the_buildings_of_its_colour_imagery(rgb, tmp_path):
    folder = tmp_path / "delivery"
    write(folder / "west-visual.tif", rgb[..., :160])
    write(folder / "second/east-visual.tif", rgb[..., 160:], 160)
    write(folder / "dtm.tif", TERRAIN)
    write(folder / "a-pan.tif", rgb[1] * np.uint16(8))
    write(folder / "a-clouds.tif", (COLUMN > 100).astype(np.uint8))
    (folder / "north.ecw").touch()
    footprint_cli.infer(write(tmp_path / "clean.tif", rgb), tmp_path / "clean.gpkg", save_rasters=folder / "earlier")
    notes = footprint("infer", folder, "-o", tmp_path / "out.gpkg").stderr
    for name in ("dtm.tif (heights", "a-pan.tif (grey", "a-clouds.tif (a mask", "segmentation.tif (from", "north.ecw"):
        assert name in notes
    found, clean = (gpd.read_file(tmp_path / name).geometry for name in ("out.gpkg", "clean.gpkg"))
    assert len(clean) > 3 and sorted_wkb(found) == sorted_wkb(clean)
    with pytest.raises(FootprintError, match=r"no imagery.*--save-rasters"):
        footprint_cli.info(folder / "earlier")


COMPANIONS = {
    "1234.tif": lambda path, rgb: write(path, TERRAIN),
    "centimetres.tif": lambda path, rgb: write(path, (TERRAIN * 100).astype(np.uint16), scale=0.9),
    "hillshade.tif": lambda path, rgb: write(path, np.stack([TERRAIN.astype(np.uint8)] * 3)),
    "ORT_NED_R1C1.tif": lambda path, rgb: write(path, false_colour(rgb)),
    "CIR/ortho.tif": lambda path, rgb: write(path, false_colour(rgb).repeat(2, 1).repeat(2, 2), scale=0.5),
    "index.png": lambda path, rgb: cv2.imwrite(str(path), rgb[0]),
    "all.tif": lambda path, rgb: write(path, rgb[:, ::8, ::8], scale=8),
}


@pytest.mark.parametrize("name", COMPANIONS)
def test_a_companion_file_is_named_and_left_out(rgb, tmp_path, caplog, name):
    write(tmp_path / "ortho.tif", rgb)
    COMPANIONS[name](tmp_path / name, rgb)
    assert np.array_equal(read(tmp_path), rgb)
    assert f"Left out {name} (" in caplog.text


def test_chosen_bands_need_not_be_in_the_files_that_are_left_out(rgb, tmp_path):
    write(tmp_path / "ortho.tif", rgb[::-1])
    write(tmp_path / "dsm.tif", TERRAIN)
    assert np.array_equal(read(tmp_path, bands=(3, 2, 1)), rgb)
    with pytest.raises(FootprintError, match="no band 4"):
        read(tmp_path, bands=(4, 2, 1))


def test_grey_imagery_is_used_where_it_is_the_best_there_is(rgb, tmp_path):
    write(tmp_path / "pan/scene.tif", rgb[1])
    write(tmp_path / "pan/dem.tif", TERRAIN)
    write(tmp_path / "pan/quality.tif", (COLUMN > 100) * np.uint8(100))
    assert np.array_equal(read(tmp_path / "pan"), rgb[[1, 1, 1]])
    write(tmp_path / "mixed/1.tif", rgb[1, :, :170])
    write(tmp_path / "mixed/2.tif", rgb[..., 160:], 160)
    assert np.array_equal(read(tmp_path / "mixed"), np.where(COLUMN < 170, rgb[1], rgb))


def test_an_unclear_choice_is_refused_and_a_copy_is_not(rgb, tmp_path):
    write(tmp_path / "a.tif", rgb)
    write(tmp_path / "b.tif", rgb, compress="jpeg")
    assert json.loads(footprint("info", tmp_path, "--json").stdout)["sheets"] == 2
    write(tmp_path / "b.tif", false_colour(rgb))
    message = footprint("info", tmp_path, code=1).stderr
    assert "a.tif, b.tif" in message and "same ground" in message
    write(tmp_path / "a.tif", rgb[:, ::4, ::4], scale=4)
    write(tmp_path / "b.tif", rgb[1])
    with pytest.raises(FootprintError, match="Pan-sharpen"):
        read(tmp_path)


def test_a_sheet_that_lost_its_position_is_not_taken_for_a_picture(rgb, tmp_path):
    write(tmp_path / "a.tif", rgb)
    cv2.imwrite(str(tmp_path / "b.tif"), rgb.transpose(1, 2, 0))
    with pytest.raises(FootprintError, match=r"b\.tif has no position"):
        read(tmp_path)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (("NIR", "Red", "Green"), "2,3,3"),
        (("Green", "Red edge", "Red", "Near infrared"), "3,1,1"),
        (("Coastal blue", "Band 2 (Blue)", "green_560nm", "RED"), "4,3,2"),
        (("B", "G", "R"), "3,2,1"),
        (("Blau", "Grün", "Rot"), "3,2,1"),
        (("B1", "B2", "B3"), "1,2,3"),
    ],
)
def test_named_bands_are_honoured(rgb, tmp_path, names, expected):
    with rasterio.open(write(tmp_path / "image.tif", rgb[[0, 1, 2, 0][: len(names)]]), "r+") as file:
        file.descriptions = names
    assert footprint_cli.info(tmp_path / "image.tif").bands == expected
