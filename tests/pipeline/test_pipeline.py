from itertools import pairwise

import cv2
import numpy as np
import pytest
import shapely
from affine import Affine
from pyproj import CRS, Transformer
from shapely import affinity, box
from support import (
    UTM,
    assert_coverage,
    best_match,
    corners,
    exact_image,
    run_exact,
    sorted_wkb,
    turns,
    write_raster,
)

from footprint_cli.core.grid import Grid, reproject
from footprint_cli.pipeline.tile_layout import ALIGNMENT, TileLayout, margin_of

SHAPE = (700, 900)
GRID = Grid(UTM["transform"], SHAPE, CRS(UTM["crs"]))


@pytest.mark.parametrize("seed", range(60))
def test_cores_cover_the_grid_once_and_keep_their_margin(seed):
    rng = np.random.default_rng(seed)
    shape, size = tuple(rng.integers(1, rng.choice([300, 3000]), 2).tolist()), int(rng.integers(256, 1100))
    multiple = int(rng.choice([16, 64]))
    layout = TileLayout.covering(shape, size, int(rng.integers(1, 4)), multiple)
    covered, tile_shapes, margin = np.zeros(shape, int), set(), margin_of(size)
    for block in range(layout.block_count):
        for tile, core in layout.tiles(block):
            covered[core.top : core.bottom, core.left : core.right] += 1
            tile_shapes.add(tile.shape)
            assert core.area and core & tile == core & layout.window(block) == core
            assert not any(side % ALIGNMENT for side in core)
            assert tile.top <= max(core.top - margin, 0) and tile.bottom >= min(core.bottom + margin, shape[0])
            assert tile.left <= max(core.left - margin, 0) and tile.right >= min(core.right + margin, shape[1])
            assert layout.block_at(core.top, core.left) == layout.block_at(core.bottom - 1, core.right - 1) == block
    assert (covered == 1).all()
    (tile_shape,) = tile_shapes
    assert all(side <= size and side % multiple == 0 for side in tile_shape)


def test_buildings_on_seams_come_out_whole_and_exact(tmp_path):
    layout = TileLayout.covering(SHAPE, 256, 1)
    y, x = layout.rows.cuts[1], layout.columns.cuts[1]
    house = affinity.rotate(box(x - 20.3, y - 14.6, x + 21.1, y + 15.2), 17)
    warehouse = affinity.rotate(box(30.4, 420.2, 860.7, 500.9), 4)
    terrace = [box(left, 600.3, right, 640.8) for left, right in pairwise(np.linspace(100.2, 580.2, 21))]
    on_the_seam = box(layout.columns.cuts[3], 30, layout.columns.cuts[3] + 30, 60)
    truth = [house, warehouse, on_the_seam, *terrace]
    found, columns = run_exact(write_raster(tmp_path / "exact.tif", exact_image(truth, SHAPE)))
    assert len(found) == len(truth) and not columns["cut"].any()
    assert_coverage(found)
    for polygon in truth:
        match = best_match(polygon, GRID.to_pixels(found))
        assert len(match.exterior.coords) == 5
        assert match.hausdorff_distance(polygon) < 0.2
    assert columns["area_m2"].max() == pytest.approx(warehouse.area * 0.09 / 0.9996**2, rel=0.002)


def test_tiles_blocks_and_threads_change_no_feature(tmp_path, town):
    path = write_raster(tmp_path / "exact.tif", exact_image(town.polygons, town.grid.shape))
    whole = sorted_wkb(run_exact(path, tile_size=1024, workers=1)[0])
    assert len(whole) == len(town.polygons)
    for tile_size, tiles_a_side, workers in ((256, 1, 3), (256, 2, 1), (300, 3, 2)):
        assert sorted_wkb(run_exact(path, tile_size, tiles_a_side, workers)[0]) == whole


@pytest.mark.parametrize("seed", range(4))
def test_seams_change_no_feature_of_a_sprawling_mask(tmp_path, seed):
    rng = np.random.default_rng(seed)
    blobs = rng.random((3, 30, 36))
    bands = np.stack([cv2.resize(band, (600, 500), interpolation=cv2.INTER_CUBIC) for band in blobs])
    bands[0] = (bands[0] - 0.75) * 6
    path = write_raster(tmp_path / "blobs.tif", (bands.clip(0, 1) * 255).astype(np.uint8))
    assert sorted_wkb(run_exact(path, 256)[0]) == sorted_wkb(run_exact(path, 1024)[0])


def test_buildings_at_the_edge_of_the_imagery_are_cut_and_flagged(tmp_path):
    collar = TileLayout.covering(SHAPE, 256, 1).columns.cuts[4]
    truth = [box(-20, 50, 30, 90), box(collar - 30, 200, collar + 30, 240), box(300, 300, 340, 330)]
    bands = np.concatenate([exact_image(truth, SHAPE), np.full((1, *SHAPE), 255, np.uint8)])
    bands[3, :, collar:] = 0
    found, columns = run_exact(write_raster(tmp_path / "collar.tif", bands, photometric="rgb", alpha="yes"))
    order = np.argsort(-shapely.bounds(found)[:, 1])
    assert columns["cut"][order].tolist() == [True, True, False]
    for polygon, expected in zip(GRID.to_pixels(found[order]), truth, strict=True):
        assert polygon.hausdorff_distance(expected & box(0, 0, collar, SHAPE[0])) < 0.1


@pytest.mark.parametrize(
    ("crs", "place", "pixel"),
    [
        ("EPSG:32633", (15, 48), Affine.scale(0.3, -0.3)),
        ("EPSG:32633", (15, 48), Affine.scale(0.1, -0.1)),
        ("EPSG:32633", (15, 48), Affine.scale(0.3, 0.3)),
        ("EPSG:32633", (15, 48), Affine.rotation(30) @ Affine.scale(0.3, -0.3)),
        ("EPSG:2263", (-74, 40.7), Affine.scale(1, -1)),
        ("EPSG:3857", (10, 60), Affine.scale(0.6, -0.6)),
        ("EPSG:4326", (10, 60), Affine.scale(2.7e-6, -2.7e-6)),
    ],
)
def test_a_building_has_the_same_place_angles_and_area_in_any_crs(tmp_path, crs, place, pixel):
    origin = Transformer.from_crs(4326, crs, always_xy=True).transform(*place)
    grid = Grid(Affine.translation(*origin) @ pixel, (400, 400), CRS(crs))
    on_ground = np.array([affinity.rotate(box(-5, -10, 5, 10), 25)])
    bands = exact_image(grid.to_pixels(on_ground, grid.local_crs), grid.shape)
    bands[1] = 0
    found, columns = run_exact(write_raster(tmp_path / "one.tif", bands, crs=crs, transform=grid.transform))
    (building,) = reproject(found, grid.crs, grid.local_crs)
    assert columns["area_m2"] == pytest.approx([200], rel=0.01)
    assert building.hausdorff_distance(on_ground[0]) < 0.12
    assert turns(building) == pytest.approx([90] * 4, abs=0.15)


def test_a_scene_that_is_all_roof_is_one_cut_building(tmp_path):
    bands = np.zeros((3, 300, 529), np.uint8)
    bands[0] = 255
    found, columns = run_exact(write_raster(tmp_path / "roof.tif", bands))
    (building,) = GRID.to_pixels(found)
    assert shapely.hausdorff_distance(building, box(0, 0, 529, 300)) < 1e-6
    assert len(corners(building)) == 4 and columns["cut"].all()
