"""Changes to a GeoPackage that exists: in place and in one SQLite transaction, so that other writers lose nothing."""

import sqlite3
import struct
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from footprint_cli.errors import BusyError, FootprintError, WriteError

BUSY_SECONDS = 30
REGISTRIES = ("gpkg_contents", "gpkg_geometry_columns", "gpkg_ogr_contents", "gpkg_extensions", "gpkg_data_columns")
"""The tables that describe a layer in rows with its `table_name`."""
SYSTEMS = "gpkg_spatial_ref_sys"
WKT_2 = "definition_12_063"
STYLES = "layer_styles"
STYLE_NAME = "footprint"
STYLES_TABLE = f"""CREATE TABLE {STYLES} (
    id INTEGER PRIMARY KEY AUTOINCREMENT NOT NULL, f_table_catalog TEXT(256), f_table_schema TEXT(256),
    f_table_name TEXT(256), f_geometry_column TEXT(256), styleName TEXT(30), styleQML TEXT, styleSLD TEXT,
    useAsDefault BOOLEAN, description TEXT, owner TEXT(30), ui TEXT(30),
    update_time DATETIME DEFAULT (strftime('%Y-%m-%dT%H:%M:%fZ', 'now'))
)"""
"""As QGIS makes it."""
Database = sqlite3.Connection


def quoted(name: str) -> str:
    return '"{}"'.format(name.replace('"', '""'))


def is_layer_name(name: str) -> bool:
    is_reserved = name.lower().startswith(("gpkg", "sqlite_", "rtree_")) or name.lower() == STYLES
    return name[:1].isalnum() and not is_reserved


def is_database(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(6) == b"SQLite"


def has_table(path: Path, name: str) -> bool:
    with _connected(path) as database:
        return _kind_of(database, name) is not None


def replace_layers(path: Path, draft: Path, outdated: Sequence[str]) -> None:
    """Copy the draft's layers in place of their namesakes, and remove the `outdated` ones."""
    with _transaction(path) as database, closing(sqlite3.connect(draft)) as new:
        names = [name for (name,) in new.execute("SELECT table_name FROM gpkg_contents") if name != STYLES]
        for name in (*names, *outdated):
            _drop_layer(database, name)
        for name in names:
            if _kind_of(database, name):
                raise FootprintError(f"{path} has a table '{name}' that is no vector layer. Choose another name.")
            _copy_layer(new, database, name)
            for style in _records(new, STYLES, "f_table_name", name):
                _add_style(database, name, style["styleQML"])


def set_style(path: Path, layer: str, qml: str) -> None:
    """Store the style in which QGIS opens a layer. `replace_layers` takes a draft's styles along with its layers."""
    with _transaction(path) as database:
        _drop_style(database, layer)
        _add_style(database, layer, qml)


def set_fields(path: Path, layer: str, ids: np.ndarray, fields: dict[str, np.ndarray]) -> None:
    """Give the features with these ids their numbers, in fields that replace those of the same names."""
    table = quoted(layer)
    with _transaction(path) as database:
        if _kind_of(database, layer) != "table":
            raise FootprintError(f"The layer '{layer}' of {path} is a view, which takes no field. Write another file.")
        # The triggers are put aside meanwhile: they could change other values, and call functions that only GDAL has.
        triggers = _triggers(database, layer)
        for trigger in triggers:
            database.execute(f"DROP TRIGGER {quoted(trigger)}")
        types = {column.lower(): kind.upper() for column, kind in _columns(database, layer).items()}
        for name in fields:
            if types.get(name) not in ("REAL", "DOUBLE", "FLOAT"):
                if name in types:
                    database.execute(f"ALTER TABLE {table} DROP COLUMN {quoted(name)}")
                database.execute(f"ALTER TABLE {table} ADD COLUMN {quoted(name)} REAL")
        (key,) = database.execute("SELECT name FROM pragma_table_info(?) WHERE pk", [layer]).fetchone() or ["rowid"]
        assignments = ", ".join(f"{quoted(name)} = ?" for name in fields)
        # SQLite stores NaN as null.
        rows = zip(*(values.tolist() for values in fields.values()), ids.tolist(), strict=True)
        database.executemany(f"UPDATE {table} SET {assignments} WHERE {quoted(key)} = ?", rows)
        for statement in triggers.values():
            database.execute(statement)
        now = "strftime('%Y-%m-%dT%H:%M:%fZ', 'now')"
        database.execute(f"UPDATE gpkg_contents SET last_change = {now} WHERE table_name = ?", [layer])


@contextmanager
def _connected(path: Path) -> Iterator[Database]:
    try:
        with closing(sqlite3.connect(path, timeout=BUSY_SECONDS, isolation_level=None)) as database:
            yield database
    except sqlite3.Error as error:
        code = getattr(error, "sqlite_errorname", "_").split("_")[1]
        if code == "BUSY":
            raise BusyError(f"Cannot write {path}: {error}. Another program is using it.") from error
        hint = " Is the disk full?" if code in ("FULL", "IOERR") else ""
        raise WriteError(f"Cannot write {path}: {error}.{hint}") from error


@contextmanager
def _transaction(path: Path) -> Iterator[Database]:
    with _connected(path) as database, database:
        database.execute("BEGIN IMMEDIATE")
        yield database


def _kind_of(database: Database, name: str) -> str | None:
    """What has this name: `table`, `view`, `index` or None. SQLite's names ignore case."""
    query = "SELECT type FROM sqlite_master WHERE name = ? COLLATE NOCASE AND type != 'trigger'"
    return (database.execute(query, [name]).fetchone() or [None])[0]


def _columns(database: Database, table: str) -> dict[str, str]:
    return dict(database.execute("SELECT name, type FROM pragma_table_info(?)", [table]))


def _triggers(database: Database, table: str) -> dict[str, str]:
    query = "SELECT name, sql FROM sqlite_master WHERE type = 'trigger' AND tbl_name = ? COLLATE NOCASE ORDER BY rowid"
    return dict(database.execute(query, [table]))


def _records(database: Database, table: str, key: str, value: object) -> list[dict[str, Any]]:
    if not (columns := _columns(database, table)):
        return []
    rows = database.execute(f"SELECT * FROM {table} WHERE {key} = ? COLLATE NOCASE", [value])
    return [dict(zip(columns, row, strict=True)) for row in rows]


def _insert(database: Database, table: str, columns: Iterable[str], rows: Iterable[Sequence[object]]) -> None:
    names = list(map(quoted, columns))
    marks = ", ".join("?" for _ in names)
    database.executemany(f"INSERT INTO {quoted(table)} ({', '.join(names)}) VALUES ({marks})", rows)


def _insert_record(database: Database, table: str, record: dict[str, Any]) -> None:
    _insert(database, table, record, [list(record.values())])


def _create_like(source: Database, target: Database, table: str) -> None:
    if not _kind_of(target, table):
        target.execute(source.execute("SELECT sql FROM sqlite_master WHERE name = ?", [table]).fetchone()[0])


def _drop_style(database: Database, layer: str) -> None:
    """Styles that the user has saved stay."""
    if _kind_of(database, STYLES):
        query = f"DELETE FROM {STYLES} WHERE f_table_name = ? COLLATE NOCASE AND styleName = ?"
        database.execute(query, [layer, STYLE_NAME])


def _add_style(database: Database, layer: str, qml: str) -> None:
    """Store a QGIS style. It becomes the layer's default, unless the user has saved one."""
    if not _kind_of(database, STYLES):
        database.execute(STYLES_TABLE)
        registration = [STYLES, "attributes", STYLES, 0]
        _insert(database, "gpkg_contents", ["table_name", "data_type", "identifier", "srs_id"], [registration])
    (geometry,) = _records(database, "gpkg_geometry_columns", "table_name", layer)
    has_default = any(style["useAsDefault"] for style in _records(database, STYLES, "f_table_name", layer))
    record = {
        "f_table_catalog": "",
        "f_table_schema": "",
        "f_table_name": layer,
        "f_geometry_column": geometry["column_name"],
        "styleName": STYLE_NAME,
        "styleQML": qml,
        "useAsDefault": not has_default,
    }
    _insert_record(database, STYLES, record)


def _drop_layer(database: Database, name: str) -> None:
    """A table without geometries, such as a raster's, is left alone."""
    if not (found := _records(database, "gpkg_geometry_columns", "table_name", name)):
        return
    index = f"rtree_{name}_{found[0]['column_name']}"
    database.execute(f"DROP {_kind_of(database, name) or 'table'} IF EXISTS {quoted(name)}")
    database.execute(f"DROP TABLE IF EXISTS {quoted(index)}")
    _drop_style(database, name)
    references = _records(database, "gpkg_metadata_reference", "table_name", name)
    for registry in ("gpkg_metadata_reference", *reversed(REGISTRIES)):
        if _kind_of(database, registry):
            database.execute(f"DELETE FROM {registry} WHERE table_name = ? COLLATE NOCASE", [name])
    for document in {reference["md_file_id"] for reference in references}:
        if not _records(database, "gpkg_metadata_reference", "md_file_id", document):
            database.execute("DELETE FROM gpkg_metadata WHERE id = ?", [document])


def _copy_layer(source: Database, target: Database, name: str) -> None:
    (geometry,) = _records(source, "gpkg_geometry_columns", "table_name", name)
    srs_id = _copy_crs(source, target, geometry["srs_id"])
    columns = list(_columns(source, name))
    index = f"rtree_{name}_{geometry['column_name']}"
    rows: Iterable[Sequence[object]] = source.execute(f"SELECT * FROM {quoted(name)}")
    if srs_id != geometry["srs_id"]:
        position = columns.index(geometry["column_name"])
        rows = (_with_srs_id(row, position, srs_id) for row in rows)
    _create_like(source, target, name)
    _insert(target, name, columns, rows)
    _create_like(source, target, index)
    _insert(target, index, _columns(source, index), source.execute(f"SELECT * FROM {quoted(index)}"))
    for registry in REGISTRIES:
        for record in _records(source, registry, "table_name", name):
            if "srs_id" in record:
                record["srs_id"] = srs_id
            _create_like(source, target, registry)
            _insert_record(target, registry, record)
    if _records(source, "gpkg_data_columns", "table_name", name):
        _create_like(source, target, "gpkg_data_column_constraints")
        _copy_extension(source, target, "gpkg_schema")
    _copy_metadata(source, target, name)
    for statement in _triggers(source, name).values():
        target.execute(statement)


def _copy_metadata(source: Database, target: Database, layer: str) -> None:
    for reference in _records(source, "gpkg_metadata_reference", "table_name", layer):
        (document,) = _records(source, "gpkg_metadata", "id", reference["md_file_id"])
        del document["id"]
        for table in ("gpkg_metadata", "gpkg_metadata_reference"):
            _create_like(source, target, table)
        _copy_extension(source, target, "gpkg_metadata")
        _insert_record(target, "gpkg_metadata", document)
        (reference["md_file_id"],) = target.execute("SELECT last_insert_rowid()").fetchone()
        _insert_record(target, "gpkg_metadata_reference", reference)


def _with_srs_id(row: Sequence[Any], position: int, srs_id: int) -> Sequence[object]:
    """Each geometry's header repeats the id of its CRS, in the byte order that its flags give."""
    if (blob := row[position]) is None:
        return row
    relabelled = blob[:4] + struct.pack("<i" if blob[3] & 1 else ">i", srs_id) + blob[8:]
    return [*row[:position], relabelled, *row[position + 1 :]]


def _copy_extension(source: Database, target: Database, name: str) -> None:
    if not _records(target, "gpkg_extensions", "extension_name", name):
        _create_like(source, target, "gpkg_extensions")
        for record in _records(source, "gpkg_extensions", "extension_name", name):
            _insert_record(target, "gpkg_extensions", record)


def _copy_crs(source: Database, target: Database, srs_id: int) -> int:
    """The id that a CRS of the source has in the target, where it is added if need be."""
    (crs,) = _records(source, SYSTEMS, "srs_id", srs_id)
    keys = ["organization_coordsys_id"] if crs["organization"].upper() == "EPSG" else ["srs_name", "definition"]
    if crs["definition"] == "undefined" and WKT_2 in crs:
        keys.append(WKT_2)
    for known in _records(target, SYSTEMS, "organization", crs["organization"]):
        if all(known.get(key) == crs[key] for key in keys):
            return known["srs_id"]
    if _records(target, SYSTEMS, "srs_id", srs_id):
        (crs["srs_id"],) = target.execute(f"SELECT max(max(srs_id) + 1, 100000) FROM {SYSTEMS}").fetchone()
    if WKT_2 in crs and WKT_2 not in _columns(target, SYSTEMS):
        # The standard's column has no default, so it cannot be added to the table.
        old_columns = list(_columns(target, SYSTEMS))
        rows = target.execute(f"SELECT *, 'undefined' FROM {SYSTEMS}").fetchall()
        target.execute(f"DROP TABLE {SYSTEMS}")
        _create_like(source, target, SYSTEMS)
        _insert(target, SYSTEMS, [*old_columns, WKT_2], rows)
        (wgs_84,) = _records(source, SYSTEMS, "srs_id", 4326)
        target.execute(f"UPDATE {SYSTEMS} SET {WKT_2} = ? WHERE srs_id = 4326", [wgs_84[WKT_2]])
        _copy_extension(source, target, "gpkg_crs_wkt")
    columns = _columns(target, SYSTEMS)
    record = {key: value for key, value in ({WKT_2: "undefined"} | crs).items() if key in columns}
    _insert_record(target, SYSTEMS, record)
    return crs["srs_id"]
