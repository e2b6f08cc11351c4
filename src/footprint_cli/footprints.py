"""Buildings with their attributes."""

from dataclasses import dataclass

import numpy as np
from pyproj import CRS

LAYER = "buildings"


@dataclass(frozen=True)
class Footprints:
    polygons: np.ndarray
    columns: dict[str, np.ndarray]
    crs: CRS | None = None
    """None while the polygons are in pixel coordinates."""

    def __len__(self) -> int:
        return len(self.polygons)

    def __getitem__(self, chosen: np.ndarray) -> "Footprints":
        columns = {name: values[chosen] for name, values in self.columns.items()}
        return Footprints(self.polygons[chosen], columns, self.crs)
