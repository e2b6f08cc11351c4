"""What the heights say of a polygon: a building's height, and a roof face's slope and aspect."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import shapely
from pyproj import CRS

from footprint_cli.core.window import Window
from footprint_cli.elevation.heights import Heights
from footprint_cli.elevation.layer import GROUND, LOW, ROOF, TOP, near
from footprint_cli.elevation.strays import high_strays
from footprint_cli.util.progress import Reporter, silent

SURROUNDINGS = 5.0
MAX_CELLS = 1 << 24
"""A polygon whose bounds hold more is no building, and gets no height."""
MIN_COVER = 0.25
LOWEST_ROOF = 1.5
MIN_PLANE_CELLS = 5
MAX_PLANE_ERROR = 0.35
"""Metres. A face that has half of its cells further than this from its plane is no plane."""
FLAT = 2.0
"""Degrees. A flatter face has no aspect."""


class BuildingHeight(NamedTuple):
    height: float
    """The median of its roof's metres above the ground."""
    area: float
    usual_beside: float
    lowest_beside: float
    """The median and the 5th percentile of the metres above the ground around it, or NaN if most are gaps."""
    window: Window


def _cells_inside(polygon: shapely.Geometry, window: Window) -> np.ndarray:
    """By their centres. A polygon too small to hold one gets the cell under it."""
    points, ring = shapely.get_coordinates(shapely.get_rings(shapely.get_parts(polygon)), return_index=True)
    points -= (window.left + 0.5, window.top + 0.5)
    start, end = points[:-1][ring[:-1] == ring[1:]], points[1:][ring[:-1] == ring[1:]]
    rows = np.arange(window.shape[0])
    side, row = np.nonzero((start[:, 1:] <= rows) != (end[:, 1:] <= rows))
    (x, y), (across, down) = start[side].T, (end - start)[side].T
    crossings = np.zeros(window.shape, np.uint8)
    np.add.at(crossings, (row, np.ceil(x + across * (row - y) / down).astype(int)), 1)
    inside = np.cumsum(crossings, axis=1, dtype=np.uint8) % 2 == 1
    if not inside.any():
        inside[*np.rint(points.mean(axis=0)[::-1]).astype(int)] = True
    return inside


def _roofs(
    heights: Heights, polygons: np.ndarray, crs: CRS | None, progress: Reporter = silent
) -> Iterator[tuple[int, Window, np.ndarray, np.ndarray, np.ndarray]]:
    """For each polygon that the heights cover: its number, a window, the levels there, its cells, and its roof."""
    outlines = heights.grid.to_pixels(polygons, crs)
    bounds = shapely.bounds(outlines).reshape(-1, 4)
    usable = np.flatnonzero(np.isfinite(bounds).all(axis=1) & (shapely.get_dimensions(outlines) == 2))
    # Square by square, so that each is read once.
    order = usable[np.lexsort((bounds[usable, :2] // heights.side).T)]
    margin = math.ceil(SURROUNDINGS / heights.grid.resolution) + 1
    for done, number in enumerate(order.tolist()):
        progress("Measuring heights", done, len(order))
        left, top, right, bottom = map(math.floor, bounds[number])
        window = Window(top, left, bottom + 1, right + 1).grown(margin)
        if window.area > MAX_CELLS or not near(heights.surface.index, window):
            continue
        levels, inside = heights.levels(window), _cells_inside(outlines[number], window)
        # Points that are classed as building leave out the trees above it.
        for roof in levels[ROOF], levels[TOP]:
            if (known := inside & np.isfinite(roof)).any() and heights.covered(roof)[inside].mean() >= MIN_COVER:
                steady = known & ~high_strays(roof, levels[LOW])
                yield number, window, levels, inside, np.where(steady if steady.any() else known, roof, np.nan)
                break


def _median(values: np.ndarray) -> float:
    known = values[np.isfinite(values)]
    return float(np.median(known)) if len(known) else math.nan


def _above_ground(
    heights: Heights, levels: np.ndarray, inside: np.ndarray, roof: np.ndarray, ground: np.ndarray
) -> float:
    height = _median(roof - ground)
    is_estimated = not heights.settings.terrain and np.isnan(levels[GROUND]).all()
    # A hall of hundreds of metres passes for ground, so it is measured from the ground beside it.
    if is_estimated and height < LOWEST_ROOF and (rise := _median(roof) - _median(ground[~inside])) > 2 * LOWEST_ROOF:
        return rise
    return height


def measure_buildings(
    heights: Heights, polygons: np.ndarray, crs: CRS | None, progress: Reporter = silent
) -> Iterator[tuple[int, BuildingHeight]]:
    """Each polygon that has both a roof and ground, with its number."""
    for number, window, levels, inside, roof in _roofs(heights, polygons, crs, progress):
        ground = heights.ground(window)
        if math.isnan(height := _above_ground(heights, levels, inside, roof, ground)):
            continue
        beside = (levels[TOP] - ground)[~inside]
        known = np.sort(beside[np.isfinite(beside)])
        usual, lowest = known[[len(known) // 2, len(known) // 20]] if 2 * len(known) > len(beside) else [math.nan] * 2
        area = np.count_nonzero(inside) * heights.grid.resolution**2
        yield number, BuildingHeight(height, area, float(usual), float(lowest), window)


def _plane(places: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The rise along each axis, or NaN. Chimneys, branches and cells of the next face lose weight, round by round."""
    terms, weights = np.column_stack([places - places.mean(axis=0), np.ones(len(places))]), np.ones(len(places))
    for turn in range(12):
        plane = np.linalg.lstsq(terms * weights[:, None], values * weights)[0]
        errors = abs(values - terms @ plane)
        spread = max(float(np.median(errors)), 0.02)
        weights = (errors + 0.02) ** -0.5 if turn < 6 else (1 - (errors / (5 * spread)) ** 2).clip(0)
    return plane[:2] if spread <= MAX_PLANE_ERROR else np.full(2, np.nan)


def face_planes(heights: Heights, polygons: np.ndarray, crs: CRS | None) -> dict[str, np.ndarray]:
    """Degrees from the level, and the direction that each face looks in, clockwise from true north."""
    slope, aspect = np.full((2, len(polygons)), np.nan)
    for number, window, _, _, roof in _roofs(heights, polygons, crs):
        cells = np.argwhere(np.isfinite(roof))
        if len(cells) >= MIN_PLANE_CELLS and np.linalg.matrix_rank(cells - cells[0]) == 2:
            across, down = heights.grid.cropped(window).ground_steps
            places = cells @ np.array([down, across])
            east, north = _plane(np.column_stack([places.real, places.imag]), roof[*cells.T].astype(float))
            slope[number] = math.degrees(math.atan(math.hypot(east, north)))
            aspect[number] = math.degrees(math.atan2(-east, -north)) if slope[number] >= FLAT else np.nan
    return {"slope_deg": slope.round(1), "aspect_deg": (aspect % 360).round(1) % 360}
