"""A surface with its ground, read in windows."""

from functools import partial
from typing import Any

import cv2
import numpy as np
import shapely

from footprint_cli.core.grid import Grid
from footprint_cli.core.settings import HeightSettings
from footprint_cli.core.window import Window
from footprint_cli.elevation import ground
from footprint_cli.elevation.files import Place, height_files
from footprint_cli.elevation.height_file import HeightFile
from footprint_cli.elevation.layer import GROUND, LOW, TOP, HeightLayer, aligned, gaps, near
from footprint_cli.elevation.rasters import RasterLayer
from footprint_cli.elevation.squares import Squares, square_at
from footprint_cli.errors import FootprintError, counted

FINEST, COARSEST = 0.25, 5.0
SIDE = 128
"""The ground is worked out in squares of this many of its cells, each with a margin."""
MARGIN = 2 * ground.REACH
PINHOLE = 2.5
"""Gaps narrower than this many metres lie between points, and take the nearest height."""
MAX_DATUM_GAP = 10.0


def _layer(files: list[HeightFile], finest: float, is_ground: bool = False) -> HeightLayer:
    if files[0].points is None:
        return RasterLayer(files, finest, is_ground)
    from footprint_cli.elevation.points import PointLayer

    return PointLayer(files)


class Heights:
    """A surface and the ground under it, on one grid of square cells.

    Several threads may read at once. What a cell holds does not depend on the window that it is read in.
    """

    def __init__(self, settings: HeightSettings, place: Place | None) -> None:
        self.settings = settings
        self.place = place
        self.files = height_files(settings.surface, settings, place)
        self.surface = _layer(self.files, FINEST)
        self.grid = self.surface.grid
        if self.grid.resolution > COARSEST:
            raise FootprintError(
                f"{self.files[0].path} has cells of {self.grid.resolution:.3g} m, too coarse to show buildings. "
                f"It needs {COARSEST:g} m or finer."
            )
        self.factor = max(round(ground.CELL / self.grid.resolution), 1)
        self.side = SIDE * self.factor
        self._coarse = Squares(self._coarsened, SIDE, 512)
        self._ground = Squares(self._ground_of, SIDE, 512)
        self.terrain = None
        if settings.terrain and not settings.is_above_ground:
            there = place or Place("the surface", self.files[0].grid.outline(), self.files[0].grid.crs)
            models = height_files(settings.terrain, settings, there)
            self.files = self.files + models
            self.terrain = _layer(models, ground.CELL / 2, is_ground=True)
            self._check_datums()

    def __reduce__(self) -> tuple[Any, ...]:
        return Heights, (self.settings, self.place)

    def __str__(self) -> str:
        source = "as given" if self.settings.terrain else "found in them"
        files = counted(len(self.files), "file")
        return f"{files} on cells of {self.grid.resolution:.2g} m, the ground {source}"

    def _coarsened(self, row: int, column: int) -> np.ndarray:
        """(2, SIDE, SIDE): the lowest heights, and the ground where it is known."""
        cells = square_at(row, column, SIDE)
        if near(self.surface.index, window := square_at(row, column, self.side)):
            levels = self.surface.read(window)
            found = np.stack([ground.lowest_cells(levels[level], self.factor) for level in (LOW, GROUND)])
        else:
            found = gaps(2, SIDE, SIDE)
        if self.terrain:
            found[1] = aligned(
                partial(_terrain, self.terrain), self.terrain.grid, self.grid.scaled(1 / self.factor), cells
            )
        return found

    def _ground_of(self, row: int, column: int) -> np.ndarray:
        cells = square_at(row, column, SIDE)
        lowest, known = self._coarse.read(cells.grown(MARGIN))
        inner = cells.within(cells.grown(MARGIN))
        found = ground.fill_gaps(known if self.terrain else ground.without_pits(known))[inner]
        can_estimate = not self.terrain and (self.files[0].points or not ground.is_in_islands(lowest))
        if can_estimate and (np.isnan(found) & np.isfinite(lowest[inner])).any():
            found = np.where(np.isnan(found), ground.estimate_ground(lowest)[inner], found)
        # The second pass reaches the corners that share no row or column with known ground.
        return ground.fill_gaps(found)

    def _check_datums(self) -> None:
        assert self.terrain
        covered = self.grid.to_pixels(self.terrain.grid.to_map(self.terrain.index.geometries), self.terrain.grid.crs)
        if not (pairs := self.surface.index.query(covered, "intersects")).size:
            raise FootprintError("The ground model does not overlap the surface.")
        x, y = shapely.centroid(covered[pairs[0, 0]] & self.surface.index.geometries[pairs[1, 0]]).coords[0]
        lowest, known = self._coarse.read(square_at(int(y // self.side), int(x // self.side), SIDE))
        rises = (lowest - known)[np.isfinite(lowest - known)]
        if len(rises) and not np.quantile(rises, 0.02) - MAX_DATUM_GAP < 0 < np.median(rises) + MAX_DATUM_GAP:
            raise FootprintError(
                f"The surface lies {np.median(rises):+.1f} m from the ground model, even in the open. They differ in "
                "vertical datum or unit, or the surface is already above ground. Convert one, or leave out --terrain."
            )

    def ground(self, window: Window) -> np.ndarray:
        """(H, W) metres: the ground's elevation in a window of this grid."""
        if self.settings.is_above_ground:
            return np.zeros(window.shape, np.float32)
        outer = window.grown(self.factor).snapped(self.factor)
        cells = self._ground.read(Window(*(side // self.factor for side in outer)))
        return ground.enlarged(cells, self.factor)[window.within(outer)]

    @property
    def pinhole(self) -> np.ndarray:
        return np.ones((int(PINHOLE / self.grid.resolution) // 2 * 2 + 1,) * 2, np.uint8)

    def covered(self, heights: np.ndarray) -> np.ndarray:
        """Where there are heights, or no more than pinholes among them."""
        return cv2.morphologyEx(np.isfinite(heights).view(np.uint8), cv2.MORPH_CLOSE, self.pinhole).view(bool)

    def _above_ground(self, window: Window) -> np.ndarray:
        outer = window.grown(len(self.pinhole))
        top = self.surface.read(outer)[TOP]
        if (holes := np.isnan(top) & self.covered(top)).any():
            missing = np.isnan(top).view(np.uint8)
            nearest = cv2.distanceTransformWithLabels(missing, cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL)[1]
            top[holes] = top[missing == 0][nearest[holes] - 1]
        return top[window.within(outer)] - self.ground(window)

    def above_ground(self, grid: Grid, window: Window) -> np.ndarray:
        """(H, W) metres of the surface above the ground, resampled to a window of any grid."""
        return aligned(self._above_ground, self.grid, grid, window)


def _terrain(layer: HeightLayer, window: Window) -> np.ndarray:
    """A terrain model's heights: its ground points or, if it has no classes, its lowest points."""
    levels = layer.read(window)
    return levels[GROUND] if np.isfinite(levels[GROUND]).any() else levels[LOW]
