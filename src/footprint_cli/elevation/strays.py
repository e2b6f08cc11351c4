"""Outliers: points that lie on no surface, such as echoes under the ground and birds above it."""

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

TOLERANCE = 0.5
"""Metres. Heights this close lie on one surface."""
MIN_SUPPORT = 0.12
"""The share of the cells around a low height that must lie at its level."""
MAX_STRAYS_A_BLOCK = 4
STEP = 1.5
"""Metres. Neighbouring cells that differ by more belong to different patches."""
MAX_PATCH_CELLS = 16
SPIKE = 3.0
"""Metres by which a stray stands above the other points of its cell."""


def _by_block(reduction: np.ufunc, cells: np.ndarray, factor: int) -> np.ndarray:
    """Reduce each block of `factor` by `factor` cells. Numpy is many times slower along the last axis."""
    for _ in range(2):
        cells = reduction.reduce(cells.reshape(-1, factor, cells.shape[1]), axis=1).T.copy()
    return cells


def without_low_strays(heights: np.ndarray, factor: int) -> np.ndarray:
    """The heights without the stray cells that lie far too low.

    In each block of `factor` by `factor` cells, the lowest go while too few cells around lie at their level.
    The sides of `heights` are multiples of `factor`. A block always keeps its highest cell.
    """
    padded = np.pad(heights, factor, constant_values=np.nan)
    around = sliding_window_view(padded, (3 * factor,) * 2)[::factor, ::factor]
    cleaned = heights.copy()
    blocks = cleaned.reshape(-1, factor, heights.shape[1] // factor, factor).swapaxes(1, 2)
    known = _by_block(np.add, np.isfinite(heights).astype(np.float32), factor)
    needed = np.maximum(MIN_SUPPORT * cv2.boxFilter(known, -1, (3, 3), normalize=False), 3)
    lowest = _by_block(np.fmin, heights, factor)
    highest = _by_block(np.fmax, heights, factor)
    rows, columns = np.nonzero(highest - lowest > TOLERANCE)
    for _ in range(MAX_STRAYS_A_BLOCK):
        level = np.fmin.reduce(blocks[rows, columns], axis=(1, 2), keepdims=True)
        support = np.count_nonzero(abs(around[rows, columns] - level) <= TOLERANCE, axis=(1, 2))
        is_stray = (support < needed[rows, columns]) & (level[:, 0, 0] + TOLERANCE < highest[rows, columns])
        rows, columns, level = rows[is_stray], columns[is_stray], level[is_stray]
        blocks[rows, columns] = np.where(blocks[rows, columns] > level + TOLERANCE, blocks[rows, columns], np.nan)
    # What is left of a block that never came to a surface, such as a tree's crown, could still be a stray.
    tops = highest[rows, columns, None, None]
    blocks[rows, columns] = np.where(blocks[rows, columns] >= tops - TOLERANCE, blocks[rows, columns], np.nan)
    return cleaned


def small_patches(heights: np.ndarray) -> np.ndarray:
    """The cells of small patches that steps cut off on all sides: pits, but also courtyards and sheds."""
    known = np.isfinite(heights)
    beside = cv2.dilate(np.where(known, heights, -np.inf), np.ones((3, 3), np.uint8))
    filled = np.where(known, heights, np.where(np.isinf(beside), np.nan, beside))
    # Cells take the even places, and the links between them the odd ones.
    links = np.zeros([2 * side - 1 for side in heights.shape], np.uint8)
    links[::2, ::2] = 1
    links[1::2, ::2] = abs(np.diff(filled, axis=0)) <= STEP
    links[::2, 1::2] = abs(np.diff(filled, axis=1)) <= STEP
    patch = cv2.connectedComponents(links, connectivity=4)[1][::2, ::2].astype(int)
    is_small = known & (np.bincount(patch.ravel(), known.ravel())[patch] <= MAX_PATCH_CELLS)
    return is_small if (known & ~is_small).any() else np.zeros_like(known)


def high_strays(top: np.ndarray, low: np.ndarray) -> np.ndarray:
    """The cells whose highest point stands far above their lowest, and level with at most one neighbour's."""
    spikes = top - low > SPIKE
    if spikes.any():
        around = sliding_window_view(np.pad(top, 1, constant_values=np.nan), (3, 3))[spikes]
        spikes[spikes] = (abs(around - top[spikes, None, None]) <= 2 * TOLERANCE).sum(axis=(1, 2)) <= 2
    return spikes
