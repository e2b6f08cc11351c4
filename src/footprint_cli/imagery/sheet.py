"""One file of imagery: its colours, and where it has any."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import product

import cv2
import numpy as np
from pyproj import CRS
from rasterio.enums import ColorInterp, MaskFlags, Resampling

from footprint_cli.errors import FootprintError, ReadError
from footprint_cli.grid import Grid
from footprint_cli.imagery.bands import Stretch, colour_bands, palette_of, to_bytes
from footprint_cli.imagery.coverage import covered_windows
from footprint_cli.imagery.raster import Raster
from footprint_cli.imagery.strips import StripsByFile, windowed
from footprint_cli.tile import Tile
from footprint_cli.window import Window

BLACK = 4
"""JPEG noise lifts a black collar to about this byte."""
COLLAR_WIDTH = 15
"""Black that holds a square of this many pixels is collar, in a file whose border shows that it has one."""
FILL_WIDTH, FILL_LENGTH = 31, 101
"""Zeros that hold a rectangle of this many pixels are fill in any file: no roof is that black over 30 metres."""
PROBE = 4
SAMPLE_SIDE = 128
MAX_IDLE_FILES = 48


@dataclass(frozen=True)
class Sheet:
    path: str
    grid: Grid
    bands: tuple[int, ...]
    dtype: str
    is_bytes: bool
    """Whether its values need no stretch."""
    needs_warping: bool
    """Whether it is placed by control points or a sensor model alone."""
    covered: list[Window]
    """Outside these it is blank."""
    files: list[str]
    """Itself, its sidecars and its sources. Listing those of a URL would cost dozens of requests."""
    zero_is_data: bool = False

    @classmethod
    def of(cls, path: str, bands: tuple[int, ...] | None, crs: CRS | None, zero_is_data: bool) -> "Sheet":
        with Raster(path) as raster:
            dataset, grid = raster.dataset, raster.grid
            chosen = colour_bands(dataset, bands)
            dtype = dataset.dtypes[chosen[0] - 1]
            if dtype.startswith("complex"):
                raise FootprintError(f"{path} holds complex numbers, not colours.")
            if crs and not grid.transform.is_identity:
                grid = replace(grid, crs=crs)
            is_bytes = dtype == "uint8" or dataset.colorinterp[chosen[0] - 1] == ColorInterp.palette
            return cls(
                path,
                grid,
                chosen,
                dtype,
                is_bytes,
                not grid.crs and bool(dataset.gcps[0] or dataset.rpcs),
                covered_windows(raster, chosen),
                dataset.files if os.path.isfile(path) else [],  # noqa: PTH113
                zero_is_data,
            )

    def sample_windows(self, a_side: int) -> list[Window]:
        whole = reduce(Window.__or__, self.covered or [self.grid.window])
        tops, lefts = (
            np.unique(
                low + ((np.arange(a_side) + 0.5) * (high - low) / a_side - SAMPLE_SIDE / 2).clip(0).astype(int)
            ).tolist()
            for low, high in whole.ranges
        )
        return [Window(top, left, top + SAMPLE_SIDE, left + SAMPLE_SIDE) & whole for top, left in product(tops, lefts)]


def _wide(mask: np.ndarray, rectangle: tuple[int, int], beyond: bool) -> np.ndarray:
    """The parts of a mask that hold such a rectangle. `beyond` is its value outside."""
    border = max(rectangle)
    padded = np.pad(mask, border, constant_values=beyond).view(np.uint8)
    return cv2.morphologyEx(padded, cv2.MORPH_OPEN, np.ones(rectangle, np.uint8))[border:-border, border:-border] > 0


class OpenSheet(Raster):
    def __init__(self, sheet: Sheet, strips_of: StripsByFile) -> None:
        super().__init__(sheet.path)
        self._strips_of = strips_of
        self.sheet, first = sheet, sheet.bands[0] - 1
        self.palette = None if sheet.zero_is_data else palette_of(self.dataset, first + 1)
        self.nodata = (
            None if sheet.zero_is_data and self.dataset.nodatavals[first] == 0 else self.dataset.nodatavals[first]
        )
        self.masked = self.dataset.mask_flag_enums[first] == [MaskFlags.per_dataset]

    @cached_property
    def alpha(self) -> int | None:
        """GDAL tags any fourth band of bytes as alpha. A real one is nearly all clear or opaque; infrared is not."""
        tags = self.dataset.colorinterp
        if ColorInterp.alpha not in tags or (band := tags.index(ColorInterp.alpha) + 1) in self.sheet.bands:
            return None
        values = np.zeros(1)
        for window in self.sheet.sample_windows(3):
            # Damage is reported by the blocks that it lies in, and must not fail the others.
            with suppress(ReadError):
                values = np.append(values, self.read_bands((band,), window)[0])
        return (
            band if np.count_nonzero((values > 0) & (values < values.max())) <= 0.5 * np.count_nonzero(values) else None
        )

    @cached_property
    def has_collar(self) -> bool:
        """Whether a corner, or the middle of a side, is black that the file does not declare as nodata."""
        if self.sheet.zero_is_data:
            return False
        whole = self.grid.window
        tops, lefts = ((0, side // 2, max(side - PROBE, 0)) for side in whole.shape)
        for (row, top), (column, left) in product(enumerate(tops), enumerate(lefts)):
            probe = Window(top, left, top + PROBE, left + PROBE) & whole
            if (row, column) != (1, 1):
                with suppress(ReadError):
                    bands, valid = self.values(probe, probe.shape)
                    if (self._black(bands) & valid).all():
                        return True
        return False

    @property
    def is_all_imagery(self) -> bool:
        plain = self.nodata is None and not self.masked and not self.alpha and self.palette is None
        return plain and not self.sheet.dtype.startswith("float") and not self.has_collar

    def _black(self, bands: np.ndarray) -> np.ndarray:
        return np.abs(bands).max(axis=0) <= (BLACK if self.sheet.is_bytes else 0)

    def values(self, window: Window, shape: tuple[int, int], dtype: str | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The colour bands averaged down to `shape`, from overviews if there are any, and the declared validity."""
        valid = np.ones(shape, bool)
        with self.reading(window), windowed(self.dataset, window, shape, self._strips_of) as (dataset, request):
            bands = dataset.read(self.sheet.bands, resampling=Resampling.average, out_dtype=dtype, **request)
            if self.masked:
                valid &= dataset.read_masks(self.sheet.bands[0], **request) > 0
            if self.alpha:
                valid &= dataset.read(self.alpha, **request) > 0
        if self.nodata is not None:
            # A pixel that equals nodata in only some bands is a dark or a bright roof.
            with np.errstate(over="ignore"):
                valid &= (bands != (bands.dtype.type(self.nodata) if bands.dtype.kind == "f" else self.nodata)).any(
                    axis=0
                )
        if bands.dtype.kind == "f":
            valid &= np.isfinite(bands).all(axis=0)
        if self.palette is not None:
            *colours, opacity = np.moveaxis(self.palette.take(bands[0].astype(int), axis=0, mode="clip"), -1, 0)
            return np.stack(colours), valid & (opacity > 0)
        return bands, valid

    def read(self, window: Window, shape: tuple[int, int], stretch: Stretch | None) -> Tile:
        bands, valid = self.values(window, shape, "float32" if stretch and shape != window.shape else None)
        if self.has_collar and (black := self._black(bands)).any():
            # Beyond the file counts as black, so that a collar's thin tips are found too.
            valid &= ~_wide(black | ~valid, (COLLAR_WIDTH, COLLAR_WIDTH), beyond=True)
        elif not self.sheet.zero_is_data and not bands[:, ::FILL_WIDTH, ::FILL_WIDTH].any(axis=0).all():
            zeros = np.asarray(~bands.any(axis=0))
            for rectangle in ((FILL_WIDTH, FILL_LENGTH), (FILL_LENGTH, FILL_WIDTH)):
                valid &= ~_wide(zeros, rectangle, beyond=False)
        return Tile(to_bytes(bands, stretch), valid)


class OpenSheets:
    """Files that threads take turns with, because a GDAL handle serves one at a time. Few stay open."""

    def __init__(self) -> None:
        self._idle: list[OpenSheet] = []
        self._lock = threading.Lock()
        self._strips = StripsByFile()

    def __reduce__(self) -> tuple[type["OpenSheets"], tuple[()]]:
        return OpenSheets, ()

    @contextmanager
    def borrowed(self, sheet: Sheet) -> Iterator[OpenSheet]:
        with self._lock:
            at = next((index for index, file in enumerate(self._idle) if file.sheet is sheet), None)
            idle = None if at is None else self._idle.pop(at)
        file = idle or OpenSheet(sheet, self._strips)
        try:
            yield file
        finally:
            with self._lock:
                self._idle.insert(0, file)
                if len(self._idle) > MAX_IDLE_FILES:
                    self._idle.pop().close()

    def close(self) -> None:
        self._strips.clear()
        while self._idle:
            self._idle.pop().close()
