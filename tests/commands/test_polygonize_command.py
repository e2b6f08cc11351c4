import geopandas as gpd
import numpy as np
import pytest
import rasterio.features
import shapely
from affine import Affine
from support import best_match, corners, exact_maps, footprint, iou, turns, write_raster

import footprint_cli
from footprint_cli.errors import FootprintError, SettingError


@pytest.fixture(scope="module")
def interior(town):
    return exact_maps(town.polygons, town.grid.shape)[0]


@pytest.mark.parametrize(
    ("encode", "profile", "options"),
    [
        (lambda p: p, {}, {}),
        (lambda p: (p * 255).astype(np.uint8), {}, {}),
        (lambda p: (p > 0.5).astype(np.uint8), {}, {}),
        (lambda p: (p > 0.5) * np.uint8(255), {"nodata": 0}, {}),
        (lambda p: (p > 0.5) * np.uint8(6), {"nodata": 255}, {}),
        (lambda p: (p * 100).astype(np.uint8), {}, {"full_value": 100}),
        (lambda p: np.stack([1 - p, p]), {}, {"band": 2}),
    ],
)
def test_another_models_raster_gives_square_houses(town, interior, tmp_path, encode, profile, options):
    footprint_cli.polygonize(
        write_raster(tmp_path / "in.tif", encode(interior), **profile), tmp_path / "out.gpkg", **options
    )
    layer = gpd.read_file(tmp_path / "out.gpkg")
    found = town.grid.to_pixels(layer.geometry.to_numpy())
    assert iou(found, town.polygons) > 0.98 and not layer.cut.any()
    for house in town.polygons[town.kinds == "house"]:
        assert turns(best_match(house, found)) == pytest.approx(turns(house), abs=1e-3)


@pytest.mark.parametrize("resolution", [0.075, 1.0])
def test_a_mask_of_another_resolution_has_no_staircase(tmp_path, resolution):
    house = shapely.affinity.rotate(shapely.box(15, 20, 45, 38), 27)
    side = round(60 / resolution)
    mask = exact_maps([shapely.transform(house, lambda points: points / resolution)], (side, side))[0] > 0.5
    write_raster(
        tmp_path / "in.tif", mask.astype(np.uint8), transform=Affine(resolution, 0, 500_000, 0, -resolution, 0)
    )
    footprint("polygonize", "in.tif", "-o", "out.gpkg", cwd=tmp_path)
    (found,) = gpd.read_file(tmp_path / "out.gpkg").geometry
    assert len(corners(found)) == 4
    assert found.area == pytest.approx(house.area, rel=0.02)


@pytest.mark.parametrize(
    ("encode", "cause"),
    [
        (lambda p: p * 10 - 5, "sigmoid"),
        (lambda p: (p * 100).astype(np.uint8), "--full-value"),
        (lambda p: (p > 0.5) * np.uint8(1) + (np.indices(p.shape)[1] % 40 < 8) * np.uint8(2), "classes"),
        (lambda p: np.stack([p, p, p]), "--band"),
    ],
)
def test_an_ambiguous_raster_is_refused(interior, tmp_path, encode, cause):
    with pytest.raises(FootprintError, match=cause):
        footprint_cli.polygonize(write_raster(tmp_path / "in.tif", encode(interior)), tmp_path / "out.gpkg")


@pytest.mark.parametrize(
    "encode",
    [
        lambda ids, p: ids.astype(np.float64),
        lambda ids, p: np.where(ids, 256 - ids, 0).astype(np.uint8),
        lambda ids, p: (ids * 100_003).astype(np.int32),
        lambda ids, p: (p * 250 + np.random.default_rng(0).integers(1, 5, p.shape)).astype(np.uint8),
        lambda ids, p: np.where(ids, 254, 3).astype(np.uint8),
        lambda ids, p: (p * 65000).astype(np.uint16),
    ],
    ids=["float ids", "ids up to 255", "large ids", "bytes up to 254", "two levels", "16 bits"],
)
def test_a_mask_means_the_same_to_polygonize_and_evaluate(town, town_files, interior, tmp_path, encode):
    ids = rasterio.features.rasterize(zip(town.polygons, range(1, 256), strict=False), town.grid.shape, dtype="int32")
    mask = write_raster(tmp_path / "mask.tif", encode(ids, interior), transform=town.grid.transform)
    footprint_cli.polygonize(mask, tmp_path / "out.gpkg")
    assert iou(town.grid.to_pixels(gpd.read_file(tmp_path / "out.gpkg").geometry.to_numpy()), town.polygons) > 0.95
    assert footprint_cli.evaluate(town_files[1], mask).summary()["iou"] > 0.95


@pytest.mark.parametrize("option", [{"src_crs": "EPSG:32633"}, {"res": 0.3}, {"band": 1}, {"full_value": 100}])
def test_saved_rasters_take_no_options_about_reading(tmp_path, option):
    with pytest.raises(SettingError, match="are for one raster file"):
        footprint_cli.polygonize(tmp_path, tmp_path / "out.gpkg", **option)


def test_method_and_tolerance_reach_the_polygonizer(interior, tmp_path):
    write_raster(tmp_path / "in.tif", interior)
    vertices = []
    for tolerance in (0.1, 0.9):
        footprint(
            "polygonize",
            "in.tif",
            "-o",
            "out.gpkg",
            "--overwrite",
            "--method",
            "simple",
            "--tolerance",
            tolerance,
            cwd=tmp_path,
        )
        vertices.append(gpd.read_file(tmp_path / "out.gpkg").count_coordinates().sum())
    assert vertices[0] > 1.2 * vertices[1]


def test_faint_buildings_are_left_out_unless_asked_for(tmp_path):
    probability = np.zeros((60, 100), np.float32)
    probability[10:50, 10:40], probability[10:50, 60:90] = 0.9, 0.6
    path = write_raster(tmp_path / "in.tif", probability)
    for options, scores in (
        ({}, [0.9]),
        ({"min_score": 0}, [0.9, 0.6]),
        ({"threshold": 0.3}, [0.9, 0.6]),
        ({"threshold": 0.95}, []),
    ):
        footprint_cli.polygonize(path, tmp_path / "out.gpkg", overwrite=True, **options)
        assert gpd.read_file(tmp_path / "out.gpkg").score.tolist() == pytest.approx(scores, abs=0.005)


def test_a_folder_without_saved_rasters_is_refused(tmp_path):
    assert "no segmentation.tif" in footprint("polygonize", tmp_path, "-o", tmp_path / "out.gpkg", code=1).stderr
