"""The grid on which the network sees the imagery."""

import math

from affine import Affine

from footprint_cli.grid import Grid

RESOLUTION_SLACK = 1.25
"""Training covers this much change of scale, so such imagery is used as it is."""
MAX_DISTORTION = 0.01


def has_square_pixels(grid: Grid) -> bool:
    """Whether pixels are square on the ground and not mirrored, so that shapes on the grid are true."""
    across, down = grid.ground_steps
    return abs(down / across + 1j) < MAX_DISTORTION


def working_grid(source: Grid, resolution: float) -> Grid:
    """The source's own pixels when they fit, a rescaled copy when only their size is off, else a local projection."""
    if not has_square_pixels(source):
        west, south, east, north = source.outline(source.local_crs).bounds
        shape = math.ceil((north - south) / resolution), math.ceil((east - west) / resolution)
        return Grid(Affine(resolution, 0, west, 0, -resolution, north), shape, source.local_crs)
    zoom = source.resolution / resolution
    return source if 1 / RESOLUTION_SLACK <= zoom <= RESOLUTION_SLACK else source.scaled(zoom)
