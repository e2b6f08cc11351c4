"""Proof that a draft reads back as the table that was written. GDAL cuts, rounds and renames with at most a warning."""

import json
import math
from contextlib import closing, suppress
from datetime import date, datetime, time
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow
import shapely

from footprint_cli.errors import FootprintError
from footprint_cli.vector.batches import Batches, rebatched
from footprint_cli.vector.read import read_batches
from footprint_cli.vector.table import JSON_TEXT, TIME_TEXT, Table

LAST_DIGITS = 1e-14
"""Text formats keep fifteen decimals."""


def check_same(layer: Batches, draft: Path, path: Path) -> None:
    """Read a draft back, and refuse it unless its fields and geometries are the layer's."""
    if not any(map(len, layer)):
        return
    with closing(read_batches(draft, layer.head.name if draft.suffix == ".gpkg" else None)) as copies:
        for table, copy in zip(rebatched(layer), copies, strict=True):
            _check_batch(table, copy, draft, path)


def _check_batch(table: Table, copy: Table, draft: Path, path: Path) -> None:
    remedy = "Write a .parquet." if draft.suffix == ".gpkg" else "Write a .gpkg."
    if draft.suffix == ".geojson" and "id" in table.columns and "id" not in copy.columns:
        copy = copy.with_columns({"id": copy.ids})
    for name, values in table.columns.items():
        if name not in copy.columns:
            raise FootprintError(f"{path} cannot hold a field named '{name}'. {remedy}")
        hints = table.field_metadata.get(name, {})
        if not _same_column(values, copy.columns[name], hints, is_padded=draft.suffix == ".shp"):
            raise FootprintError(f"{path} cannot hold every value of the field '{name}'. {remedy}")
    differs = table.wkb != copy.wkb
    if not _same_vertices(table.geometries[differs], copy.geometries[differs]):
        raise FootprintError(f"{path} cannot hold the layer's geometries as they are. {remedy}")


def _same_column(written: pyarrow.Array, read: pyarrow.Array, hints: dict[bytes, bytes], is_padded: bool) -> bool:
    is_text = pyarrow.types.is_string(written.type) or pyarrow.types.is_large_string(written.type)
    if written.equals(read):
        return True
    if pyarrow.types.is_float32(written.type):
        with suppress(pyarrow.ArrowException):
            read = read.cast(written.type, safe=False)
    pairs = zip(written.to_pylist(), read.to_pylist(), strict=True)
    if JSON_TEXT.items() <= hints.items():
        return all(first == second or _parsed(first) == _parsed(second) for first, second in pairs)
    if TIME_TEXT.items() <= hints.items():
        return all(_moment(first) == _moment(second) for first, second in pairs)
    if is_text and is_padded:
        # A Shapefile pads its text with spaces, and empty text is its null.
        return all((first or "").strip(" ") == (second or "") for first, second in pairs)
    return all(_same_value(first, second) for first, second in pairs)


def _parsed(value: object) -> object:
    with suppress(ValueError):
        return json.loads(value) if isinstance(value, str) else value
    return value


def _moment(value: object) -> object:
    with suppress(ValueError):
        return datetime.fromisoformat(value) if isinstance(value, str) else value
    return value


def _same_value(written: object, read: object) -> bool:
    if isinstance(written, float) and math.isnan(written):
        return read is None or (isinstance(read, float) and math.isnan(read))
    if isinstance(written, float | Decimal) and isinstance(read, float | int):
        return math.isclose(written, read, rel_tol=LAST_DIGITS) or (
            read != 0 and abs(float(written) - read) < LAST_DIGITS
        )
    if isinstance(written, date | time) and isinstance(read, str):
        return read.startswith(written.isoformat())
    return written == read


def _same_vertices(written: np.ndarray, read: np.ndarray) -> bool:
    """Whether geometries have the same vertices in any order. Formats differ in ring direction and in nesting."""
    if not np.array_equal(shapely.get_num_coordinates(written), shapely.get_num_coordinates(read)):
        return False
    first, owner = shapely.get_coordinates(written, include_z=True, include_m=True, return_index=True)
    second = shapely.get_coordinates(read, include_z=True, include_m=True)
    return all(
        np.allclose(a[np.lexsort((a, owner))], b[np.lexsort((b, owner))], LAST_DIGITS, LAST_DIGITS, equal_nan=True)
        for a, b in zip(first.T, second.T, strict=True)
    )
