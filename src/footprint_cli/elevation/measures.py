"""What the heights say of one building."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import shapely
from pyproj import CRS

from footprint_cli.core.window import Window
from footprint_cli.elevation.heights import Heights
from footprint_cli.elevation.layer import GROUND, LOW, ROOF, TOP, near
from footprint_cli.elevation.strays import high_strays

HEIGHT_FIELDS = ("height_m", "ground_m", "eave_m", "ridge_m", "roof_cover")
SURROUNDINGS = 5.0
MAX_CELLS = 1 << 24
"""A polygon whose bounds hold more is no building, and gets no height."""
MIN_COVER = 0.25
LOWEST_ROOF = 1.5
TALLEST_BUILDING = 900
EAVE_SHARE, RIDGE_SHARE = 0.03, 0.97
"""The shares of a roof that lie under its eave and its ridge. The rest are walls, chimneys and aerials."""
CANOPY = 1.5
"""Metres. A cell whose points lie further apart in height holds branches or a wall."""


class BuildingHeight(NamedTuple):
    """A building's heights. The first values are those of HEIGHT_FIELDS."""

    height: float
    """The median of its roof's metres above the ground."""
    ground: float
    """The elevation from which the eave and the ridge are measured."""
    eave: float
    ridge: float
    cover: float
    area: float
    usual_beside: float
    lowest_beside: float
    """The median and the 5th percentile of the metres above the ground around it, or NaN if most are gaps."""
    window: Window


def height_fields(buildings: Sequence[BuildingHeight | None]) -> dict[str, np.ndarray]:
    """The HEIGHT_FIELDS as columns, with NaN for the buildings that have no possible height."""
    rows = np.full((len(buildings), len(HEIGHT_FIELDS)), np.nan)
    for row, building in zip(rows, buildings, strict=True):
        if building and building.height <= TALLEST_BUILDING:
            row[:] = building[: len(HEIGHT_FIELDS)]
    return dict(zip(HEIGHT_FIELDS, rows.round(2).T, strict=True))


def window_around(heights: Heights, outline: shapely.Geometry | None, margin: int) -> Window | None:
    """The cells around a polygon that is given in the heights' cells. None if it is no building on them."""
    bounds = shapely.bounds(outline)
    if shapely.get_dimensions(outline) != 2 or not np.isfinite(bounds).all():
        return None
    left, top, right, bottom = map(math.floor, bounds)
    window = Window(top, left, bottom + 1, right + 1).grown(margin)
    return window if window.area <= MAX_CELLS and near(heights.surface.index, window) else None


def _cells_inside(polygon: shapely.Geometry, window: Window) -> np.ndarray:
    """The mask of the cells whose centres a polygon holds. One too small to hold any gets the cell under it."""
    rows, columns = np.arange(window.top, window.bottom) + 0.5, np.arange(window.left, window.right) + 0.5
    left, top, right, bottom = shapely.bounds(polygon)
    down, across = slice(*rows.searchsorted([top, bottom])), slice(*columns.searchsorted([left, right]))
    inside = np.zeros(window.shape, bool)
    # Unlike rasterio's geometry_mask, this lets other threads run.
    inside[down, across] = shapely.contains_xy(polygon, columns[across], rows[down, None])
    if not inside.any():
        x, y = shapely.get_coordinates(polygon).mean(axis=0)
        inside[int(y - window.top), int(x - window.left)] = True
    return inside


def _roof(heights: Heights, levels: np.ndarray, inside: np.ndarray) -> tuple[np.ndarray, float] | None:
    """The elevations of a roof's cells, with NaN elsewhere, and the share of it that has data."""
    # Points that are classed as building leave out the trees above it.
    for roof in levels[ROOF], levels[TOP]:
        known = inside & np.isfinite(roof)
        if known.any() and (cover := np.count_nonzero(heights.covered(roof) & inside) / inside.sum()) >= MIN_COVER:
            steady = known & ~high_strays(roof, levels[LOW])
            return np.where(steady if steady.any() else known, roof, np.nan), cover
    return None


def _ascending(values: np.ndarray) -> np.ndarray:
    return np.sort(values[np.isfinite(values)])


def _median(values: np.ndarray) -> float:
    known = _ascending(values)
    return (float(known[len(known) // 2]) + float(known[~(len(known) // 2)])) / 2 if len(known) else math.nan


def _eave_and_ridge(roof: np.ndarray, lowest: np.ndarray, height: float) -> tuple[float, float]:
    """The lowest and the highest part of a roof, from its cells' highest and lowest metres above the ground."""
    # An outline seldom fits exactly, so some of its cells show the ground.
    raised = roof >= min(LOWEST_ROOF, height / 2)
    opaque = raised & (roof - lowest < CANOPY)
    if not len(rises := np.sort(roof[opaque if 2 * opaque.sum() > raised.sum() else raised])):
        return height, height
    eave, ridge = (float(rises[int(share * len(rises))]) for share in (EAVE_SHARE, RIDGE_SHARE))
    return min(eave, height), max(ridge, height)


def measure_building(heights: Heights, outline: shapely.Geometry | None) -> BuildingHeight | None:
    """Measure a polygon that is given in the heights' cells. None if it lacks a roof or ground."""
    if not (window := window_around(heights, outline, math.ceil(SURROUNDINGS / heights.grid.resolution) + 1)):
        return None
    levels = heights.surface.read(window)
    inside = _cells_inside(outline, window)
    if not (found := _roof(heights, levels, inside)):
        return None
    roof, cover = found
    ground = heights.ground(window)
    if math.isnan(height := _median(roof - ground)):
        return None
    base = _median(ground[inside])
    if height < LOWEST_ROOF and not heights.settings.terrain and np.isnan(levels[GROUND]).all():
        # A hall of hundreds of metres passes for ground, so it is measured from the ground beside it.
        outside = _median(ground[~inside])
        if (rise := _median(roof) - outside) > 2 * LOWEST_ROOF:
            height, base = rise, outside
    height = max(height, 0.0)
    eave, ridge = _eave_and_ridge(roof - base, levels[LOW] - base, height)
    beside = (levels[TOP] - ground)[~inside]
    known = _ascending(beside)
    usual, lowest = known[[len(known) // 2, len(known) // 20]] if 2 * len(known) > len(beside) else [math.nan] * 2
    area = np.count_nonzero(inside) * heights.grid.resolution**2
    return BuildingHeight(height, base, eave, ridge, cover, area, float(usual), float(lowest), window)


def measure_on_map(heights: Heights, outline: shapely.Geometry | None, crs: CRS) -> BuildingHeight | None:
    return measure_building(heights, heights.grid.to_pixels(np.array([outline]), crs)[0])
