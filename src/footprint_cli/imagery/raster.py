"""One raster file, on its own grid."""

import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path

import numpy as np
import rasterio
from rasterio.env import set_gdal_config
from rasterio.errors import NodataShadowWarning, NotGeoreferencedWarning, RasterioError
from rasterio.io import DatasetReader

from footprint_cli.errors import FootprintError, ReadError, require
from footprint_cli.grid import Grid, shared_crs
from footprint_cli.imagery.vrt import Sources
from footprint_cli.settings import Inputs, as_names
from footprint_cli.window import Window

RASTER_SUFFIXES = (".tif", ".tiff", ".png", ".jpg", ".jpeg", ".jp2", ".vrt", ".img")
# GDAL would otherwise fill 5% of the machine's memory with blocks that are never read again.
GDAL_SETTINGS = {
    "GDAL_CACHEMAX": 96 << 20,
    "GDAL_DISABLE_READDIR_ON_OPEN": "TRUE",
    "GDAL_ERROR_ON_LIBJPEG_WARNING": "TRUE",
}

# Threads open files too, and catch_warnings is not safe among threads.
warnings.filterwarnings("ignore", category=NotGeoreferencedWarning, module="rasterio")
warnings.filterwarnings("ignore", category=NodataShadowWarning)


def bounded_gdal_cache() -> rasterio.Env:
    return rasterio.Env(**GDAL_SETTINGS)


def bound_gdal_for_good() -> None:
    """For a thread that is not ours, and so cannot be inside `bounded_gdal_cache`."""
    for name, value in GDAL_SETTINGS.items():
        set_gdal_config(name, value)


def raster_paths(inputs: Inputs, suffixes: tuple[str, ...] = RASTER_SUFFIXES) -> list[str]:
    """Files and URLs as they are, and the rasters in each folder."""
    paths = []
    for name in as_names(inputs):
        if not Path(name).is_dir():
            paths.append(name)
        elif found := [str(file) for file in Path(name).glob("[!.]*") if file.suffix.lower() in suffixes]:
            paths += found
        else:
            raise FootprintError(f"The folder {name} holds no rasters{' or points' * ('.las' in suffixes)}.")
    require(paths, "Name at least one image.")
    return sorted(set(paths))


def _reason(error: Exception, path: str) -> str:
    return " ".join(str(error.__cause__ or error).removeprefix(f"{path}: ").split()).rstrip(".")


def open_dataset(path: str) -> DatasetReader:
    try:
        dataset = rasterio.open(path)
    except RasterioError as error:
        raise ReadError(f"Cannot read {path}: {_reason(error, path)}.") from error
    if not dataset.count:
        raise FootprintError(f"{path} has no raster bands of its own. Name one of its subdatasets.")
    return dataset


def grid_of(dataset: DatasetReader) -> Grid:
    """It has no CRS unless the file has both a CRS and a transform."""
    placed = dataset.crs and not dataset.transform.is_identity
    return Grid(
        dataset.transform, dataset.shape, shared_crs(dataset.crs.to_wkt(version="WKT2_2019")) if placed else None
    )


class Raster(ExitStack):
    """Values as they are stored. Use each instance from one thread at a time."""

    def __init__(self, path: str | Path) -> None:
        super().__init__()
        self.path, self.dataset = str(path), open_dataset(str(path))
        self.callback(self.dataset.close)
        self._nested: dict[str, Raster] = {}
        self.grid = grid_of(self.dataset)

    @cached_property
    def sources(self) -> Sources:
        return Sources(self.dataset)

    def _open_sources(self, window: Window) -> None:
        """GDAL reports a VRT's source that does not open only once, and from then on gives zeros for it."""
        for source in self.sources.under(window) if self.dataset.driver == "VRT" else ():
            if source.path and source.path.lower().endswith(".vrt"):
                if source.path not in self._nested:
                    self._nested[source.path] = self.enter_context(Raster(source.path))
                self._nested[source.path]._open_sources(source.own(window))
            elif source.path:
                rasterio.open(source.path).close()

    @contextmanager
    def reading(self, window: Window) -> Iterator[None]:
        """Turn GDAL's failures into a message that names the file and the place."""
        try:
            self._open_sources(window)
            yield
        except RasterioError as error:
            x, y = self.grid.transform @ ((window.left + window.right) / 2, (window.top + window.bottom) / 2)
            raise ReadError(f"Cannot read {self.path} near ({x:.8g}, {y:.8g}): {_reason(error, self.path)}.") from error

    def read_bands(self, indexes: tuple[int, ...], window: Window) -> tuple[np.ndarray, np.ndarray]:
        """(bands, H, W) values of a window inside the grid, and the first band's (H, W) validity."""
        with self.reading(window):
            bands = self.dataset.read(indexes, window=window.ranges)
            valid = self.dataset.read_masks(indexes[0], window=window.ranges) > 0
        return bands, valid & np.isfinite(bands[0]) if bands.dtype.kind == "f" else valid
