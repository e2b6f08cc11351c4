"""Groups of buildings that lie within the polygonizer's reach of each other, as sparse squares of fields."""

from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from footprint_cli.core.fields import CHANNELS, INTERIOR, Fields
from footprint_cli.core.window import Window
from footprint_cli.polygonizer.records import OWN, UNIMAGED
from footprint_cli.util.jit import kernel

CELL_SIZES = (8, 16)
HALO = max(CELL_SIZES) // 2
"""Fields come with this many pixels around their window, of which only the validity is read."""
FRINGE_SHARE = 0.25
"""Cells also hold the slope outside a building, down to this share of the threshold."""


@dataclass(frozen=True)
class Group:
    """Occupied cells that touch, on a lattice that starts at the grid's origin."""

    cells: np.ndarray
    """(N, 2): each cell's row and column on the lattice."""
    data: np.ndarray
    """(N, size, size, 6)."""
    valid: np.ndarray
    """(N, 2·size, 2·size): each cell with half a cell around it."""

    @classmethod
    def joined(cls, pieces: list["Group"]) -> "Group":
        return cls(*(np.concatenate([getattr(piece, name) for piece in pieces]) for name in ("cells", "data", "valid")))

    @property
    def cell_size(self) -> int:
        return self.data.shape[1]

    @property
    def bounds(self) -> Window:
        top, left, bottom, right = extent(self.cells)
        return Window(*(self.cell_size * side for side in (top, left, bottom + 1, right + 1)))

    def within(self, window: Window) -> "Group":
        """The group as if there were no imagery outside the window."""
        inside = self._inside(window)
        kept = inside[:, self.cell_size, self.cell_size]
        return Group(self.cells[kept], self.data[kept], (self.valid & inside)[kept])

    def without(self, window: Window) -> "Group":
        """The group as if there were no imagery inside the window."""
        return Group(self.cells, self.data, self.valid & ~self._inside(window))

    def _inside(self, window: Window) -> np.ndarray:
        pixels = self.cells[..., None] * self.cell_size + np.arange(2 * self.cell_size) - self.cell_size // 2
        rows, columns = (
            (pixels[:, axis] >= low) & (pixels[:, axis] < high) for axis, (low, high) in enumerate(window.ranges)
        )
        return rows[:, :, None] & columns[:, None]


def find_groups(fields: Fields, window: Window, threshold: float, size: int) -> list[Group]:
    """The groups of neighbouring cells that may hold roofs.

    `fields` cover the window, whose sides are multiples of the cell size, and its halo.
    """
    rows, columns = window.shape[0] // size, window.shape[1] // size
    inner = window.within(window.grown(HALO))
    occupied = occupied_cells(fields.data, fields.valid, rows, columns, size, 255 * threshold * FRINGE_SHARE)
    labels = cv2.connectedComponents(occupied, connectivity=8)[1]
    cells = np.argwhere(occupied)
    cells = cells[np.argsort(labels[tuple(cells.T)], kind="stable")]
    row, column = cells.T
    data = fields.data[inner].reshape(rows, size, columns, size, CHANNELS).swapaxes(1, 2)[row, column]
    around = fields.valid[window.grown(size // 2).within(window.grown(HALO))]
    valid = sliding_window_view(around, (2 * size, 2 * size))[::size, ::size][row, column]
    ends = np.bincount(labels[row, column], minlength=1).cumsum()
    on_grid = np.ascontiguousarray(cells + np.array([window.top, window.left]) // size)
    return [Group(on_grid[a:b], data[a:b], valid[a:b]) for a, b in pairwise(ends)]


@kernel
def occupied_cells(data: np.ndarray, valid: np.ndarray, rows: int, columns: int, size: int, floor: float) -> np.ndarray:
    occupied = np.zeros((rows, columns), np.uint8)
    for y in range(rows * size):
        for column in range(columns):
            for x in range(HALO + column * size, HALO + (column + 1) * size):
                if data[HALO + y, x, INTERIOR] > floor and valid[HALO + y, x]:
                    occupied[y // size, column] = 1
                    break
    return occupied


@kernel
def extent(cells: np.ndarray) -> tuple[int, int, int, int]:
    top, left, bottom, right = cells[0, 0], cells[0, 1], cells[0, 0], cells[0, 1]
    for cell in range(len(cells)):
        top, bottom = min(top, cells[cell, 0]), max(bottom, cells[cell, 0])
        left, right = min(left, cells[cell, 1]), max(right, cells[cell, 1])
    return top, left, bottom, right


@kernel
def spread_out(cells: np.ndarray, data: np.ndarray, valid: np.ndarray) -> tuple[np.ndarray, np.ndarray, complex]:
    """A group as dense fields, the territory of each of their pixels, and their origin on the grid."""
    size = data.shape[1]
    half = size // 2
    top, left, bottom, right = extent(cells)
    height, width = (bottom - top + 2) * size, (right - left + 2) * size
    dense = np.zeros((height, width, CHANNELS), np.uint8)
    territory = np.zeros((height, width), np.uint8)
    for cell in range(len(cells)):
        row, column = (cells[cell, 0] - top) * size, (cells[cell, 1] - left) * size
        for y in range(1, 2 * size - 1):
            for x in range(1, 2 * size - 1):
                territory[row + y, column + x] = OWN if valid[cell, y, x] else UNIMAGED
        for y in range(size):
            for x in range(size):
                if valid[cell, half + y, half + x]:
                    for channel in range(CHANNELS):
                        dense[row + half + y, column + half + x, channel] = data[cell, y, x, channel]
    return dense, territory, complex(left * size - half, top * size - half)
