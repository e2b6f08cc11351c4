"""Pixels as the network takes them."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Tile:
    pixels: np.ndarray
    """(H, W, bands) uint8, black where there is no imagery."""
    valid: np.ndarray
    """(H, W) bool."""
