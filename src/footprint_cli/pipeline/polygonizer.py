"""From groups of raster cells to buildings on the map."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import shapely
from pyproj import CRS

from footprint_cli.core.confidence import ConfidenceModel
from footprint_cli.core.footprints import Footprints
from footprint_cli.core.grid import Grid
from footprint_cli.core.settings import OutlineSettings
from footprint_cli.core.window import Window
from footprint_cli.errors import FootprintError
from footprint_cli.pipeline.area import Area
from footprint_cli.polygonizer.groups import Group
from footprint_cli.polygonizer.outline import outline_groups
from footprint_cli.polygonizer.rules import pixel_rules

COLUMNS = {"score": "float", "area_m2": "float", "cut": "bool", "confidence": "float"}

_FIRST_RUN = threading.Lock()


def start_loading_kernels(cores: int) -> None:
    """Load or compile the polygonizer in a thread, while the network starts and runs. Only the first call does so."""

    def load() -> None:
        from footprint_cli.polygonizer.precompile import load_kernels

        load_kernels(cores)

    if _FIRST_RUN.acquire(blocking=False):
        threading.Thread(target=load, name="kernels").start()


@dataclass(frozen=True)
class Polygonizer:
    grid: Grid
    resolution: float
    settings: OutlineSettings
    area: Area | None
    crs: CRS | None
    confidence: ConfidenceModel | None = None
    """Without one, the column `confidence` is NaN."""
    keeps_features: bool = False
    """Whether buildings also have the column `features`, on which a confidence model is fitted."""

    @cached_property
    def rules(self) -> np.record:
        return pixel_rules(self.settings, self.resolution)

    @cached_property
    def nothing(self) -> Footprints:
        """No buildings, but all the columns."""
        return self._outlined([], None)

    def buildings(self, groups: Sequence[Group], within: Window | None = None) -> Footprints:
        return self._outlined(groups, within) if groups else self.nothing

    def _outlined(self, groups: Sequence[Group], within: Window | None) -> Footprints:
        grid = self.grid
        found = outline_groups(groups, self.rules, within & grid.window if within else grid.window)
        if self.area:
            found = found[np.sort(self.area.holds(found.polygons))]
        area = grid.ground_areas(found.polygons) if grid.crs else shapely.area(found.polygons) * self.resolution**2
        columns = {"score": found.columns["score"].round(3), "area_m2": area.round(2), "cut": found.columns["cut"]}
        features = found.columns["features"]
        columns["confidence"] = (
            self.confidence.predict(features).round(3) if self.confidence else np.full(len(found), np.nan)
        )
        if self.keeps_features:
            columns["features"] = features
        on_map = grid.to_map(found.polygons, self.crs)
        if not np.isfinite(shapely.get_coordinates(on_map)).all():
            raise FootprintError("The buildings lie outside the area that the output's CRS can show.")
        kept = (area >= self.settings.min_area) & (columns["score"] >= self.settings.lowest_score)
        return Footprints(shapely.orient_polygons(on_map), columns, self.crs)[kept]
