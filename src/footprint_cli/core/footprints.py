"""Buildings with their attributes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from pyproj import CRS

LAYER = "buildings"


@dataclass(frozen=True)
class Footprints:
    """An array of shapely polygons, with one array of the same length for each attribute."""

    polygons: np.ndarray
    columns: dict[str, np.ndarray]
    crs: CRS | None = None
    """None while the polygons are in pixel coordinates."""

    @classmethod
    def joined(cls, parts: list["Footprints"]) -> "Footprints":
        """Concatenate one or more sets that have the same columns and CRS."""
        columns = {name: np.concatenate([part.columns[name] for part in parts]) for name in parts[0].columns}
        return cls(np.concatenate([part.polygons for part in parts]), columns, parts[0].crs)

    def records(self) -> list[dict[str, Any]]:
        """Each building's attributes, with None for NaN."""
        columns = [np.ma.masked_invalid(part) if part.dtype.kind == "f" else part for part in self.columns.values()]
        rows = zip(*(column.tolist() for column in columns), strict=True)
        return [dict(zip(self.columns, row, strict=True)) for row in rows]

    def __len__(self) -> int:
        return len(self.polygons)

    def __getitem__(self, chosen: np.ndarray | slice) -> "Footprints":
        columns = {name: values[chosen] for name, values in self.columns.items()}
        return Footprints(self.polygons[chosen], columns, self.crs)
