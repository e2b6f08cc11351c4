"""What a database's catalog says of a table or a view."""

import re
from dataclasses import dataclass
from typing import Self

from footprint_cli.core.database import DatabaseTable
from footprint_cli.errors import FootprintError
from footprint_cli.vector.postgis.connection import Database, quoted

INTEGERS = ("int2", "int4", "int8")
RELATION = """
    SELECT c.oid, nspname, relname, relkind, pg_has_role(relowner, 'USAGE'),
        coalesce(obj_description(c.oid, 'pg_class'), '')
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = to_regclass($1)"""
COLUMNS = """
    SELECT attname, coalesce(base.typname, t.typname),
        CASE WHEN base.oid IS NULL THEN format_type(t.oid, atttypmod) ELSE format_type(base.oid, t.typtypmod) END,
        EXISTS (SELECT FROM pg_constraint WHERE conrelid = attrelid AND contype = 'p' AND attnum = ANY (conkey)),
        attgenerated <> '', coalesce(col_description(attrelid, attnum), '')
    FROM pg_attribute JOIN pg_type t ON t.oid = atttypid LEFT JOIN pg_type base ON base.oid = t.typbasetype
    WHERE attrelid = $1::oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum"""


def as_sql(address: DatabaseTable) -> str:
    return quoted(address.schema, address.table) if address.schema else quoted(address.table)


@dataclass(frozen=True)
class Column:
    name: str
    type_name: str
    """Such as `varchar`. A domain counts as the type that it restricts."""
    declared_type: str
    """As SQL, such as `character varying(20)` or `geometry(Polygon,25833)`."""
    is_in_key: bool
    is_generated: bool
    comment: str

    @property
    def shape(self) -> str:
        """The type of geometry that the column is restricted to, such as `MultiPolygonZ`."""
        declared = re.search(r"\((\w+)", self.declared_type)
        return declared[1] if declared else "Geometry"

    @property
    def srid(self) -> int:
        """The SRID that a geometry column is restricted to, or 0."""
        declared = re.search(r",(\d+)\)", self.declared_type)
        return int(declared[1]) if declared else 0


@dataclass(frozen=True)
class Relation:
    address: DatabaseTable
    oid: int
    schema: str
    name: str
    kind: str
    """pg_class.relkind: `r` for a plain table, and `p` for a partitioned one."""
    is_own: bool
    comment: str
    columns: list[Column]

    @classmethod
    def find(cls, database: Database, address: DatabaseTable) -> Self | None:
        """The relation at an address, or None. One without a schema is looked for along the search_path."""
        row = database.execute(RELATION, [as_sql(address)]).fetchone()
        if not row:
            return None
        oid, schema, name, kind, is_own, comment = row
        columns = [Column(*column) for column in database.execute(COLUMNS, [oid])]
        return cls(address, oid, schema, name, kind, is_own, comment, columns)

    @property
    def sql(self) -> str:
        return quoted(self.schema, self.name)

    @property
    def is_table(self) -> bool:
        return self.kind in "rp"

    @property
    def key(self) -> list[Column]:
        return [column for column in self.columns if column.is_in_key]

    @property
    def id_column(self) -> str:
        """The name of the primary key, if that is one whole number."""
        return self.key[0].name if len(self.key) == 1 and self.key[0].type_name in INTEGERS else ""

    @property
    def geometry(self) -> Column:
        """The column that the address names, or else the only one that can hold polygons."""
        spatial = [column for column in self.columns if column.type_name in ("geometry", "geography")]
        if not spatial:
            raise FootprintError(f"{self.address} has no geometry column, so it is no layer.")
        if self.address.geometry_column:
            chosen = [column for column in spatial if column.name == self.address.geometry_column]
        else:
            chosen = [column for column in spatial if not re.search("Point|Line", column.shape)] or spatial
        if len(chosen) != 1:
            names = " or ".join(f"#{self.schema}.{self.name}.{column.name}" for column in spatial)
            raise FootprintError(f"Choose the geometry column of {self.address}, as {names}.")
        return chosen[0]

    def column(self, name: str) -> Column | None:
        """The column of this name, or else one whose name differs only in case."""
        alike = [column for column in self.columns if column.name.lower() == name.lower()]
        return min(alike, key=lambda column: column.name != name, default=None)
