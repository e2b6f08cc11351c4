"""Test-time augmentation: the mean prediction over a tile's eight turns and flips."""

from collections.abc import Callable, Sequence
from itertools import product

import numpy as np

from footprint_cli.core.fields import CHANNELS, OFFSETS

Engine = Callable[[Sequence[np.ndarray]], Sequence[np.ndarray]]
"""From (H, W, bands) pictures of one shape to the (H, W, 6) bytes of their fields."""

FLIPPED = np.array([1, 1, 1, -1, 1, -1], np.int16)
"""Flipping either axis conjugates c₀ and c₂."""
TRANSPOSED = np.array([1, 1, 1, -1, -1, 1], np.int16)
"""Swapping the axes takes z to i·conj(z): a flip, and a quarter turn, which negates c₂."""
ZERO = np.array(OFFSETS, np.int16)
VIEWS = [
    (transposed, flips, FLIPPED ** len(flips) * TRANSPOSED**transposed)
    for transposed, flips in product((1, 0), ((0, 1), (0,), (1,), ()))
]
"""Whether to swap the axes, which to flip first, and the signs that turn the channels back. The plain view is last."""


def averaged_over_views(engine: Engine, pictures: Sequence[np.ndarray]) -> list[np.ndarray]:
    totals = np.zeros((len(pictures), *pictures[0].shape[:2], CHANNELS), np.int16)
    for transposed, flips, signs in VIEWS:
        views = [np.ascontiguousarray(np.flip(picture, flips).swapaxes(0, transposed)) for picture in pictures]
        for total, data in zip(totals, engine(views), strict=True):
            total += np.flip(((data - ZERO) * signs).swapaxes(0, transposed), flips)
    return list(((totals + 4) // 8 + ZERO).astype(np.uint8))
