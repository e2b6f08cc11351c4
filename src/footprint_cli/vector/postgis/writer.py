"""A layer as the rows of a table: a new one, or the user's own, which keeps all but its rows."""

from dataclasses import replace

import numpy as np
import pyarrow
import pyarrow.csv
from pyproj import CRS

from footprint_cli.core.database import DatabaseTable
from footprint_cli.errors import FootprintError, OutputExistsError, WriteError
from footprint_cli.vector import wkb
from footprint_cli.vector.batches import Batches, rebatched
from footprint_cli.vector.postgis.catalog import INTEGERS, Relation, as_sql
from footprint_cli.vector.postgis.comments import read_record, write_record
from footprint_cli.vector.postgis.connection import Database, ask, quoted
from footprint_cli.vector.postgis.fields import for_csv, sql_type
from footprint_cli.vector.postgis.systems import crs_of, is_srid_of, srid_for
from footprint_cli.vector.table import nested_as_json

DIMENSIONS = ("", "Z", "M", "ZM")
MAY_CREATE = "SELECT has_schema_privilege(oid, 'CREATE') FROM pg_namespace WHERE nspname = coalesce($1, current_schema)"
REFERRING_TABLE = """
    SELECT conrelid::regclass::text FROM pg_constraint WHERE contype = 'f' AND conrelid <> confrelid
    AND (confrelid = $1::oid OR confrelid IN (SELECT relid FROM pg_partition_tree($1::oid)))"""
HAS_SPATIAL_INDEX = """
    SELECT EXISTS (
        SELECT FROM pg_index JOIN pg_class c ON c.oid = indexrelid JOIN pg_am am ON am.oid = relam
        JOIN pg_attribute ON attrelid = indrelid AND attnum = ANY (indkey)
        WHERE indrelid = $1::oid AND attname = $2 AND amname IN ('gist', 'spgist', 'brin'))"""


def check_writable(database: Database, address: DatabaseTable, may_replace: bool) -> Relation | None:
    """Refuse a table that cannot be made, or whose rows must stay. Returns it if it exists."""
    if not (relation := Relation.find(database, address)):
        if not (may_create := ask(database, MAY_CREATE, address.schema or None)):
            cause = "its schema does not exist" if may_create is None else "this user may not create tables there"
            raise WriteError(f"Cannot write {address}: {cause}.")
        return None
    if not relation.is_table:
        raise FootprintError(f"{address} is a view, or is otherwise no table. Choose another output.")
    record = read_record(relation)
    if not may_replace:
        raise OutputExistsError(f"{address} exists. Pass --overwrite to replace its rows.")
    if other := ask(database, REFERRING_TABLE, relation.oid):
        raise FootprintError(
            f"A foreign key of {other} refers to the rows of {address}, so they must stay. Choose another output."
        )
    query = "SELECT has_table_privilege($1::oid, 'INSERT') AND has_table_privilege($1::oid, 'DELETE')"
    if not ask(database, query, relation.oid):
        raise WriteError(f"Cannot write {address}: this user may not delete and insert its rows.")
    if record and not relation.is_own:
        raise WriteError(
            f"The comments of {address} describe an earlier run, and only its owner can renew them. "
            "Connect as the owner, or remove their 'footprint:' lines."
        )
    return relation


def target_srid(database: Database, relation: Relation | None, crs: CRS | None) -> int:
    """The SRID to write with. A table that is restricted to another CRS is refused."""
    if not (relation and (srid := relation.geometry.srid)):
        return srid_for(database, crs)
    if not is_srid_of(database, srid, crs):
        wanted = crs_of(database, srid)
        assert wanted
        name = ":".join(wanted.to_authority() or [wanted.name])
        raise FootprintError(
            f"{relation.address} is in {name}, and the layer {f'in {crs.name}' if crs else 'has no CRS'}. "
            f"Write it in {name}, as --dst-crs does, or choose another output."
        )
    return srid


def write_layer(database: Database, address: DatabaseTable, layer: Batches, may_replace: bool) -> None:
    """Make the table, or replace its rows. Until the transaction is committed, others go on reading the old ones."""
    layer = layer.map(nested_as_json).with_fid_as_ids()
    old = check_writable(database, address, may_replace)
    srid = target_srid(database, old, layer.head.crs)
    key = layer.head.free_name(layer.head.id_column or "fid")
    if old:
        _clear(database, old, layer, key)
    else:
        geometry = layer.head.free_name(address.geometry_column or layer.head.geometry_column or "geom")
        address = replace(address, geometry_column=geometry)
        _create(database, address, layer, key, srid)
    relation = Relation.find(database, address)
    assert relation
    _copy_rows(database, relation, layer, key, srid, is_new=not old)
    if not old:
        database.execute(f"ALTER TABLE {relation.sql} ADD PRIMARY KEY ({quoted(key)})")
    if relation.is_own and not ask(database, HAS_SPATIAL_INDEX, relation.oid, relation.geometry.name):
        database.execute(f"CREATE INDEX ON {relation.sql} USING gist ({quoted(relation.geometry.name)})")
    _advance_sequence(database, relation, relation.id_column or key)
    write_record(database, relation, layer.head.metadata)
    database.execute(f"ANALYZE {relation.sql}")


def _create(database: Database, address: DatabaseTable, layer: Batches, key: str, srid: int) -> None:
    """Make the table without its indexes, which are built faster after the rows."""
    columns = [
        f"{quoted(key)} bigint GENERATED BY DEFAULT AS IDENTITY",
        *(f"{quoted(name)} {sql_type(database, layer, name)}" for name in layer.head.columns),
        f"{quoted(address.geometry_column)} {_geometry_type(layer, srid)}",
    ]
    database.execute(f"CREATE TABLE {as_sql(address)} ({', '.join(columns)})")


def _geometry_type(layer: Batches, srid: int) -> str:
    codes = layer.type_codes() or {wkb.POLYGON}
    # PostGIS can restrict a column to an SRID only together with its dimensions.
    if len({code // 1000 for code in codes}) > 1:
        return "geometry"
    extra, kind = divmod(max(codes), 1000)
    shape = wkb.POLYGON_NAMES.get(kind, "Geometry") if len(codes) == 1 else "Geometry"
    return f"geometry({shape}{DIMENSIONS[extra]}, {srid})"


def _clear(database: Database, relation: Relation, layer: Batches, key: str) -> None:
    """Delete the rows, and add the columns that the layer needs."""
    # TRUNCATE would keep readers waiting. This lock only keeps writers from adding rows that would then stay.
    database.execute(f"LOCK TABLE {relation.sql} IN EXCLUSIVE MODE")
    # Tables that inherit from a plain one are not the output.
    database.execute(f"DELETE FROM {'ONLY ' if relation.kind == 'r' else ''}{relation.sql}")
    missing = {name: sql_type(database, layer, name) for name in layer.head.columns if not relation.column(name)}
    if layer.head.id_column and not relation.column(key):
        missing[key] = "bigint"
    for name, kind in missing.items():
        database.execute(f"ALTER TABLE {relation.sql} ADD COLUMN {quoted(name)} {kind}")


def _copy_rows(database: Database, relation: Relation, layer: Batches, key: str, srid: int, is_new: bool) -> None:
    """Send the rows as CSV, which the server reads as the columns' own types, and refuses if a value does not fit."""
    columns = {name: relation.column(name) for name in (key, *layer.head.columns)}
    targets = {name: column.name for name, column in columns.items() if column and not column.is_generated}
    names = ", ".join(map(quoted, [*targets.values(), relation.geometry.name]))
    is_multipart = relation.geometry.shape.startswith("MultiPolygon")
    count = 0
    with database.cursor().copy(f"COPY {relation.sql} ({names}) FROM STDIN (FORMAT csv, FREEZE {is_new})") as copy:
        for batch in rebatched(layer):
            ids = batch.ids if batch.id_column else count + 1 + np.arange(len(batch))
            count += len(batch)
            values = batch.columns | {key: pyarrow.array(ids)}
            geometries = wkb.as_extended_hex(wkb.as_multipolygons(batch.wkb) if is_multipart else batch.wkb, srid)
            arrays = [*(for_csv(values[name]) for name in targets), pyarrow.array(geometries, pyarrow.string())]
            text = pyarrow.BufferOutputStream()
            rows = pyarrow.table(arrays, [*targets, ""])
            pyarrow.csv.write_csv(rows, text, pyarrow.csv.WriteOptions(include_header=False))
            copy.write(memoryview(text.getvalue()))


def _advance_sequence(database: Database, relation: Relation, key: str) -> None:
    """Move the key's sequence past the ids, for features that are added later. It never goes back: it may be shared."""
    if not any(column.name == key and column.type_name in INTEGERS for column in relation.columns):
        return
    query = f"""
        SELECT setval(sequence, highest)
        FROM pg_get_serial_sequence($1, $2) sequence,
            (SELECT max({quoted(key)}) FROM {relation.sql}) ids (highest)
        WHERE CASE WHEN has_sequence_privilege(sequence, 'UPDATE')
            THEN highest > coalesce(pg_sequence_last_value(sequence::regclass), 0) END"""
    database.execute(query, [relation.sql, key])
