"""How a grid is cut into overlapping tiles, and those into blocks."""

import math
from bisect import bisect_right
from dataclasses import dataclass
from itertools import product

import numpy as np
import shapely
from numpy.typing import ArrayLike

from footprint_cli.core.window import Window

MAX_MARGIN = 80
ALIGNMENT = 16
"""Cores start on multiples of this: the polygonizer's largest cell, and the compact network's coarsest stride."""


def margin_of(tile_size: int) -> int:
    """Pixels of context that a tile has on each side of its core. Small tiles get less, or little would be core."""
    return min(2 * tile_size // 9 // ALIGNMENT * ALIGNMENT, MAX_MARGIN)


def _round_up(value: float, multiple: int) -> int:
    return math.ceil(value / multiple) * multiple


@dataclass(frozen=True)
class Axis:
    tile: int
    margin: int
    cuts: tuple[int, ...]
    """Where the cores start, and where the last one ends."""

    @classmethod
    def covering(cls, length: int, max_tile: int, multiple: int, anchor: int | None = None) -> "Axis":
        """An axis of as few tiles as will do, all of one size, and no larger than they need to be.

        With an anchor, they lie as they would on an endless axis that started so many pixels earlier.
        """
        margin = margin_of(max_tile)
        overlap, largest = 2 * margin, max_tile // multiple * multiple
        if anchor is not None:
            stride = largest - overlap
            return cls(
                largest, margin, (0, *range(stride - anchor % stride, length, stride), _round_up(length, ALIGNMENT))
            )
        count = max(math.ceil((length - overlap) / (largest - overlap)), 1)
        tile = _round_up((length - overlap) / count + overlap, multiple)
        inner = range(tile - margin, length - margin, tile - overlap) if count > 1 else ()
        return cls(tile, margin, (0, *inner, _round_up(length, ALIGNMENT)))

    def __len__(self) -> int:
        return len(self.cuts) - 1

    def index_at(self, pixel: int) -> int:
        return bisect_right(self.cuts, pixel) - 1


@dataclass(frozen=True)
class TileLayout:
    """The tiles depend on the grid and the tile size alone. A block is a square of them; blocks count row by row."""

    rows: Axis
    columns: Axis
    tiles_a_side: int

    @classmethod
    def covering(
        cls,
        shape: tuple[int, int],
        tile_size: int,
        tiles_a_side: int,
        multiple: int = ALIGNMENT,
        anchor: tuple[int, int] | None = None,
    ) -> "TileLayout":
        rows, columns = (
            Axis.covering(side, tile_size, math.lcm(multiple, ALIGNMENT), start)
            for side, start in zip(shape, anchor or (None, None), strict=True)
        )
        return cls(rows, columns, tiles_a_side)

    @property
    def blocks_across(self) -> int:
        return math.ceil(len(self.columns) / self.tiles_a_side)

    @property
    def block_count(self) -> int:
        return math.ceil(len(self.rows) / self.tiles_a_side) * self.blocks_across

    def tiles(self, block: int) -> list[tuple[Window, Window]]:
        """Each tile of a block, with its core."""
        rows, columns = (
            range(first * self.tiles_a_side, min((first + 1) * self.tiles_a_side, len(axis)))
            for first, axis in zip(divmod(block, self.blocks_across), (self.rows, self.columns), strict=True)
        )
        tiles = []
        for row, column in product(rows, columns):
            core = Window(
                self.rows.cuts[row], self.columns.cuts[column], self.rows.cuts[row + 1], self.columns.cuts[column + 1]
            )
            top, left = max(core.top - self.rows.margin, 0), max(core.left - self.columns.margin, 0)
            tiles.append((Window(top, left, top + self.rows.tile, left + self.columns.tile), core))
        return tiles

    def window(self, block: int) -> Window:
        tiles = self.tiles(block)
        return tiles[0][1] | tiles[-1][1]

    def blocks_under(self, outlines: ArrayLike) -> set[int]:
        """The blocks that polygons in pixel coordinates meet."""
        rows, columns = (
            np.append(axis.cuts[: -1 : self.tiles_a_side], axis.cuts[-1]) for axis in (self.rows, self.columns)
        )
        found = set()
        for polygon in shapely.get_parts(outlines):
            left, top, right, bottom = polygon.bounds
            down, across = np.meshgrid(
                *(
                    np.flatnonzero((cuts[1:] > low) & (cuts[:-1] < high))
                    for cuts, low, high in ((rows, top, bottom), (columns, left, right))
                )
            )
            boxes = shapely.box(columns[across], rows[down], columns[across + 1], rows[down + 1])
            found.update((down * self.blocks_across + across)[shapely.intersects(polygon, boxes)].tolist())
        return found

    def block_at(self, row: int, column: int) -> int | None:
        """The block that holds a pixel, if any does."""
        if not (0 <= row < self.rows.cuts[-1] and 0 <= column < self.columns.cuts[-1]):
            return None
        down, across = self.rows.index_at(row), self.columns.index_at(column)
        return down // self.tiles_a_side * self.blocks_across + across // self.tiles_a_side
