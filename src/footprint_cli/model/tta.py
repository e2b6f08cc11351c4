"""Test-time augmentation: the mean prediction over a tile's eight turns and flips."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import product
from typing import NamedTuple

import cv2
import numpy as np

from footprint_cli.core.fields import CHANNELS, OFFSETS

Engine = Callable[[Sequence[np.ndarray]], Sequence[np.ndarray]]
"""From (H, W, bands) pictures of one shape to the (H, W, 6) bytes of their fields."""

FLIPPED = np.array([1, 1, 1, -1, 1, -1], np.int16)
"""Flipping either axis conjugates c₀ and c₂."""
TRANSPOSED = np.array([1, 1, 1, -1, -1, 1], np.int16)
"""Swapping the axes takes z to i·conj(z): a flip, and a quarter turn, which negates c₂."""
ZERO = np.array(OFFSETS, np.int16)
FLIP_CODES = {(0,): 0, (1,): 1, (0, 1): -1}
"""OpenCV's names for the axes. It flips and transposes pixels of a few bytes several times as fast as numpy."""


class View(NamedTuple):
    """One of a picture's eight turns and flips."""

    transposed: int
    """1 to swap the axes, after flipping."""
    flips: tuple[int, ...]
    """The axes to flip."""
    signs: np.ndarray
    """What turns the channels back."""

    def predict(self, engine: Engine, pictures: Sequence[np.ndarray]) -> list[np.ndarray]:
        """The bytes of the pictures' fields as this view gives them, turned back onto the pictures."""
        turned = [np.ascontiguousarray(self._swapped(self._flipped(one))) for one in pictures]
        # Negating a channel takes its byte to twice the zero's byte minus itself.
        table = ((np.arange(256)[:, None] - ZERO) * self.signs + ZERO).clip(0, 255).astype(np.uint8)[None]
        return [self._flipped(self._swapped(cv2.LUT(data, table))) for data in engine(turned)]

    def _flipped(self, image: np.ndarray) -> np.ndarray:
        return np.atleast_3d(cv2.flip(image, FLIP_CODES[self.flips])) if self.flips else image

    def _swapped(self, image: np.ndarray) -> np.ndarray:
        return np.atleast_3d(cv2.transpose(image)) if self.transposed else image


VIEWS = tuple(
    View(transposed, flips, FLIPPED ** len(flips) * TRANSPOSED**transposed)
    for transposed, flips in product((1, 0), ((0, 1), (0,), (1,), ()))
)
"""The plain view is last."""


@cache
def _view_pool(threads: int, process: int) -> ThreadPoolExecutor:
    """The pool that all of a process's callers share, which bounds the views in memory. A fork has no threads."""
    return ThreadPoolExecutor(threads)


def averaged_over_views(engine: Engine, pictures: Sequence[np.ndarray], threads: int = 1) -> list[np.ndarray]:
    """The mean of the pictures' fields over all views, of which `threads` run at once."""
    each = _view_pool(threads, os.getpid()).map if threads > 1 else map
    totals = np.full((len(pictures), *pictures[0].shape[:2], CHANNELS), len(VIEWS) // 2, np.uint16)
    for fields in each(lambda view: view.predict(engine, pictures), VIEWS):
        for total, data in zip(totals, fields, strict=True):
            total += data
    totals //= len(VIEWS)
    return list(totals.astype(np.uint8))
