"""Ground filtering: a terrain model from a surface model, on cells of about two metres."""

import math

import cv2
import numpy as np

from footprint_cli.elevation.layer import gaps
from footprint_cli.elevation.strays import small_patches, without_low_strays

CELL = 2.0
REACH = 32
"""Cells. What is narrower than twice this can be told from the ground."""
ROUGHNESS = 0.5
DROP_PER_CELL, MAX_DROP = 0.3, 2.0
PIT = 1.5
MAX_EXTRAPOLATION = 10
TREND_SIGMA = 10.0
FOOT_OF_WALL = 0.15
SQUARE = np.ones((3, 3), np.uint8)


def lowest_cells(heights: np.ndarray, factor: int) -> np.ndarray:
    """Downsample by `factor`, to the mean of the heights near each block's lowest. The lowest alone is biased."""
    rows, columns = (math.ceil(side / factor) for side in heights.shape)
    if np.isnan(heights).all():
        return gaps(rows, columns)
    padded = np.pad(heights, [(0, -side % factor) for side in heights.shape], constant_values=np.nan)
    cells = (
        without_low_strays(padded, factor)
        .reshape(rows, factor, columns, factor)
        .transpose(1, 3, 0, 2)
        .reshape(-1, rows, columns)
    )
    low = cells <= np.fmin.reduce(cells) + ROUGHNESS
    count = low.sum(axis=0)
    return np.divide(np.where(low, cells, 0).sum(axis=0), count, out=gaps(rows, columns), where=count > 0)


def _bare_cells(lowest: np.ndarray) -> np.ndarray:
    """Set what stands on the ground to NaN, by ever wider morphological openings (Pingel et al. 2013).

    At each widening a hill loses only its slope, but a building goes all at once.
    """
    known = np.isfinite(lowest)
    beyond = np.float32(1e9)
    before = np.where(known, lowest, beyond)
    bare = known.copy()
    eroded = before
    for radius in range(1, REACH + 1):
        eroded = cv2.erode(eroded, SQUARE)
        opened = cv2.dilate(np.where(known, eroded, -beyond), np.ones((2 * radius + 1,) * 2, np.uint8))
        bare &= before - opened <= min(ROUGHNESS + DROP_PER_CELL * radius, MAX_DROP)
        before = opened
    return np.where(bare, lowest, np.nan)


def _along_rows(heights: np.ndarray) -> np.ndarray:
    """(2, H, W): at each gap, the height on the line between its row's nearest known cells, and how far to trust it."""
    width, flat = heights.shape[1], heights.ravel()
    missing = np.flatnonzero(np.isnan(flat))
    known = np.concatenate([[-1], np.flatnonzero(~np.isnan(flat)), [len(flat)]])
    known_before = missing - np.arange(len(missing))
    left, right = known[known_before], known[known_before + 1]
    has_left, has_right = (end // width == missing // width for end in (left, right))
    left, right = np.where(has_left, left, right), np.where(has_right, right, left)
    first, second = (flat.take(end, mode="clip") for end in (left, right))
    line = first + (second - first) * (missing - left) / np.maximum(right - left, 1)
    nearness = 1 / (1 + abs(missing - left) * abs(right - missing))
    beside = (has_left | has_right) & (abs(missing - left) <= MAX_EXTRAPOLATION)
    found = np.zeros((2, len(flat)))
    found[0, missing] = np.nan_to_num(line)
    found[1, missing] = nearness * np.where(has_left & has_right, 1, 1e-4 * beside)
    return found.reshape(2, *heights.shape)


def fill_gaps(heights: np.ndarray) -> np.ndarray:
    """Fill NaNs by linear interpolation along rows and columns, which is exact on an even slope."""
    if np.isnan(heights).all():
        return heights
    across, across_weight = _along_rows(heights)
    down, down_weight = _along_rows(heights.T)
    weight = across_weight + down_weight.T
    total = across * across_weight + (down * down_weight).T
    return np.divide(total, weight, out=heights.copy(), where=weight > 0)


def _trend(bare: np.ndarray) -> np.ndarray:
    """At each cell, the plane that best fits the ground around it."""
    filled = fill_gaps(bare).astype(float)
    weight = np.isfinite(bare) + 1e-3 * np.isfinite(filled)
    total = cv2.GaussianBlur(weight, (0, 0), TREND_SIGMA) + 1e-30
    z = np.nan_to_num(filled)
    y = np.arange(len(bare))[:, None]
    x = np.arange(bare.shape[1])

    def mean(values: np.ndarray) -> np.ndarray:
        return cv2.GaussianBlur(weight * values, (0, 0), TREND_SIGMA) / total

    mx, my, mz = mean(x), mean(y), mean(z)
    xx = mean(x * x) - mx * mx + 0.1
    yy = mean(y * y) - my * my + 0.1
    xy = mean(x * y) - mx * my
    xz, yz = mean(x * z) - mx * mz, mean(y * z) - my * mz
    rise = ((xz * yy - yz * xy) * (x - mx) + (yz * xx - xz * xy) * (y - my)) / (xx * yy - xy * xy)
    return (mz + rise).astype(np.float32)


def estimate_ground(lowest: np.ndarray) -> np.ndarray:
    """The ground under a surface's lowest heights. The filter runs twice, the second time on detrended heights."""
    # Pits would pass for the ground, and the ground for a roof. Only the trend tells a pit from a courtyard.
    doubtful = small_patches(lowest)
    trend = _trend(_bare_cells(np.where(doubtful, np.nan, lowest)))
    bare = _bare_cells(np.where(doubtful & (lowest < trend - PIT), np.nan, lowest - trend))
    # A blurred wall lifts the cells at its foot.
    beside = cv2.dilate((np.isfinite(lowest) & np.isnan(bare)).view(np.uint8), SQUARE).view(bool)
    bare[beside & (bare > fill_gaps(np.where(beside, np.nan, bare)) + FOOT_OF_WALL)] = np.nan
    return trend + fill_gaps(bare)


def without_pits(ground: np.ndarray) -> np.ndarray:
    """Classified ground, less the small patches that lie far under the rest of it."""
    if not (doubtful := small_patches(ground)).any():
        return ground
    return np.where(doubtful & (ground < fill_gaps(np.where(doubtful, np.nan, ground)) - PIT), np.nan, ground)


def is_in_islands(lowest: np.ndarray) -> bool:
    """Whether the heights lie in islands, as when the ground was masked out. Roofs would then pass for the ground."""
    known = np.isfinite(lowest).view(np.uint8)
    _, _, width, height = cv2.boundingRect(known)
    return bool(known.sum() < 0.6 * width * height and cv2.erode(known, SQUARE).sum() < 0.8 * known.sum())


def enlarged(ground: np.ndarray, factor: int) -> np.ndarray:
    return cv2.resize(ground, None, fx=factor, fy=factor, interpolation=cv2.INTER_LINEAR)


def above_ground(surface: np.ndarray, resolution: float) -> np.ndarray:
    """A normalised surface model, in metres above the ground, for one small (H, W) array of heights."""
    factor = max(round(CELL / resolution), 1)
    ground = enlarged(estimate_ground(lowest_cells(surface, factor)), factor)
    return surface - ground[: surface.shape[0], : surface.shape[1]]
