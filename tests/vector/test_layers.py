"""Users' layers come out of any command whole, or untouched."""

import json
import resource
import shutil
import sqlite3
import struct
import subprocess
import threading
import zipfile
from contextlib import closing, contextmanager
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal

import fiona
import geopandas as gpd
import numpy as np
import pyarrow
import pyarrow.parquet
import pyogrio
import pytest
import shapely
from affine import Affine
from support import footprint, write_raster
from windows_rules import windows_rules

import footprint_cli
from footprint_cli.elevation.measures import HEIGHT_FIELDS
from footprint_cli.errors import FootprintError
from footprint_cli.vector import ogr_reader  # noqa: F401 (it mends how pyogrio reads FlatGeobuf)
from footprint_cli.vector.read import read_table

X, Y, CRS = 500_000, 5_300_000, "EPSG:32633"
HOUSES = [shapely.box(X + 5 + 20 * number, Y - 20, X + 15 + 20 * number, Y - 10) for number in range(3)]
FORMATS = [".gpkg", ".shp", ".geojson", ".fgb", ".parquet"]
VALIDATOR = ["/usr/bin/python3", "-m", "osgeo_utils.samples.validate_gpkg"]


@pytest.fixture(scope="module")
def mask(tmp_path_factory):
    roofs = np.zeros((30, 70), np.uint8)
    roofs[10:20] = (np.arange(70) - 5) % 20 < 10
    roofs[:, 60:] = 0
    return write_raster(tmp_path_factory.mktemp("layers") / "mask.tif", roofs, transform=Affine(1, 0, X, 0, -1, Y))


@pytest.fixture(scope="module")
def surface(mask):
    """The houses are 7 m high."""
    metres = np.zeros((30, 70), np.float32)
    metres[8:22] = 7
    return write_raster(mask.with_name("ndsm.tif"), metres, transform=Affine(1, 0, X, 0, -1, Y))


@pytest.fixture
def heights(surface):
    return lambda source, output, **options: footprint_cli.heights(
        source, output, height=surface, terrain="0", overwrite=True, **options
    )


def register(path, names=("a", "b", "c"), geometries=HOUSES, **options):
    frame = gpd.GeoDataFrame({"name": list(names)}, geometry=geometries, crs=CRS)
    frame.to_parquet(path, **options) if path.suffix == ".parquet" else frame.to_file(path, **options)
    return path


def read(path, **options):
    return gpd.read_parquet(path) if path.suffix == ".parquet" else gpd.read_file(path, **options)


def sql(path, query):
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        return database.execute(query).fetchall()


def contents(folder):
    """Each file's bytes, and a GeoPackage's schema and rows, without the tables that hold the time."""

    timed = ("gpkg_contents", "gpkg_metadata_reference", "layer_styles")

    def dump(path):
        tables = sql(path, "SELECT name, sql, type FROM sqlite_master ORDER BY name")
        kept = [name for name, _, kind in tables if kind == "table" and name not in timed]
        return tables, [sql(path, f'SELECT * FROM "{name}"') for name in kept]

    dumps = {file.name: dump(file) for file in folder.glob("*.gpkg")}
    return {file.name: file.read_bytes() for file in folder.iterdir()} | dumps


def without_dates(files):
    return {name: data[4:] if name.endswith(".dbf") else data for name, data in files.items()}


@contextmanager
def file_size_limit(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def assert_old_or_whole(tmp_path, prepare, write):
    """Run `write` with room for all but each of its last bytes, and for all but each of its last pages."""
    (start := tmp_path / "start").mkdir()
    prepare(start)
    write(whole := shutil.copytree(start, tmp_path / "whole"))
    old, new = without_dates(contents(start)), without_dates(contents(whole))
    sizes = {file.stat().st_size for file in whole.iterdir()}
    shortfalls = [*range(17), 64, 512, 4096, 8192, 16_384, 32_768]
    failures = 0
    for limit in sorted({max(sizes) - shortfall for shortfall in shortfalls} | {size - 1 for size in sizes}):
        if limit < 0:
            continue
        folder = shutil.copytree(start, tmp_path / str(limit))
        try:
            with windows_rules(), file_size_limit(limit):
                write(folder)
            expected = new
        except (FootprintError, OSError) as error:
            assert "\n" not in str(error)
            expected, failures = old, failures + 1
        assert without_dates(contents(folder)) == expected, limit
    assert failures >= 4 and old != new


@pytest.mark.parametrize("suffix", [*FORMATS, ".json"])
def test_buildings_on_a_full_disk_leave_the_old_file_or_the_whole_new_one(mask, tmp_path, suffix):
    assert_old_or_whole(
        tmp_path,
        lambda folder: footprint_cli.polygonize(mask, folder / f"out{suffix}", min_area=1000),
        lambda folder: footprint_cli.polygonize(mask, folder / f"out{suffix}", overwrite=True, threads=1),
    )


@pytest.mark.parametrize("source", ["out", "in"])
@pytest.mark.parametrize("suffix", FORMATS)
def test_heights_on_a_full_disk_leave_the_old_file_or_the_whole_new_one(heights, tmp_path, suffix, source):
    other = register(tmp_path / "in.gpkg")
    assert_old_or_whole(
        tmp_path,
        lambda folder: register(folder / f"out{suffix}", names=["old" * 80] * 3),
        lambda folder: heights(other if source == "in" else folder / f"out{suffix}", folder / f"out{suffix}"),
    )


def test_the_command_line_reports_a_full_disk_in_one_line(surface, tmp_path):
    path = register(tmp_path / "a.fgb")
    before, size = contents(tmp_path), path.stat().st_size
    done = footprint(
        *("heights", path, "--height", surface, "--terrain", 0, "-o", path, "--overwrite", "-q"),
        code=1,
        as_on_windows=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size)),
    )
    assert done.stderr.count("\n") == 1 and "disk full" in done.stderr and contents(tmp_path) == before


@pytest.mark.parametrize("mode", ["DELETE", "WAL"])
def test_a_second_writer_of_a_geopackage_loses_nothing(mask, surface, tmp_path, mode):
    path, committed, stop = register(tmp_path / "a.gpkg", layer="houses"), [], threading.Event()
    sql(path, f"PRAGMA journal_mode = {mode}")
    sql(path, "CREATE TABLE notes (number INTEGER)")

    def keep_committing():
        with closing(sqlite3.connect(path, timeout=60, isolation_level=None)) as database:
            while not stop.wait(0.01):
                database.execute("INSERT INTO notes VALUES (?)", [len(committed)])
                committed.append((len(committed),))

    (writer := threading.Thread(target=keep_committing)).start()
    try:
        footprint("polygonize", mask, "-o", path, "--layer", "found")
        footprint("heights", path, "--layer", "houses", "--height", surface, "--terrain", 0, "-o", path, "--overwrite")
    finally:
        stop.set()
        writer.join()
    assert len(committed) > 10 and sql(path, "SELECT number FROM notes") == committed
    assert len(read(path, layer="found")) == 3 and read(path, layer="houses").height_m.tolist() == [7] * 3


@pytest.mark.parametrize("name", ["out.gpkg", "out.shp"])
def test_what_another_command_writes_meanwhile_is_kept(mask, surface, tmp_path, name):
    source, output = register(tmp_path / "houses.gpkg"), tmp_path / name

    def other_command(*_):
        if not output.exists():
            footprint_cli.polygonize(mask, output)

    try:
        footprint_cli.heights(source, output, height=surface, terrain="0", progress=other_command)
        assert sorted(fiona.listlayers(output)) == ["buildings", "houses"]
    except FootprintError as error:
        assert name == "out.shp" and "meanwhile" in str(error) and "score" in read(output)


def test_a_file_that_is_edited_during_the_run_is_not_replaced(heights, tmp_path):
    path = register(tmp_path / "a.geojson")
    with pytest.raises(FootprintError, match="changed"):
        heights(path, path, progress=lambda *_: register(path, names=["newer"] * 3))
    assert read(path).name.tolist() == ["newer"] * 3


@pytest.mark.skipif(not shutil.which("ogrinfo"), reason="needs GDAL's programs")
def test_layers_join_a_geopackage_with_their_own_crs_and_index(mask, tmp_path):
    path = tmp_path / "a.gpkg"
    systems = {name: f"+proj=tmerc +lon_0={east} +datum=WGS84" for name, east in (("one", 14), ("two", 16))}
    for name, crs in [*systems.items(), ("Two", systems["two"]), ("three", "EPSG:4979")]:
        footprint_cli.polygonize(mask, path, layer=name, dst_crs=crs, overwrite=True)
        layer = read(path, layer=name)
        assert layer.to_crs(CRS).centroid.distance(shapely.MultiPolygon(HOUSES)).tolist() == [0] * 3
        assert len(read(path, layer=name, bbox=tuple(layer.bounds.iloc[0]))) == 1
    assert fiona.listlayers(path) == ["one", "Two", "three"]
    subprocess.run([*VALIDATOR, path], check=True)


def test_a_table_that_is_no_layer_is_never_replaced(mask, tmp_path):
    path = register(tmp_path / "a.gpkg", layer="houses")
    sql(path, "CREATE TABLE Buildings AS SELECT 1")
    before = contents(tmp_path)
    with pytest.raises(FootprintError, match="no vector layer"):
        footprint_cli.polygonize(mask, path, overwrite=True)
    assert contents(tmp_path) == before


def test_in_place_a_geopackage_gains_only_the_field(heights, tmp_path):
    path = register(tmp_path / "a.gpkg", layer="houses", GEOMETRY_NAME="shape", FID="nr", DESCRIPTION="Ours")
    sql(path, "CREATE INDEX by_name ON houses (name)")
    sql(path, "CREATE TRIGGER stamp AFTER UPDATE ON houses BEGIN UPDATE houses SET name = 'touched'; END")
    schema = "SELECT * FROM (SELECT name, sql FROM sqlite_master WHERE name != 'houses' ORDER BY name)"
    before, rows = sql(path, schema), sql(path, "SELECT * FROM houses")
    for _ in range(2):
        heights(path, path)
        assert sql(path, schema) == before and sql(path, "SELECT * FROM houses") == [
            (*row, 7, 0, 7, 7, 1) for row in rows
        ]
    heights(path, copy := tmp_path / "b.gpkg")
    for file in (path, copy):
        info = pyogrio.read_info(file)
        assert (info["geometry_name"], info["fid_column"], info["layer_metadata"]) == (
            "shape",
            "nr",
            {"DESCRIPTION": "Ours"},
        )


def test_in_place_geojson_keeps_every_other_byte(heights, tmp_path):
    shapes = [shapely.to_geojson(house) for house in HOUSES]
    text = (
        '\ufeff{"type":"FeatureCollection", "owner": "Bürgeramt", "crs": {"type": "name", "properties": '
        '{"name": "EPSG:32633"}},\r\n"features": [\r\n'
        f'{{"type": "Feature", "id": 9, "properties": {{"n": 1.50, "d": "2020/01/02"FIRST}}, "geometry": {shapes[0]}}},'
        f'{{"type": "Feature", "id": 2, "geometry": {shapes[1]}, "properties": SECOND, "note": "}}"}},'
        f'{{"type": "Feature", "id": "x", "geometry": null, "properties": {{THIRD, "a": [{{}}]}}}} ]}}'
    )

    def filled(first, second, third):
        return text.replace("FIRST", first).replace("SECOND", second).replace("THIRD", third).encode()

    (path := tmp_path / "a.geojson").write_bytes(filled("", "null", '"HEIGHT_M" : "old"'))
    heights(path, path)
    known = '"height_m": 7.0, "ground_m": 0.0, "eave_m": 7.0, "ridge_m": 7.0, "roof_cover": 1.0'
    nulls = b'[{}], "ground_m": null, "eave_m": null, "ridge_m": null, "roof_cover": null'
    assert path.read_bytes() == filled(f", {known}", f"{{{known}}}", '"height_m": null').replace(b"[{}]", nulls)


@pytest.mark.parametrize("suffix", FORMATS)
def test_in_place_each_building_gets_its_own_height(tmp_path, suffix):
    metres = np.tile(np.arange(70, dtype="f4") // 20 * 3 + 4, (30, 1))
    surface = write_raster(tmp_path / "ndsm.tif", metres, transform=Affine(1, 0, X, 0, -1, Y))
    options = {"ID_FIELD": "name"} if suffix == ".geojson" else {}
    path = register(tmp_path / f"a{suffix}", [30, 20, 10], **options)
    if suffix == ".shp":
        data = bytearray(path.with_suffix(".dbf").read_bytes())
        data[int.from_bytes(data[8:10], "little")] = ord("*")
        path.with_suffix(".dbf").write_bytes(data)
    footprint_cli.heights(path, path, height=surface, terrain="0", overwrite=True)
    layer = read(path)
    assert len(layer) == (2 if suffix == ".shp" else 3), "a row that is marked as deleted stays so"
    assert layer.height_m.tolist() == ((layer.centroid.x - X) // 20 * 3 + 4).tolist()


@pytest.mark.parametrize("encoding", ["WKB", "geoarrow"])
def test_in_place_geoparquet_keeps_its_metadata(heights, tmp_path, encoding):
    path = register(tmp_path / "a.parquet", write_covering_bbox=True, geometry_encoding=encoding, compression="zstd")
    before = pyarrow.parquet.read_table(path)
    heights(path, path)
    after = pyarrow.parquet.read_table(path)
    assert (
        after.drop_columns(HEIGHT_FIELDS).equals(before, check_metadata=True)
        and after["height_m"].to_pylist() == [7] * 3
    )
    assert pyarrow.parquet.read_metadata(path).row_group(0).column(0).compression == "ZSTD"
    heights(path, tmp_path / "b.gpkg")
    assert list(read(tmp_path / "b.gpkg")) == ["name", *HEIGHT_FIELDS, "geometry"]


def undeclared_shapefile(path, name, encoding, code_page=0):
    register(path, names=[name, "b", "c"], encoding=encoding)
    path.with_suffix(".cpg").unlink()
    data = bytearray(path.with_suffix(".dbf").read_bytes())
    data[29] = code_page
    path.with_suffix(".dbf").write_bytes(data)
    return path


@pytest.mark.parametrize(
    ("name", "encoding", "code_page", "is_clear"),
    [
        ("Müller Straße", "cp1252", 0, True),
        ("Müller Straße", "utf-8", 0, True),
        ("Müller Straße", "utf-8", 87, True),
        ("Œuvre à 5 €", "cp1252", 87, True),
        ("Łódź", "cp1250", 0xC8, True),
        ("Łódź", "cp1250", 0, False),
        ("д. 5", "cp1251", 0, False),
    ],
)
def test_a_shapefiles_text_survives_without_a_cpg_file(heights, tmp_path, name, encoding, code_page, is_clear):
    path = undeclared_shapefile(tmp_path / "a.shp", name, encoding, code_page)
    options = {} if is_clear else {"encoding": encoding}
    for output in ("b.gpkg", "b.shp"):
        if not is_clear:
            with pytest.raises(FootprintError, match="--encoding"):
                heights(path, tmp_path / output)
        heights(path, tmp_path / output, **options)
        assert read(tmp_path / output).name[0] == name
    footprint_cli.changes(path, path, tmp_path / "c.gpkg", **options)
    assert read(tmp_path / "c.gpkg").name[0] == name
    others = {file: file.read_bytes() for file in tmp_path.iterdir() if file.name != "a.dbf"}
    for _ in range(2):
        heights(path, path)
    assert {file: file.read_bytes() for file in tmp_path.iterdir() if file.name != "a.dbf"} == others
    assert read(path, encoding=encoding)[["name", "height_m"]].values.tolist() == [[name, 7], ["b", 7], ["c", 7]]


def test_a_wrong_cpg_file_is_named_and_can_be_overruled(surface, tmp_path):
    path = undeclared_shapefile(tmp_path / "a.shp", "Müller", "cp1252")
    path.with_suffix(".cpg").write_text("UTF-8")
    arguments = ["heights", path, "--height", surface, "--terrain", 0, "-o", tmp_path / "b.gpkg"]
    assert "--encoding" in footprint(*arguments, code=1).stderr
    footprint(*arguments, "--encoding", "cp1252")
    assert read(tmp_path / "b.gpkg").name[0] == "Müller"


@pytest.mark.parametrize("suffix", [*FORMATS, ".SHP", ".GPKG", ".FGB"])
def test_paths_are_taken_as_typed(heights, mask, tmp_path, monkeypatch, suffix):
    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / "!data; 100% #1?").mkdir()
    first, second = (f"{folder.name}/{name}{suffix}" for name in ("found!", "final!"))
    with windows_rules():
        footprint_cli.polygonize(mask, first)
        heights(first, second)
        heights(second, second)
    assert footprint_cli.evaluate(second, first).summary()["f1_75"] == 1
    names = {file.name for file in folder.iterdir() if file.suffix != ".coverage"}
    assert {f"found!{suffix}", f"final!{suffix}"} <= names and len(names) == (10 if suffix.lower() == ".shp" else 2)
    assert list(tmp_path.iterdir()) == [folder]


def test_a_missing_file_is_not_mistaken_for_the_rest_of_its_name(tmp_path):
    register(tmp_path / "b.gpkg")
    assert "Cannot read !b.gpkg" in footprint("evaluate", "b.gpkg", "--truth", "!b.gpkg", cwd=tmp_path, code=1).stderr


def test_an_output_never_replaces_an_input(mask, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, layer in (("t.gpkg", "missed"), ("c.gpkg", "changes"), ("b.gpkg", "buildings"), ("s.shp", None)):
        register(tmp_path / name, layer=layer)
    (tmp_path / "sheets").mkdir()
    picture = write_raster(tmp_path / "sheets/b.png", np.full((3, 99, 99), 90, np.uint8))
    before = {file: file.read_bytes() for file in tmp_path.rglob("*.*")}
    for command, arguments, options in [
        ("preview", (picture, "t.gpkg", picture), {}),
        ("preview", ("sheets", "t.gpkg", picture), {}),
        ("evaluate", ("s.shp", "t.gpkg"), {"report": "t.gpkg"}),
        ("evaluate", ("s.shp", "t.gpkg"), {"report": "s.dbf"}),
        ("evaluate", ("s.shp", "t.gpkg"), {"errors": "t.gpkg"}),
        ("changes", ("c.gpkg", "s.shp", "c.gpkg"), {}),
        ("infer", (picture, "b.gpkg"), {"aoi": "b.gpkg"}),
        ("infer", (picture, "s.shp"), {"aoi": "s.shp"}),
    ]:
        with pytest.raises(FootprintError, match="also an input"):
            getattr(footprint_cli, command)(*arguments, overwrite=True, **options)
    assert {file: file.read_bytes() for file in tmp_path.rglob("*.*")} == before
    footprint_cli.changes("b.gpkg", "s.shp", "b.gpkg", overwrite=True)
    assert sorted(fiona.listlayers("b.gpkg")) == ["buildings", "changed_parts", "changes", "layer_styles"]


def test_names_that_cannot_work_are_refused(mask, tmp_path):
    for name, cause in {"a.city.json": "CityJSON", "a.Shp": r"\.SHP", "M\udcfcller.gpkg": "not UTF-8"}.items():
        with pytest.raises(FootprintError, match=cause):
            footprint_cli.polygonize(mask, tmp_path / name)
    path = register(tmp_path / "a.gpkg").rename(tmp_path / "M\udcfcller.gpkg")
    assert r"M\xfcller.gpkg is not UTF-8" in footprint("evaluate", path, "--truth", path, code=1).stderr


def test_a_zipped_shapefile_and_a_reference_with_a_text_score_are_read(tmp_path):
    undeclared_shapefile(tmp_path / "a.shp", "Müller", "utf-8")
    with zipfile.ZipFile(archive := tmp_path / "register.zip", "w") as file:
        for part in tmp_path.glob("a.*"):
            file.write(part, part.name)
    assert footprint_cli.changes(archive, archive, tmp_path / "c.gpkg").unchanged == 3
    assert read(tmp_path / "c.gpkg").name[0] == "Müller"
    read(tmp_path / "a.shp").assign(score="good").to_file(tmp_path / "truth.gpkg")
    assert footprint_cli.evaluate(archive, tmp_path / "truth.gpkg").summary()["f1_75"] == 1


@pytest.mark.parametrize("part", [*FORMATS, ".dbf", ".shx"])
def test_a_layer_that_is_cut_short_is_refused(heights, tmp_path, part):
    path = register(tmp_path / f"a{part if part in FORMATS else '.shp'}")
    data = path.with_suffix(part).read_bytes()
    path.with_suffix(part).write_bytes(data[: -9000 if part == ".gpkg" else -10])
    with pytest.raises(FootprintError, match=r"Cannot read|cut short"):
        heights(path, tmp_path / "b.gpkg")


def packed(code, *parts):
    """ISO WKB of points or of other geometries."""
    body = b"".join(part if isinstance(part, bytes) else struct.pack(f"<{len(part)}d", *part) for part in parts)
    return struct.pack("<BII", 1, code, len(parts)) + body


def shapes(house):
    """Each kind of geometry on a house of 10 by 10 m, as WKB with its area."""
    west, south, east, north = house.bounds
    left, right, top = (west, south + 5), (east, south + 5), (west + 5, north)
    corners = shapely.get_coordinates(house).tolist()
    triangles = [[corners[index] for index in ring] for ring in ((0, 1, 2, 0), (0, 2, 3, 0))]
    faces = [[(*point, z) for point in ring] for z in (0, 7) for ring in triangles]
    faces.append([(west, south, 0), (east, south, 0), (east, south, 7), (west, south, 0)])
    halves = [shapely.box(west, south, west + 4, north), shapely.box(west + 6, south, east, north)]
    return {
        "plain": (house.wkb, 100),
        "courtyard": ((house - house.buffer(-4)).wkb, 96),
        "parts": (shapely.MultiPolygon(halves).wkb, 80),
        "Z": (shapely.to_wkb(shapely.force_3d(house, 3.25), flavor="iso"), 100),
        "M": (packed(2003, packed(0, *[(*point, 5) for point in corners])[5:]), 100),
        "circle": (packed(10, packed(8, left, right, left)), 25 * np.pi),
        "apse": (packed(12, packed(10, packed(9, packed(8, left, top, right), packed(2, right, left)))), 12.5 * np.pi),
        "solid": (packed(1016, *(packed(1017, packed(0, *face)[5:]) for face in faces)), 100),
        "null": (None, 0),
    }


def write_arrow(path, columns, geometries, **options):
    rows = pyarrow.table(columns | {"outline": pyarrow.array(geometries, pyarrow.binary())})
    if path.suffix == ".parquet":
        geo = {"primary_column": "outline", "columns": {"outline": {"encoding": "WKB", "crs": CRS}}}
        pyarrow.parquet.write_table(rows.replace_schema_metadata({"geo": json.dumps(geo)}), path)
        return
    options |= {".fgb": {"SPATIAL_INDEX": "NO"}, ".gpkg": {"FID": "nr", "GEOMETRY_NAME": "outline"}}.get(
        path.suffix, {}
    )
    pyogrio.write_arrow(rows, path, geometry_name="outline", geometry_type="Unknown", crs=CRS, **options)


@pytest.mark.filterwarnings("ignore:Registering non-standard")
@pytest.mark.parametrize(
    ("kind", "suffix"), [("circle", ".gpkg"), ("apse", ".fgb"), ("solid", ".shp"), ("solid", ".gpkg"), ("M", ".shp")]
)
def test_curves_and_solids_are_measured_and_scored(heights, tmp_path, kind, suffix):
    geometries, areas = zip(*(shapes(house)[kind] for house in HOUSES), strict=True)
    write_arrow(path := tmp_path / f"a{suffix}", {"name": ["a", "b", "c"]}, geometries)
    if suffix == ".gpkg":
        sql(
            path,
            f"UPDATE gpkg_geometry_columns SET geometry_type_name = '{'TIN' if kind == 'solid' else 'CURVEPOLYGON'}'",
        )
    for output in (tmp_path / "b.gpkg", path):
        assert heights(path, output).with_height == 3
    figures = footprint_cli.evaluate(path, register(tmp_path / "truth.gpkg")).summary()
    assert figures["iou"] == pytest.approx(sum(areas) / 300, rel=0.002)


@pytest.mark.parametrize(("form", "extra"), [("Z", "40"), ("M", "7"), ("ZM", "40 7")])
def test_a_layer_of_any_geometry_with_z_or_m_is_read_whole(heights, tmp_path, form, extra):
    rings = (", ".join(f"{x} {y} {extra}" for x, y in house.exterior.coords) for house in HOUSES)
    drawn = shapely.from_wkt([f"POLYGON {form} (({ring}))" for ring in rings])
    write_arrow(path := tmp_path / "a.gpkg", {"name": ["a", "b", "c"]}, shapely.to_wkb(drawn, flavor="iso"))
    declared = f"geometry_type_name = 'GEOMETRY', z = {'Z' in form}, m = {'M' in form}"
    sql(path, f"UPDATE gpkg_geometry_columns SET {declared}")
    for output in (tmp_path / "b.gpkg", path):
        assert heights(path, output).with_height == 3
        assert shapely.equals_identical(read_table(output).geometries, drawn).all()


def test_rich_fields_and_3d_parts_pass_through_every_format_that_can_hold_them(heights, tmp_path):
    columns = {
        "key": ["k0", "k1"],
        "names": [{"primary": "Rathaus", "floors": [1, 2]}, None],
        "kind": pyarrow.array(["hall", "shed"]).dictionary_encode(),
        "seen": [datetime(2020, 1, 2, 3, 4, 5, tzinfo=timezone(timedelta(hours=2))), None],
        "loaded": [datetime(2020, 1, 2, 3, 4, 5, 123_456), None],
        "share": pyarrow.array([0.1, None], pyarrow.float32()),
        "cost": [Decimal("12.30"), None],
        "nothing": [None, None],
    }
    raised = shapely.force_3d([HOUSES[0], shapely.MultiPolygon(HOUSES[1:])], 2)
    write_arrow(source := tmp_path / "a.parquet", columns, shapely.to_wkb(raised, flavor="iso"))
    for suffix in (".gpkg", ".fgb", ".shp", ".geojson"):
        heights(source, middle := tmp_path / f"b{suffix}")
        heights(middle, last := tmp_path / "c.gpkg")
        row, geometry = stored(last)["k0"]
        assert json.loads(row["names"]) == columns["names"][0] and row["kind"] == "hall" and row["nothing"] is None
        assert [datetime.fromisoformat(row[name]) for name in ("seen", "loaded")] == [
            columns["seen"][0],
            columns["loaded"][0],
        ]
        assert [row["share"], row["cost"]] == pytest.approx([0.1, 12.3]) and shapely.from_wkb(geometry).has_z
        last.unlink()


@pytest.mark.parametrize(
    ("columns", "kind", "output", "cause"),
    [
        ({"construction_year": [1]}, "plain", "b.shp", "named 'construction_year'"),
        ({"note": ["long" * 80]}, "plain", "b.shp", "every value of the field 'note'"),
        ({"note": ["a"]}, "circle", "b.geojson", "curved"),
        ({"note": ["a"]}, "M", "b.geojson", "M values"),
    ],
)
def test_what_a_format_cannot_hold_is_named(heights, tmp_path, columns, kind, output, cause):
    write_arrow(tmp_path / "a.gpkg", columns, [shapes(HOUSES[0])[kind][0]])
    with pytest.raises(FootprintError, match=cause):
        heights(tmp_path / "a.gpkg", tmp_path / output)
    assert [file.name for file in tmp_path.iterdir()] == ["a.gpkg"]


VALUES = [
    ["Überhaus", "=1+1", "日本語 'x\"", "007", "[1]", "2020/01/02"],
    ["long " * 60 + "end", "b"],
    [2**60 + 1, -3, 0],
    [1, 2, 3],
    [0.1, -1234.56789012, 1e-30],
    [True, False],
    [date(2020, 1, 2), date(1890, 12, 31)],
    [datetime(2020, 1, 2, 3, 4, 5, 678_000)],
    [b"\x00\xff"],
]
NAMES = ["fid", "geom", "geometry", "id", "Größe", "a b", 'q"x', "select", "a_very_long_name", "iou", "ogc_fid", "n"]


def stored(path):
    """Each feature's attributes and WKB, as GDAL or pyarrow alone reads them."""
    if path.suffix == ".parquet":
        rows = pyarrow.parquet.read_table(path)
        position = rows.column_names.index(json.loads(rows.schema.metadata[b"geo"])["primary_column"])
    else:
        options = {".shp": {"ADJUST_TYPE": "YES"}, ".geojson": {"DATE_AS_STRING": "YES"}}.get(path.suffix, {})
        _, rows = pyogrio.read_arrow(path, return_fids=path.suffix == ".gpkg", datetime_as_string=True, **options)
        position = rows.num_columns - 1
    records = rows.remove_column(position).to_pylist()
    return {row["key"]: (row, blob) for row, blob in zip(records, rows[position].to_pylist(), strict=True)}


def plain(value):
    """Some formats store a time as text, and FlatGeobuf a day as its midnight."""
    text = value.isoformat() if isinstance(value, date) else value
    return datetime.fromisoformat(text) if isinstance(text, str) and text[4:5] == "-" else value


def assert_same_shape(old, new, new_path):
    if old == new:
        return
    if old[1:3] == struct.pack("<H", 1016):
        assert shapely.get_num_coordinates(shapely.from_wkb(new)) == 20 and shapely.from_wkb(new).has_z
        return
    first, second = (shapely.MultiPolygon(list(shapely.get_parts(shapely.from_wkb(blob)))) for blob in (old, new))
    if new_path.suffix == ".geojson":
        second = shapely.transform(
            gpd.GeoSeries([second], crs=4326).to_crs(CRS)[0], lambda xyz: xyz.round(6), include_z=None
        )
    assert shapely.equals_exact(first.normalize(), second.normalize(), 1e-6)
    assert (first.has_z, first.has_m) == (second.has_z, second.has_m)


@pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::UserWarning")
@pytest.mark.parametrize("seed", range(15))
def test_any_layer_keeps_its_attributes_and_geometry_or_is_refused(heights, tmp_path, seed):
    rng = np.random.default_rng(seed)
    source = tmp_path / f"source{FORMATS[seed % 5]}"
    # What the source's own format can hold.
    kinds = {".shp": ["plain", "courtyard", "parts", "null"], ".geojson": ["plain", "courtyard", "parts", "Z", "null"]}
    kinds[".fgb"] = ["plain", "parts", "circle", "apse", "null"]
    chosen = rng.choice(kinds.get(source.suffix, list(shapes(HOUSES[0]))), 2)
    geometries = [HOUSES[0].wkb, *(shapes(house)[kind][0] for house, kind in zip(HOUSES[1:], chosen, strict=True))]
    columns = {"key": ["k0", "k1", "k2"]}
    for name in rng.choice(NAMES, 3, replace=False):
        values = VALUES[rng.integers(len(VALUES) - (source.suffix in (".shp", ".geojson")))]
        columns[str(name)] = [values[0], *([*values, None][index] for index in rng.integers(len(values) + 1, size=2))]
    write_arrow(source, columns, geometries)
    before, written = stored(source), 0
    outputs = [tmp_path / f"out{suffix}" for suffix in FORMATS]
    for output in [*outputs, tmp_path / "changes.gpkg", source]:
        try:
            footprint_cli.changes(source, source, output) if output.stem == "changes" else heights(source, output)
        except FootprintError as error:
            assert "cannot hold" in str(error) and "\n" not in str(error) and not output.exists()
            assert output.suffix != ".gpkg"
            continue
        written += 1
        after = stored(output)
        assert after.keys() == before.keys()
        for key, (row, geometry) in before.items():
            for name, value in row.items():
                if output.stem == "changes":
                    name = {"nr": "old_fid", "fid": "old_old_fid", "geom": "old_geom", "iou": "old_iou"}.get(name, name)
                assert plain(after[key][0][name]) == plain(value), (output.name, name)
            assert_same_shape(geometry, after[key][1], output)
            assert output.stem == "changes" or after[key][0]["height_m"] == (7 if geometry else None)
    assert written >= 3
