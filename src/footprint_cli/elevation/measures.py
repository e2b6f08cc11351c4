"""What the heights say of a polygon: a building's height, and a roof face's slope and aspect."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import shapely
from affine import Affine
from pyproj import CRS
from rasterio.features import geometry_mask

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
    """The mask of the cells whose centres a polygon holds. One too small to hold any gets the cell under it."""
    inside = geometry_mask([polygon], window.shape, Affine.translation(window.left, window.top), invert=True)
    if not inside.any():
        x, y = shapely.get_coordinates(polygon).mean(axis=0)
        inside[int(y - window.top), int(x - window.left)] = True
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
        levels = heights.levels(window)
        inside = _cells_inside(outlines[number], window)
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
    """Yield the index and the measurements of each polygon that has both a roof and ground."""
    for number, window, levels, inside, roof in _roofs(heights, polygons, crs, progress):
        ground = heights.ground(window)
        if math.isnan(height := _above_ground(heights, levels, inside, roof, ground)):
            continue
        beside = (levels[TOP] - ground)[~inside]
        known = np.sort(beside[np.isfinite(beside)])
        usual, lowest = known[[len(known) // 2, len(known) // 20]] if 2 * len(known) > len(beside) else [math.nan] * 2
        area = np.count_nonzero(inside) * heights.grid.resolution**2
        yield number, BuildingHeight(height, area, float(usual), float(lowest), window)


def _plane(positions: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Fit a plane by reweighted least squares. Returns its rise along each axis, or NaN if it fits badly.

    Chimneys, branches and cells of the next face lose weight with each iteration.
    """
    terms = np.column_stack([positions - positions.mean(axis=0), np.ones(len(positions))])
    weights = np.ones(len(positions))
    for iteration in range(12):
        plane = np.linalg.lstsq(terms * weights[:, None], values * weights)[0]
        errors = abs(values - terms @ plane)
        spread = max(float(np.median(errors)), 0.02)
        weights = (errors + 0.02) ** -0.5 if iteration < 6 else (1 - (errors / (5 * spread)) ** 2).clip(0)
    return plane[:2] if spread <= MAX_PLANE_ERROR else np.full(2, np.nan)


def face_planes(heights: Heights, polygons: np.ndarray, crs: CRS | None) -> dict[str, np.ndarray]:
    """Each face's `slope_deg` from the level and its `aspect_deg`, clockwise from true north. Either may be NaN."""
    slope, aspect = np.full((2, len(polygons)), np.nan)
    for number, window, _, _, roof in _roofs(heights, polygons, crs):
        cells = np.argwhere(np.isfinite(roof))
        if len(cells) >= MIN_PLANE_CELLS and np.linalg.matrix_rank(cells - cells[0]) == 2:
            across, down = heights.grid.cropped(window).ground_steps
            positions = cells @ np.array([down, across])
            east, north = _plane(np.column_stack([positions.real, positions.imag]), roof[*cells.T].astype(float))
            slope[number] = math.degrees(math.atan(math.hypot(east, north)))
            aspect[number] = math.degrees(math.atan2(-east, -north)) if slope[number] >= FLAT else np.nan
    return {"slope_deg": slope.round(1), "aspect_deg": (aspect % 360).round(1) % 360}
