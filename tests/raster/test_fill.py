"""Undeclared fill and clouds: neither hides, nor spoils, the ground that is imaged."""

import geopandas as gpd
import numpy as np
import pytest
from affine import Affine
from support import UTM, footprint, sorted_wkb, write_raster

import footprint_cli
from footprint_cli.core.window import Window
from footprint_cli.raster.mosaic import Mosaic

PLACE = UTM["transform"]
ROW, COLUMN = np.indices((640, 704))
EXTREMES = [
    ("float32", -10000),
    ("float32", 3.4e38),
    ("float64", np.finfo("f8").min),
    ("int16", -1),
    ("int16", 32767),
    ("uint16", 65535),
    ("uint16", 4095),
    ("uint16", 1),
]


@pytest.fixture(scope="module")
def rgb(town):
    return np.ascontiguousarray(town.pixels.transpose(2, 0, 1)).clip(8, 245)


def read(path):
    with Mosaic(path, 0.3) as image:
        tile = image.read(image.grid.window)
    return tile.pixels.transpose(2, 0, 1), tile.valid


def test_white_collars_do_not_hide_a_neighbour(rgb, tmp_path):
    (tmp_path / "sheets").mkdir()
    rgb, seam = rgb[:, :320], (COLUMN - 0.3 * ROW)[:320]
    write_raster(tmp_path / "sheets/a.tif", np.where(seam < 280, rgb, 255)[..., :480])
    east = np.where(seam > 240, rgb, 255)[..., 220:]
    write_raster(tmp_path / "sheets/b.tif", east, transform=PLACE @ Affine.translation(220, 0))
    footprint("infer", "sheets", "-o", "out.gpkg", cwd=tmp_path)
    footprint_cli.infer(write_raster(tmp_path / "clean.tif", rgb), tmp_path / "clean.gpkg")
    found, clean = (gpd.read_file(tmp_path / name).geometry for name in ("out.gpkg", "clean.gpkg"))
    assert len(clean) > 10 and sorted_wkb(found) == sorted_wkb(clean)


@pytest.mark.parametrize("white", [(ROW + COLUMN > 1300), COLUMN > 700], ids=["corner", "frame"])
def test_white_that_is_too_small_for_a_collar_still_gives_way(rgb, tmp_path, white):
    write_raster(tmp_path / "a.tif", np.where(white, 255, rgb))
    write_raster(tmp_path / "b.tif", np.tile(rgb[..., 600:], 3), transform=PLACE @ Affine.translation(600, 0))
    assert (read(tmp_path)[0][..., :704] == rgb).all(axis=0)[white].mean() > 0.9


@pytest.mark.parametrize("collar", [None, 0, 255])
def test_black_and_burnt_out_roofs_are_imagery_beside_any_collar(rgb, tmp_path, collar):
    roofed, imaged = rgb.copy(), (ROW + 2 * COLUMN > 500) | (collar is None)
    roofed[:, 300:420, 300:600] = roofed[:, -90:, -120:] = roofed[:, -60:, 250:450] = 255
    roofed[:, 150:200, 500:560] = 0
    path = write_raster(tmp_path / "image.tif", np.where(imaged, roofed, collar or 0))
    valid = read(path)[1]
    assert valid[imaged].all() and valid[~imaged].sum() <= 0.002 * (~imaged).sum()
    with Mosaic(path) as image:
        assert image.imaged_area(None).area == pytest.approx(0.09 * imaged.sum(), rel=0.001)
        assert np.array_equal(image.read(Window(60, 100, 200, 260)).valid, valid[60:200, 100:260])


@pytest.mark.parametrize(("dtype", "value"), EXTREMES)
def test_fill_of_any_extreme_value_is_as_if_it_were_declared(rgb, tmp_path, dtype, value):
    imaged = ROW + COLUMN > 400
    raw = np.where(imaged, rgb.astype(dtype) * 3 + 300, np.array(value, dtype))
    pixels, valid = read(write_raster(tmp_path / "undeclared.tif", raw))
    declared = read(write_raster(tmp_path / "declared.tif", raw, nodata=value))[0]
    assert valid[imaged].all() and valid[~imaged].mean() < 0.002
    assert np.array_equal(pixels[:, imaged], declared[:, imaged])


@pytest.mark.parametrize("value", [-9999, 1e20])
def test_impossible_values_are_fill_inside_a_finer_file_too(rgb, tmp_path, value):
    raw = rgb / np.float32(1000)
    raw[:, 200:300, 200:300] = value
    pixels, valid = read(write_raster(tmp_path / "image.tif", raw, transform=PLACE @ Affine.scale(0.5)))
    assert not valid[100:150, 100:150].any() and (~valid).sum() == 2500
    assert 60 < np.median(pixels) < 160


@pytest.mark.parametrize(("radius", "mottle"), [(130, 0), (130, 150), (380, 150)])
def test_a_cloud_leaves_the_stretch_to_the_clear_ground(rgb, tmp_path, radius, mottle):
    raw, cover = 700 + rgb * 2.2, ((radius - np.hypot(COLUMN - 180, ROW - 150)) / 40).clip(0, 1)
    cloud = 4095 - mottle * (1 + np.sin(ROW / 25) * np.cos(COLUMN / 31))
    clear = read(write_raster(tmp_path / "clear.tif", (raw * (cover == 0)).astype(np.uint16), nodata=0))[0]
    clouded = read(write_raster(tmp_path / "cloud.tif", (raw * (1 - cover) + cloud * cover).astype(np.uint16)))[0]
    assert abs(clouded.astype(int) - clear)[:, cover == 0].mean() < 12


def test_land_beside_dark_water_is_no_cloud(rgb, tmp_path):
    water = np.random.default_rng(0).normal(200, 3, rgb.shape)
    pixels = read(write_raster(tmp_path / "coast.tif", np.where(COLUMN < 400, water, 400 + rgb * 3.0).astype("u2")))[0]
    assert (pixels[..., 400:] == 255).mean() < 0.03
