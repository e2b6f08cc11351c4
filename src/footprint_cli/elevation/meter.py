"""The heights of a run's buildings, and whether they are possible as a whole."""

import logging
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import shapely
from pyproj import CRS

from footprint_cli.core.window import Window
from footprint_cli.elevation.files import unit_name
from footprint_cli.elevation.heights import Heights
from footprint_cli.elevation.layer import TOP
from footprint_cli.elevation.measures import (
    HEIGHT_FIELDS,
    LOWEST_ROOF,
    TALLEST_BUILDING,
    BuildingHeight,
    height_fields,
    measure_building,
)
from footprint_cli.elevation.squares import batches_by_square
from footprint_cli.errors import FootprintError, counted
from footprint_cli.util.progress import Reporter, silent
from footprint_cli.util.threads import core_count, in_threads

log = logging.getLogger(__name__)

BATCH = 256
MIN_TOWN = 5
"""Fewer buildings can all be gone, or all be towers."""
NEARLY_ALL = 0.9
TALLEST_TOWN = 250
LOWEST_TOWN = 2.4
MIN_HOUSES, LARGEST_HOUSE = 10, 200
SLENDER = 1.6
"""A house's height over the root of its area. In Delft the median is 1.0, or 3.3 with feet taken for metres."""
LOWEST_SHED_IN_FEET = 6.5
OPEN_GROUND = 3.0
"""Metres. In heights that are above ground already, the lowest beside a building lie under this."""
NEIGHBOURHOOD = 60.0
UNIT_WORDS = {"m": "metres", "cm": "centimetres", "mm": "millimetres", "ft": "feet", "us-ft": "US survey feet"}


@dataclass(frozen=True)
class HeightReport:
    median_m: float | None
    unit: str
    """The unit of the height files."""
    unit_assumed: bool
    """Whether neither the files nor an option named the unit."""

    def __str__(self) -> str:
        median = "no median height" if self.median_m is None else f"median height {self.median_m:.1f} m"
        verb = "assumed to be in" if self.unit_assumed else "in"
        return f"{median}, from heights {verb} {UNIT_WORDS.get(self.unit, self.unit)}"


class HeightMeter:
    """Measures buildings batch by batch, in constant memory. Call `finish` before the output takes its place."""

    def __init__(self, heights: Heights, threads: int | None = None, min_height: float = 0) -> None:
        self.heights = heights
        self._min_height = min_height
        self._threads = core_count(threads)
        self._file = next((file for file in heights.files if file.is_unit_assumed), heights.files[0])
        self._counts: Counter[float] = Counter()
        self._first_windows: list[Window] = []
        self._asked = self._houses = self._slender_houses = self._with_surroundings = self._aloft = 0

    def measure(
        self,
        polygons: np.ndarray,
        crs: CRS | None,
        progress: Reporter = silent,
        on_batch: Callable[[np.ndarray, dict[str, np.ndarray]], None] | None = None,
    ) -> dict[str, np.ndarray]:
        """The polygons' HEIGHT_FIELDS. `on_batch` gets some neighbours' indices and fields, while those are cached."""
        columns = {name: np.full(len(polygons), np.nan) for name in HEIGHT_FIELDS}
        outlines = self.heights.grid.to_pixels(polygons, crs)
        batches = batches_by_square(shapely.bounds(outlines)[:, :2], self.heights.side, BATCH)
        tasks = (partial(self._measure_batch, outlines[rows]) for rows in batches)
        done = 0
        for rows, buildings in zip(batches, in_threads(tasks, self._threads), strict=True):
            self.count(buildings)
            done += len(rows)
            progress("Measuring heights", done, len(polygons))
            fields = height_fields(buildings)
            for name, values in fields.items():
                columns[name][rows] = values
            if on_batch:
                on_batch(rows, fields)
        return columns

    def kept(self, fields: dict[str, np.ndarray]) -> np.ndarray:
        """The indices of the buildings that are high enough, or whose height is unknown."""
        return np.flatnonzero(~(fields["height_m"] < self._min_height))

    def _measure_batch(self, outlines: np.ndarray) -> list[BuildingHeight | None]:
        return [measure_building(self.heights, outline) for outline in outlines]

    def count(self, buildings: list[BuildingHeight | None]) -> None:
        """Take buildings into the checks. None is one that could not be measured."""
        self._asked += len(buildings)
        for building in filter(None, buildings):
            self._count(building)

    def _count(self, building: BuildingHeight) -> None:
        metres = float(np.round(building.height, 2))
        self._counts[min(metres, TALLEST_BUILDING + 1)] += 1
        if len(self._first_windows) < MIN_TOWN:
            self._first_windows.append(building.window)
        if building.area <= LARGEST_HOUSE and building.usual_beside < metres / 2:
            self._houses += 1
            self._slender_houses += metres > max(SLENDER * building.area**0.5, LOWEST_SHED_IN_FEET)
        if np.isfinite(building.lowest_beside):
            self._with_surroundings += 1
            self._aloft += building.lowest_beside > OPEN_GROUND

    def _quantile(self, share: float) -> float:
        values, counts = zip(*self._counts.items(), strict=True)
        return float(np.quantile(values, share, weights=counts, method="inverted_cdf"))

    def _anything_stands_near(self, window: Window) -> bool:
        around = window.grown(round(NEIGHBOURHOOD / self.heights.grid.resolution))
        rises = self.heights.surface.read(around)[TOP] - self.heights.ground(around)
        return bool((rises > LOWEST_ROOF).any())

    def _refuse_impossible(self) -> None:
        settings = self.heights.settings
        surface = self.heights.files[0].path
        is_town = self._counts.total() >= MIN_TOWN
        median = self._quantile(0.5)
        if self._quantile(NEARLY_ALL) < LOWEST_ROOF and (
            is_town or not any(map(self._anything_stands_near, self._first_windows))
        ):
            raise FootprintError(
                f"The buildings do not rise from the ground in {surface}: their median height is {median:.1f} m. "
                "--height needs a surface model or points that show them, not a ground model. Else see --height-unit."
            )
        if settings.is_above_ground and self._aloft >= max(NEARLY_ALL * self._with_surroundings, MIN_TOWN):
            raise FootprintError(f"The open ground in {surface} does not lie at 0 m. Leave out --terrain 0.")
        if settings.unit:
            return
        is_too_high = is_town and median > TALLEST_TOWN
        is_too_low = is_town and self._file.metres != 1 and LOWEST_ROOF / 2 < median < LOWEST_TOWN
        is_too_slender = self._houses >= MIN_HOUSES and 2 * self._slender_houses > self._houses
        if is_too_high or (self._file.is_unit_assumed and (is_too_low or is_too_slender)):
            towers = " and most small ones would be towers" if is_too_slender else ""
            unit = unit_name(self._file)
            raise FootprintError(
                f"If {self._file.path} were in {UNIT_WORDS.get(unit, unit)}, the median building would be "
                f"{median:.1f} m high{towers}. Give its unit with --height-unit (m, cm, ft or us-ft)."
            )

    def finish(self) -> HeightReport:
        """Sum up the heights, or refuse them if buildings cannot have them. Notes the buildings that have none."""
        median = None
        if self._counts:
            self._refuse_impossible()
            median = self._quantile(0.5)
        if missing := self._asked - self._counts.total() + self._counts[TALLEST_BUILDING + 1]:
            note = f"{missing:,} of {self._asked:,} buildings have no height, for lack of data."
            if 2 * missing > self._asked and not self.heights.settings.terrain:
                note += (
                    " Heights in centimetres need --height-unit, and a surface that shows no ground needs --terrain 0."
                )
            log.info(note)
        if low := sum(count for metres, count in self._counts.items() if metres < self._min_height):
            log.info(f"Left out {counted(low, 'building')} under {self._min_height:g} m. --min-height 0 keeps all.")
        return HeightReport(median, unit_name(self._file), self._file.is_unit_assumed)
