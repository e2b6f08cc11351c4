"""From a source's pixels to another grid.

Whole pixels are averaged first, which GDAL can take from overviews. What is left is one affine warp for each square of
the target: over so little ground, a change of projection is affine to within a centimetre.

rasterio's WarpedVRT does the same job in 3.4 times the CPU time (cubic, 2,560 pixels a side, from EPSG:4326).
"""

import math
from collections.abc import Callable

import cv2
import numpy as np
import shapely
from affine import Affine

from footprint_cli.core.grid import Grid
from footprint_cli.core.tile import Tile
from footprint_cli.core.window import Window

SQUARE = 512
ONE_WARP = 2048
"""Without a change of projection, a window of up to this side needs no squares."""
KERNEL_REACH = 6
PIXEL_SIGMA = 0.5
"""The blur, in pixels, that an image without aliasing has."""

CellReader = Callable[[Window, tuple[int, int]], Tile]
"""Reads a window of a source's cells of so many rows and columns each."""


def to_source_pixels(source: Grid, grid: Grid, window: Window) -> Affine | None:
    """The affine map from a grid's pixels to the source's, near a window. None outside the source's CRS."""
    if source.crs is grid.crs and not (source.crs and source.crs.is_geographic):
        return ~source.transform @ grid.transform
    corners = np.array([(x, y, 1) for x in (window.left, window.right) for y in (window.top, window.bottom)], float)
    there = shapely.get_coordinates(source.to_pixels(grid.to_map(shapely.points(corners[:, :2])), grid.crs))
    if not np.isfinite(there).all():
        return None
    middle = np.append(corners[:, :2].mean(axis=0), 0)
    return Affine(*np.linalg.lstsq(corners - middle, there)[0].T.ravel()) @ Affine.translation(*-middle[:2])


def reach_of(to_source: Affine, window: Window) -> Window:
    """The bounds, in the source's pixels, of a window of the target."""
    x, y = np.transpose([to_source @ (x, y) for x in (window.left, window.right) for y in (window.top, window.bottom)])
    return Window(math.floor(y.min()), math.floor(x.min()), math.ceil(y.max()), math.ceil(x.max()))


def between_centres(to_source: Affine, source: Window, target: Window) -> np.ndarray:
    """The matrix that OpenCV takes to fill one window from another."""
    shifted = Affine.translation(-source.left - 0.5, -source.top - 0.5) @ to_source
    return np.reshape((shifted @ Affine.translation(target.left + 0.5, target.top + 0.5))[:6], (2, 3))


def _in_cells(to_source: Affine) -> tuple[Affine, tuple[int, int]]:
    across, down = (max(int(1.05 * math.hypot(*row)), 1) for row in (to_source[:2], to_source[3:5]))
    return Affine.scale(1 / across, 1 / down) @ to_source, (down, across)


def resample(read: CellReader, source: Grid, grid: Grid, window: Window) -> Tile:
    """Read a window of `grid` from a source on another grid. Pixels that line up are not interpolated."""
    if source.crs is grid.crs and (to_source := to_source_pixels(source, grid, window)):
        to_cells, factors = _in_cells(to_source)
        corners = np.array([[window.left, window.right, window.left], [window.top, window.top, window.bottom]])
        moved = np.array(to_cells @ corners) - corners
        if abs(moved - moved[:, :1].round()).max() < 1e-3:
            return read(window.shifted(round(moved[1, 0]), round(moved[0, 0])), factors)
        if max(window.shape) <= ONE_WARP and not (source.crs and source.crs.is_geographic):
            return _warp(read, source, to_source, window)
    tile = Tile.blank(window.shape)
    for square in window.snapped(SQUARE).split(SQUARE, SQUARE):
        if to_source := to_source_pixels(source, grid, square & grid.window):
            tile.fill((square & window).within(window), _warp(read, source, to_source, square & window))
    return tile


def _warp(read: CellReader, source: Grid, to_source: Affine, window: Window) -> Tile:
    to_cells, factors = _in_cells(to_source)
    needed = reach_of(to_cells, window).grown(KERNEL_REACH)
    needed &= Window(0, 0, *(math.ceil(side / factor) for side, factor in zip(source.shape, factors, strict=True)))
    if not needed.area:
        return Tile.blank(window.shape)
    cells = read(needed, factors)
    if not cells.valid.any():
        return Tile.blank(window.shape)
    sigmas = [PIXEL_SIGMA * math.sqrt(max(math.hypot(*row) ** 2 - 1, 1e-4)) for row in (to_cells[:2], to_cells[3:5])]
    pixels = cv2.GaussianBlur(cells.pixels, (5, 5), sigmas[0], sigmaY=sigmas[1]) if max(sigmas) > 0.25 else cells.pixels
    matrix = between_centres(to_cells, needed, window)
    size = window.shape[::-1]
    cubic = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    nearest = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
    pixels = cv2.warpAffine(pixels, matrix, size, flags=cubic, borderMode=cv2.BORDER_REPLICATE)
    valid = cv2.warpAffine(cells.valid.view(np.uint8), matrix, size, flags=nearest)
    return Tile(pixels, valid.view(bool))
