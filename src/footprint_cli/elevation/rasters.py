"""Surface and ground models as a layer."""

from functools import lru_cache, partial, reduce
from itertools import groupby

import numpy as np

from footprint_cli.core.window import Window
from footprint_cli.elevation.height_file import HeightFile
from footprint_cli.elevation.layer import LOW, TOP, aligned, gaps, index_of, near
from footprint_cli.elevation.squares import Squares, on_disk, square_at
from footprint_cli.raster.file import Raster
from footprint_cli.raster.strips import StripsByFile, windowed
from footprint_cli.raster.working_grid import working_grid
from footprint_cli.util.threads import core_count

USUAL_NODATA = (-9999, -32767, -32768)
EARTH = (-450, 9000)
"""Metres. What lies outside is a nodata value that the file does not declare."""
ZERO_IS_FILL_BELOW = 40
"""Zeros are fill where everything else but strays is at least this many metres higher."""
STRAY_SHARE = 0.02
SAMPLES_A_SIDE = 24
SIDE = 512
SQUARES_A_CORE = 16
"""So many stay in memory."""
SQUARES_ON_DISK = 1000
"""Finding the ground reads a square long before its own buildings do. It waits here, in at most 1 MB."""


def _metres(file: HeightFile, raster: Raster, stored: np.ma.MaskedArray) -> np.ndarray:
    with np.errstate(over="ignore", invalid="ignore"):
        scaled = stored.data.astype(np.float32) * raster.dataset.scales[0] + raster.dataset.offsets[0]
        metres = scaled * (file.metres or 1)
    known = (
        ~np.ma.getmaskarray(stored) & ~np.isin(stored.data, USUAL_NODATA) & (metres > EARTH[0]) & (metres < EARTH[1])
    )
    return np.where(known, metres, np.nan)


@lru_cache(64)
def _sampled_nonzero(file: HeightFile) -> np.ndarray:
    """Metres from all over the file, for a window that holds nothing but zeros."""
    with Raster(file.path) as raster, raster.reading(file.grid.window):
        stored = raster.dataset.read(1, masked=True, out_shape=(SAMPLES_A_SIDE, SAMPLES_A_SIDE))
        metres = _metres(file, raster, stored)
    return metres[np.isfinite(metres) & (stored.data != 0)]


def read_metres(file: HeightFile, step: int, window: Window, strips_of: StripsByFile) -> np.ndarray:
    """Read a window of the file, decimated by `step`, as metres. Nodata, declared or not, is NaN."""
    heights = gaps(*window.shape)
    inside = window & Window(0, 0, *(side // step for side in file.grid.shape))
    if not inside.area:
        return heights
    pixels = Window(*(step * side for side in inside))
    with Raster(file.path) as raster:
        with raster.reading(pixels), windowed(raster.dataset, pixels, inside.shape, strips_of) as (dataset, request):
            stored = dataset.read(1, masked=True, **request)
        metres = _metres(file, raster, stored)
    known = np.isfinite(metres)
    if (zeros := known & (stored.data == 0)).any():
        others = metres[known & ~zeros] if (known & ~zeros).any() else _sampled_nonzero(file)
        if len(others) and np.mean(others <= metres[zeros][0] + ZERO_IS_FILL_BELOW) < STRAY_SHARE:
            metres[zeros] = np.nan
    heights[inside.within(window)] = metres
    return heights


def _fineness(file: HeightFile) -> float:
    return round(file.grid.resolution, 3)


class RasterLayer:
    """A mosaic of height rasters. Where files overlap, the finest that have a height count.

    Of those the highest is the surface and the lowest the ground, so one folder may hold both models.
    """

    def __init__(self, files: list[HeightFile], finest: float, is_ground: bool) -> None:
        """Cells are no finer than about `finest` metres."""
        self.files = sorted(files, key=_fineness)
        self.grid = working_grid(self.files[0].grid, max(self.files[0].grid.resolution, finest))
        self.index = index_of([file.grid for file in self.files], self.grid)
        self._strips = StripsByFile()
        self._merge = np.fmin if is_ground else np.fmax
        self._metres = Squares(on_disk(self._read_square, SQUARES_ON_DISK), SIDE, SQUARES_A_CORE * core_count(None))

    def _read_file(self, file: HeightFile, window: Window) -> np.ndarray:
        step = max(int(1.05 * self.grid.resolution / file.grid.resolution), 1)
        read = partial(read_metres, file, step, strips_of=self._strips)
        return aligned(read, file.grid.scaled(1 / step), self.grid, window)

    def _read_square(self, row: int, column: int) -> np.ndarray:
        window = square_at(row, column, SIDE)
        metres = gaps(SIDE, SIDE)
        for _, files in groupby(map(self.files.__getitem__, near(self.index, window)), _fineness):
            found = reduce(self._merge, (self._read_file(file, window) for file in files))
            np.copyto(metres, found, where=np.isnan(metres))
        return metres

    def read(self, window: Window) -> np.ndarray:
        levels = gaps(4, *window.shape)
        levels[[TOP, LOW]] = self._metres.read(window)
        return levels

    def keep_points(self) -> None:
        pass

    def points(self, window: Window) -> np.ndarray:
        metres = self._metres.read(window)
        rows, columns = np.nonzero(np.isfinite(metres))
        centres = columns + window.left + 0.5, rows + window.top + 0.5
        return np.column_stack([*centres, metres[rows, columns], np.zeros(len(rows))])
