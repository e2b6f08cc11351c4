"""Work that goes square by square: its order, and caches that several threads share."""

import threading
from collections import OrderedDict
from collections.abc import Callable
from functools import lru_cache

import numpy as np

from footprint_cli.util.packing import pack, unpack
from footprint_cli.util.spill_store import SpillStore

SquareReader = Callable[[int, int], np.ndarray]
"""From a square's row and column to its values."""


def in_memory(read: SquareReader, size: int) -> SquareReader:
    """Keep the latest `size` squares. Unlike with `lru_cache` alone, threads that want the same one read it once."""
    slots_lock = threading.Lock()

    @lru_cache(size)
    def slot(row: int, column: int) -> tuple[threading.Lock, list[np.ndarray]]:
        return threading.Lock(), []

    def cached(row: int, column: int) -> np.ndarray:
        with slots_lock:
            lock, held = slot(row, column)
        with lock:
            if not held:
                held.append(read(row, column))
        return held[0]

    return cached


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
