"""The grid on which the network sees the imagery."""

import math

import numpy as np
import shapely
from affine import Affine

from footprint_cli.core.grid import Grid
from footprint_cli.core.window import Window

USUAL_RESOLUTION = 0.3
"""Metres a pixel, where no model or file says."""
RESOLUTION_SLACK = 1.25
"""Training covers this much change of scale, so such imagery is used as it is."""
MAX_DISTORTION = 0.01
MAX_TILT = 0.02
"""A grid that is rotated further is turned upright, so that the result does not depend on how it was delivered."""


def rescaled(source: Grid, factor: float) -> Grid:
    """The grid with pixels about `factor` times as large. A whole factor is preferred, as it needs no interpolation."""
    whole = max(round(factor), 1)
    factor = whole if 1 / RESOLUTION_SLACK <= whole / factor <= RESOLUTION_SLACK else factor
    return source.scaled(1 / factor)


def working_grid(source: Grid, resolution: float) -> Grid:
    """The source's own pixels where they are upright and square on the ground, and else a local projection."""
    across, down = source.ground_steps
    upright = abs(source.transform.d) <= MAX_TILT * abs(source.transform.a)
    if upright and abs(down / across - 1j) < MAX_DISTORTION:
        flipped = source.transform @ Affine.translation(0, source.shape[0]) @ Affine.scale(1, -1)
        source = Grid(flipped, source.shape, source.crs)
    elif not upright or abs(down / across + 1j) >= MAX_DISTORTION:
        plane = Grid(Affine.scale(resolution, -resolution), (1, 1), source.local_crs)
        return covering(plane, plane.to_pixels(np.array([source.outline()]), source.crs))
    return rescaled(source, resolution / source.resolution)


def covering(grid: Grid, outlines: np.ndarray) -> Grid:
    """The grid, cropped or extended to the bounds of outlines that are given in its pixels."""
    return grid.cropped(window_holding(outlines))


def window_holding(outlines: np.ndarray) -> Window:
    left, top, right, bottom = shapely.total_bounds(outlines).round(3).tolist()
    return Window(math.floor(top), math.floor(left), math.ceil(bottom), math.ceil(right))
