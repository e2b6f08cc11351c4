"""A table or a view as a layer."""

from collections.abc import Iterator

import numpy as np
import pyarrow
from psycopg import sql

from footprint_cli.core.database import DatabaseTable
from footprint_cli.core.grid import Grid
from footprint_cli.errors import FootprintError, ReadError
from footprint_cli.vector.batches import BATCH_ROWS
from footprint_cli.vector.postgis.catalog import Relation
from footprint_cli.vector.postgis.comments import read_record
from footprint_cli.vector.postgis.connection import Database, ask, quoted, transaction
from footprint_cli.vector.postgis.fields import choose_readings, field_metadata
from footprint_cli.vector.postgis.systems import crs_of
from footprint_cli.vector.table import Table, check_comparable

LISTED_TABLES = 20
ROW_NUMBER = quoted("footprint row number")


def read_postgis(address: DatabaseTable, fields: tuple[str, ...] | None, within: Grid | None) -> Iterator[Table]:
    """The rows in batches, in the order of their ids."""
    with transaction(address, writes=False) as database:
        relation = find_layer(database, address)
        geometry = f"{quoted(relation.geometry.name)}::geometry"
        srid = relation.geometry.srid or _only_srid(database, relation, geometry)
        crs = crs_of(database, srid)
        ids, rows = _identified_rows(relation)
        if within and ask(database, f"SELECT EXISTS (SELECT FROM {relation.sql})"):
            check_comparable(address, crs, within)
            bounds = ", ".join(map(sql.quote, within.outline(crs).bounds))
            rows += f" WHERE {geometry} && ST_MakeEnvelope({bounds}, {srid})"
        columns = [one for one in relation.columns if one.name not in (relation.id_column, relation.geometry.name)]
        columns = [one for one in columns if fields is None or one.name.lower() in fields]
        readings = dict(zip((one.name for one in columns), choose_readings(database, columns, rows), strict=True))
        selected = [ids, f"ST_AsBinary({geometry})", *(f"{quoted(name)}::{way.cast}" for name, way in readings.items())]
        # The session's own settings would decide how times and numbers are written as text.
        database.execute("SET LOCAL TIME ZONE 'UTC'; SET LOCAL DateStyle = ISO; SET LOCAL extra_float_digits = 3")
        with database.cursor("layer", binary=True) as cursor:
            cursor.execute(f"SELECT {', '.join(selected)} FROM {rows} ORDER BY 1")
            while True:
                batch = cursor.fetchmany(BATCH_ROWS)
                numbers, wkb, *values = zip(*batch, strict=True) if batch else [()] * len(selected)
                arrays = map(pyarrow.array, values, [way.arrow_type for way in readings.values()])
                yield Table(
                    np.array(wkb, object),
                    dict(zip(readings, arrays, strict=True)),
                    crs,
                    np.array(numbers, np.int64),
                    relation.name,
                    relation.id_column,
                    relation.geometry.name,
                    {column.name: field_metadata(column) for column in columns},
                    read_record(relation),
                )
                if len(batch) < BATCH_ROWS:
                    return


def find_layer(database: Database, address: DatabaseTable) -> Relation:
    if address.table and (relation := Relation.find(database, address)):
        return relation
    query = "SELECT DISTINCT f_table_schema || '.' || f_table_name FROM geometry_columns ORDER BY 1 LIMIT $1"
    names = [name for (name,) in database.execute(query, [LISTED_TABLES + 1])]
    listed = ", ".join([*names[:LISTED_TABLES], "..."][: len(names)]) or "none"
    cause = f"There is no table {address}." if address.table else f"Name a table, as {address}#schema.table."
    raise ReadError(f"{cause} Choose among: {listed}.")


def _only_srid(database: Database, relation: Relation, geometry: str) -> int:
    """The SRID of the geometries in a column that declares none, as is usual in a view."""
    query = f"SELECT min(ST_SRID({geometry})), max(ST_SRID({geometry})) FROM {relation.sql}"
    lowest, highest = database.execute(query).fetchone() or (0, 0)
    if lowest != highest:
        raise FootprintError(f"{relation.address} mixes the SRIDs {lowest} and {highest}. Use ST_Transform in a view.")
    return lowest or 0


def _identified_rows(relation: Relation) -> tuple[str, str]:
    """SQL for the ids, and for the rows to follow FROM.

    Without a key of whole numbers, the rows are numbered in an order that an UPDATE of other fields does not change.
    """
    if relation.id_column:
        return quoted(relation.id_column), relation.sql
    order = ", ".join(quoted(column.name) for column in relation.key or [relation.geometry])
    return ROW_NUMBER, f"(SELECT *, row_number() OVER (ORDER BY {order}) AS {ROW_NUMBER} FROM {relation.sql}) numbered"
