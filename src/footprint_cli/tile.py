"""Pixels as the network takes them."""

from dataclasses import dataclass

import numpy as np

from footprint_cli.window import Window


@dataclass(frozen=True)
class Tile:
    pixels: np.ndarray
    """(H, W, bands) uint8, black where there is no imagery."""
    valid: np.ndarray
    """(H, W) bool."""

    def crop(self, window: Window) -> "Tile":
        """Any window, counted from this tile's corner. What lies outside the tile is not valid."""
        own = Window(0, 0, *self.valid.shape)
        if window == own:
            return self
        crop = Tile(np.zeros((*window.shape, self.pixels.shape[2]), np.uint8), np.zeros(window.shape, bool))
        if (inside := window & own).area:
            crop.pixels[inside.within(window)] = self.pixels[inside.within(own)]
            crop.valid[inside.within(window)] = self.valid[inside.within(own)]
        return crop
