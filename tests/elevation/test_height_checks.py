"""Stray points, and height files that cannot be what the options say."""

import json

import geopandas as gpd
import numpy as np
import pytest
import shapely
from affine import Affine
from support import UTM, footprint, write_points, write_raster

import footprint_cli
from footprint_cli.errors import FootprintError

WEST, NORTH, SIDE = 500_000, 5_300_000, 120
HALF_METRES = {"transform": Affine(0.5, 0, WEST, 0, -0.5, NORTH)}
ROOFS = [shapely.box(x, y, x + 12, y + 12) for x in range(9, 110, 30) for y in range(9, 110, 30)]
ROWS, COLUMNS = np.indices((2 * SIDE, 2 * SIDE)) / 2 + 0.25


def is_roof(x, y):
    return shapely.contains_xy(shapely.MultiPolygon(ROOFS), x, y)


def ground_at(x, y):
    return 90 + 0.04 * x - 0.02 * y


GROUND = ground_at(COLUMNS, ROWS).astype("f4")
SURFACE = GROUND + np.float32(6) * is_roof(COLUMNS, ROWS)


def write_roofs(path, roofs=ROOFS):
    gpd.GeoSeries(roofs, crs=UTM["crs"]).affine_transform([1, 0, 0, -1, WEST, NORTH]).to_file(path)
    return path


@pytest.fixture
def measure(tmp_path):
    def run(height, roofs=ROOFS, **options):
        if isinstance(height, np.ndarray):
            height = write_raster(tmp_path / "dsm.tif", height.astype("f4"), **HALF_METRES)
        layer = write_roofs(tmp_path / "roofs.gpkg", roofs)
        footprint_cli.heights(layer, tmp_path / "out.gpkg", height=height, overwrite=True, **options)
        return gpd.read_file(tmp_path / "out.gpkg").height_m.to_numpy(float)

    return run


def strays(kind, x, y, rng):
    """What each point's height is wrong by."""
    if kind == "clusters":
        blobs = shapely.union_all(shapely.buffer(shapely.points(rng.uniform(0, SIDE, (25, 2))), 1.5))
        return shapely.contains_xy(blobs, x, y) * rng.normal(-25, 0.2, len(x))
    share, low, high = {
        "few": (0.003, -40, -5),
        "many": (0.05, -40, -2),
        "shallow": (0.01, -3, -0.3),
        "level": (0.005, -20, -20),
        "high": (0.15, 5, 200),
        "both": (0.04, -300, 300),
    }[kind]
    return (rng.random(len(x)) < share) * rng.uniform(low, high, len(x))


KINDS = ["few", "many", "shallow", "level", "clusters", "high", "both"]


@pytest.mark.parametrize(("density", "classified"), [(1, False), (12, False), (24, False), (6, True)])
@pytest.mark.parametrize("kind", KINDS)
def test_stray_points_change_no_height(kind, density, classified, tmp_path, measure):
    rng = np.random.default_rng(density)
    x, y = rng.uniform(0, SIDE, (2, density * SIDE**2))
    z = ground_at(x, y) + 6 * is_roof(x, y) + strays(kind, x, y, rng)
    classes = np.where(is_roof(x, y), 6, 2) * classified
    assert measure(write_points(tmp_path / "points.las", WEST + x, NORTH - y, z, classes)) == pytest.approx(6, abs=0.3)


@pytest.mark.parametrize("kind", KINDS)
def test_pits_and_spikes_in_a_surface_change_no_height(kind, measure):
    errors = strays(kind, COLUMNS.ravel(), ROWS.ravel(), np.random.default_rng(0))
    assert measure(SURFACE + errors.reshape(SURFACE.shape)) == pytest.approx(6, abs=0.3)


def test_alleys_between_close_blocks_are_ground_and_no_pits(measure):
    blocks = [shapely.box(x, y, x + 22, y + 22) for x in range(1, 100, 24) for y in range(1, 100, 24)]
    surface = GROUND + 9 * shapely.contains_xy(shapely.MultiPolygon(blocks), COLUMNS, ROWS)
    assert measure(surface, blocks) == pytest.approx(9, abs=0.3)


def test_a_wide_fill_of_zeros_is_a_gap_in_spite_of_a_stray(measure):
    surface = np.pad(SURFACE, [(0, 0), (0, 1000)])
    surface[5, 5] = 3
    found = measure(surface, [*ROOFS, shapely.box(150, 20, 160, 30), shapely.box(400, 20, 410, 30)])
    assert found[:-2] == pytest.approx(6, abs=0.3) and np.isnan(found[-2:]).all()


@pytest.mark.parametrize(
    ("values", "options", "cause"),
    [
        (GROUND, {}, "not a ground model"),
        (GROUND, {"roofs": ROOFS[:1]}, "not a ground model"),
        (SURFACE, {"height_unit": "cm"}, "--height-unit"),
        (SURFACE / 0.3048, {}, "towers. Give its unit with --height-unit"),
        (SURFACE - 70, {"terrain": 0}, "Leave out --terrain 0"),
    ],
)
def test_impossible_heights_stop_the_run(values, options, cause, tmp_path, measure):
    with pytest.raises(FootprintError, match=cause):
        measure(values, **options)
    assert not (tmp_path / "out.gpkg").exists()


def test_undeclared_metres_over_a_grid_in_feet_stop_the_run(tmp_path, measure):
    feet = {
        "crs": "+proj=utm +zone=33 +datum=WGS84 +units=ft",
        "transform": Affine.scale(1 / 0.3048) @ HALF_METRES["transform"],
    }
    dsm = write_raster(tmp_path / "feet.tif", SURFACE, **feet)
    with pytest.raises(FootprintError, match=r"were in feet, the median building would be 1\.8 m"):
        measure(dsm)
    assert measure(dsm, height_unit="m") == pytest.approx(6, abs=0.1)


def test_a_whole_delivery_gives_the_heights_of_its_surface(tmp_path, measure, caplog):
    (folder := tmp_path / "delivery").mkdir()
    shade, colours = np.full(GROUND.shape, 180, "u1"), np.full((3, *GROUND.shape), 99, "u1")
    for name, values in {"a-shade": shade, "dem": GROUND[:, :120], "dsm": SURFACE, "ortho": colours}.items():
        write_raster(folder / f"{name}.tif", values, **HALF_METRES)
    assert measure(folder) == pytest.approx(6, abs=0.1)
    assert "a-shade.tif and any other pictures among the heights, 2 in all" in caplog.text
    write_raster(folder / "z-terrain.tif", GROUND - 1, **HALF_METRES)
    assert measure(folder, terrain=folder) == pytest.approx(7, abs=0.1)
    assert measure(write_raster(tmp_path / "bytes.tif", SURFACE.round().astype("u1"), **HALF_METRES)) == pytest.approx(
        6, abs=0.6
    )


def test_unusual_but_possible_heights_are_kept(measure):
    assert measure(SURFACE, [shapely.box(24, 24, 34, 34)]) == pytest.approx([0], abs=0.1), "a building that is gone"
    assert measure(GROUND + 5 * (SURFACE - GROUND), height_unit="m") == pytest.approx(30, abs=0.1)


def test_the_summary_gives_the_median_and_the_unit(tmp_path):
    write_raster(tmp_path / "dsm.tif", SURFACE, **HALF_METRES)
    command = ["heights", write_roofs(tmp_path / "roofs.gpkg"), "--height", "dsm.tif"]
    done = footprint(*command, "-o", "a.gpkg", cwd=tmp_path)
    assert "median height 6.0 m, from heights assumed to be in metres" in done.stdout
    write_raster(tmp_path / "dsm.tif", SURFACE / 0.3048, **HALF_METRES)
    done = footprint(*command, "-o", "b.gpkg", "--height-unit", "ft", "--json", cwd=tmp_path)
    expected = {"median_m": pytest.approx(6, abs=0.05), "unit": "ft", "unit_assumed": False}
    assert json.loads(done.stdout)["heights"] == expected


def test_infer_gives_the_median_and_refuses_a_ground_model(town, town_files, tmp_path):
    command = ["infer", town_files[0], "--height", "dsm.tif", "-o", "out.gpkg"]
    write_raster(tmp_path / "dsm.tif", np.full(town.grid.shape, 90, "f4"))
    assert "not a ground model" in footprint(*command, cwd=tmp_path, code=1).stderr
    assert not (tmp_path / "out.gpkg").exists()
    write_raster(tmp_path / "dsm.tif", 90 + town.above_ground())
    done = footprint(*command, cwd=tmp_path)
    median = np.quantile(gpd.read_file(tmp_path / "out.gpkg").height_m, 0.5, method="inverted_cdf")
    assert f"median height {median:.1f} m" in done.stdout
