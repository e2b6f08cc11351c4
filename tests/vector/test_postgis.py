"""Tables of a real PostGIS server, wherever a layer is read or written."""

import json
import signal
import subprocess
import sys
import time
import traceback
from datetime import UTC, date, datetime
from decimal import Decimal
from urllib.parse import quote

import geopandas as gpd
import numpy as np
import psycopg
import pyarrow
import pytest
import shapely
from affine import Affine
from postgis_server import PASSWORD
from pyproj import CRS
from support import COMMAND, GROUND, footprint, free_port, write_raster

import footprint_cli
from footprint_cli.core.database import DatabaseTable
from footprint_cli.core.footprints import Footprints
from footprint_cli.errors import FootprintError
from footprint_cli.vector.base_destination import RunLayer
from footprint_cli.vector.destinations import destination_at
from footprint_cli.vector.read import read_batches, read_table
from footprint_cli.vector.table import Table

X, Y, UTM = 500_000, 5_300_000, CRS("EPSG:32633")
METRES = {"transform": Affine(1, 0, X, 0, -1, Y)}
HOUSES = [shapely.box(X + 5 + 20 * number, Y - 20, X + 15 + 20 * number, Y - 10) for number in range(3)]
HOUSE_ROWS = ", ".join(f"({number}, 'SRID=32633;{house}')" for number, house in zip((7, 3, 12), HOUSES, strict=True))


@pytest.fixture
def db(postgis, tmp_path, monkeypatch):
    """The server, with an empty schema first on its search path, and `tmp_path` as the working folder."""
    postgis.sql("DROP SCHEMA IF EXISTS owner CASCADE; CREATE SCHEMA owner")
    monkeypatch.chdir(tmp_path)
    return postgis


@pytest.fixture(scope="module")
def mask(tmp_path_factory):
    roofs = np.zeros((30, 70), np.uint8)
    roofs[10:20, :60] = (np.arange(60) - 5) % 20 < 10
    return write_raster(tmp_path_factory.mktemp("postgis") / "mask.tif", roofs, **METRES)


@pytest.fixture(scope="module")
def heights(mask):
    """Every house is 7 m high."""
    surface = write_raster(mask.with_name("ndsm.tif"), np.full((30, 70), 7, np.float32), **METRES)
    return lambda source, output=None, **options: footprint_cli.heights(
        source, output, height=surface, terrain=0, **options
    )


@pytest.fixture
def register(db):
    db.sql(f"""
        CREATE TABLE register (
            gid serial PRIMARY KEY, name varchar(20) DEFAULT 'house', shape geometry(Polygon, 32633));
        INSERT INTO register (gid, shape) VALUES {HOUSE_ROWS}""")
    return db.url("register")


def read(url, **options):
    return read_table(DatabaseTable.parse(url), **options)


def write(url, table, overwrite=False):
    destination_at(DatabaseTable.parse(url)).write_tables([table], overwrite)


def houses(crs=UTM, **columns):
    return Table.of(Footprints(np.array(HOUSES), {name: np.array(one) for name, one in columns.items()}, crs), "houses")


def types_of(db, table):
    query = f"SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute WHERE attrelid = '{table}'::regclass"
    return dict(db.sql(f"{query} AND attnum > 0"))


def tables_of(db):
    return {name for (name,) in db.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'owner'")}


def refusal(kind, match, function, *arguments, **options):
    with pytest.raises(FootprintError, match=match) as failure:
        function(*arguments, **options)
    assert failure.value.kind == kind


def test_a_run_gives_the_files_buildings_with_an_srid_an_index_and_its_record(db, mask):
    footprint_cli.polygonize(mask, "file.gpkg")
    summary = json.loads(footprint("polygonize", mask, "-o", db.url("found"), "--json").stdout)
    assert (summary["output"], summary["buildings"]) == (f"postgresql://127.0.0.1:{db.port}/gis#found", 3)
    table, file = read(db.url("found")), read_table("file.gpkg")
    assert (list(table.wkb), list(table.ids), table.crs) == (list(file.wkb), list(file.ids), UTM)
    assert (table.columns, table.metadata) == (file.columns, file.metadata)
    assert types_of(db, "found")["geom"] == "geometry(Polygon,32633)"
    assert db.sql("SELECT count(*) FROM pg_indexes WHERE tablename = 'found' AND indexdef LIKE '%gist%'") == [(1,)]
    assert db.sql("INSERT INTO found DEFAULT VALUES RETURNING fid") == [(4,)]
    listing = subprocess.check_output(["ogrinfo", "-so", db.url(), "owner.found"], text=True)
    assert "Feature Count: 4" in listing and "UTM zone 33N" in listing
    refusal("exists", "--overwrite", footprint_cli.polygonize, mask, db.url(), layer="owner.found")


def test_every_type_of_column_survives_a_copy_and_goes_into_files(db, heights):
    db.sql(f"""
        CREATE TYPE use AS ENUM ('barn');
        CREATE DOMAIN code AS varchar(5) NOT NULL;
        CREATE TABLE odd AS SELECT *, true AS b, 3::int2 AS small, 0.1::real AS r, 0.1::float8 + 0.2 AS f,
            9007199254740993::numeric(18) AS whole, 1.10::numeric(5, 2) AS price, 1 / 3.0 AS long,
            123.456789012345671::numeric(24, 15) AS exact, '' AS empty, E'a,"b"\\n\\\\.\\r ü' AS "Text %s ""x",
            'x'::code AS code, 'barn'::use AS use, gen_random_uuid() AS uuid, '{{"a": [1]}}'::jsonb AS j,
            ARRAY['a', NULL] AS list, '\\x00ff'::bytea AS bytes, date '1890-01-02' AS day, date 'infinity' AS until,
            timestamp '2020-01-02 03:04:05.678901' AS naive, timestamptz '2020-06-02 03:04:05+02' AS zoned,
            time '12:30' AS noon, interval '1 day' AS span, ST_Centroid(geom::geometry)::geometry(Point, 32633) AS door
        FROM (SELECT id, g::geometry AS geom FROM (VALUES {HOUSE_ROWS}) v (id, g)) houses;
        ALTER TABLE odd ADD PRIMARY KEY (id);
        INSERT INTO odd (id, code) VALUES (99, 'y')""")
    heights(db.url("odd"), db.url("copy"))
    types = types_of(db, "odd") | {"id": "bigint", "code": "character varying(5)", "geom": "geometry(Polygon,32633)"}
    assert types.items() <= types_of(db, "copy").items()
    columns = ", ".join('"{}"::text'.format(name.replace('"', '""')) for name in types)
    assert db.sql(f"SELECT {columns} FROM copy ORDER BY 1") == db.sql(f"SELECT {columns} FROM odd ORDER BY 1")
    for suffix in (".gpkg", ".parquet"):
        heights(db.url("odd"), f"copy{suffix}")
        first = {name: values[0].as_py() for name, values in read_table(f"copy{suffix}").columns.items()}
        assert (first["whole"], first["price"], first["until"]) == (9007199254740993, 1.1, "infinity")
        assert (first["day"], first["bytes"], json.loads(first["j"])) == (date(1890, 1, 2), b"\0\xff", {"a": [1]})


def test_a_files_layer_comes_back_unchanged_in_batches(db, monkeypatch):
    for module in ("batches", "postgis.reader"):
        monkeypatch.setattr(f"footprint_cli.vector.{module}.BATCH_ROWS", 2)
    ((curve,),) = db.sql("SELECT ST_AsBinary('CURVEPOLYGON(CIRCULARSTRING(0 0, 2 0, 0 0))'::geometry)")
    shapes = [shapely.force_3d(HOUSES[0], 5), shapely.MultiPolygon(HOUSES), None]
    wkb = np.array([*shapely.to_wkb(shapes, flavor="iso"), curve], object)
    values = {
        "count": [1, None, -(2**63), 4],
        "share": [0.1, float("inf"), None, 1e-300],
        "name": ["", None, "\\N", "'); DROP TABLE layer; --"],
        "price": [Decimal("1.25"), None, Decimal("0.10"), Decimal("3.00")],
        "seen": [datetime(2020, 1, 2, 3, 4, 5, 6, UTC), None, None, None],
    }
    columns = {name: pyarrow.array(column) for name, column in values.items()}
    write(db.url("layer"), Table(wkb, columns, UTM, np.array([2, 5, 6, 9]), id_column="key"))
    batches = list(read_batches(DatabaseTable.parse(db.url("layer"))))
    assert list(map(len, batches)) == [2, 2]
    back = Table.joined(batches)
    assert (list(back.wkb), list(back.ids), back.id_column, back.crs) == (list(wkb), [2, 5, 6, 9], "key", UTM)
    found = {name: column.to_pylist() for name, column in back.columns.items()}
    assert found == values | {"price": [1.25, None, 0.1, 3]}


@pytest.mark.parametrize("name", ['x"; DROP TABLE register; --', "Häuser 100% (a.b) #1 @2", "select", "$1 %s {0}"])
def test_any_name_is_only_a_name(db, register, heights, name):
    url = db.url(quote(name, safe="").replace(".", "%2E"))
    write(url, houses(**{name: [1, 2, 3]}))
    write(url, houses(**{name: [4, 5, 6]}), overwrite=True)
    summary = heights(url, url, overwrite=True)
    assert read(db.url(summary.output.partition("#")[2])).columns[name].to_pylist() == [4, 5, 6]
    assert tables_of(db) == {name, "register"}


def test_overwrite_replaces_the_rows_and_keeps_the_rest_of_the_users_table(db, mask):
    db.sql("""
        CREATE TABLE found (id serial PRIMARY KEY, "Score" real CHECK ("Score" > 0), loaded date DEFAULT '2020-01-02',
            outline geometry(MultiPolygon, 32633), size float8 GENERATED ALWAYS AS (ST_Area(outline)) STORED);
        INSERT INTO found ("Score") VALUES (0.5);
        CREATE TABLE heir () INHERITS (found);
        INSERT INTO heir (id) VALUES (0);
        CREATE VIEW large AS SELECT id, loaded::text FROM ONLY found WHERE size > 50;
        GRANT SELECT ON found TO PUBLIC;
        COMMENT ON TABLE found IS 'Ours'""")
    for _ in range(2):
        footprint_cli.polygonize(mask, db.url("found"), overwrite=True)
    assert db.sql("SELECT * FROM large") == [(number, "2020-01-02") for number in (5, 6, 7)]
    assert db.sql("SELECT (SELECT count(*) FROM ONLY found), (SELECT count(*) FROM heir)") == [(3, 1)]
    assert db.sql("SELECT has_table_privilege('public', 'found', 'SELECT')") == [(True,)]
    own, record = db.sql("SELECT obj_description('found'::regclass)")[0][0].split("\n")
    assert own == "Ours" and json.loads(record.removeprefix("footprint: "))["method"] == "asm"
    assert {"Score", "area_m2"} <= types_of(db, "found").keys() and "score" not in types_of(db, "found")
    assert db.sql("SELECT count(*) FROM pg_indexes WHERE tablename = 'found'") == [(2,)]


@pytest.mark.parametrize(
    ("change", "kind", "message"),
    [
        ("CREATE TABLE note (gid int REFERENCES register ON DELETE CASCADE)", "refused", "foreign key of note"),
        ("ALTER TABLE register ADD CHECK (gid > 2)", "unwritable", "violates check constraint"),
        ("ALTER TABLE register ADD area_m2 boolean", "unwritable", "invalid input syntax"),
        (
            "ALTER TABLE register ALTER shape TYPE geometry(Polygon, 3857) USING ST_Transform(shape, 3857)",
            "refused",
            "is in EPSG:3857",
        ),
        ("ALTER TABLE register DROP shape", "refused", "no geometry column"),
        ("ALTER TABLE register RENAME TO old; CREATE VIEW register AS TABLE old", "refused", "is a view"),
    ],
)
def test_a_table_that_cannot_take_the_buildings_stays_as_it_was(db, register, mask, change, kind, message):
    db.sql(change)
    before = db.sql("TABLE register")
    refusal(kind, message, footprint_cli.polygonize, mask, register, overwrite=True)
    assert db.sql("TABLE register") == before


def test_a_user_who_does_not_own_the_table_needs_only_rights_to_its_rows(db, register):
    db.sql(f"CREATE ROLE loader LOGIN PASSWORD '{PASSWORD}'; GRANT USAGE ON SCHEMA owner TO loader")
    url, table = db.url("owner.register", user="loader"), houses(name=np.array(["a", "b", "c"], object))
    refusal("unreadable", "permission denied", read, url)
    refusal("unwritable", "may not delete and insert", write, url, table, overwrite=True)
    refusal("unwritable", "may not create tables", write, db.url("owner.new", user="loader"), table)
    refusal("unwritable", "schema does not exist", write, db.url("nowhere.new"), table)
    db.sql("GRANT SELECT, INSERT, DELETE ON register TO loader; GRANT USAGE ON register_gid_seq TO loader")
    write(url, table, overwrite=True)
    assert db.sql("SELECT name FROM register") == [("a",), ("b",), ("c",)]
    db.sql("COMMENT ON COLUMN register.shape IS 'footprint: {}'")
    refusal("unwritable", "only its owner can renew", write, url, table, overwrite=True)


@pytest.mark.parametrize("exists", [True, False])
def test_a_kill_during_the_write_leaves_the_old_table(db, register, exists):
    """The server is made to wait for a lock, after it has taken rows, or has made the new table."""
    gpd.GeoDataFrame({"name": ["a", "b", "c"]}, geometry=HOUSES, crs=UTM).to_file("new.gpkg")
    db.sql("""
        CREATE FUNCTION on_row() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NEW; END';
        CREATE TRIGGER waits AFTER INSERT ON register FOR EACH ROW EXECUTE FUNCTION on_row();
        CREATE FUNCTION on_index() RETURNS event_trigger LANGUAGE plpgsql
            AS 'BEGIN PERFORM pg_advisory_xact_lock(1); END';
        CREATE EVENT TRIGGER waits ON ddl_command_end WHEN TAG IN ('CREATE INDEX') EXECUTE FUNCTION on_index()""")
    before, output = db.sql("TABLE register"), register if exists else db.url("fresh")
    surface = write_raster("ndsm.tif", np.full((30, 70), 7, np.float32), **METRES)
    command = [COMMAND, "heights", "new.gpkg", "--height", surface, "--terrain", "0", "-o", output, "--overwrite"]
    with psycopg.connect(db.url()) as holder:
        holder.execute("SELECT pg_advisory_xact_lock(1)")
        with subprocess.Popen(command) as run:
            while not db.sql("SELECT 1 FROM pg_locks WHERE NOT granted"):
                assert run.poll() is None
                time.sleep(0.5)
            run.kill()
    assert run.returncode == -signal.SIGKILL
    while db.sql("SELECT 1 FROM pg_stat_activity WHERE application_name = 'footprint'"):
        time.sleep(0.1)
    assert db.sql("TABLE register") == before
    assert tables_of(db) == {"register"}


def test_readers_see_the_old_rows_during_a_write_and_a_writer_is_waited_for(db, register, monkeypatch):
    seen = []

    class Watched:
        def __iter__(self):
            seen.append(db.sql("SELECT sum(gid) FROM register"))
            yield houses(gid=[1, 2, 3])

    write(register, Watched(), overwrite=True)
    assert len(seen) > 1 and seen == [[(22,)]] * len(seen) and db.sql("SELECT sum(gid) FROM register") == [(6,)]
    monkeypatch.setattr("footprint_cli.vector.postgis.connection.BUSY_SECONDS", 0.1)
    with psycopg.connect(db.url()) as clerk:
        clerk.execute("UPDATE register SET name = 'barn'")
        refusal("busy", "holds a lock", write, register, houses(), overwrite=True)


def test_skipped_areas_have_a_table_that_a_later_run_empties_and_a_rival_table_is_not_replaced(db):
    def run(table, reasons, meanwhile=lambda: None):
        skipped = Footprints(np.array([None, HOUSES[0]][: len(reasons)], object), {"reason": np.array(reasons, object)})
        with destination_at(DatabaseTable.parse(db.url(table))).writer(RunLayer(UTM, {}, {}, lambda: skipped)):
            meanwhile()

    run("found", ["does not open", "cut short"])
    assert read(db.url("found_skipped")).columns["reason"].to_pylist() == ["does not open", "cut short"]
    run("found", [])
    assert len(read(db.url("found_skipped"))) == len(read(db.url("found"))) == 0
    refusal("exists", "exists", run, "late", [], lambda: write(db.url("late"), houses()))
    assert len(read(db.url("late"))) == 3


@pytest.mark.parametrize("crs", [GROUND, "OGC:CRS84", CRS("EPSG:25833").to_wkt("WKT1_ESRI"), "ESRI:102003", None])
def test_any_crs_comes_back_and_is_defined_once(db, crs):
    crs = crs and CRS(crs)
    for name in ("first", "second", "first"):
        write(db.url(name), houses(crs), overwrite=True)
    assert types_of(db, "first") == types_of(db, "second")
    back = read(db.url("first")).crs
    assert back.equals(crs, ignore_axis_order=True) if crs else back is None
    assert db.sql("SELECT count(*) FROM spatial_ref_sys WHERE auth_name IS NULL")[0][0] <= 1


def test_views_geographies_and_tables_without_a_key_are_read(db, register, heights):
    db.sql("""
        CREATE VIEW bare AS SELECT name, ST_Buffer(shape, 0) AS area FROM register;
        CREATE TABLE round AS SELECT ST_Transform(shape, 4326)::geography AS g FROM register;
        CREATE VIEW two AS SELECT shape, ST_Buffer(shape, 1) AS plot FROM register;
        CREATE VIEW mixed AS SELECT area FROM bare UNION SELECT g::geometry FROM round""")
    for name in ("bare", "round", "owner.two.shape"):
        assert footprint_cli.evaluate(db.url(name), register).summary()["iou"] > 0.999
    ids = list(zip(*(getattr(read(db.url("bare")), part) for part in ("ids", "wkb")), strict=True))
    db.sql("UPDATE register SET name = 'moved on disk' WHERE gid = 7")
    assert list(zip(*(getattr(read(db.url("bare")), part) for part in ("ids", "wkb")), strict=True)) == ids
    heights(db.url("round"), db.url("round"), overwrite=True)
    assert db.sql("SELECT height_m FROM round") == [(7,)] * 3
    write(db.url("round"), read(db.url("round")), overwrite=True)
    db.sql("CREATE VIEW some_of AS TABLE bare LIMIT 1")
    refusal("refused", "the table behind one", heights, db.url("some_of"), register, overwrite=True)
    refusal("refused", "#owner.two.shape or #owner.two.plot", read, db.url("two"))
    refusal("refused", "mixes the SRIDs 4326 and 32633", read, db.url("mixed"))
    refusal("unreadable", "no table .*#Register. Choose among: .*owner.register", read, db.url("Register"))
    refusal("unreadable", "Name a table", read, db.url())
    refusal("usage", "names its table", read, register, layer="bare")
    refusal("refused", "too long", read, db.url("register" + "x" * 60))
    refusal("refused", "CREATE EXTENSION", read, db.url("register", database="postgres"))


def test_heights_in_place_adds_fields_and_leaves_what_was_redrawn_meanwhile(db, register, heights):
    def redraw(*_):
        db.sql("UPDATE register SET shape = ST_Translate(shape, 1, 0) WHERE gid = 12")

    refusal("exists", "--overwrite", heights, register, register)
    before = types_of(db, "register")
    heights(register, db.url("owner.register"), overwrite=True, progress=redraw)
    assert before.items() < types_of(db, "register").items()
    rows = db.sql("SELECT gid, name, height_m FROM register ORDER BY gid")
    assert rows == [(3, "house", 7), (7, "house", 7), (12, "house", None)]
    db.sql("ALTER TABLE register ALTER height_m TYPE integer")
    refusal("refused", "'height_m' .* is integer", heights, register, register, overwrite=True)


def test_a_register_is_updated_within_the_database(db, register):
    built = shapely.box(X + 70, Y - 20, X + 80, Y - 10)
    newer = gpd.GeoDataFrame(geometry=[*HOUSES[:2], built], crs=UTM)
    summary = footprint_cli.changes(register, newer, db.url("review"))
    assert (summary.unchanged, summary.new, summary.demolished) == (2, 1, 1)
    pairs = "SELECT p.change, r.change FROM review_changed_parts p JOIN review r ON r.fid = change_fid ORDER BY 1"
    assert db.sql(pairs) == [("demolished", "demolished"), ("new", "new")]
    db.sql("UPDATE review SET accept = true, name = coalesce(name, 'barn') WHERE change <> 'unchanged'")
    for output in (db.url("owner.register"), db.url("review")):
        refusal("refused", "also an input", footprint_cli.apply, register, db.url("review"), output, overwrite=True)
    footprint_cli.apply(register, db.url("review"), db.url("updated"))
    assert db.sql("SELECT gid, name FROM updated ORDER BY gid") == [(3, "house"), (7, "house"), (13, "barn")]
    assert read(db.url("updated")).geometries[-1].hausdorff_distance(built) < 1e-6


def test_evaluate_and_preview_take_tables_and_no_file_holds_the_password(db, register, mask, tmp_path):
    write(db.url("found"), houses(score=[0.9, 0.8, 0.7]).take(np.arange(2)))
    db.sql("CREATE VIEW parish AS SELECT ST_Expand(ST_Extent(shape), 1)::geometry(Polygon) AS g FROM register")
    db.sql("CREATE VIEW area AS SELECT ST_SetSRID(g, 32633) FROM parish")
    scored = footprint(
        *("evaluate", db.url("found"), "--truth", register, "--aoi", db.url("area")),
        *("--errors", db.url("errors"), "--report", "page.html", "-v"),
    )
    assert [len(read(db.url(name))) for name in ("errors", "errors_missed", "errors_false")] == [2, 1, 0]
    assert "#register" in (page := (tmp_path / "page.html").read_text())
    assert "s3cret" not in scored.stdout + scored.stderr + page
    bounds = (X, Y - 30, X + 38, Y)
    assert footprint_cli.preview(mask, register, "view.png", bounds=bounds, stretch=(0, 1)).buildings == 2


def test_training_data_is_copied_to_a_file_so_that_no_recipe_holds_the_url(register, tmp_path):
    from footprint_cli.core.settings import HeightSettings
    from footprint_cli.core.training_settings import TrainingDataSettings
    from footprint_cli.training.saved_inputs import saved_inputs

    given = TrainingDataSettings(labels=DatabaseTable.parse(register))
    with saved_inputs(given, HeightSettings(), tmp_path / "model.safetensors") as (data, _):
        assert len(read_table(data.labels)) == 3 and "s3cret" not in repr(given) + repr(data)


@pytest.mark.parametrize(
    ("form", "kind"),
    [
        ("postgresql://owner:s3cret@{here}/gis#t", "connection"),
        ("postgresql://{here}/gis?user=owner&password=s3cret#t", "connection"),
        ("postgres://owner:s3cret?s3cret#s3cret@{closed}/gis#t", "connection"),
        ("postgresql://owner:s3cret@s3cret@{here}/gis#t", "usage"),
        ("postgresql://owner:s3cret/s3cret@{here}/gis#t", "usage"),
        ("postgresql://owner:s3cret/s3cret#s3cret@{here}/gis", "usage"),
        ("postgresql://{here}?password=s3cret@s3cret#t", "usage"),
        ("postgresql://owner:s3cret%zz@{here}/gis#t", "usage"),
        ("postgresql://owner:s3cret@{here}/gis?table=t", "usage"),
        ("postgresql+psycopg://owner:s3cret@{here}/gis#t", "usage"),
        ("PG:host=127.0.0.1 port={port} password=s3cret", "usage"),
    ],
)
def test_no_failure_shows_the_password(db, heights, form, kind):
    url = form.format(here=f"127.0.0.1:{db.port}", closed=f"127.0.0.1:{free_port()}", port=db.port)
    with pytest.raises(FootprintError) as failure:
        heights(url)
    assert failure.value.kind == kind
    assert "s3cret" not in "".join(traceback.format_exception(failure.value))


def test_a_url_in_the_wrong_place_is_not_echoed_with_its_password(db):
    for arguments, code in [
        (["export", "default", db.url("t"), "-o", "m.onnx"], 2),
        (["export", "default", "-o", db.url("t")], 2),
    ]:
        done = footprint(*arguments, "--json", code=code)
        assert "/gis#t" in done.stdout and "s3cret" not in done.stdout + done.stderr


def test_without_the_extra_the_message_names_it(monkeypatch, heights):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    for name in [name for name in sys.modules if name.startswith("footprint_cli.vector.postgis")]:
        monkeypatch.delitem(sys.modules, name)
    refusal("missing_extra", r"footprint-cli\[postgis\]", heights, f"postgresql://127.0.0.1:{free_port()}/gis#t")
