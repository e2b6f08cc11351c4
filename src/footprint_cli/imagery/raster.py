"""One raster file, on its own grid."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from pathlib import Path

import numpy as np
import rasterio
from pyproj import CRS
from rasterio.errors import NodataShadowWarning, NotGeoreferencedWarning, RasterioError
from rasterio.io import DatasetReader

from footprint_cli.errors import FootprintError, require
from footprint_cli.grid import Grid
from footprint_cli.window import Window

RASTER_SUFFIXES = (".tif", ".tiff", ".png", ".jpg", ".jpeg", ".jp2", ".vrt", ".img")
GDAL_CACHE_BYTES = 96 << 20

Inputs = str | Path | Sequence[str | Path]

# Threads open files too, and catch_warnings is not safe among threads.
warnings.filterwarnings("ignore", category=NotGeoreferencedWarning, module="rasterio")
warnings.filterwarnings("ignore", category=NodataShadowWarning)


def bounded_gdal_cache() -> rasterio.Env:
    """GDAL would otherwise fill 5% of the machine's memory with blocks that are never read again."""
    return rasterio.Env(
        GDAL_CACHEMAX=GDAL_CACHE_BYTES, GDAL_DISABLE_READDIR_ON_OPEN="TRUE", GDAL_ERROR_ON_LIBJPEG_WARNING="TRUE"
    )


def raster_paths(inputs: Inputs) -> list[str]:
    """Files and URLs as they are, and the rasters in each folder."""
    paths = []
    for name in [inputs] if isinstance(inputs, str | Path) else inputs:
        if not Path(name).is_dir():
            paths.append(str(name))
        elif found := [str(file) for file in Path(name).glob("[!.]*") if file.suffix.lower() in RASTER_SUFFIXES]:
            paths += found
        else:
            raise FootprintError(f"The folder {name} holds no rasters.")
    require(paths, "Name at least one image.")
    return sorted(set(paths))


@contextmanager
def reading(path: str, grid: Grid | None = None, window: Window | None = None) -> Iterator[None]:
    """Turn GDAL's failures into a message that names the file and the place."""
    try:
        yield
    except RasterioError as error:
        reason, place = str(error.__cause__ or error).removeprefix(f"{path}: ").rstrip("."), ""
        if grid and window:
            x, y = grid.transform @ ((window.left + window.right) / 2, (window.top + window.bottom) / 2)
            place = f" near ({x:.8g}, {y:.8g})"
        raise FootprintError(f"Cannot read {path}{place}: {' '.join(reason.split())}.") from error


def open_dataset(path: str) -> DatasetReader:
    with reading(path):
        dataset = rasterio.open(path)
    if not dataset.count:
        raise FootprintError(f"{path} has no raster bands of its own. Name one of its subdatasets.")
    return dataset


_crs_of = lru_cache(maxsize=64)(CRS.from_wkt)


def grid_of(dataset: DatasetReader) -> Grid:
    """It has no CRS unless the file has both a CRS and a transform."""
    placed = dataset.crs and not dataset.transform.is_identity
    return Grid(dataset.transform, dataset.shape, _crs_of(dataset.crs.to_wkt(version="WKT2_2019")) if placed else None)


class Raster(ExitStack):
    """Values as they are stored. Use each instance from one thread at a time."""

    def __init__(self, path: str | Path) -> None:
        super().__init__()
        self.path, self.dataset = str(path), open_dataset(str(path))
        self.callback(self.dataset.close)
        self.grid = grid_of(self.dataset)

    def read_bands(self, indexes: tuple[int, ...], window: Window) -> tuple[np.ndarray, np.ndarray]:
        """(bands, H, W) values of a window inside the grid, and the first band's (H, W) validity."""
        with reading(self.path, self.grid, window):
            bands = self.dataset.read(indexes, window=window.ranges)
            valid = self.dataset.read_masks(indexes[0], window=window.ranges) > 0
        return bands, valid & np.isfinite(bands[0]) if bands.dtype.kind == "f" else valid
