"""A run's building probability, kept coarse and on disk, to ask afterwards how sure the model was of any place."""

import cv2
import numpy as np
import rasterio.features
import shapely
from affine import Affine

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
        """The mean probability in each of some polygons in the grid's pixels. NaN if unknown.

        Ground that several share counts for only one of them, unless that leaves another with none.
        """
        means = self._means(polygons)
        covered = np.isnan(means)
        if covered.any() and not covered.all():
            means[covered] = self.mean_within(polygons[covered])
        return means

    def _means(self, polygons: np.ndarray) -> np.ndarray:
        tree = shapely.STRtree(polygons)
        extent = [shapely.box(*shapely.total_bounds(polygons))] if len(polygons) else np.empty(0, object)
        sums, counts = np.zeros((2, len(polygons)))
        for block in sorted(self._keys.keys() & self._layout.blocks_under(extent)):
            window = self._layout.window(block)
            if len(near := np.sort(tree.query(window.box))):
                (values,) = unpack(self._spill.get(self._keys[block]))
                to_pixels = window.transform @ Affine.scale(CELL)
                numbered = zip(polygons[near], range(1, len(near) + 1), strict=True)
                labels = rasterio.features.rasterize(numbered, values.shape, transform=to_pixels, dtype="int32")
                inside = labels > 0
                sums[near] += np.bincount(labels[inside] - 1, values[inside], len(near))
                counts[near] += np.bincount(labels[inside] - 1, minlength=len(near))
        return np.divide(sums, 255 * counts, out=np.full(len(polygons), np.nan), where=counts > 0)
