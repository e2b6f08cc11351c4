"""What keeps time and memory flat: blank areas, wide strips and endless groups."""

import math
import subprocess
from types import SimpleNamespace

import cv2
import geopandas as gpd
import numpy as np
import pytest
import rasterio
import rasterio.shutil
import shapely
from affine import Affine
from support import UTM, assert_coverage, exact_image, run_exact, sorted_wkb, write_raster

import footprint_cli
from footprint_cli.core.grid import Grid
from footprint_cli.core.window import Window
from footprint_cli.raster.file import Raster
from footprint_cli.raster.mosaic import Mosaic
from footprint_cli.raster.strips import BAND_HEIGHT, PIECE_WIDTH, Strips
from footprint_cli.util.spill_store import SpillStore

SIDE, TOP, LEFT = 12_000, 7001, 3003
FORMS = {
    "sparse": {"tiled": True, "sparse_ok": True},
    "sparse bands": {"tiled": True, "sparse_ok": True, "interleave": "band"},
    "filled": {"tiled": True, "compress": "deflate"},
    "filled with nodata": {"tiled": True, "compress": "lzw", "nodata": 255},
    "filled strips": {"compress": "deflate"},
}


def write_patch(path, pixels, side=SIDE, **profile):
    with rasterio.open(path, "w", count=3, height=side, width=side, dtype=pixels.dtype, **UTM | profile) as file:
        file.write(pixels.transpose(2, 0, 1), window=((TOP, TOP + len(pixels)), (LEFT, LEFT + pixels.shape[1])))
    return path


@pytest.mark.parametrize("form", [*FORMS, "vrt"])
def test_blank_areas_make_no_blocks_and_the_patch_is_found(town, town_files, tmp_path, form):
    if form == "vrt":
        (west, north), image = UTM["transform"] @ (-LEFT, -TOP), tmp_path / "image.vrt"
        extent = [west, north - 0.3 * SIDE, west + 0.3 * SIDE, north]
        subprocess.run(["gdalbuildvrt", "-q", "-te", *map(str, extent), image, town_files[0]], check=True)
    else:
        place = UTM["transform"] @ Affine.translation(-LEFT, -TOP)
        image = write_patch(tmp_path / "image.tif", town.pixels, transform=place, **FORMS[form])
    summary = footprint_cli.infer(image, tmp_path / "out.gpkg", device="cpu")
    # Strips are as wide as the file: two rows of fifteen tiles.
    assert summary.blocks <= (30 if "strips" in form else 6)
    found, truth = (gpd.read_file(path).union_all() for path in (tmp_path / "out.gpkg", town_files[1]))
    assert (found & truth).area / (found | truth).area > 0.9


@pytest.mark.parametrize("length", [3000, 12_000])
def test_a_file_that_is_cut_in_its_table_of_tiles_is_not_taken_for_blank(town, tmp_path, length):
    whole, path = write_patch(tmp_path / "whole.tif", town.pixels, **FORMS["sparse"]), tmp_path / "cog.tif"
    rasterio.shutil.copy(whole, path, driver="COG", blocksize=256, sparse_ok=True, overviews="NONE")
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(footprint_cli.FootprintError, match=r"Cannot read .* near"):
        footprint_cli.infer(path, tmp_path / "out.gpkg")


def test_even_colour_that_is_not_blank_is_covered(tmp_path):
    path = write_patch(
        tmp_path / "image.tif", np.full((2000, 2000, 3), 200, np.uint8), **FORMS["sparse"], compress="lzw"
    )
    with Mosaic(path) as image:
        assert shapely.union_all(image.sheet_outlines()).contains(shapely.box(LEFT, TOP, LEFT + 2000, TOP + 2000))


def test_the_stretch_of_a_sparse_file_comes_from_its_patch(town, tmp_path):
    path = write_patch(tmp_path / "image.tif", town.pixels * np.uint16(8), 100_000, **FORMS["sparse"], bigtiff=True)
    with Mosaic(path, 0.3) as image:
        assert abs(image.read(Window(TOP, LEFT, TOP + 640, LEFT + 704)).pixels - town.pixels.astype(int)).mean() < 12


@pytest.fixture
def spilled(monkeypatch):
    """The keys that the strips put in their store on disk, and those that they remove."""
    keys = SimpleNamespace(put=[], removed=[])

    class WatchedStore(SpillStore):
        def put(self, value):
            keys.put.append(super().put(value))
            return keys.put[-1]

        def remove(self, key):
            keys.removed.append(key)
            super().remove(key)

    monkeypatch.setattr("footprint_cli.raster.strips.SpillStore", WatchedStore)
    return keys


@pytest.mark.parametrize("form", ["plain", "nodata", "mask", "alpha", "palette", "uint16"])
@pytest.mark.parametrize("pixel", [0.3, 0.1])
def test_wide_strips_read_as_tiles_do_and_decode_once(tmp_path, monkeypatch, form, pixel, spilled):
    rng = np.random.default_rng(0)
    bands = rng.integers(1, 255, (1 if form == "palette" else 3, 600, 6000), "u2" if form == "uint16" else "u1")
    bands[:, 100:233, 1001:1700] = 0
    if form == "alpha":
        bands = np.concatenate([bands, 255 * bands[:1].clip(0, 1)])
    profile = {"transform": UTM["transform"] @ Affine.scale(pixel / 0.3), "nodata": 0 if form == "nodata" else None}
    for name in ("strips", "tiles"):
        with rasterio.open(
            write_raster(tmp_path / f"{name}.tif", bands, tiled=name == "tiles", **profile), "r+"
        ) as file:
            if form == "mask":
                file.write_mask(bands[0] > 0)
            if form == "palette":
                file.write_colormap(1, {value: (value, 255 - value, value // 2) for value in range(256)})
    monkeypatch.setattr("footprint_cli.raster.strips.MAX_CACHED_BYTES", 1 << 20)
    with Mosaic(tmp_path / "strips.tif", 0.3) as strips, Mosaic(tmp_path / "tiles.tif", 0.3) as tiles:
        for window in strips.grid.window.split(230, 470):
            first, second = strips.read(window), tiles.read(window)
            assert (first.pixels == second.pixels).all() and (first.valid == second.valid).all()
    pieces = math.ceil(bands.shape[1] / BAND_HEIGHT) * math.ceil(bands.shape[2] / PIECE_WIDTH)
    assert len(spilled.put) == pieces, "Each piece is decoded once."


def test_strips_keep_only_the_latest_rows(tmp_path, spilled):
    with Raster(write_raster(tmp_path / "tall.tif", np.ones((3, 4000, 1200), np.uint8))) as raster:
        strips = Strips()
        for window in raster.grid.window.split(64, 600):
            with strips.excerpt(raster.dataset, window) as copy:
                assert copy.shape == window.shape
    assert 0 < len(spilled.put) - len(spilled.removed) <= 3 * 24


@pytest.fixture
def small_limit(monkeypatch):
    for module in ("seams", "stream"):
        monkeypatch.setattr(f"footprint_cli.pipeline.{module}.SQUARE", 320)
        monkeypatch.setattr(f"footprint_cli.pipeline.{module}.MAX_GROUP_PIXELS", 320**2)


def test_an_endless_group_is_cut_into_squares_and_reported(tmp_path, small_limit, caplog):
    lake, house = shapely.Point(400, 350).buffer(290), shapely.box(780, 300, 820, 340)
    path = write_raster(tmp_path / "lake.tif", exact_image([lake, house], (700, 900)))
    found, columns = run_exact(path)
    in_pixels = Grid(UTM["transform"], (700, 900), None).to_pixels(found)
    assert caplog.text.count("too large") == 1 and columns["cut"].tolist().count(False) == 1
    assert shapely.area(in_pixels[columns["cut"]]).sum() == pytest.approx(lake.area, rel=0.005)
    assert shapely.union_all(in_pixels).area == pytest.approx(shapely.area(in_pixels).sum(), rel=1e-9)
    assert (np.ptp(shapely.bounds(in_pixels).reshape(-1, 2, 2), axis=1) < 320.001).all()
    assert sorted_wkb(run_exact(path, tile_size=1024)[0]) == sorted_wkb(found)


@pytest.mark.parametrize("seed", range(3))
def test_cut_groups_do_not_depend_on_the_blocks(tmp_path, small_limit, caplog, seed):
    blobs = np.random.default_rng(seed).random((3, 30, 36))
    bands = np.stack([cv2.resize(band, (800, 700), interpolation=cv2.INTER_CUBIC) for band in blobs])
    bands[0] = (bands[0] - 0.55) * 6
    path = write_raster(tmp_path / "blobs.tif", (bands.clip(0, 1) * 255).astype(np.uint8))
    found, columns = run_exact(path, 256)
    assert "too large" in caplog.text and shapely.is_valid(found).all()
    assert_coverage(found[~columns["cut"]])
    assert sorted_wkb(found) == sorted_wkb(run_exact(path, 300, 2)[0]) == sorted_wkb(run_exact(path, 1024)[0])
