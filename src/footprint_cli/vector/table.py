"""A layer in memory, or a batch of its rows, with its geometries and field types as its file has them."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow
import shapely
from pyproj import CRS

from footprint_cli.core.footprints import LAYER, Footprints
from footprint_cli.core.grid import Grid
from footprint_cli.errors import FootprintError
from footprint_cli.vector.wkb import to_shapely

EXTENSION = b"ARROW:extension:name"
JSON_TEXT = {EXTENSION: b"arrow.json"}
"""The field metadata of a column whose text is JSON."""
TIME_TEXT = {b"GDAL:OGR:type": b"DateTime"}
"""The field metadata of a column whose text is ISO times, to the millisecond."""


@dataclass(frozen=True)
class Table:
    wkb: np.ndarray
    """Bytes, or None for a feature without geometry."""
    columns: dict[str, pyarrow.Array]
    crs: CRS | None
    ids: np.ndarray
    name: str = LAYER
    id_column: str = ""
    """The name of the ids, if they are the user's own and not just row numbers."""
    geometry_column: str = ""
    field_metadata: dict[str, dict[bytes, bytes]] = field(default_factory=dict)
    """What GDAL knows of a column beyond its Arrow type, such as its width."""
    metadata: dict[str, str] = field(default_factory=dict)
    encoding: str | None = None
    """The encoding of a Shapefile's text, where no .cpg file gave it."""

    @classmethod
    def of(cls, buildings: Footprints, name: str) -> Self:
        columns = {key: _as_column(values) for key, values in buildings.columns.items()}
        wkb = shapely.to_wkb(buildings.polygons, flavor="iso")
        return cls(wkb, columns, buildings.crs, np.arange(len(buildings)), name)

    @staticmethod
    def joined(batches: Sequence["Table"]) -> "Table":
        """Concatenate one or more tables that differ only in their rows."""
        first = batches[0]
        if len(batches) == 1:
            return first
        columns = {name: pyarrow.concat_arrays([batch.columns[name] for batch in batches]) for name in first.columns}
        wkb, ids = np.concatenate([batch.wkb for batch in batches]), np.concatenate([batch.ids for batch in batches])
        return replace(first, wkb=wkb, columns=columns, ids=ids)

    def __len__(self) -> int:
        return len(self.wkb)

    @cached_property
    def geometries(self) -> np.ndarray:
        return to_shapely(self.wkb)

    def find(self, name: str) -> pyarrow.Array | None:
        """The column of this name, in any case."""
        return next((values for key, values in self.columns.items() if key.lower() == name.lower()), None)

    def free_name(self, name: str) -> str:
        """The name, with as many underscores after it as tell it from every column's."""
        while self.find(name) is not None:
            name += "_"
        return name

    def is_marked(self, name: str, mark: dict[bytes, bytes]) -> bool:
        """Whether a column's metadata includes JSON_TEXT or TIME_TEXT."""
        return mark.items() <= self.field_metadata.get(name, {}).items()

    def with_columns(self, columns: dict[str, np.ndarray]) -> Self:
        """A copy with these columns last, in place of any of the same names in any case."""
        kept = {key: column for key, column in self.columns.items() if key.lower() not in map(str.lower, columns)}
        metadata = {key: hints for key, hints in self.field_metadata.items() if key in kept}
        added = {name: _as_column(values) for name, values in columns.items()}
        return replace(self, columns=kept | added, field_metadata=metadata)

    def within(self, grid: Grid) -> Self:
        """The features that meet a grid's ground."""
        return self.take(np.flatnonzero(shapely.intersects(grid.outline(self.crs), self.geometries)))

    def take(self, rows: np.ndarray) -> Self:
        columns = {name: values.take(rows) for name, values in self.columns.items()}
        return replace(self, wkb=self.wkb[rows], columns=columns, ids=self.ids[rows])


def check_comparable(source: object, crs: CRS | None, grid: Grid | None) -> None:
    """Refuse to pick a layer's features by a grid's ground if only one of the two has a place on Earth."""
    if grid and bool(grid.crs) != bool(crs):
        raise FootprintError(f"Only one of {source} and the image has a CRS. See --src-crs, or ogr2ogr -a_srs.")


def nested_as_json(table: Table) -> Table:
    """Lists and nested values become JSON text. Dictionaries are decoded, and a column of no type becomes text."""
    columns, metadata = dict(table.columns), dict(table.field_metadata)
    for name, values in columns.items():
        if isinstance(values, pyarrow.DictionaryArray):
            values = values.dictionary_decode()
        if pyarrow.types.is_nested(values.type):
            values = pyarrow.array(map(_as_json, values.to_pylist()), pyarrow.string())
            metadata[name] = JSON_TEXT
        columns[name] = values.cast(pyarrow.string()) if pyarrow.types.is_null(values.type) else values
    return replace(table, columns=columns, field_metadata=metadata)


def _as_json(value: object) -> str | None:
    return None if value is None else json.dumps(value, ensure_ascii=False, default=str)


def _as_column(values: np.ndarray) -> pyarrow.Array:
    """The values as an Arrow column. NaN becomes null, and objects are text."""
    return pyarrow.array(values, pyarrow.string() if values.dtype == object else None, from_pandas=True)
