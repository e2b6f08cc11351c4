"""Colour-infrared imagery, whose bands are near-infrared, red and green: telling it, and making it look natural."""

import cv2
import numpy as np

from footprint_cli.core.tile import Tile

SAMPLE_STEP = 4
MIN_FOLIAGE, MIN_FRINGE = 0.4, 0.05
"""Leaves cover the first share of a tile, or their fringes the second. Crimson roofs and running tracks do neither."""
TO_NATURAL = np.array([[0, 1, 0], [0, 0, 1], [-0.2, 0, 1.2]])
"""Blue is estimated: it is like green, but darker where infrared shows leaves."""


def is_false_colour(tile: Tile) -> bool:
    """Whether a tile shows vegetation in the crimson that it has in infrared."""
    sample = np.s_[::SAMPLE_STEP, ::SAMPLE_STEP]
    infrared, red, green = (tile.pixels[..., band][sample].astype(np.float32) for band in range(3))
    imaged = tile.valid[sample].sum()
    # Brick and bare soil are red too, but their second band is brighter than their third.
    foliage = (infrared > 1.2 * green + 10) & (green > red + 1)
    fringe = foliage > cv2.erode(foliage.view(np.uint8), np.ones((3, 3), np.uint8))
    return bool(foliage.sum() > MIN_FOLIAGE * imaged or fringe.sum() > MIN_FRINGE * imaged)


def to_natural_colour(tile: Tile) -> Tile:
    """A tile in false colour, as red, green and blue. A band of heights stays."""
    pixels = tile.pixels.copy()
    pixels[..., :3] = cv2.transform(np.ascontiguousarray(pixels[..., :3]), TO_NATURAL)
    return Tile(pixels, tile.valid)
