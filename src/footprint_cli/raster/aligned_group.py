"""Sheets that lie on one pixel grid. They are read as one raster, before any resampling, so they have no seams."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from affine import Affine

from footprint_cli.core.grid import Grid
from footprint_cli.core.tile import Tile
from footprint_cli.core.window import Window
from footprint_cli.raster.fill import FILL_WIDTH, lay_under
from footprint_cli.raster.source import RasterSource

ALIGNMENT_SLACK = 0.02
"""Sheets whose corners are within this share of a pixel of the group's grid lie on it."""

SheetReader = Callable[[RasterSource, Window, tuple[int, int]], Tile]


class _Span(NamedTuple):
    """Along one axis: the sheet's pixels to read, the cells that they average to, and which of those are wanted."""

    start: int
    stop: int
    cells: int
    picks: np.ndarray
    first: int


def _span(offset: int, size: int, factor: int, first: int, last: int) -> _Span | None:
    """A cell belongs to the sheet that holds its centre. One that the sheet only partly fills copies its neighbour."""
    first = max(first, math.ceil(offset / factor - 0.5))
    last = min(last, math.ceil((offset + size) / factor - 0.5))
    if first >= last:
        return None
    low = max(first - FILL_WIDTH, math.ceil(offset / factor))
    high = min(last + FILL_WIDTH, (offset + size) // factor)
    if low >= high:
        return _Span(0, size, 1, np.zeros(last - first, int), first)
    return _Span(
        low * factor - offset,
        high * factor - offset,
        high - low,
        np.arange(first, last).clip(low, high - 1) - low,
        first,
    )


def _picked(values: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    if rows[-1] - rows[0] == len(rows) - 1 and columns[-1] - columns[0] == len(columns) - 1:
        return values[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    return values.take(rows, axis=0).take(columns, axis=1)


@dataclass(frozen=True)
class AlignedGroup:
    grid: Grid
    sheets: list[RasterSource]
    places: np.ndarray
    """(sheets, 4): each sheet's window on the grid."""

    def read(self, reader: SheetReader, window: Window, factors: tuple[int, int]) -> Tile:
        """A window of the grid's cells of `factors` pixels. Where sheets overlap, the first with imagery counts."""
        tile = Tile.blank(window.shape)
        pixels = Window(*np.multiply(window, factors * 2))
        for index in np.flatnonzero(pixels.meets(self.places)):
            sheet = self.sheets[index]
            down, across = (
                _span(int(self.places[index, axis]), sheet.grid.shape[axis], factors[axis], *window.ranges[axis])
                for axis in (0, 1)
            )
            if down and across:
                part = reader(
                    sheet, Window(down.start, across.start, down.stop, across.stop), (down.cells, across.cells)
                )
                place = Window(down.first, across.first, down.first + len(down.picks), across.first + len(across.picks))
                lay_under(
                    tile,
                    place.within(window),
                    Tile(*(_picked(values, down.picks, across.picks) for values in (part.pixels, part.valid))),
                )
        return tile


def _offset(sheet: RasterSource, base: Grid) -> tuple[int, int] | None:
    """The (row, column) of a sheet's corner on another grid, or None if their pixels do not line up."""
    if sheet.grid.crs is not base.crs and sheet.grid.crs != base.crs:
        return None
    height, width = sheet.grid.shape
    corners = np.array([[0, width, 0], [0, 0, height]])
    x, y = sheet.grid.transform @ corners
    moved = np.array(~base.transform @ (x + base.turns_to_here(x[0]), y)) - corners
    whole = moved[:, :1].round()
    return (int(whole[1, 0]), int(whole[0, 0])) if abs(moved - whole).max() < ALIGNMENT_SLACK else None


def aligned_groups(sheets: list[RasterSource]) -> list[AlignedGroup]:
    """Sort sheets into aligned groups. Each is tried on only the latest few, which keeps this linear."""
    members: list[list[tuple[RasterSource, tuple[int, int]]]] = []
    for sheet in sheets:
        for group in members[:-9:-1]:
            if offset := _offset(sheet, group[0][0].grid):
                group.append((sheet, offset))
                break
        else:
            members.append([(sheet, (0, 0))])
    return [_group_of(*zip(*group, strict=True)) for group in members]


def _group_of(sheets: tuple[RasterSource, ...], offsets: tuple[tuple[int, int], ...]) -> AlignedGroup:
    top, left = np.min(offsets, axis=0).tolist()
    starts = np.subtract(offsets, (top, left))
    places = np.hstack([starts, starts + [sheet.grid.shape for sheet in sheets]])
    first = sheets[0].grid
    height, width = places[:, 2:].max(axis=0).tolist()
    return AlignedGroup(
        Grid(first.transform @ Affine.translation(left, top), (height, width), first.crs), list(sheets), places
    )
