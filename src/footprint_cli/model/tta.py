"""Test-time augmentation: the mean prediction over a tile's eight turns and flips."""

from collections.abc import Callable, Sequence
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
        turned = [np.ascontiguousarray(np.flip(one, self.flips).swapaxes(0, self.transposed)) for one in pictures]
        # Negating a channel takes its byte to twice the zero's byte minus itself.
        table = ((np.arange(256)[:, None] - ZERO) * self.signs + ZERO).clip(0, 255).astype(np.uint8)[None]
        return [np.flip(cv2.LUT(data, table).swapaxes(0, self.transposed), self.flips) for data in engine(turned)]


VIEWS = tuple(
    View(transposed, flips, FLIPPED ** len(flips) * TRANSPOSED**transposed)
    for transposed, flips in product((1, 0), ((0, 1), (0,), (1,), ()))
)
"""The plain view is last."""


def averaged_over_views(engine: Engine, pictures: Sequence[np.ndarray]) -> list[np.ndarray]:
    totals = np.zeros((len(pictures), *pictures[0].shape[:2], CHANNELS), np.uint16)
    for view in VIEWS:
        for total, data in zip(totals, view.predict(engine, pictures), strict=True):
            total += data
    return list(((totals + len(VIEWS) // 2) // len(VIEWS)).astype(np.uint8))
