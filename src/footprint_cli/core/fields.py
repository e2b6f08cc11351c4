"""What a predictor says about each pixel.

A direction is the complex number z = Δcolumn + i·Δrow. The frame field holds two directions u and v as the
coefficients of f(z) = (z² - u²)(z² - v²) = z⁴ + c₂z² + c₀, in the order Re c₀, Im c₀, Re c₂, Im c₂.
"""

from dataclasses import dataclass

import numpy as np

INTERIOR, EDGE, FRAME = 0, 1, 2
CHANNELS = 6
SCALES = (255.0, 255.0, 63.5, 63.5, 63.5, 63.5)
OFFSETS = (0.0, 0.0, 128.0, 128.0, 128.0, 128.0)
"""A channel's byte is its value times its scale plus its offset, rounded."""
FIRST_LOOK_CELL = 16
"""The side of the squares of which a first look says whether they may hold a building."""


@dataclass(frozen=True)
class Fields:
    """Quantised once, so that saved rasters give the same polygons as the run that saved them."""

    data: np.ndarray
    """(H, W, 6) bytes: interior probability, edge probability and the frame field."""
    valid: np.ndarray
    """(H, W) bool."""

    @classmethod
    def blank(cls, shape: tuple[int, int]) -> "Fields":
        return cls(np.zeros((*shape, CHANNELS), np.uint8), np.zeros(shape, bool))

    @classmethod
    def quantise(cls, interior: np.ndarray, edge: np.ndarray, direction: np.ndarray, valid: np.ndarray) -> "Fields":
        """From probabilities and a right-angled frame, given as the fourth power of either of its directions."""
        zero = np.zeros_like(interior)
        values = np.dstack([interior, edge, -direction.real, -direction.imag, zero, zero])
        return cls(
            (values * np.array(SCALES, np.float32) + np.array(OFFSETS, np.float32))
            .round()
            .clip(0, 255)
            .astype(np.uint8),
            valid,
        )
