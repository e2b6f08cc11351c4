"""Fields of numbers, set in a user's table with all else left alone."""

import hashlib
import logging
import math

import numpy as np

from footprint_cli.core.database import DatabaseTable
from footprint_cli.errors import FootprintError, OutputExistsError, WriteError
from footprint_cli.vector.postgis.catalog import Relation
from footprint_cli.vector.postgis.connection import Database, ask, quoted, transaction
from footprint_cli.vector.postgis.reader import find_layer, read_postgis
from footprint_cli.vector.table import Table

log = logging.getLogger(__name__)

MEASURED = "pg_temp.footprint_measured"


class TableEdit:
    """A `LayerEdit` of a table in place."""

    def __init__(self, address: DatabaseTable, overwrite: bool) -> None:
        with transaction(address, writes=False) as database:
            relation = find_layer(database, address)
            if not relation.is_table:
                raise FootprintError(f"{address} is a view, which takes no field. Choose another output.")
            if not overwrite:
                raise OutputExistsError(f"{address} exists. Pass --overwrite to set the fields in it.")
            if not ask(database, "SELECT has_any_column_privilege($1::oid, 'UPDATE')", relation.oid):
                raise WriteError(f"Cannot write {address}: this user may not update its rows.")
        self._address = address
        self.table = Table.joined(list(read_postgis(address, (), None)))

    def write(self, fields: dict[str, np.ndarray]) -> None:
        """Set the fields in the rows that still have the geometries that were read. That needs no key."""
        address = self._address
        with transaction(address, writes=True) as database:
            relation = find_layer(database, address)
            _store(database, self.table, fields)
            targets = ", ".join(quoted(_number_column(database, relation, name)) for name in fields)
            values = ", ".join(f"measured.{quoted(name)}" for name in fields)
            geometry = f"own.{quoted(relation.geometry.name)}::geometry"
            update = f"""
                UPDATE {relation.sql} own SET ({targets}) = ROW({values}) FROM {MEASURED} measured
                WHERE measured.digest = sha256(coalesce(ST_AsBinary({geometry}), ''))"""
            updated = database.execute(update).rowcount
            others = ask(database, f"SELECT count(*) FROM {relation.sql}") - updated
        if others:
            log.warning("%s rows of %s were added or redrawn meanwhile, and are not measured.", f"{others:,}", address)


def _store(database: Database, table: Table, fields: dict[str, np.ndarray]) -> None:
    """Put the numbers in a temporary table, with one row for each distinct geometry."""
    columns = ", ".join(f"{quoted(name)} float8" for name in fields)
    database.execute(f"CREATE TABLE {MEASURED} (digest bytea, {columns}) ON COMMIT DROP")
    digests = (hashlib.sha256(blob or b"").digest() for blob in table.wkb)
    rows = dict(zip(digests, np.column_stack(list(fields.values())).astype(float).tolist(), strict=True))
    with database.cursor().copy(f"COPY {MEASURED} FROM STDIN") as copy:
        for digest, numbers in rows.items():
            copy.write_row([digest, *(None if math.isnan(number) else number for number in numbers)])
    database.execute(f"ANALYZE {MEASURED}")


def _number_column(database: Database, relation: Relation, name: str) -> str:
    """The name of the column for a field, which is added if need be."""
    if not (column := relation.column(name)):
        database.execute(f"ALTER TABLE {relation.sql} ADD COLUMN {quoted(name)} double precision")
        return name
    if column.type_name not in ("float4", "float8", "numeric"):
        raise FootprintError(
            f"The column '{column.name}' of {relation.address} is {column.declared_type}, which cannot hold a "
            "measurement. Rename it, or change its type."
        )
    return column.name
