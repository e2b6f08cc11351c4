"""Work that goes square by square: its order, and caches that several threads share."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import product

import numpy as np

from footprint_cli.core.window import Window
from footprint_cli.util.packing import pack, unpack
from footprint_cli.util.spill_store import SpillStore

SquareReader = Callable[[int, int], np.ndarray]
"""From a square's row and column to its values."""


def square_at(row: int, column: int, side: int) -> Window:
    return Window(row * side, column * side, (row + 1) * side, (column + 1) * side)


@dataclass
class _Slot:
    lock: threading.Lock = field(default_factory=threading.Lock)
    values: np.ndarray | None = None


class Squares:
    """Values that are worked out in squares of `side` cells, of which the latest `size` stay in memory.

    Unlike with `lru_cache` alone, threads that want the same square work it out once.
    """

    def __init__(self, read: SquareReader, side: int, size: int) -> None:
        self._read = read
        self._side = side
        self._slot = lru_cache(size)(lambda row, column: _Slot())
        self._slots_lock = threading.Lock()

    def each_in(self, window: Window) -> Iterator[tuple[Window, np.ndarray]]:
        """The place and the values of each square that a window touches, in no fixed order."""
        side = self._side
        rows = range(window.top // side, (window.bottom - 1) // side + 1)
        columns = range(window.left // side, (window.right - 1) // side + 1)
        with self._slots_lock:
            waiting = {square: self._slot(*square) for square in product(rows, columns)}
        while waiting:
            # Threads work side by side, and would queue for the same squares if each took them in order.
            square = min(waiting, key=lambda square: waiting[square].lock.locked())
            slot = waiting.pop(square)
            with slot.lock:
                if slot.values is None:
                    slot.values = self._read(*square)
            yield square_at(*square, side), slot.values

    def read(self, window: Window) -> np.ndarray:
        """A window, assembled from squares that are float32 arrays of (..., side, side)."""
        result = None
        for place, values in self.each_in(window):
            if result is None:
                result = np.empty((*values.shape[:-2], *window.shape), np.float32)
            inside = place & window
            result[..., *inside.within(window)] = values[..., *inside.within(place)]
        assert result is not None
        return result


def on_disk(read: SquareReader, size: int) -> SquareReader:
    """Keep the latest `size` squares in a temporary file."""
    store = SpillStore()
    keys: OrderedDict[tuple[int, int], int] = OrderedDict()
    lock = threading.Lock()

    def cached(row: int, column: int) -> np.ndarray:
        packed = None
        with lock:
            if (row, column) in keys:
                keys.move_to_end((row, column))
                packed = store.get(keys[row, column])
        if packed:
            return unpack(packed)[0]
        values = read(row, column)
        packed = pack([values])
        with lock:
            if (row, column) not in keys:
                keys[row, column] = store.put(packed)
            if len(keys) > size:
                store.remove(keys.popitem(last=False)[1])
        return values

    return cached


def batches_by_square(corners: np.ndarray, side: int, largest: int) -> list[np.ndarray]:
    """The indices of (N, 2) positions, in batches that each lie in one square. Positions that are NaN come last.

    The squares follow a Z curve, on which neighbours stay close at every scale, as files and caches need.
    """
    known = np.isfinite(corners).all(axis=1)
    squares = (corners[known] // side).clip(-(2**29), 2**29).astype(np.int64) + 2**29
    curve = np.full(len(corners), 2**62)
    curve[known] = sum(((squares >> bit) & 1) @ [1, 2] << 2 * bit for bit in range(31))
    order = np.argsort(curve, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(curve[order])) + 1)
    return [group[start : start + largest] for group in groups for start in range(0, len(group), largest)]
