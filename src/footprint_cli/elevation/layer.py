"""Heights on a grid of square cells, whichever kind of file they came from."""

import math
from collections.abc import Callable
from typing import Protocol

import cv2
import numpy as np
import shapely

from footprint_cli.core.grid import Grid
from footprint_cli.core.window import Window
from footprint_cli.raster.resampling import between_centres, reach_of, to_source_pixels

TOP, LOW, GROUND, ROOF = range(4)
"""A cell's highest and lowest height, and those of its points that are classed as ground and as building."""
GROUND_CLASS, BUILDING_CLASS = 2, 6


class HeightLayer(Protocol):
    grid: Grid
    """Its cells go on beyond this grid's shape."""
    index: shapely.STRtree
    """The outlines of its files, in the grid's cells."""

    def read(self, window: Window) -> np.ndarray:
        """(4, H, W) float32 metres: the levels TOP, LOW, GROUND and ROOF. Several threads call this at once."""

    def keep_points(self) -> None:
        """Get ready for `points`. Most runs need only the cells."""

    def points(self, window: Window) -> np.ndarray:
        """(N, 4): the column, row, metres and class of each point in a window, or of each cell's centre."""


def gaps(*shape: int) -> np.ndarray:
    """A float32 array of NaN."""
    return np.full(shape, np.nan, np.float32)


def index_of(grids: list[Grid], target: Grid) -> shapely.STRtree:
    return shapely.STRtree([target.to_pixels(np.array([grid.outline()]), grid.crs)[0] for grid in grids])


def near(index: shapely.STRtree, window: Window) -> list[int]:
    return sorted(index.query(window.box).tolist())


def aligned(read: Callable[[Window], np.ndarray], source: Grid, grid: Grid, window: Window) -> np.ndarray:
    """A window of `grid`, interpolated between the source's cells. A gap lends no height to its neighbours."""
    to_source = to_source_pixels(source, grid, window)
    if to_source is None or not math.isfinite(to_source.determinant):
        return gaps(*window.shape)
    needed = reach_of(to_source, window).grown(1)
    values = read(needed)
    matrix = between_centres(to_source, needed, window)
    known = np.isfinite(values)
    total, weight = (
        cv2.warpAffine(part, matrix, window.shape[::-1], flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
        for part in (np.where(known, values, 0), known.astype(np.float32))
    )
    return np.divide(total, weight, out=gaps(*window.shape), where=weight > 0.4)
