"""One raster file, on its own grid."""

import time
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import rasterio
from rasterio.env import get_gdal_config, set_gdal_config
from rasterio.errors import NodataShadowWarning, NotGeoreferencedWarning, RasterioError
from rasterio.io import DatasetReader

from footprint_cli.core.grid import Grid, shared_crs
from footprint_cli.core.window import Window
from footprint_cli.errors import DamageError, FootprintError, ReadError, first_of
from footprint_cli.raster.remote import http_status, is_remote, take_latest_status
from footprint_cli.raster.vrt import VRT_DRIVERS, VrtSources
from footprint_cli.raster.zips import is_local_file, is_zip
from footprint_cli.util.files import check_name
from footprint_cli.util.http_settings import http_settings

RASTER_SUFFIXES = (".tif", ".tiff", ".png", ".jpg", ".jpeg", ".jp2", ".vrt", ".img")
MAX_LISTED = 6
# GDAL would otherwise fill 5% of the machine's memory with blocks that are never read again.
GDAL_SETTINGS = {
    "GDAL_CACHEMAX": 96 << 20,
    "GDAL_DISABLE_READDIR_ON_OPEN": "TRUE",
    "GDAL_ERROR_ON_LIBJPEG_WARNING": "TRUE",
}

# Threads open files too, and catch_warnings is not safe among threads.
warnings.filterwarnings("ignore", category=NotGeoreferencedWarning, module="rasterio")
warnings.filterwarnings("ignore", category=NodataShadowWarning)


def _gdal_settings() -> dict[str, object]:
    return GDAL_SETTINGS | http_settings(partial(get_gdal_config, normalize=False))


def bounded_gdal_cache() -> rasterio.Env:
    return rasterio.Env(**_gdal_settings())


def bound_gdal_for_good() -> None:
    """Bound GDAL's cache for the whole process, for a thread that cannot be inside `bounded_gdal_cache`."""
    for name, value in _gdal_settings().items():
        set_gdal_config(name, value)


def _reason(error: Exception, path: str) -> str:
    message = str(error.__cause__ or error).removeprefix(f"{path}: ")
    if is_remote(path):
        # GDAL names a file by what follows the last slash, which can be the end of a signature.
        message = message.removeprefix(f"{path.rpartition('/')[2]}, ")
    return http_status(message) or " ".join(message.split()).rstrip(".")


def _advice(path: str) -> str:
    """A sentence on what to try, for a file that exists and does not open."""
    if not is_local_file(path):
        return ""
    if is_zip(path):
        return " Is it a whole zip?"
    return f" If it is a list of names, give it as @{path}." if path.lower().endswith((".txt", ".lst", ".csv")) else ""


def open_dataset(path: str) -> DatasetReader:
    check_name(path)
    try:
        # GDAL would read only a STAC collection's first 1,000 items. The @ lets other drivers ignore the option.
        dataset = rasterio.open(path, **{"@MAX_ITEMS": 0})
    except RasterioError as error:
        raise ReadError(f"Cannot read {path}: {_reason(error, path)}.{_advice(path)}") from None
    if not dataset.count:
        # `subdatasets` drops the quotes that a URL in such a name needs.
        parts = [value for key, value in dataset.tags(ns="SUBDATASETS").items() if key.endswith("_NAME")]
        listed = first_of(parts, MAX_LISTED)
        raise FootprintError(f"{path} has no raster bands of its own. Name one of its subdatasets: {listed}.")
    return dataset


def _server_fault(path: str, seconds: float) -> str | None:
    """Why a read that failed after so long did, if a server is the cause. GDAL's error does not say."""
    limit = float(get_gdal_config("GDAL_HTTP_LOW_SPEED_TIME", normalize=False) or "inf")
    if status := take_latest_status():
        return status
    if not is_remote(path):
        return None
    if seconds >= limit > 0:
        return f"the server sent nothing for {limit:g} seconds"
    try:
        with rasterio.Env(CPL_VSIL_CURL_NON_CACHED="/vsi", GDAL_HTTP_MAX_RETRY="0"):
            # Closing the first drops what GDAL has cached, so that the second asks the server.
            for _ in range(2):
                rasterio.open(path).close()
    except RasterioError as error:
        return _reason(error, path)
    return None


def grid_of(dataset: DatasetReader) -> Grid:
    """A raster's grid. It has no CRS unless the file has both a CRS and a transform."""
    placed = dataset.crs and not dataset.transform.is_identity
    return Grid(
        dataset.transform, dataset.shape, shared_crs(dataset.crs.to_wkt(version="WKT2_2019")) if placed else None
    )


class Raster(ExitStack):
    """Values as they are stored. Use each instance from one thread at a time."""

    def __init__(self, path: str | Path) -> None:
        super().__init__()
        self.path = str(path)
        self.dataset = open_dataset(self.path)
        self.callback(self.dataset.close)
        self._nested: dict[str, Raster] = {}
        self.grid = grid_of(self.dataset)

    @cached_property
    def sources(self) -> VrtSources:
        return VrtSources(self.dataset)

    def _nested_vrt(self, path: str) -> "Raster":
        if path not in self._nested:
            self._nested[path] = self.enter_context(Raster(path))
        return self._nested[path]

    def source_places(self, window: Window) -> Iterator[Window]:
        """Where the files lie that a VRT draws on in a window, through any VRTs within it."""
        for source in self.sources.under(window) if self.dataset.driver in VRT_DRIVERS else ():
            yield source.place
            if source.path and source.path.lower().endswith(".vrt"):
                with suppress(ReadError):
                    for place in self._nested_vrt(source.path).source_places(source.own(window)):
                        # Such a source is opened for the pixel next to it too.
                        yield source.placed(place).grown(1)

    def _open_sources(self, window: Window) -> None:
        """GDAL reports a VRT's source that does not open only once, and from then on gives zeros for it."""
        for source in self.sources.under(window) if self.dataset.driver in VRT_DRIVERS else ():
            if source.path and source.path.lower().endswith(".vrt"):
                self._nested_vrt(source.path)._open_sources(source.own(window))
            elif source.path:
                rasterio.open(source.path).close()

    @contextmanager
    def reading(self, window: Window) -> Iterator[None]:
        """Turn GDAL's failures into a message that names the file and the place."""
        started = time.monotonic()
        take_latest_status()
        try:
            self._open_sources(window)
            yield
        except RasterioError as error:
            x, y = self.grid.transform @ ((window.left + window.right) / 2, (window.top + window.bottom) / 2)
            failure = f"Cannot read {self.path} near ({x:.8g}, {y:.8g})"
            # Without the cause, which can quote a URL whole.
            if fault := _server_fault(self.path, time.monotonic() - started):
                raise ReadError(f"{failure}: {fault}.") from None
            raise DamageError(f"{failure}: {_reason(error, self.path)}.") from None

    def read_bands(self, indexes: tuple[int, ...], window: Window) -> tuple[np.ndarray, np.ndarray]:
        """(bands, H, W) values of a window inside the grid, and the first band's (H, W) validity."""
        with self.reading(window):
            bands = self.dataset.read(indexes, window=window.ranges)
            valid = self.dataset.read_masks(indexes[0], window=window.ranges) > 0
        return bands, valid & np.isfinite(bands[0]) if bands.dtype.kind == "f" else valid
