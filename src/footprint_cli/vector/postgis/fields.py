"""Between the types of PostgreSQL's columns and Arrow's. A value that Arrow cannot hold exactly travels as text."""

from typing import NamedTuple

import pyarrow
from pyarrow import types

from footprint_cli.errors import FootprintError
from footprint_cli.vector.batches import Batches
from footprint_cli.vector.parquet import as_timestamps
from footprint_cli.vector.postgis.catalog import Column
from footprint_cli.vector.postgis.connection import Database, ask, quoted
from footprint_cli.vector.table import JSON_TEXT, TIME_TEXT

DECLARED_TYPE = b"PostgreSQL:type"
"""The field metadata with which a column that was read from a database is written with the same type."""


class Reading(NamedTuple):
    """A way to read a column: cast to a type in SQL, as values of an Arrow type."""

    cast: str
    arrow_type: pyarrow.DataType
    condition: str = ""
    """SQL that every value, as `{0}`, has to satisfy."""


IN_CALENDAR = "{0} >= '0001-01-02' AND {0} < '9999-12-31 23:59:59.999999'"
AS_TEXT = Reading("text", pyarrow.string())
AS_WHOLE_NUMBER = Reading("int8", pyarrow.int64(), "abs({0}) < 9e18 AND {0} = round({0})")
READINGS = {
    "bool": [Reading("bool", pyarrow.bool_())],
    "int2": [Reading("int2", pyarrow.int16())],
    "int4": [Reading("int4", pyarrow.int32())],
    "int8": [Reading("int8", pyarrow.int64())],
    "float4": [Reading("float4", pyarrow.float32())],
    "float8": [Reading("float8", pyarrow.float64())],
    "bytea": [Reading("bytea", pyarrow.binary())],
    "date": [Reading("date", pyarrow.date32(), "{0} BETWEEN '0001-01-01' AND '9999-12-31'")],
    "timestamp": [Reading("timestamp", pyarrow.timestamp("us"), IN_CALENDAR)],
    "timestamptz": [Reading("timestamptz", pyarrow.timestamp("us", "UTC"), IN_CALENDAR)],
    "numeric": [
        Reading("float8", pyarrow.float64(), "{0}::float8::text::numeric = {0}"),
        AS_WHOLE_NUMBER,
        Reading("numeric(38, 18)", pyarrow.decimal128(38, 18), "abs({0}) < 1e14 AND {0} = round({0}, 18)"),
    ],
}
"""For each type, the ways to try, in order."""

SQL_TYPES = {
    pyarrow.bool_(): "boolean",
    **dict.fromkeys([pyarrow.int8(), pyarrow.uint8(), pyarrow.int16()], "smallint"),
    **dict.fromkeys([pyarrow.uint16(), pyarrow.int32()], "integer"),
    **dict.fromkeys([pyarrow.uint32(), pyarrow.int64()], "bigint"),
    pyarrow.uint64(): "numeric(20)",
    pyarrow.float32(): "real",
    pyarrow.float64(): "double precision",
    **dict.fromkeys([pyarrow.string(), pyarrow.large_string()], "text"),
}


def choose_readings(database: Database, columns: list[Column], rows: str) -> list[Reading]:
    """For each column, the first way to read it that holds all of its values. `rows` is SQL to follow FROM."""
    ways = [_ways_to_read(column) for column in columns]
    tests = {
        (index, way): f"bool_and({way.condition.format(quoted(column.name))}) IS NOT false"
        for index, column in enumerate(columns)
        for way in ways[index]
        if way.condition
    }
    passed = ask(database, f"SELECT ARRAY[{', '.join(tests.values())}] FROM {rows}") if tests else []
    holds = dict(zip(tests, passed, strict=True))
    return [next(way for way in own if holds.get((index, way), True)) for index, own in enumerate(ways)]


def _ways_to_read(column: Column) -> list[Reading]:
    is_whole = column.type_name == "numeric" and column.declared_type.endswith(",0)")
    return [*([AS_WHOLE_NUMBER] if is_whole else READINGS.get(column.type_name, [])), AS_TEXT]


def field_metadata(column: Column) -> dict[bytes, bytes]:
    marks = JSON_TEXT if column.type_name in ("json", "jsonb") else {}
    return marks | {DECLARED_TYPE: column.declared_type.encode()}


def sql_type(database: Database, layer: Batches, name: str) -> str:
    """The type of a new column for a layer's field."""
    head, kind = layer.head, layer.head.columns[name].type
    declared = head.field_metadata.get(name, {}).get(DECLARED_TYPE, b"").decode()
    # An enum, say, may be unknown to another database.
    if declared and ask(database, "SELECT to_regtype($1)", declared):
        return declared
    if head.is_marked(name, JSON_TEXT):
        return "json"
    if head.is_marked(name, TIME_TEXT):
        texts = (batch.columns[name].drop_null() for batch in layer)
        kinds = {as_timestamps(values).type for values in texts if len(values)} or {pyarrow.timestamp("ms", "UTC")}
        kind = kinds.pop() if len(kinds) == 1 else kind
    if types.is_timestamp(kind):
        return "timestamptz" if kind.tz else "timestamp"
    families = {types.is_date: "date", types.is_time: "time", types.is_decimal: "numeric", _is_binary: "bytea"}
    if found := SQL_TYPES.get(kind) or next((sql for is_one, sql in families.items() if is_one(kind)), None):
        return found
    raise FootprintError(f"PostGIS cannot hold the field '{name}', whose type is {kind}. Write a .parquet.")


def _is_binary(kind: pyarrow.DataType) -> bool:
    return types.is_binary(kind) or types.is_large_binary(kind) or types.is_fixed_size_binary(kind)


def for_csv(values: pyarrow.Array) -> pyarrow.Array:
    """The values in a type whose CSV the server reads as they are."""
    if _is_binary(values.type):
        texts = [None if value is None else f"\\x{value.hex()}" for value in values.to_pylist()]
        return pyarrow.array(texts, pyarrow.string())
    if types.is_timestamp(values.type) and values.type.tz:
        return values.cast(pyarrow.timestamp(values.type.unit, "UTC"))
    return values
