"""The one rule for fill: blank areas that a file does not declare as nodata.

Black is fill where it is wide and part of a collar, or larger than any black roof. So is a value that no sensor gives.
White can be a burnt-out roof of any size, so it is fill only where it lies as a collar does.
"""

import cv2
import numpy as np

from footprint_cli.core.tile import Tile
from footprint_cli.core.window import Window

NOISE = 4
"""JPEG moves a black or a white collar by about this many levels."""
COLLAR_WIDTH = 15
"""Fill holds a square of this many pixels."""
FILL_WIDTH, FILL_LENGTH = 31, 101
"""Black that holds a rectangle of this many pixels is fill anywhere: no roof is that black over 30 metres."""
IMPOSSIBLE_BRIGHTNESS = 10
"""No sensor gives this many times the value that is shown as white."""
LONGEST_ROOF = 500
"""White that is longer than this many metres is a collar."""
CORNER_CONTACT = 150
"""Metres of a file's border that a white corner must take up to be a collar."""
SIDE_CONTACT = 0.75
"""White anywhere on the border is a collar if it takes up this share of the file's shorter side."""


def is_black(bands: np.ndarray, is_bytes: bool = True) -> np.ndarray:
    """The (H, W) mask of the black pixels of (bands, H, W) values. Bytes may be off by JPEG's noise."""
    return bands.max(axis=0) <= NOISE if is_bytes else np.asarray(~bands.any(axis=0))


def is_white(bands: np.ndarray) -> np.ndarray:
    """The (H, W) mask of the white pixels of (bands, H, W) bytes."""
    return bands.min(axis=0) >= 255 - NOISE


def _wide(mask: np.ndarray, rectangle: tuple[int, int], beyond: bool = False) -> np.ndarray:
    """Morphological opening: the parts of a mask that hold the rectangle. `beyond` is the mask's value outside."""
    border = max(rectangle)
    padded = np.pad(mask, border, constant_values=beyond).view(np.uint8)
    return cv2.morphologyEx(padded, cv2.MORPH_OPEN, np.ones(rectangle, np.uint8))[border:-border, border:-border] > 0


def _larger_than_a_roof(black: np.ndarray) -> np.ndarray:
    return _wide(black, (FILL_WIDTH, FILL_LENGTH)) | _wide(black, (FILL_LENGTH, FILL_WIDTH))


def zero_fill(bands: np.ndarray) -> np.ndarray | None:
    """The fill in a window of a file without a black collar, or None if it surely has none."""
    if bands[:, ::FILL_WIDTH, ::FILL_WIDTH].any(axis=0).all():
        return None
    return _larger_than_a_roof(is_black(bands, is_bytes=False))


def black_collar(black: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """The fill in a window of a file with a black collar. A small island of black is a roof or a shadow."""
    # Beyond the window counts as black, so that a collar's thin tips are found too.
    wide = _wide(black | ~valid, (COLLAR_WIDTH, COLLAR_WIDTH), beyond=True)
    if not wide.any():
        return wide
    count, labels = cv2.connectedComponents(wide.view(np.uint8))
    regions = np.asarray(labels, np.int32)
    is_fill = np.zeros(count, bool)
    for edge in (regions[0], regions[-1], regions[:, 0], regions[:, -1], regions[~valid]):
        is_fill[edge] = True
    if not is_fill[1:].all():
        is_fill[regions[_larger_than_a_roof(wide)]] = True
    return wide & is_fill[regions]


def impossible_fill(bands: np.ndarray, white: float) -> np.ndarray | None:
    """Wide areas of one value that is negative or far beyond `white`, or None if there surely are none."""
    here = bands[:, :-1:7, :-1:7]
    diagonal = bands[:, 1::7, 1::7]
    constant = here[0][((here == here[0]) & (diagonal == here[0])).all(axis=0)]
    values, counts = np.unique(
        constant[(constant < 0) | (constant > IMPOSSIBLE_BRIGHTNESS * abs(white))], return_counts=True
    )
    if not len(values):
        return None
    commonest = values[np.argsort(-counts)[:4]]
    square = (COLLAR_WIDTH, COLLAR_WIDTH)
    return np.any([_wide((bands == value).all(axis=0), square, beyond=True) for value in commonest], axis=0)


def white_collar(white: np.ndarray, part: Window, whole: Window, cell_metres: float) -> np.ndarray:
    """The collar among the white cells of a `part` of a file, which reaches LONGEST_ROOF beyond what is asked about."""
    count, regions, boxes, _ = cv2.connectedComponentsWithStats(white.view(np.uint8), connectivity=4)
    on_top, on_left, on_bottom, on_right = (own == limit for own, limit in zip(part, whole, strict=True))
    rows = [row for row, on_border in ((0, on_top), (-1, on_bottom)) if on_border]
    columns = [column for column, on_border in ((0, on_left), (-1, on_right)) if on_border]
    contact = np.bincount(np.append(regions[rows], regions[:, columns]), minlength=count)
    in_corner = np.isin(np.arange(count), regions[rows][:, columns])
    length = boxes[:, [cv2.CC_STAT_WIDTH, cv2.CC_STAT_HEIGHT]].max(axis=1)
    is_collar = (
        (contact >= SIDE_CONTACT * min(whole.shape))
        | (in_corner & (contact * cell_metres >= CORNER_CONTACT))
        | (length * cell_metres >= LONGEST_ROOF)
    )
    return white & is_collar[regions]


def _white_pixels(pixels: np.ndarray) -> np.ndarray:
    return cv2.inRange(pixels, np.full(3, 255 - NOISE), np.full(3, 255)) > 0


def lay_under(mosaic: Tile, place: tuple[slice, slice], sheet: Tile) -> None:
    """Take a further sheet's pixels where the mosaic has none, or only white.

    That needs no verdict on the white: if it is a roof, the further sheet shows that roof.
    """
    overlap = mosaic.valid[place] & sheet.valid
    if overlap.any() and (white := _white_pixels(mosaic.pixels[place]) & mosaic.valid[place]).any():
        runs = _wide(white, (1, COLLAR_WIDTH)) | _wide(white, (COLLAR_WIDTH, 1))
        # Resampling and JPEG leave a pale fringe.
        fringed = cv2.dilate(runs.view(np.uint8), np.ones((5, 5), np.uint8)).view(bool)
        mosaic.valid[place] &= ~(fringed & overlap & ~_white_pixels(sheet.pixels))
    mosaic.fill(place, sheet)
