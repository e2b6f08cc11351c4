"""A whole layer in memory, with its geometries and field types as its file has them."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow
import shapely
from pyproj import CRS

from footprint_cli.core.footprints import LAYER, Footprints
from footprint_cli.core.grid import Grid
from footprint_cli.vector.wkb import to_shapely

EXTENSION = b"ARROW:extension:name"
JSON_TEXT = {EXTENSION: b"arrow.json"}
"""The field metadata of a column whose text is JSON."""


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
    """Of a Shapefile's text, where no .cpg file gave it."""

    @classmethod
    def of(cls, buildings: Footprints, name: str) -> Self:
        columns = {key: _as_column(values) for key, values in buildings.columns.items()}
        wkb = shapely.to_wkb(buildings.polygons, flavor="iso")
        return cls(wkb, columns, buildings.crs, np.arange(len(buildings)), name)

    def __len__(self) -> int:
        return len(self.wkb)

    @cached_property
    def geometries(self) -> np.ndarray:
        return to_shapely(self.wkb)

    def find(self, name: str) -> pyarrow.Array | None:
        """The column of this name, in any case."""
        return next((values for key, values in self.columns.items() if key.lower() == name.lower()), None)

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


def _as_column(values: np.ndarray) -> pyarrow.Array:
    """NaN becomes null, and objects are text."""
    return pyarrow.array(values, pyarrow.string() if values.dtype == object else None, from_pandas=True)
