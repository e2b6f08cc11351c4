"""Point clouds as a layer. A file is gridded when it is first needed, and then waits on disk."""

import threading
from collections import OrderedDict
from itertools import pairwise

import numpy as np
from affine import Affine

from footprint_cli.core.grid import Grid, transformer
from footprint_cli.core.window import Window
from footprint_cli.elevation.height_file import HeightFile
from footprint_cli.elevation.las import Points, parts_of, read_points
from footprint_cli.elevation.layer import GROUND, LOW, ROOF, TOP, assembled, gaps, index_of, near, square_at
from footprint_cli.util.packing import pack, unpack
from footprint_cli.util.spill_store import SpillStore

CELL = 0.5
SIDE = 512
GROUND_CLASS, BUILDING_CLASS = 2, 6
SIGNS = np.array([1, -1, -1, 1], np.float32)[:, None, None]
"""Lowest heights are kept negated, so that every level is a maximum."""
SQUARES_IN_MEMORY = 128
SQUARES_ON_DISK = 2000
"""About 130 km². Beyond this, the file that was used longest ago is dropped, to be gridded again if need be."""

Square = tuple[int, int]


def _cell_grid(bounds: Grid) -> Grid:
    assert bounds.crs and bounds.local_crs
    crs = bounds.crs if bounds.crs.is_projected else bounds.local_crs
    step = CELL / crs.axis_info[0].unit_conversion_factor
    left, _, _, top = np.round(np.divide(bounds.outline(crs).bounds, SIDE * step)) * SIDE * step
    return Grid(Affine(step, 0, left, 0, -step, top), (SIDE, SIDE), crs)


class PointLayer:
    def __init__(self, files: list[HeightFile]) -> None:
        self.grid = _cell_grid(files[0].grid)
        self._parts = [(file, part) for file in files for part in parts_of(file)]
        self.index = index_of([part for _, part in self._parts], self.grid)
        self._gridded: OrderedDict[int, dict[Square, int]] = OrderedDict()
        self._spill = SpillStore()
        self._lock = threading.Lock()

    def read(self, window: Window) -> np.ndarray:
        return assembled(self._square, SIDE, window)

    def _square(self, row: int, column: int) -> np.ndarray:
        levels = gaps(4, SIDE, SIDE)
        for part in near(self.index, square_at(row, column, SIDE).grown(1)):
            with self._lock:
                key = self._keys(part).get((row, column))
                packed = key and self._spill.get(key)
            if packed:
                np.fmax(levels, unpack(packed)[0], out=levels)
        levels[np.isinf(levels)] = np.nan
        return levels * SIGNS

    def _keys(self, part: int) -> dict[Square, int]:
        if part not in self._gridded:
            while sum(map(len, self._gridded.values())) > SQUARES_ON_DISK:
                for key in self._gridded.popitem(last=False)[1].values():
                    self._spill.remove(key)
            self._gridded[part] = self._grid(*self._parts[part])
        self._gridded.move_to_end(part)
        return self._gridded[part]

    def _grid(self, file: HeightFile, part: Grid) -> dict[Square, int]:
        spilled: dict[Square, int] = {}
        held: dict[Square, np.ndarray] = {}

        def spill(square: Square) -> None:
            spilled[square] = self._spill.put(pack([held.pop(square)]))

        for points in read_points(file, part):
            for square, cells, heights, classes in self._by_square(file, points):
                if square in spilled:
                    held[square] = unpack(self._spill.get(spilled[square]))[0].copy()
                    self._spill.remove(spilled.pop(square))
                elif square not in held:
                    held[square] = np.full((4, SIDE, SIDE), -np.inf, np.float32)
                levels = held[square].reshape(4, -1)
                everything = slice(None)
                chosen = {
                    TOP: everything,
                    LOW: everything,
                    GROUND: classes == GROUND_CLASS,
                    ROOF: classes == BUILDING_CLASS,
                }
                for level, some in chosen.items():
                    np.maximum.at(levels[level], cells[some], heights[some] * SIGNS.flat[level])
                if len(held) > SQUARES_IN_MEMORY:
                    spill(next(iter(held)))
        for square in list(held):
            spill(square)
        return spilled

    def _by_square(self, file: HeightFile, points: Points) -> list[tuple[Square, np.ndarray, np.ndarray, np.ndarray]]:
        """For each square that has points: their cells in it, their metres and their classes."""
        assert file.grid.crs and self.grid.crs and file.metres
        x, y = points[:2]
        if file.grid.crs != self.grid.crs:
            x, y = transformer(file.grid.crs, self.grid.crs).transform(x, y)
        step, _, left, _, _, top = self.grid.transform[:6]
        (rows, row), (columns, column) = (
            np.divmod(np.floor(offsets / step).astype(np.int64), SIDE) for offsets in (top - y, x - left)
        )
        squares = (rows << 32) + columns
        order = np.argsort(squares, kind="stable")
        cells = row * SIDE + column
        heights = (points.z * file.metres).astype(np.float32)
        starts = np.flatnonzero(np.diff(squares[order], prepend=np.nan, append=np.nan))
        groups = (order[start:end] for start, end in pairwise(starts[: len(order) + 1]))
        return [((int(rows[at[0]]), int(columns[at[0]])), cells[at], heights[at], points.classes[at]) for at in groups]
