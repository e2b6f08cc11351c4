"""Where a large file can hold anything, told without decoding it."""

import math
from contextlib import suppress
from itertools import product
from pathlib import Path

import numpy as np
from rasterio.enums import Interleaving

from footprint_cli.core.window import Window
from footprint_cli.errors import DamageError
from footprint_cli.raster.file import Raster
from footprint_cli.raster.vrt import VRT_DRIVERS

MIN_PIXELS = 1 << 25
"""Smaller files are simply read."""
MAX_BLANK_SHARE = 0.03
"""A blank tile compresses to less than this share of its raw size."""


def covered_windows(raster: Raster, bands: tuple[int, ...]) -> list[Window]:
    """Windows of a raster outside which the bands are all zero or all nodata."""
    whole = raster.grid.window
    find = (dict.fromkeys(VRT_DRIVERS, _vrt_sources) | {"GTiff": _written_tiles}).get(raster.dataset.driver)
    # A damaged file is read in full, so that its blocks report the damage.
    with suppress(DamageError):
        if find and whole.area >= MIN_PIXELS:
            return [window & whole for window in dict.fromkeys(find(raster, bands)) if (window & whole).area]
    return [whole]


def _vrt_sources(raster: Raster, bands: tuple[int, ...]) -> list[Window]:
    return [source.place for source in raster.sources.all] if raster.sources.is_plain else [raster.grid.window]


def _written_tiles(raster: Raster, bands: tuple[int, ...]) -> list[Window]:
    dataset = raster.dataset
    height, width = dataset.block_shapes[0]
    shape = math.ceil(dataset.height / height), math.ceil(dataset.width / width)
    planes = bands if dataset.interleaving != Interleaving.pixel else bands[:1]
    filled = np.any([_filled_tiles(raster, band, shape) for band in planes], axis=0)
    windows: list[Window] = []
    above: dict[tuple[int, int], int] = {}
    for row, steps in enumerate(np.diff(filled, axis=1, prepend=False, append=False)):
        runs = {}
        for left, right in (np.flatnonzero(steps).reshape(-1, 2) * width).tolist():
            run = Window(row * height, left, (row + 1) * height, right)
            runs[left, right] = number = above.get((left, right), len(windows))
            windows[number : number + 1] = [run | windows[number] if number < len(windows) else run]
        above = runs
    return windows


def _filled_tiles(raster: Raster, band: int, shape: tuple[int, int]) -> np.ndarray:
    """Which of a GeoTIFF's tiles hold data.

    A sparse file leaves blank tiles out. Others repeat the same few bytes for each, so decoding one is enough.
    """
    dataset = raster.dataset

    def tile_item(name: str, row: int, column: int) -> int:
        return int(dataset.get_tag_item(f"BLOCK_{name}_{column}_{row}", "TIFF", band) or 0)

    def decoded(row: int, column: int) -> np.ndarray:
        (top, bottom), (left, right) = dataset.block_window(band, row, column).toranges()
        return raster.read_bands(together, Window(top, left, bottom, right))[0]

    together = dataset.indexes if dataset.interleaving == Interleaving.pixel else (band,)
    sizes = np.fromiter((tile_item("SIZE", *tile) for tile in product(*map(range, shape))), np.int64).reshape(shape)
    filled = sizes > 0
    raw_size = math.prod(dataset.block_shapes[0]) * np.dtype(dataset.dtypes[0]).itemsize
    if not filled.all():
        # Tiles also look absent when the file's table of them is cut short. Reading one tells which it is.
        decoded(*np.argwhere(~filled)[-1].tolist())
    small = sizes[filled & (sizes < MAX_BLANK_SHARE * raw_size * len(together))]
    if not (small.size and Path(raster.path).is_file()):
        return filled
    size = int(np.bincount(small).argmax())
    alike = np.argwhere(sizes == size).tolist()
    values = decoded(*alike[0])
    blanks = (np.full(values.shape, blank) for blank in (0, dataset.nodata or 0))
    if values.shape[1:] == dataset.block_shapes[0] and any(np.array_equal(values, b, equal_nan=True) for b in blanks):
        with Path(raster.path).open("rb", buffering=0) as file:
            blank = None
            for row, column in alike:
                file.seek(tile_item("OFFSET", row, column))
                stored = file.read(size)
                blank = blank or stored
                filled[row, column] = stored != blank
    return filled
