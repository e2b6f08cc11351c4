"""Point clouds as a layer. A file is gridded when it is first needed, and then waits on disk."""

import threading
from collections import OrderedDict, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, pairwise
from operator import itemgetter

import numpy as np
from affine import Affine

from footprint_cli.core.grid import Grid, transformer
from footprint_cli.core.window import Window
from footprint_cli.elevation.height_file import HeightFile
from footprint_cli.elevation.las import Points, parts_of, read_points
from footprint_cli.elevation.layer import BUILDING_CLASS, GROUND, GROUND_CLASS, LOW, ROOF, TOP, gaps, index_of, near
from footprint_cli.elevation.squares import Squares, square_at
from footprint_cli.util.packing import pack, unpack
from footprint_cli.util.spill_store import SpillStore
from footprint_cli.util.threads import core_count

CELL = 0.5
SIDE = 512
PATCH = 64
"""The points themselves are kept in squares of this many cells."""
PATCHES_IN_MEMORY = 128
SIGNS = np.array([1, -1, -1, 1], np.float32)[:, None, None]
"""Lowest heights are kept negated, so that every level is a maximum."""
SQUARES_IN_MEMORY = 128
SQUARES_ON_DISK = 2000
"""About 130 km². Beyond this, the file that was used longest ago is dropped, to be gridded again if need be."""
POINTS_ON_DISK = 100_000_000
"""Beyond this too a file is dropped, but none of the latest NEIGHBOURS, between which the work goes to and fro."""
NEIGHBOURS = 9

Square = tuple[int, int]


@dataclass
class _Spilled:
    """The keys under which a part of a file waits on disk."""

    squares: dict[Square, int] = field(default_factory=dict)
    patches: dict[Square, list[int]] = field(default_factory=lambda: defaultdict(list))
    points: int = 0


def _by_square(columns: np.ndarray, rows: np.ndarray, side: int) -> Iterator[tuple[Square, np.ndarray]]:
    """Each square that holds any of these cells, with their indices."""
    columns, rows = columns // side, rows // side
    squares = (rows << 32) + columns
    order = np.argsort(squares, kind="stable")
    starts = np.flatnonzero(np.diff(squares[order], prepend=np.nan, append=np.nan))
    for start, end in pairwise(starts[: len(order) + 1]):
        yield (int(rows[order[start]]), int(columns[order[start]])), order[start:end]


def _raise_levels(levels: np.ndarray, cells: np.ndarray, heights: np.ndarray, classes: np.ndarray) -> None:
    """Take points into the (4, cells) signed levels."""
    chosen = {TOP: slice(None), LOW: slice(None), GROUND: classes == GROUND_CLASS, ROOF: classes == BUILDING_CLASS}
    for level, some in chosen.items():
        np.maximum.at(levels[level], cells[some], heights[some] * SIGNS.flat[level])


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
        self._gridded: OrderedDict[int, _Spilled] = OrderedDict()
        self._keeps_points = False
        self._levels = Squares(self._read_square, SIDE, 6 + core_count(None))
        self._patches = Squares(self._read_patch, PATCH, PATCHES_IN_MEMORY)
        self._spill = SpillStore()
        self._lock = threading.Lock()

    def read(self, window: Window) -> np.ndarray:
        return self._levels.read(window)

    def keep_points(self) -> None:
        with self._lock:
            while self._gridded and not self._keeps_points:
                self._drop_oldest()
            self._keeps_points = True

    def points(self, window: Window) -> np.ndarray:
        assert self._keeps_points
        found = []
        for patch, points in sorted(self._patches.each_in(window), key=itemgetter(0)):
            rows, columns = (window & patch).within(patch)
            points = points[slice(*points[:, 1].searchsorted([rows.start, rows.stop]))]
            points = points[(points[:, 0] >= columns.start) & (points[:, 0] < columns.stop)]
            found.append(points + np.array([patch.left, patch.top, 0, 0], float))
        return np.concatenate(found)

    def _read_patch(self, row: int, column: int) -> np.ndarray:
        """A patch's points, from its own corner and sorted by row."""
        packed: list[bytes] = []
        for part in near(self.index, square_at(row, column, PATCH).grown(1)):
            with self._lock:
                packed += map(self._spill.get, self._keys(part).patches.get((row, column), ()))
        points = np.concatenate([gaps(0, 4), *(unpack(piece)[0] for piece in packed)])
        return points[np.argsort(points[:, 1], kind="stable")]

    def _read_square(self, row: int, column: int) -> np.ndarray:
        levels = gaps(4, SIDE, SIDE)
        for part in near(self.index, square_at(row, column, SIDE).grown(1)):
            with self._lock:
                key = self._keys(part).squares.get((row, column))
                packed = key and self._spill.get(key)
            if packed:
                np.fmax(levels, unpack(packed)[0], out=levels)
        levels[np.isinf(levels)] = np.nan
        return levels * SIGNS

    def _is_full(self) -> bool:
        parts = self._gridded.values()
        has_many_points = len(parts) >= NEIGHBOURS and sum(part.points for part in parts) > POINTS_ON_DISK
        return has_many_points or sum(len(part.squares) for part in parts) > SQUARES_ON_DISK

    def _drop_oldest(self) -> None:
        _, oldest = self._gridded.popitem(last=False)
        for key in chain(oldest.squares.values(), *oldest.patches.values()):
            self._spill.remove(key)

    def _keys(self, part: int) -> _Spilled:
        if part not in self._gridded:
            while self._is_full():
                self._drop_oldest()
            self._gridded[part] = self._grid(*self._parts[part])
        self._gridded.move_to_end(part)
        return self._gridded[part]

    def _grid(self, file: HeightFile, part: Grid) -> _Spilled:
        keys = _Spilled()
        spilled = keys.squares
        held: dict[Square, np.ndarray] = {}

        def spill(square: Square) -> None:
            spilled[square] = self._spill.put(pack([held.pop(square)]))

        for points in read_points(file, part):
            placed = self._in_cells(file, points)
            columns, rows = (np.floor(axis).astype(np.int64) for axis in placed[:2])
            if self._keeps_points:
                self._spill_points(placed, _by_square(columns, rows, PATCH), keys)
            for square, at in _by_square(columns, rows, SIDE):
                cells = rows[at] % SIDE * SIDE + columns[at] % SIDE
                if square in spilled:
                    held[square] = unpack(self._spill.get(spilled[square]))[0].copy()
                    self._spill.remove(spilled.pop(square))
                elif square not in held:
                    held[square] = np.full((4, SIDE, SIDE), -np.inf, np.float32)
                _raise_levels(held[square].reshape(4, -1), cells, placed.z[at], placed.classes[at])
                if len(held) > SQUARES_IN_MEMORY:
                    spill(next(iter(held)))
        for square in list(held):
            spill(square)
        return keys

    def _spill_points(self, placed: Points, patches: Iterator[tuple[Square, np.ndarray]], keys: _Spilled) -> None:
        for (row, column), at in patches:
            values = placed.x[at] - column * PATCH, placed.y[at] - row * PATCH, placed.z[at], placed.classes[at]
            keys.patches[row, column].append(self._spill.put(pack([np.stack(values, axis=1, dtype=np.float32)])))
            keys.points += len(at)

    def _in_cells(self, file: HeightFile, points: Points) -> Points:
        """The points in this grid's columns and rows, and in metres."""
        assert file.grid.crs and self.grid.crs and file.metres
        x, y = points[:2]
        if file.grid.crs != self.grid.crs:
            x, y = transformer(file.grid.crs, self.grid.crs).transform(x, y)
        step, _, left, _, _, top = self.grid.transform[:6]
        return Points((x - left) / step, (top - y) / step, (points.z * file.metres).astype(np.float32), points.classes)
