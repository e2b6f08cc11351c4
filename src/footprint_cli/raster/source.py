"""One file of imagery: its colours, and where it has any."""

import math
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, reduce
from itertools import product

import cv2
import numpy as np
from pyproj import CRS
from rasterio.enums import ColorInterp, MaskFlags, Resampling

from footprint_cli.core.grid import Grid, horizontal
from footprint_cli.core.tile import Tile
from footprint_cli.core.window import Window
from footprint_cli.errors import DamageError, FootprintError
from footprint_cli.raster import fill
from footprint_cli.raster.bands import colour_bands, palette_of
from footprint_cli.raster.coverage import covered_windows
from footprint_cli.raster.file import Raster
from footprint_cli.raster.salvage import is_salvaging, lose_or_raise, pieces
from footprint_cli.raster.saved_fields import FORMAT_TAG
from footprint_cli.raster.sidecars import corrected
from footprint_cli.raster.stretch import Stretch, to_bytes
from footprint_cli.raster.strips import StripsByFile, windowed
from footprint_cli.raster.working_grid import USUAL_RESOLUTION
from footprint_cli.raster.zips import is_local_file, outermost

CELL_METRES, CHUNK = 2.4, 64
"""A white collar is followed over cells of this size, which are read in chunks of so many a side."""
PROBE = 4
SAMPLE_SIDE = 128
MAX_IDLE_FILES = 48


@dataclass(frozen=True)
class RasterSource:
    path: str
    grid: Grid
    bands: tuple[int, ...]
    covered: list[Window]
    """The windows outside which it is blank."""
    files: Sequence[str] = ()
    """Itself, its sidecars and its sources, or their zips. Listing those of a URL would cost dozens of requests."""
    band_count: int = 3
    dtype: str = "uint8"
    is_bytes: bool = True
    """Whether its values need no stretch."""
    needs_warping: bool = False
    """Whether it is placed by control points or a sensor model alone."""
    is_saved_field: bool = False
    """Whether `infer --save-rasters` wrote it."""
    is_service: bool = False
    """Whether it is GDAL's description of a tile service."""
    zero_is_data: bool = False

    @classmethod
    def of(cls, path: str, bands: tuple[int, ...] | None, crs: CRS | None, zero_is_data: bool) -> "RasterSource":
        """A file that lacks some of `bands` gets its usual ones, because it may turn out to be no imagery."""
        with Raster(path) as raster:
            dataset = raster.dataset
            chosen = bands if bands and max(bands) <= dataset.count else colour_bands(dataset)
            dtype = dataset.dtypes[chosen[0] - 1]
            if dtype.startswith("complex"):
                raise FootprintError(f"{path} holds complex numbers, not colours.")
            grid, sidecar = corrected(path, raster.grid)
            if not grid.transform.is_identity and (crs := crs or grid.crs):
                grid = replace(grid, crs=horizontal(crs))
            files = list(map(outermost, dataset.files)) if is_local_file(path) else []
            return cls(
                path,
                grid,
                chosen,
                covered=covered_windows(raster, chosen),
                files=[*files, outermost(sidecar)] if sidecar else files,
                band_count=dataset.count,
                dtype=dtype,
                is_bytes=dtype == "uint8" or dataset.colorinterp[chosen[0] - 1] == ColorInterp.palette,
                needs_warping=not grid.crs and bool(dataset.gcps[0] or dataset.rpcs),
                is_saved_field=FORMAT_TAG in dataset.tags(),
                is_service=dataset.driver in ("WMS", "WMTS"),
                zero_is_data=zero_is_data,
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


class OpenSource(Raster):
    def __init__(self, sheet: RasterSource, strips_of: StripsByFile) -> None:
        super().__init__(sheet.path)
        self._strips_of = strips_of
        self.sheet = sheet
        first = sheet.bands[0] - 1
        self.palette = None if sheet.zero_is_data else palette_of(self.dataset, first + 1)
        self.nodata = (
            None if sheet.zero_is_data and self.dataset.nodatavals[first] == 0 else self.dataset.nodatavals[first]
        )
        self.masked = self.dataset.mask_flag_enums[first] == [MaskFlags.per_dataset]
        self._white_chunk = lru_cache(1024)(self._read_white_chunk)

    @cached_property
    def alpha(self) -> int | None:
        """GDAL tags any fourth band of bytes as alpha. A real one is nearly all clear or opaque; infrared is not."""
        tags = self.dataset.colorinterp
        if ColorInterp.alpha not in tags or (band := tags.index(ColorInterp.alpha) + 1) in self.sheet.bands:
            return None
        values = np.zeros(1)
        for window in self.sheet.sample_windows(3):
            # Damage is reported by the blocks that it lies in, and must not fail the others.
            with suppress(DamageError):
                values = np.append(values, self.read_bands((band,), window)[0])
        return (
            band if np.count_nonzero((values > 0) & (values < values.max())) <= 0.5 * np.count_nonzero(values) else None
        )

    @cached_property
    def _border(self) -> list[np.ndarray]:
        """The bands at the corners and the middles of the sides, where those are not declared as nodata."""
        if self.sheet.zero_is_data:
            return []
        whole, probes = self.grid.window, []
        tops, lefts = ((0, side // 2, max(side - PROBE, 0)) for side in whole.shape)
        for (row, top), (column, left) in product(enumerate(tops), enumerate(lefts)):
            probe = Window(top, left, top + PROBE, left + PROBE) & whole
            if (row, column) != (1, 1):
                with suppress(DamageError):
                    bands, valid = self.values(probe, probe.shape)
                    if valid.all():
                        probes.append(bands)
        return probes

    @cached_property
    def _has_black_collar(self) -> bool:
        return any(fill.is_black(bands, self.sheet.is_bytes).all() for bands in self._border)

    @cached_property
    def _border_whites(self) -> set[float]:
        """The values that may be a collar's, apart from black. Outside bytes, any constant counts as white."""
        if self.sheet.is_bytes:
            return {255 for bands in self._border if fill.is_white(bands).all()}
        return {bands.max().item() for bands in self._border if bands.min() == bands.max() > 0}

    @property
    def is_all_imagery(self) -> bool:
        plain = self.nodata is None and not self.masked and not self.alpha and self.palette is None
        return plain and self.sheet.is_bytes and not self._has_black_collar and not self._border_whites

    def _is_white(self, bands: np.ndarray) -> np.ndarray:
        if self.sheet.is_bytes:
            return fill.is_white(bands)
        # Averages are read as float32.
        with np.errstate(over="ignore"):
            matches = [np.isclose(bands, white, rtol=1e-6, atol=0).all(axis=0) for white in self._border_whites]
        return np.any(matches, axis=0)

    @cached_property
    def _cells(self) -> tuple[int, float, Window]:
        """The cells over which a white collar is followed: pixels a side, metres a side, and all of them."""
        grid = self.sheet.grid
        resolution = grid.resolution if grid.local_crs else USUAL_RESOLUTION
        side = min(max(round(CELL_METRES / resolution), 1), *grid.shape)
        return side, side * resolution, Window(0, 0, *(length // side for length in grid.shape))

    def _read_white_chunk(self, chunk: Window) -> np.ndarray:
        side = self._cells[0]
        with suppress(DamageError):
            return self._is_white(self.values(Window(*(side * edge for edge in chunk)), chunk.shape)[0])
        return np.zeros(chunk.shape, bool)

    def _near_white_collar(self, window: Window, shape: tuple[int, int]) -> np.ndarray:
        """A mask of the pixels near a white collar.

        It is told from the ground around the window, so that every window of the file gets the same answer.
        """
        side, metres, whole = self._cells
        own = Window(*(edge // side for edge in window))
        part = own.grown(math.ceil(fill.LONGEST_ROOF / metres) + 2).snapped(CHUNK) & whole
        white = np.zeros(part.shape, bool)
        for chunk in part.split(CHUNK, CHUNK):
            white[chunk.within(part)] = self._white_chunk(chunk)
        collar = fill.white_collar(white, part, whole, metres)
        near = cv2.dilate(collar.view(np.uint8), np.ones((5, 5), np.uint8)).view(bool)
        rows, columns = (
            (np.linspace(start, stop, count, endpoint=False) // side).astype(int) - first
            for (start, stop), count, first in zip(window.ranges, shape, part[:2], strict=True)
        )
        return near.take(rows, axis=0, mode="clip").take(columns, axis=1, mode="clip")

    def _fill(
        self, window: Window, bands: np.ndarray, valid: np.ndarray, stretch: Stretch | None
    ) -> Iterator[np.ndarray | None]:
        """Each kind of undeclared fill in the window."""
        if self._has_black_collar and (black := fill.is_black(bands, self.sheet.is_bytes)).any():
            yield fill.black_collar(black, valid)
        else:
            yield fill.zero_fill(bands)
        if stretch and not self.sheet.is_bytes:
            yield fill.impossible_fill(bands, max(high for _, high in stretch.limits))
        if self._border_whites and (white := self._is_white(bands) & valid).any():
            yield white & self._near_white_collar(window, valid.shape)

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

    def _salvaged_values(
        self, window: Window, shape: tuple[int, int], dtype: str | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """A window's values and their validity, read piece by piece. What cannot be read is not valid."""
        count, stored = (len(self.sheet.bands), self.sheet.dtype) if self.palette is None else (3, "uint8")
        bands, valid = np.zeros((count, *shape), dtype or stored), np.zeros(shape, bool)
        for pixels, cells in pieces(self, window, shape):
            place = cells.within(Window(0, 0, *shape))
            try:
                bands[:, *place], valid[place] = self.values(pixels, cells.shape, dtype)
            except DamageError as error:
                lose_or_raise(error, self.path, self.sheet.grid.cropped(pixels))
        return bands, valid

    def read(self, window: Window, shape: tuple[int, int], stretch: Stretch | None) -> Tile:
        dtype = "float32" if stretch and shape != window.shape else None
        try:
            bands, valid = self.values(window, shape, dtype)
        except DamageError:
            if not is_salvaging():
                raise
            bands, valid = self._salvaged_values(window, shape, dtype)
        if not self.sheet.zero_is_data:
            for blank in self._fill(window, bands, valid, stretch):
                if blank is not None:
                    valid &= ~blank
        return Tile(to_bytes(bands, stretch), valid)


class SourcePool:
    """Files that threads take turns with, because a GDAL handle serves one at a time. Few stay open."""

    def __init__(self) -> None:
        self._idle: list[OpenSource] = []
        self._lock = threading.Lock()
        self._strips = StripsByFile()

    def __reduce__(self) -> tuple[type["SourcePool"], tuple[()]]:
        return SourcePool, ()

    @contextmanager
    def borrowed(self, sheet: RasterSource) -> Iterator[OpenSource]:
        with self._lock:
            at = next((index for index, file in enumerate(self._idle) if file.sheet is sheet), None)
            idle = None if at is None else self._idle.pop(at)
        file = idle or OpenSource(sheet, self._strips)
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
