"""A run's building probability, kept coarse and on disk, to ask afterwards how sure the model was of any place."""

import cv2
import numpy as np
import shapely

from footprint_cli.core.fields import INTERIOR, Fields
from footprint_cli.core.grid import Grid
from footprint_cli.pipeline.tile_layout import TileLayout
from footprint_cli.util.packing import pack, unpack
from footprint_cli.util.spill_store import SpillStore

CELL = 2
"""Pixels a side."""
STEP = 4
"""Bytes are rounded down to multiples of this, so that the noise of empty ground takes no room."""


def coarse_interior(fields: Fields, place: tuple[slice, slice]) -> bytes:
    """The packed interior probabilities, cell by cell, of a block whose sides are multiples of CELL."""
    interior = np.ascontiguousarray(fields.data[(*place, INTERIOR)])
    coarse = cv2.resize(interior, None, fx=1 / CELL, fy=1 / CELL, interpolation=cv2.INTER_AREA)
    return pack([coarse // STEP * STEP])


class InteriorStore:
    def __init__(self, grid: Grid, layout: TileLayout) -> None:
        self.grid = grid
        self._layout = layout
        self._spill = SpillStore()
        self._keys: dict[int, int] = {}

    def add(self, block: int, coarse: bytes) -> None:
        self._keys[block] = self._spill.put(coarse)

    def mean_within(self, polygons: np.ndarray) -> np.ndarray:
        """The mean probability in each of some polygons in the grid's pixels. NaN if unknown."""
        tree, bounds = shapely.STRtree(polygons), shapely.bounds(polygons)
        extent = [shapely.box(*shapely.total_bounds(polygons))] if len(polygons) else np.empty(0, object)
        sums, counts = np.zeros((2, len(polygons)))
        for block in self._keys.keys() & self._layout.blocks_under(extent):
            window = self._layout.window(block)
            if not len(near := tree.query(window.box)):
                continue
            (values,) = unpack(self._spill.get(self._keys[block]))
            xs = np.arange(window.left + CELL / 2, window.right, CELL)
            ys = np.arange(window.top + CELL / 2, window.bottom, CELL)
            # A few small polygons lie in a block, so this takes less time than rasterising it.
            for index in near:
                columns, rows = (
                    slice(*xs.searchsorted(bounds[index, ::2])),
                    slice(*ys.searchsorted(bounds[index, 1::2])),
                )
                inside = shapely.contains_xy(polygons[index], xs[columns], ys[rows, None])
                sums[index] += values[rows, columns][inside].sum()
                counts[index] += inside.sum()
        return np.divide(sums, 255 * counts, out=np.full(len(polygons), np.nan), where=counts > 0)
