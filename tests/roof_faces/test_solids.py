"""Roof planes from heights, and solids in CityJSON."""

import json
from collections import Counter
from dataclasses import replace
from datetime import date

import geopandas as gpd
import numpy as np
import pytest
import shapely
from affine import Affine
from pyproj import CRS, Transformer
from support import SHARED, assert_coverage, footprint, write_points, write_raster

import footprint_cli
from footprint_cli.errors import FootprintError
from footprint_cli.roof_faces.partition import Partition, with_patches
from footprint_cli.roof_faces.reconstruction import NO_HINTS, Block, reconstruct
from footprint_cli.roof_faces.shell import build_shell, distances, open_edges
from footprint_cli.synthetic.roofs import CORNER, GROUND, PLOT, TOWN_CRS, plan_houses, save_survey, survey

LIDAR = SHARED / "data/lidar"
HOUSES = plan_houses(np.random.default_rng(0), 12)
OUTLINES = gpd.GeoSeries([house.outline for house in HOUSES], crs=TOWN_CRS)
POINTS = survey(np.random.default_rng(1), HOUSES)


@pytest.fixture(scope="module")
def cloud(tmp_path_factory):
    return save_survey(POINTS, tmp_path_factory.mktemp("survey") / "town.las")


def surface_model(path, houses, cell=0.5):
    side = round(4 * PLOT / cell)
    y, x = (np.indices((side, side)) + 0.5) * cell
    metres = GROUND + sum(house.above_ground(CORNER + x + 1j * y[::-1]) for house in houses)
    metres += np.random.default_rng(0).normal(0, 0.05, metres.shape)
    return write_raster(
        path, metres.astype("f4"), transform=Affine(cell, 0, CORNER.real, 0, -cell, CORNER.imag + 4 * PLOT)
    )


def flattened(rings):
    """A surface as a polygon in its own plane, that plane's origin, and its axes, of which the last is the normal."""
    origin = rings[0].mean(axis=0)
    normal = np.cross(rings[0] - origin, np.roll(rings[0], -1, axis=0) - origin).sum(axis=0)
    across = np.cross(normal, [0.3, 0.8, 0.52])
    axes = np.array([across, np.cross(normal, across), normal])
    axes /= np.linalg.norm(axes, axis=1, keepdims=True)
    flat = [(ring - origin) @ axes[:2].T for ring in rings]
    return shapely.Polygon(flat[0], flat[1:]), origin, axes


def checked_volume(surfaces):
    """Of a shell that must be closed, with surfaces that are flat and valid. It is negative if they face inward."""
    rings = [list(map(tuple, ring)) for surface in surfaces for ring in surface]
    edges = Counter(edge for ring in rings for edge in zip(ring, ring[1:] + ring[:1], strict=True))
    assert all(count == 1 == edges[end, start] and start != end for (start, end), count in edges.items())
    volume = 0
    for surface in surfaces:
        polygon, origin, axes = flattened(surface)
        assert polygon.is_valid and abs((np.concatenate(surface) - origin) @ axes[2]).max() < 0.01
        volume += polygon.area * (origin - rings[0][0]) @ axes[2] / 3
    return volume


def true_distances(surfaces, points):
    found = []
    for polygon, origin, axes in map(flattened, surfaces):
        x, y, z = axes @ (points - origin).T
        found.append(np.hypot(shapely.distance(polygon, shapely.points(x, y)), z))
    return np.min(found, axis=0)


def in_metres(shell):
    return [[np.array(ring) / 1000 for ring in surface.rings] for surface in shell]


def read_city(path):
    """The header, and each city object with its solid's `lod`, `surfaces` in metres and their `meanings`."""
    if path.suffix == ".jsonl":
        header, *documents = map(json.loads, path.read_text("utf-8").splitlines())
        assert all(one["type"] == "CityJSONFeature" and one["id"] in one["CityObjects"] for one in documents)
    else:
        documents = [header := json.loads(path.read_text("utf-8"), parse_constant=pytest.fail)]
    assert (header["type"], header["version"]) == ("CityJSON", "2.0")
    objects = {}
    for document in documents:
        vertices = np.reshape(document["vertices"], (-1, 3)) * header["transform"]["scale"]
        vertices += header["transform"]["translate"]
        used = set()
        for name, one in document["CityObjects"].items():
            objects[name] = one
            for solid in one.pop("geometry", []):
                (shell,), (values,) = solid["boundaries"], solid["semantics"]["values"]
                one["lod"] = solid["lod"]
                one["surfaces"] = [[vertices[ring] for ring in surface] for surface in shell]
                one["meanings"] = [solid["semantics"]["surfaces"][value] for value in values]
                used |= {vertex for surface in shell for ring in surface for vertex in ring}
                assert len(values) == len(shell)
        assert used == set(range(len(vertices)))
    return header, objects


def by_id(path):
    return {one["attributes"]["building_id"]: one for one in read_city(path)[1].values() if "attributes" in one}


@pytest.mark.parametrize("form", ["points", "surface", "degrees", "feet"])
def test_roofs_get_their_true_faces_from_heights_alone(form, cloud, tmp_path):
    buildings, height = OUTLINES, cloud
    if form == "surface":
        height = surface_model(tmp_path / "dsm.tif", HOUSES)
    elif form == "degrees":
        buildings = OUTLINES.to_crs(4326)
    elif form == "feet":
        feet = CRS("+proj=tmerc +lon_0=9 +datum=WGS84 +units=ft")
        x, y = Transformer.from_crs(TOWN_CRS, feet, always_xy=True).transform(*POINTS[:, :2].T)
        height = write_points(tmp_path / "feet.las", x, y, POINTS[:, 2] / 0.3048, 0 * x, crs=None)
        buildings = OUTLINES.to_crs(feet)
    found = footprint_cli.roofs(buildings=buildings, height=height)
    assert found.crs == buildings.crs and found.fallback.isna().all()
    for house, (_, faces) in zip(HOUSES, found.to_crs(TOWN_CRS).groupby("building_id"), strict=True):
        assert_coverage(faces.geometry)
        assert faces.union_all().hausdorff_distance(house.outline) < 0.003
        assert len(faces) == house.faces and faces.rmse_m.max() < 0.1
        assert faces.slope_deg.to_numpy() == pytest.approx(house.slope, abs=1)
        assert faces.surface_m2.sum() == pytest.approx(house.outline.area / np.cos(np.radians(house.slope)), rel=0.01)
        off_square = (faces.aspect_deg + np.angle(house.direction, deg=True) + 45) % 90 - 45
        assert abs(off_square).max() < 2 if house.slope else faces.aspect_deg.isna().all()


@pytest.mark.parametrize("crs", [32633, 25832, 3857])
def test_a_face_gets_its_slope_and_true_aspect_in_spite_of_a_chimney(crs, tmp_path):
    house = replace(HOUSES[0], direction=np.exp(np.radians(20) * 1j), slope=35)
    x, y, z = survey(np.random.default_rng(0), [house]).T
    z += 2 * (abs(x + 1j * y - house.centre - 2) < 0.4)
    x, y = Transformer.from_crs(TOWN_CRS, crs, always_xy=True).transform(x, y)
    points = write_points(tmp_path / "a.las", x, y, z, 0 * x, crs=crs)
    faces = footprint_cli.roofs(buildings=gpd.GeoSeries([house.outline], crs=TOWN_CRS).to_crs(crs), height=points)
    faces = faces.to_crs(TOWN_CRS).sort_values("aspect_deg")
    assert faces[["slope_deg", "aspect_deg"]].to_numpy() == pytest.approx(np.array([[35, 160], [35, 340]]), abs=0.5)
    assert faces.centroid.y.is_monotonic_increasing


@pytest.mark.parametrize("name", ["a.city.json", "a.city.jsonl"])
def test_solids_are_closed_face_outward_and_know_their_error(name, cloud, tmp_path):
    OUTLINES.to_file(tmp_path / "register.gpkg")
    done = footprint("roofs", "--buildings", "register.gpkg", "--height", cloud, "-o", name, cwd=tmp_path)
    assert "42 faces on 12 roofs" in done.stdout and {file.name for file in tmp_path.iterdir()} == {
        name,
        "register.gpkg",
    }
    header, _ = read_city(tmp_path / name)
    assert header["metadata"]["referenceSystem"] == "https://www.opengis.net/def/crs/EPSG/0/32633"
    for number, building in by_id(tmp_path / name).items():
        house, surfaces = HOUSES[number - 1], building["surfaces"]
        own = POINTS[shapely.contains_xy(house.outline, *POINTS[:, :2].T)]
        assert building["lod"] == "2.2" and building["attributes"]["fallback"] is None
        assert checked_volume(surfaces) == pytest.approx(house.outline.area * (own[:, 2].mean() - GROUND), rel=0.02)
        rmse = np.sqrt(np.mean(true_distances(surfaces, own) ** 2))
        assert building["attributes"]["rmse_m"] == pytest.approx(rmse, abs=0.002) and rmse < 0.07
        for rings, meaning in zip(surfaces, building["meanings"], strict=True):
            tilt = np.degrees(np.arccos(flattened(rings)[2][2, 2]))
            expected = {"WallSurface": 90, "GroundSurface": 180, "RoofSurface": meaning.get("slope_deg")}
            assert tilt == pytest.approx(expected[meaning["type"]], abs=0.2)
        assert len(surfaces[-1]) == (2 if house.kind == "courtyard" else 1)
        if house.kind == "gable":
            assert len(surfaces) == 9, "the faces meet in a ridge, with no wall between them"


def test_a_layer_becomes_blocks_with_its_fields_and_odd_geometries(cloud, tmp_path):
    x, y = OUTLINES[2].centroid.coords[0]
    pinched = shapely.box(x - 2, y - 2, x + 2, y + 2) - shapely.Polygon([(x - 2, y), (x, y - 1), (x, y + 1)])
    lawn = shapely.Point(CORNER.real + PLOT, CORNER.imag + PLOT).buffer(2)
    geometries = [OUTLINES[5], shapely.MultiPolygon(OUTLINES[:2]), pinched, lawn, None, OUTLINES[0].centroid]
    columns = {"name": 'Über "1"\n', "built": date(1890, 1, 2), "big": 2**60 + 1, "HEIGHT_M": "old"}
    layer = gpd.GeoDataFrame(columns, geometry=geometries, crs=TOWN_CRS, index=range(6))
    footprint_cli.heights(layer, output := tmp_path / "a.city.json", height=cloud)
    found, objects = by_id(output), read_city(output)[1]
    for number in (0, 2):
        volume = geometries[number].area * found[number]["attributes"]["height_m"]
        assert found[number]["lod"] == "1.2"
        assert checked_volume(found[number]["surfaces"]) == pytest.approx(volume, rel=0.01)
    own = POINTS[shapely.contains_xy(OUTLINES[5], *POINTS[:, :2].T)]
    rmse = np.sqrt(np.mean(true_distances(found[0]["surfaces"], own) ** 2))
    expected = {"name": 'Über "1"\n', "built": "1890-01-02", "big": 2**60 + 1, "rmse_m": pytest.approx(rmse, abs=0.002)}
    assert {name: found[0]["attributes"][name] for name in expected} == expected
    assert "HEIGHT_M" not in found[0]["attributes"]
    parts = [objects[name] for name in found[1]["children"]]
    assert len(parts) == 2 and all(objects[part["parents"][0]]["children"] == found[1]["children"] for part in parts)
    assert all(part["type"] == "BuildingPart" and checked_volume(part["surfaces"]) > 0 for part in parts)
    assert [found[number]["attributes"]["fallback"] for number in (3, 4, 5)] == [
        "not above the ground",
        *["no heights"] * 2,
    ]
    assert not any("surfaces" in found[number] for number in (3, 4, 5))


@pytest.mark.parametrize("command", ["heights", "roofs"])
def test_each_part_of_a_building_has_its_own_ground_and_height(command, tmp_path):
    hillside = POINTS + np.outer(POINTS[:, 0] - CORNER.real, [0, 0, 0.1])
    lawn = shapely.Point(CORNER.real + PLOT, CORNER.imag + PLOT).buffer(2)
    whole = shapely.MultiPolygon([*OUTLINES[1:3], lawn, *OUTLINES[:1].translate(-200)])
    buildings = gpd.GeoSeries([*OUTLINES[1:3], whole], crs=TOWN_CRS)
    inputs = {"buildings": buildings, "height": save_survey(hillside, tmp_path / "a.las")}
    getattr(footprint_cli, command)(output=(output := tmp_path / "a.city.json"), **inputs)
    found, objects = by_id(output), read_city(output)[1]
    assert found[2]["attributes"]["fallback"] in ("not above the ground", "no heights")
    parts = sorted((objects[name]["surfaces"] for name in found[2]["children"]), key=checked_volume, reverse=True)
    for surfaces, alone in zip(parts, (found[0], found[1]), strict=True):
        assert checked_volume(surfaces) == pytest.approx(checked_volume(alone["surfaces"]), rel=0.005)
        assert surfaces[-1][0][:, 2] == pytest.approx(alone["attributes"]["ground_m"], abs=0.01)


def test_a_roof_with_points_on_one_side_only_is_a_block_and_no_lean_to(tmp_path):
    across = ((POINTS[:, :2] @ [1, 1j] - HOUSES[0].centre) / HOUSES[0].direction).imag
    is_dark = (across > 0) & shapely.contains_xy(OUTLINES[0], *POINTS[:, :2].T)
    faces = footprint_cli.roofs(buildings=OUTLINES[:1], height=save_survey(POINTS[~is_dark], tmp_path / "a.las"))
    assert faces.fallback.tolist() == ["partly without heights"] and faces.slope_deg.isna().all()


def test_a_roof_under_a_tree_falls_back_to_its_block_unless_the_tree_is_classed(tmp_path):
    x, y, z = POINTS.T
    is_tree = (abs(x + 1j * y - HOUSES[0].centre) < 10) & (np.random.default_rng(0).random(len(x)) < 0.85)
    z = np.where(is_tree, np.random.default_rng(1).uniform(GROUND + 12, GROUND + 22, len(x)), z)
    classes = np.select([is_tree, z > GROUND + 1], [5, 6], 2)
    for is_classed, lod, fallback in ((0, "1.2", "no planes"), (1, "2.2", None)):
        points = write_points(tmp_path / "a.las", x, y, z, classes * is_classed)
        inputs = {"buildings": OUTLINES, "height": points}
        summary = footprint_cli.roofs(output=(output := tmp_path / "a.city.json"), overwrite=True, **inputs)
        building = by_id(output)[0]
        assert (building["lod"], building["attributes"]["fallback"], summary.fallbacks) == (
            lod,
            fallback,
            not is_classed,
        )
        assert checked_volume(building["surfaces"]) > 0 and (building["attributes"]["rmse_m"] < 0.1) == is_classed
        faces = footprint_cli.roofs(**inputs).query("building_id == 0")
        assert faces.slope_deg.isna().tolist() == ([False, False] if is_classed else [True])


def test_infer_writes_blocks_in_ground_metres(town, town_files, tmp_path):
    dsm = write_raster(tmp_path / "dsm.tif", 90 + town.above_ground())
    summary = footprint_cli.infer(town_files[0], output := tmp_path / "a.city.jsonl", height=dsm, dst_crs=25833)
    header, objects = read_city(output)
    assert header["metadata"]["referenceSystem"].endswith("/25833") and len(objects) == summary.buildings > 20
    for building in objects.values():
        about, elevations = building["attributes"], np.concatenate([rings[0] for rings in building["surfaces"]])[:, 2]
        assert checked_volume(building["surfaces"]) == pytest.approx(about["area_m2"] * about["height_m"], rel=0.01)
        assert (elevations.min(), elevations.max()) == pytest.approx((90, 90 + about["height_m"]), abs=0.02)


@pytest.mark.parametrize("crs", [4326, 3857])
def test_a_layer_that_is_not_in_ground_metres_takes_the_crs_of_its_heights(crs, cloud, tmp_path):
    footprint_cli.heights(OUTLINES.to_crs(crs), output := tmp_path / "a.city.json", height=cloud)
    assert read_city(output)[0]["metadata"]["referenceSystem"].endswith("/32633")
    assert shapely.Polygon(by_id(output)[0]["surfaces"][-1][0]).hausdorff_distance(OUTLINES[0]) < 0.002


@pytest.mark.parametrize("name", ["a.city.json", "a.city.jsonl"])
def test_no_buildings_give_an_empty_city(name, cloud, tmp_path):
    footprint_cli.roofs(buildings=OUTLINES[:0], height=cloud, output=tmp_path / name)
    assert read_city(tmp_path / name)[1] == {}


def test_mistakes_about_solids_are_named_and_leave_no_file(cloud, town_files, tmp_path):
    output, inputs = tmp_path / "a.city.json", {"buildings": OUTLINES, "height": cloud}
    for options, cause in (
        ({"buildings": OUTLINES}, "Give --buildings and --height"),
        (inputs | {"images": town_files[0]}, "needs a roof model"),
        (inputs | {"model": "default"}, "need imagery"),
        (inputs | {"dst_crs": 3857}, "ground metres"),
        (inputs | {"dst_crs": 4326}, "ground metres"),
        (inputs | {"layer": "roofs"}, "no layer name"),
        (inputs | {"buildings": OUTLINES.translate(9000)}, "do not overlap"),
        (inputs | {"height": surface_model(tmp_path / "dtm.tif", [replace(HOUSES[2], eave=0)])}, "not a ground model"),
    ):
        with pytest.raises(FootprintError, match=cause):
            footprint_cli.roofs(output=output, **options)
    with pytest.raises(FootprintError, match="needs heights"):
        footprint_cli.infer(town_files[0], output)
    assert [file.name for file in tmp_path.iterdir()] == ["dtm.tif"]
    output.write_text("mine")
    with pytest.raises(FootprintError, match="exists"):
        footprint_cli.roofs(output=output, **inputs)


def test_the_number_of_threads_changes_nothing(cloud, tmp_path):
    outputs = [tmp_path / f"{threads}.city.json" for threads in (1, 3)]
    for threads, output in zip((1, 3), outputs, strict=True):
        footprint_cli.roofs(buildings=OUTLINES.repeat(6), height=cloud, output=output, threads=threads)
    assert outputs[0].read_bytes() == outputs[1].read_bytes()


def test_high_and_low_faces_that_alternate_around_a_vertex_are_parted():
    faces = np.array([shapely.box(x, y, x + 4, y + 4) for x, y in ((0, 0), (4, 0), (4, 4), (0, 4))])
    roof = Partition(faces, np.array([[0, 0, 3.0], [0, 0, 6], [0, 0, 4], [0, 0, 7]]))
    positions = open_edges(build_shell(roof, 0))
    assert positions.tolist() == [[4, 4]]
    mended = with_patches(roof, shapely.box(0, 0, 8, 8), positions)
    assert checked_volume(in_metres(build_shell(mended, 0))) == pytest.approx(16 * 20, abs=0.02)


def test_a_step_that_changes_sides_becomes_two_walls():
    faces = np.array([shapely.box(0, 0, 4, 6), shapely.box(4, 0, 8, 6)])
    shell = build_shell(Partition(faces, np.array([[0, 0.5, 3], [0, -0.25, 5]])), 0)
    assert checked_volume(in_metres(shell)) == pytest.approx(24 * (4.5 + 4.25), abs=0.01) and len(shell) == 11


@pytest.mark.parametrize("seed", range(40))
def test_any_outline_under_any_planes_gives_a_valid_solid(seed):
    rng = np.random.default_rng(seed)
    blobs = shapely.buffer(shapely.points(rng.uniform(0, 16, (7, 2))), rng.uniform(1, 6, 7), quad_segs=1 + seed % 3)
    outline = shapely.union_all(blobs[:5]) - shapely.union_all(shapely.buffer(blobs[5:], -2))
    positions = rng.uniform(-6, 22, (rng.integers(1500, 9000), 2))
    positions = positions[shapely.contains_xy(outline, *positions.T)]
    centres = rng.uniform(0, 16, (2 + seed % 12, 2))
    nearest = np.linalg.norm(positions[:, None] - centres, axis=2).argmin(axis=1)
    rises = ((positions - centres[nearest]) * rng.normal(0, 0.4, centres.shape)[nearest]).sum(axis=1)
    points = np.column_stack([positions, 12 + nearest % 3 + rises + rng.normal(0, 0.02 * (seed % 5), len(rises))])
    model = reconstruct(outline, points, CRS(32633), Block(0, 12, 1), NO_HINTS)
    assert max(model.solids, key=lambda solid: shapely.area(solid.faces.polygons).sum()).lod == "2.2"
    assert np.nanmedian(np.concatenate([solid.faces.columns["rmse_m"] for solid in model.solids])) < 0.2
    assert_coverage(faces := np.concatenate([solid.faces.polygons for solid in model.solids]))
    assert (shapely.union_all(faces) ^ outline).area < 0.002 * outline.length
    for solid in model.solids:
        assert checked_volume(surfaces := in_metres(solid.shell)) > 0
        probes = rng.uniform(0, 20, (30, 3))
        assert distances(solid.shell, probes) == pytest.approx(true_distances(surfaces, probes), abs=0.01)


@pytest.mark.skipif(not LIDAR.exists(), reason="needs the real LiDAR samples")
def test_delft_is_modelled_in_valid_solids(tmp_path):
    files = sorted(LIDAR.glob("delft-*.laz"))
    footprint_cli.roofs(buildings=LIDAR / "delft.gpkg", height=files, output=tmp_path / "a.city.json")
    buildings = by_id(tmp_path / "a.city.json").values()
    assert len(buildings) == 160 and sum(one["lod"] == "2.2" for one in buildings) >= 150
    assert all(checked_volume(one["surfaces"]) > 0 for one in buildings)
    assert np.median([one["attributes"]["rmse_m"] for one in buildings]) <= 0.25
