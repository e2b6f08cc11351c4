"""Reading round damage, for --skip-errors."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from footprint_cli.core.grid import Grid
from footprint_cli.core.window import Window
from footprint_cli.errors import ReadError
from footprint_cli.raster.file import Raster

MIN_PIECE = 32
"""Cells a side. Trying each strip of one row would take longer than the network does."""


class Loss(NamedTuple):
    path: str
    reason: str
    place: Grid


_losses: ContextVar[list[Loss] | None] = ContextVar("losses", default=None)


@contextmanager
def salvaging(losses: list[Loss] | None) -> Iterator[None]:
    """Within this block, imagery that this thread cannot read becomes nodata and is added to `losses`.

    With None in place of a list, such imagery raises as usual.
    """
    token = _losses.set(losses)
    try:
        yield
    finally:
        _losses.reset(token)


def is_salvaging() -> bool:
    return _losses.get() is not None


def lose_or_raise(error: ReadError, path: str, place: Grid) -> None:
    if (losses := _losses.get()) is None:
        raise error
    losses.append(Loss(path, str(error), place))


def pieces(raster: Raster, window: Window, shape: tuple[int, int]) -> Iterator[tuple[Window, Window]]:
    """A window that is read as `shape` cells, cut where the file's blocks and sources end: pixels and their cells."""
    sources = list(raster.source_places(window))
    spans = []
    for axis, (start, stop) in enumerate(window.ranges):
        factor = (stop - start) / shape[axis]
        block = raster.dataset.block_shapes[0][axis]
        step = block * math.ceil(MIN_PIECE * factor / block)
        edges = [*range(start - start % step, stop, step), stop, *(e for s in sources for e in s.ranges[axis])]
        in_cells = ((np.array(edges) - start) / factor).clip(0, shape[axis])
        cuts = np.unique([np.floor(in_cells), np.ceil(in_cells)]).astype(int).tolist()
        spans.append(list(pairwise((start + round(cut * factor), cut) for cut in cuts)))
    for (top, bottom), (left, right) in product(*spans):
        yield Window(top[0], left[0], bottom[0], right[0]), Window(top[1], left[1], bottom[1], right[1])
