"""Wide files that are stored in whole rows. Any window costs its rows' full width, so those are decoded only once.

Left to GDAL's block cache, a DEFLATE file 36,864 pixels wide takes 5.6 times the CPU time in windows of 1,024.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import numpy as np
import rasterio
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.io import DatasetReader

from footprint_cli.core.window import Window
from footprint_cli.util.packing import pack, unpack
from footprint_cli.util.spill_store import SpillStore

MAX_CACHED_BYTES = 40 << 20
"""GDAL's own cache serves windows whose rows are smaller than this."""
PIECE_WIDTH = 512
BAND_HEIGHT = 32
MAX_STRIPED_FILES = 4
KEPT_WINDOWS = 8
"""Rows stay for this many times a window's height, which covers a block and the start of the next."""


def _needs_strips(dataset: DatasetReader, window: Window, shape: tuple[int, int]) -> bool:
    row_bytes = dataset.width * dataset.count * np.dtype(dataset.dtypes[0]).itemsize
    return (
        dataset.block_shapes[0][1] == dataset.width > 2 * window.shape[1]
        and window.shape[0] * row_bytes > MAX_CACHED_BYTES
        and (shape == window.shape or not dataset.overviews(1))
    )


class Strips:
    """The latest rows of one file, on disk in pieces. Threads share it."""

    def __init__(self) -> None:
        self._spill = SpillStore()
        self._lock = threading.Lock()
        self._max_bands = 0
        self._bands: dict[int, list[int]] = {}

    def _keys(self, dataset: DatasetReader, top: int) -> list[int]:
        if top not in self._bands:
            rows = (top, min(top + BAND_HEIGHT, dataset.height)), (0, dataset.width)
            planes = [dataset.read(window=rows)]
            if dataset.mask_flag_enums[0] == [MaskFlags.per_dataset]:
                planes.append(dataset.read_masks(1, window=rows))
            self._bands[top] = [
                self._spill.put(pack(plane[..., left : left + PIECE_WIDTH] for plane in planes))
                for left in range(0, dataset.width, PIECE_WIDTH)
            ]
        self._bands[top] = self._bands.pop(top)
        while len(self._bands) > self._max_bands:
            for key in self._bands.pop(next(iter(self._bands))):
                self._spill.remove(key)
        return self._bands[top]

    @contextmanager
    def excerpt(self, dataset: DatasetReader, window: Window) -> Iterator[DatasetReader]:
        """The window as a dataset of its own, which GDAL averages just as it would the file."""
        outer = Window(window.top - window.top % BAND_HEIGHT, *window.snapped(PIECE_WIDTH)[1:])
        across = slice(outer.left // PIECE_WIDTH, outer.right // PIECE_WIDTH)
        with self._lock:
            self._max_bands = max(self._max_bands, KEPT_WINDOWS * (window.shape[0] // BAND_HEIGHT + 1))
            tops = range(outer.top, window.bottom, BAND_HEIGHT)
            packed = [list(map(self._spill.get, self._keys(dataset, top)[across])) for top in tops]
        pieces = [list(map(unpack, row)) for row in packed]
        values, *mask = (
            np.block([[piece[plane] for piece in row] for row in pieces])[..., *window.within(outer)]
            for plane in range(len(pieces[0][0]))
        )
        count, height, width = values.shape
        with rasterio.open("", "w+", "MEM", width, height, count, dtype=values.dtype, nodata=dataset.nodata) as copy:
            if dataset.colorinterp[0] == ColorInterp.palette:
                copy.write_colormap(1, dataset.colormap(1))
            copy.colorinterp = dataset.colorinterp
            copy.write(values)
            if mask:
                copy.write_mask(mask[0])
            yield copy


class StripsByFile:
    def __init__(self) -> None:
        self._latest = lru_cache(MAX_STRIPED_FILES)(lambda path: Strips())
        self._lock = threading.Lock()

    def __getitem__(self, path: str) -> Strips:
        with self._lock:
            return self._latest(path)

    def clear(self) -> None:
        self._latest.cache_clear()


@contextmanager
def windowed(
    dataset: DatasetReader, window: Window, shape: tuple[int, int], strips_of: StripsByFile
) -> Iterator[tuple[DatasetReader, dict[str, Any]]]:
    """The dataset to read a window from, at this shape, and the arguments to read it with."""
    if _needs_strips(dataset, window, shape):
        with strips_of[dataset.name].excerpt(dataset, window) as excerpt:
            yield excerpt, {"out_shape": shape}
    else:
        yield dataset, {"window": window.ranges, "out_shape": shape}
