"""Heights from surface models and points."""

import json
import sqlite3
import sys

import geopandas as gpd
import laspy
import numpy as np
import pytest
import rasterio
import shapely
from affine import Affine
from laspy.vlrs.known import GeoKeyEntryStruct
from pyproj import CRS, Transformer
from rasterio.warp import Resampling, calculate_default_transform, reproject
from support import SHARED, UTM, footprint, write_points, write_raster

import footprint_cli
from footprint_cli.core.settings import HeightSettings
from footprint_cli.core.tile import GROUND_BYTE, Tile
from footprint_cli.elevation import las, points, rasters
from footprint_cli.elevation.heights import Heights
from footprint_cli.elevation.measures import measure_building
from footprint_cli.errors import FootprintError
from footprint_cli.raster import strips
from footprint_cli.synthetic import generate_town
from footprint_cli.synthetic.roofs import GROUND, TOWN_CRS, plan_houses, save_survey, survey

LIDAR = SHARED / "data/lidar"
needs_lidar = pytest.mark.skipif(not LIDAR.exists(), reason="needs the real LiDAR samples")


def hillside(shape, rise=(0.12, -0.07), swell=1.5):
    y, x = np.indices(shape) * 0.3
    return (420 + rise[0] * x + rise[1] * y + swell * np.sin(x / 45) * np.cos(y / 60)).astype(np.float32)


def surface_of(town, ground):
    """Roofs are level, at their height above the median ground under them."""
    numbers = rasterio.features.rasterize(zip(town.polygons, range(1, 9999), strict=False), ground.shape)
    levels = [np.median(ground[numbers == number + 1]) + height for number, height in enumerate(town.heights)]
    return np.where(numbers > 0, np.array([0, *levels])[numbers], ground).astype(np.float32)


@pytest.fixture(scope="module")
def ground(town):
    return hillside(town.grid.shape)


@pytest.fixture(scope="module")
def surface(town, ground):
    return surface_of(town, ground)


@pytest.fixture(scope="module")
def cloud(town, surface):
    """Six points a square metre."""
    rng = np.random.default_rng(0)
    row, column = rng.uniform(0, surface.shape, (int(surface.size * 0.54), 2)).T
    cells = row.astype(int), column.astype(int)
    classes = np.where(town.above_ground()[cells] > 0, 6, 2)
    return *(UTM["transform"] @ (column, row)), surface[cells] + rng.normal(0, 0.03, len(row)), classes


@pytest.fixture
def measure(town_files, tmp_path):
    def run(height, buildings=town_files[1], **options):
        footprint_cli.heights(buildings, tmp_path / "out.gpkg", height=height, overwrite=True, **options)
        return gpd.read_file(tmp_path / "out.gpkg").height_m.to_numpy(float)

    return run


@pytest.mark.parametrize("seed", range(6))
def test_towns_on_a_slope_get_their_heights_from_the_surface_alone(seed, tmp_path, measure):
    town = generate_town(20 + seed, (420, 420))
    rise = 0.03 * (seed + 1) * np.array([np.cos(2 * seed), np.sin(2 * seed)])
    town.heights[:] += 3
    town.save(tmp_path / "town.tif", tmp_path / "truth.gpkg")
    dsm = write_raster(tmp_path / "dsm.tif", surface_of(town, hillside(town.grid.shape, rise)))
    assert measure(dsm, tmp_path / "truth.gpkg") == pytest.approx(town.heights, abs=0.3)


def warped(values, crs, step=1):
    place = {"src_transform": UTM["transform"], "src_crs": UTM["crs"], "dst_crs": crs}
    bounds = rasterio.transform.array_bounds(*values.shape, UTM["transform"])
    transform, width, height = calculate_default_transform(UTM["crs"], crs, *values.shape[::-1], *bounds)
    transform, moved = transform @ Affine.scale(step), np.full((int(height / step), int(width / step)), np.nan, "f4")
    reproject(values, moved, dst_transform=transform, dst_nodata=np.nan, resampling=Resampling.bilinear, **place)
    return moved, {"crs": crs, "transform": transform}


FEET = "+proj=tmerc +lon_0=14 +datum=WGS84 +units=us-ft"


@pytest.mark.parametrize(
    "form", ["degrees", "feet by the CRS", "feet by the band", "compound", "option", "scaled", "fine", "sheets", "bare"]
)
def test_any_form_of_surface_gives_the_same_heights(form, town, surface, tmp_path, measure):
    path, options = tmp_path / "dsm.tif", {}
    if form in ("degrees", "feet by the CRS", "fine"):
        values, place = warped(surface, *{"degrees": (4326, 2), "fine": (3857, 0.4)}.get(form, (FEET,)))
        write_raster(path, values / (0.3048006 if "feet" in form else 1), **place)
    elif form == "compound":
        write_raster(path, surface / 0.3048006, crs="EPSG:32633+6360")
    elif form == "sheets":
        (path := tmp_path / "sheets").mkdir()
        write_raster(path / "north.tif", surface[:301])
        south, place = warped(np.where(np.arange(len(surface))[:, None] > 295, surface, np.nan), 25832, 2)
        write_raster(path / "south.tif", south, **place)
    elif form == "bare":
        write_raster(path, surface, crs=None)
    else:
        values = np.rint((surface - 400) * 100).astype("i2") if form == "scaled" else surface / 0.3048
        with rasterio.open(write_raster(path, values), "r+") as file:
            file.scales, file.offsets = ([0.01], [400]) if form == "scaled" else ([1], [0])
            file.units = ["ft" if "band" in form else ""]
        options = {"height_unit": "ft"} if form == "option" else {}
    # Two of the forms are blurred to 0.6 m, which lifts the ground at the foot of a wall.
    assert measure(path, **options) == pytest.approx(town.heights, abs=0.4 if form in ("degrees", "sheets") else 0.3)


def test_a_wide_surface_in_strips_is_decoded_once(town, surface, tmp_path, measure, monkeypatch):
    path = write_raster(tmp_path / "dsm.tif", np.pad(surface, [(0, 0), (0, 2000)], constant_values=-1), nodata=-1)
    whole, decoded, pack = measure(path), [], strips.pack
    monkeypatch.setattr(strips, "MAX_CACHED_BYTES", 0)
    monkeypatch.setattr(strips, "pack", lambda planes: decoded.append(1) or pack(planes))
    assert (measure(path) == whole).all() and len(decoded) == (640 // 32) * 6


@pytest.mark.parametrize("terrain", [None, "0"])
def test_a_surface_that_is_above_ground_already(terrain, town, tmp_path, measure):
    ndsm = write_raster(tmp_path / "ndsm.tif", town.above_ground())
    assert measure(ndsm, terrain=terrain) == pytest.approx(town.heights, abs=0.01)


def test_undeclared_centimetres_are_noticed(town, tmp_path, measure):
    ndsm = write_raster(tmp_path / "ndsm.tif", (500 + 100 * town.above_ground()).astype("u2"))
    with pytest.raises(FootprintError, match="--height-unit"):
        measure(ndsm)
    assert measure(ndsm, height_unit="cm") == pytest.approx(town.heights, abs=0.02)


def test_a_surface_that_shows_no_ground_gives_no_wrong_heights(town, town_files, tmp_path, measure):
    ndsm = write_raster(tmp_path / "ndsm.tif", town.above_ground(), nodata=0)
    assert "--terrain 0" in footprint("heights", town_files[1], "--height", ndsm, "-o", tmp_path / "a.gpkg").stderr
    assert gpd.read_file(tmp_path / "a.gpkg").height_m.isna().all()
    assert measure(ndsm, terrain=0) == pytest.approx(town.heights, abs=0.01)


def test_a_coarse_ground_model_with_holes_under_the_buildings(town, surface, ground, tmp_path, measure):
    values, place = warped(np.where(town.above_ground() > 0, np.nan, ground), 25832, 10)
    terrain = write_raster(tmp_path / "dtm.tif", values, **place)
    dsm = write_raster(tmp_path / "dsm.tif", surface)
    assert measure(dsm, terrain=terrain) == pytest.approx(town.heights, abs=0.3)
    lower = write_raster(tmp_path / "lower.tif", ground - 1)
    assert measure(dsm, terrain=lower) == pytest.approx(town.heights + 1, abs=0.1)
    for shift in (-47, 47):
        with pytest.raises(FootprintError, match="vertical datum"):
            measure(dsm, terrain=write_raster(tmp_path / "ellipsoid.tif", ground + shift))


def test_a_hall_that_is_wider_than_the_ground_filter(tmp_path, measure):
    surface = np.full((700, 700), 50, np.float32)
    surface[100:600, 120:560] = 62
    place = {"transform": Affine(1, 0, 500_000, 0, -1, 5_300_000)}
    gpd.GeoSeries([shapely.box(500_120, 5_299_400, 500_560, 5_299_900)], crs=UTM["crs"]).to_file(tmp_path / "hall.gpkg")
    assert measure(write_raster(tmp_path / "dsm.tif", surface, **place), tmp_path / "hall.gpkg") == pytest.approx([12])


@pytest.mark.parametrize(
    ("fill", "nodata"), [(np.nan, None), (-9999, -9999), (-9999, None), (-3.4e38, None), (0, None)]
)
def test_gaps_are_null_and_never_zero(fill, nodata, town, surface, tmp_path, measure):
    cut = np.where(np.arange(surface.shape[1]) < 300, np.float32(fill), surface)
    found = measure(write_raster(tmp_path / "dsm.tif", cut, nodata=nodata))
    left, _, right, _ = shapely.bounds(town.polygons).T
    assert np.isnan(found[right < 300]).all() and (right < 300).any()
    assert found[left > 330] == pytest.approx(town.heights[left > 330], abs=0.3)


def test_a_model_can_tell_a_gap_from_the_ground():
    tile = Tile(np.zeros((1, 5, 3), np.uint8), np.ones((1, 5), bool)).with_height(np.array([[np.nan, -2, 0, 3, 500]]))
    assert tile.pixels[0, :, 3].tolist() == [0, GROUND_BYTE, GROUND_BYTE, 84, 255]


@pytest.mark.parametrize("form", ["classified", "unclassified", "two files", "feet", "degrees", "noisy"])
def test_points_give_the_heights(form, town, cloud, tmp_path, measure):
    (x, y, z, classes), path = cloud, tmp_path / "points.laz"
    if form == "two files":
        (path := tmp_path / "tiles").mkdir()
        west = x < 500_100.2
        write_points(path / "west.las", *(part[west] for part in cloud))
        east = Transformer.from_crs(UTM["crs"], 25832, always_xy=True).transform(x[~west], y[~west])
        write_points(path / "east.LAZ", *east, z[~west], classes[~west], crs=25832)
    elif form == "feet":
        unit = GeoKeyEntryStruct(id=4099, tiff_tag_location=0, count=1, value_offset=9002)
        write_points(path, x, y, z / 0.3048, classes, keys=[unit])
    elif form == "degrees":
        degrees = Transformer.from_crs(UTM["crs"], 4326, always_xy=True).transform(x, y)
        write_points(path, *degrees, z, classes, crs=4326, scale=1e-7)
    elif form == "noisy":
        # Branches over a third of the points, and errors far below the ground.
        draw = np.random.default_rng(1).random(len(z))
        z, classes = (
            np.where(draw < 0.3, z + 9, z - 30 * (draw > 0.9)),
            np.select([draw < 0.3, draw > 0.9], [5, 7], classes),
        )
        write_points(path, x, y, z, classes)
    else:
        write_points(path, x, y, z, classes * (form == "classified"))
    assert measure(path) == pytest.approx(town.heights, abs=0.3)


def test_gridding_in_little_memory_and_disk_changes_nothing(cloud, tmp_path, measure, monkeypatch):
    for name, part in (("a", cloud[0] < 500_100), ("b", cloud[0] >= 500_100)):
        write_points(tmp_path / f"{name}.las", *(values[part] for values in cloud))
    whole = measure(tmp_path)
    monkeypatch.setattr(las, "POINTS_PER_READ", 60_000)
    for name, value in (("SIDE", 256), ("SQUARES_IN_MEMORY", 1), ("SQUARES_ON_DISK", 1)):
        monkeypatch.setattr(points, name, value)
    assert measure(tmp_path) == pytest.approx(whole, abs=0.011)


def test_points_without_a_crs_take_the_layers_when_they_lie_on_it(town, town_files, cloud, tmp_path, measure):
    bare = write_points(tmp_path / "bare.laz", *cloud, crs=None)
    done = footprint("heights", town_files[1], "--height", bare, "-o", tmp_path / "a.gpkg", "--json")
    assert "takes that of" in done.stderr and json.loads(done.stdout)["with_height"] == len(town.polygons)
    gpd.read_file(town_files[1]).to_crs(4326).to_file(degrees := tmp_path / "degrees.gpkg")
    with pytest.raises(FootprintError, match="--height-crs"):
        measure(bare, degrees)
    assert measure(bare, degrees, height_crs="EPSG:32633") == pytest.approx(town.heights, abs=0.3)


@pytest.mark.parametrize("suffix", [".las", ".laz", ".tif"])
@pytest.mark.parametrize("share", [0, 0.0002, 0.5, 0.97])
def test_a_file_that_is_cut_short_is_named(suffix, share, cloud, surface, tmp_path, measure):
    path = tmp_path / f"cut{suffix}"
    write_raster(path, surface) if suffix == ".tif" else write_points(path, *cloud)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(FootprintError, match=f"cut{suffix}"):
        measure(path)
    assert not (tmp_path / "out.gpkg").exists()


def test_wrong_height_files_get_one_line(town_files, surface, cloud, tmp_path):
    write_raster(tmp_path / "far.tif", surface, crs="EPSG:32634")
    write_raster(tmp_path / "coarse.tif", surface, transform=UTM["transform"] @ Affine.scale(100))
    write_points(tmp_path / "far.laz", cloud[0] + 9000, *cloud[1:])
    (tmp_path / "cut.laz").write_bytes(write_points(tmp_path / "whole.laz", *cloud).read_bytes()[:50_000])
    causes = {
        "cut.laz": "cut short",
        "far.tif": "do not overlap",
        "far.laz": "do not overlap",
        "coarse.tif": "too coarse",
        "no.laz": "No such",
    }
    for name, cause in (causes | {town_files[0]: "colour picture"}).items():
        done = footprint("infer", town_files[0], "--height", name, "-o", "out.gpkg", cwd=tmp_path, code=1)
        assert cause in done.stderr and len(done.stderr.splitlines()) == 1


def test_points_without_their_extra_name_the_install_command(cloud, tmp_path, measure, monkeypatch):
    path = write_points(tmp_path / "points.laz", *cloud)
    monkeypatch.delitem(sys.modules, "footprint_cli.elevation.las")
    monkeypatch.setitem(sys.modules, "laspy", None)
    with pytest.raises(FootprintError, match=r'pip install "footprint-cli\[lidar\]"'):
        measure(path)


@pytest.mark.parametrize("suffix", [".gpkg", ".shp", ".geojson", ".fgb", ".parquet", ".json"])
def test_infer_adds_heights_and_nulls_in_every_format(suffix, town, town_files, surface, tmp_path):
    dsm, output = write_raster(tmp_path / "dsm.tif", surface[:400]), tmp_path / f"out{suffix}"
    footprint_cli.infer(town_files[0], output, height=dsm)
    if suffix == ".json":
        rows = json.loads(output.read_text(), parse_constant=pytest.fail)["annotations"]
        assert {row["height_m"] is None for row in rows if abs(row["bbox"][1] - 400) > 150} == {True, False}
        return
    found = (gpd.read_parquet if suffix == ".parquet" else gpd.read_file)(output).to_crs(UTM["crs"])
    polygons = town.grid.to_pixels(found.geometry.to_numpy())
    assert found.height_m[shapely.bounds(polygons)[:, 1] > 400].isna().all()
    own, true = shapely.STRtree(town.polygons).query(shapely.point_on_surface(polygons), "within")
    north = shapely.bounds(polygons)[own, 3] < 370
    assert north.sum() > 10 and np.median(abs(found.height_m.to_numpy()[own] - town.heights[true])[north]) < 0.1


def test_a_layer_keeps_its_ids_fields_and_odd_geometries(town, tmp_path):
    first, second, third = town.grid.to_map(town.polygons[:3])
    geometries = [shapely.force_3d(first, 7), None, shapely.MultiPolygon([second]), third.centroid]
    columns = {"fid": [5, 9, 11, 40], "name": ["Überhaus", None, "=1+1", ""], "HEIGHT_M": "old"}
    layer = gpd.GeoDataFrame(columns, geometry=geometries, crs=UTM["crs"])
    layer["number"] = gpd.pd.array([2**60 + 1, None, 3, 4], "Int64")
    path = tmp_path / "register.gpkg"
    layer.to_file(path, layer="houses")
    layer.to_file(path, layer="other")
    ndsm = write_raster(tmp_path / "ndsm.tif", town.above_ground())
    for output in (tmp_path / "new.gpkg", path):
        footprint_cli.heights(path, output, height=ndsm, layer="houses", overwrite=True)
        rows = sqlite3.connect(output).execute("SELECT fid, name, number, height_m FROM houses").fetchall()
        a, b = town.heights[:2].round(2)
        assert rows == [(5, "Überhaus", 2**60 + 1, a), (9, None, None, None), (11, "=1+1", 3, b), (40, "", 4, None)]
        assert gpd.read_file(output, layer="houses").geometry.to_wkb().equals(layer.geometry.to_wkb())
    assert len(gpd.read_file(path, layer="other")) == 4


def test_a_layer_goes_from_any_format_to_any_other(town, town_files, tmp_path):
    ndsm, source = write_raster(tmp_path / "ndsm.tif", town.above_ground()), town_files[1]
    for name in ("a.parquet", "b.shp", "c.geojson", "d.fgb", "e.parquet", "f.gpkg"):
        footprint_cli.heights(source, source := tmp_path / name, height=ndsm)
        found = (gpd.read_parquet if name.endswith("parquet") else gpd.read_file)(source)
        assert sorted(zip(found.height_m, found.kind, strict=True)) == sorted(
            zip(town.heights.round(2), town.kinds, strict=True)
        )
    assert found.crs == CRS(4326)


def test_a_building_is_measured_on_the_cells_whose_centres_it_holds(tmp_path):
    rng = np.random.default_rng(0)
    surface = rng.uniform(3, 20, (40, 40)).astype(np.float32)
    heights = Heights(HeightSettings((str(write_raster(tmp_path / "dsm.tif", surface)),), ("0",)), None)
    polygons = shapely.make_valid(shapely.polygons(rng.uniform(3, 37, (20, 9, 2))), method="structure")
    y, x = np.indices(surface.shape) + 0.5
    expected = [np.median(surface[shapely.contains_xy(polygon, x, y)]) for polygon in polygons]
    smaller_than_a_cell = shapely.box(7.1, 9.1, 7.3, 9.3)
    found = [measure_building(heights, polygon).height for polygon in (*polygons, smaller_than_a_cell)]
    assert found == pytest.approx([*expected, surface[9, 7]])


def test_a_building_gets_its_ground_eave_ridge_and_cover(tmp_path):
    rng = np.random.default_rng(0)
    houses = plan_houses(rng, 4)
    cloud = survey(rng, houses)
    flat = houses[2]
    in_gap = (cloud[:, 0] > flat.centre.real) & shapely.contains_xy(flat.outline.buffer(2), *cloud[:, :2].T)
    under_branches = np.flatnonzero(abs(cloud[:, :2] @ [1, 1j] - houses[0].centre) < 2)
    cloud, in_gap = np.vstack([cloud, cloud[under_branches] + [0, 0, 9]]), np.append(in_gap, in_gap[under_branches])
    # The outlines are a little too wide, as those from imagery are.
    outlines = gpd.GeoSeries([house.outline for house in houses], crs=TOWN_CRS).buffer(0.3)
    found = footprint_cli.heights(outlines, height=save_survey(cloud[~in_gap], tmp_path / "a.las"))
    eaves = np.array([house.eave for house in houses])
    rises = np.array([house.width / 2 * np.tan(np.radians(house.slope)) + house.step for house in houses])
    assert found.ground_m.to_numpy() == pytest.approx(GROUND, abs=0.1)
    assert found.eave_m.to_numpy() == pytest.approx(eaves, abs=0.3)
    assert found.ridge_m.to_numpy() == pytest.approx(eaves + rises, abs=0.3)
    assert found.roof_cover.tolist() == pytest.approx([1, 1, 0.5, 1], abs=0.06)


def test_infer_drops_what_is_flat_and_keeps_what_is_unknown(town, town_files, tmp_path):
    metres = town.above_ground()
    metres[:, :200] = 0
    dsm = write_raster(tmp_path / "dsm.tif", 90 + metres[:450])
    every = footprint_cli.infer(town_files[0], height=dsm, min_height=0)
    assert (every.height_m < 1).any() and every.height_m.isna().any()
    standing = footprint_cli.infer(town_files[0], height=dsm)
    assert standing.geometry.tolist() == every.geometry[~(every.height_m < 1)].tolist()
    with pytest.raises(FootprintError, match="--min-height needs --height"):
        footprint_cli.infer(town_files[0], min_height=2)


def test_heights_leaves_buildings_out_only_when_asked_and_never_in_place(town, town_files, tmp_path, measure):
    ndsm = write_raster(tmp_path / "ndsm.tif", town.above_ground() * (np.arange(town.grid.shape[1]) > 200))
    every = measure(ndsm)
    assert len(every) == len(town.polygons) and (every == 0).any()
    assert measure(ndsm, min_height=6).tolist() == every[every >= 6].tolist()
    assert (
        footprint_cli.heights(town_files[1], height=ndsm, min_height=6).height_m.tolist() == every[every >= 6].tolist()
    )
    with pytest.raises(FootprintError, match="also an input"):
        measure(ndsm, tmp_path / "out.gpkg", min_height=9)


def test_threads_seldom_read_a_square_of_a_surface_twice(town, surface, tmp_path, measure, monkeypatch):
    dsm = write_raster(tmp_path / "dsm.tif", surface)
    monkeypatch.setattr("footprint_cli.elevation.heights.SIDE", 32)
    alone = measure(dsm, threads=1)
    windows, read = [], rasters.read_metres
    monkeypatch.setattr(rasters, "SIDE", 128)
    monkeypatch.setattr(rasters, "core_count", lambda _: 1)
    monkeypatch.setattr(rasters, "SQUARES_A_CORE", 6)
    monkeypatch.setattr(rasters, "read_metres", lambda *args, **more: windows.append(args[2]) or read(*args, **more))
    assert measure(dsm, threads=4).tolist() == alone.tolist()
    # A square that leaves this tiny cache while a slow thread still reads it is read again.
    assert 25 <= len(windows) <= 1.2 * len(set(windows))


@needs_lidar
def test_a_copc_file_gives_the_same_heights_square_by_square(tmp_path, measure, monkeypatch):
    footprint_cli.infer(LIDAR / "swiss.tif", found := tmp_path / "swiss.gpkg", height=LIDAR / "swiss.copc.laz")
    whole = gpd.read_file(found).height_m.to_numpy()
    assert (whole > 5).sum() >= 2
    monkeypatch.setattr(las, "POINTS_PER_QUERY", 5000)
    assert measure(LIDAR / "swiss.copc.laz", found) == pytest.approx(whole, abs=0.011)
    (tmp_path / "cut.copc.laz").write_bytes((LIDAR / "swiss.copc.laz").read_bytes()[:90_000])
    with pytest.raises(FootprintError, match="cut short"):
        measure(tmp_path / "cut.copc.laz", found)


@needs_lidar
def test_delft_agrees_with_its_building_points(measure):
    files = sorted(LIDAR.glob("delft-*.laz"))
    x, y, z, classes = np.hstack([[one.x, one.y, one.z, one.classification] for one in map(laspy.read, files)])
    expected = []
    for polygon in gpd.read_file(LIDAR / "delft.gpkg").geometry:
        near = np.flatnonzero((abs(x - polygon.centroid.x) < 40) & (abs(y - polygon.centroid.y) < 40))
        roof, ground = (
            z[near][shapely.contains_xy(area, x[near], y[near]) & (classes[near] == kind)]
            for area, kind in ((polygon, 6), (polygon.buffer(6), 2))
        )
        expected.append(np.median(roof) - np.median(ground) if len(roof) and len(ground) else np.nan)
    assert np.nanmedian(abs(measure(files, LIDAR / "delft.gpkg") - expected)) < 0.5
