"""Pixels as the network takes them."""

from dataclasses import dataclass

import numpy as np

from footprint_cli.core.window import Window

GROUND_BYTE = 48
MAX_HEIGHT = 100.0
KNEE = 4.0
"""Metres. Heights above this are squeezed, so that a byte tells a car from a shed, and still holds a tower."""


@dataclass(frozen=True)
class Tile:
    pixels: np.ndarray
    """(H, W, bands) uint8, black where there is no imagery: red, green, blue and perhaps height."""
    valid: np.ndarray
    """(H, W) bool."""

    @classmethod
    def blank(cls, shape: tuple[int, int], bands: int = 3) -> "Tile":
        return cls(np.zeros((*shape, bands), np.uint8), np.zeros(shape, bool))

    @classmethod
    def all_valid(cls, pixels: np.ndarray) -> "Tile":
        return cls(pixels, np.ones(pixels.shape[:2], bool))

    def with_height(self, metres: np.ndarray) -> "Tile":
        """Append (H, W) metres above the ground as a band. NaN becomes 0, far below the ground's byte."""
        share = np.log1p(metres.clip(0, MAX_HEIGHT) / KNEE) / np.log1p(MAX_HEIGHT / KNEE)
        band = np.nan_to_num(GROUND_BYTE + 0.5 + (255 - GROUND_BYTE) * share).astype(np.uint8)
        return Tile(np.dstack([self.pixels, band * self.valid]), self.valid)

    def fill(self, region: tuple[slice, slice], other: "Tile") -> None:
        """Take the other tile's pixels where this one has no imagery yet."""
        if self.valid[region].any():
            np.copyto(self.pixels[region], other.pixels, where=~self.valid[region][..., None])
        else:
            self.pixels[region] = other.pixels
        self.valid[region] |= other.valid

    def crop(self, window: Window) -> "Tile":
        """The pixels in a window, counted from this tile's corner. What lies outside the tile is not valid."""
        own = Window(0, 0, *self.valid.shape)
        if window == own:
            return self
        crop = Tile.blank(window.shape, self.pixels.shape[2])
        if (inside := window & own).area:
            crop.pixels[inside.within(window)] = self.pixels[inside.within(own)]
            crop.valid[inside.within(window)] = self.valid[inside.within(own)]
        return crop
