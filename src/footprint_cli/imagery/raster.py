"""One raster file, read in windows of a working grid."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import numpy as np
import rasterio
import shapely
from pyproj import CRS
from rasterio.enums import ColorInterp, MaskFlags, Resampling
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.io import DatasetReader
from rasterio.vrt import WarpedVRT

from footprint_cli.errors import FootprintError
from footprint_cli.grid import Grid, reproject
from footprint_cli.imagery.working_grid import working_grid
from footprint_cli.window import Window

RASTER_SUFFIXES = (".tif", ".tiff", ".png", ".jpg", ".jpeg", ".jp2", ".vrt")
MAX_ENLARGEMENT = 4
"""Pixels this many times the model's hold too little of a house to outline it."""
GDAL_CACHE_BYTES = 96 << 20


def bounded_gdal_cache() -> rasterio.Env:
    """GDAL would otherwise fill 5% of the machine's memory with blocks that are never read again."""
    return rasterio.Env(GDAL_CACHEMAX=GDAL_CACHE_BYTES)


@contextmanager
def reading(path: str, place: str = "") -> Iterator[None]:
    """Turn GDAL's failures into a message that names the file."""
    try:
        yield
    except RasterioError as error:
        reason = str(error.__cause__ or error).removeprefix(f"{path}: ").rstrip(".")
        raise FootprintError(f"Cannot read {path}{place}: {reason}.") from error


def open_dataset(path: str) -> DatasetReader:
    with reading(path), warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
        dataset = rasterio.open(path)
    if not dataset.count:
        raise FootprintError(f"{path} has no raster bands of its own. Name one of its subdatasets.")
    return dataset


def grid_of(dataset: DatasetReader) -> Grid:
    """The file's own grid. It has no CRS unless the file has both a CRS and a transform."""
    placed = dataset.crs and not dataset.transform.is_identity
    return Grid(
        dataset.transform, dataset.shape, CRS.from_wkt(dataset.crs.to_wkt(version="WKT2_2019")) if placed else None
    )


class Raster:
    """A file's bands on `grid`. Use each instance from one thread at a time.

    With a `resolution` in ground metres, `grid` is the working grid for it, and the file must be georeferenced.
    Without one, `grid` is the file's own.
    """

    def __init__(self, path: str | Path, resolution: float | None = None) -> None:
        self.path = str(path)
        self.dataset = open_dataset(self.path)
        self.grid = self.source_grid = grid_of(self.dataset)
        self._warped: WarpedVRT | None = None
        if resolution is not None:
            self.fit_to(resolution)

    @property
    def crs(self) -> CRS | None:
        """The file's own, whatever the grid's is."""
        return self.source_grid.crs

    def fit_to(self, resolution: float) -> None:
        self.check_georeferencing()
        if self.source_grid.resolution > MAX_ENLARGEMENT * resolution:
            raise FootprintError(
                f"{self.path} has pixels of {self.source_grid.resolution:.3g} m, too coarse to outline buildings. "
                f"This model needs {MAX_ENLARGEMENT * resolution:.3g} m or finer."
            )
        self.grid = working_grid(self.source_grid, resolution)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._warped:
            self._warped.close()
        self.dataset.close()

    def check_georeferencing(self) -> None:
        if self.source_grid.crs is None:
            warp_first = self.dataset.gcps[0] or self.dataset.rpcs
            remedy = "Orthorectify it with gdalwarp" if warp_first else "Assign them with gdal_translate -a_srs"
            raise FootprintError(f"{self.path} has no CRS or no position on the map. {remedy}.")
        if not (self.source_grid.local_crs and 0 < self.source_grid.resolution < np.inf):
            raise FootprintError(
                f"The coordinates of {self.path} are no place on Earth in its CRS ({self.source_grid.crs.name}). "
                "Assign the right one with gdal_translate -a_srs."
            )

    def read_bands(
        self, indexes: tuple[int, ...], window: Window, blend: bool = True, dtype: str | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """(bands, H, W) values and (H, W) validity of a window inside the grid. `blend` is off for class codes."""
        x, y = self.grid.transform @ ((window.left + window.right) / 2, (window.top + window.bottom) / 2)
        x, y = shapely.get_coordinates(reproject(shapely.points([[x, y]]), self.grid.crs, self.source_grid.crs))[0]
        with reading(self.path, f" near ({x:.8g}, {y:.8g})"):
            read = self._read_scaled if self.grid.crs == self.source_grid.crs else self._read_warped
            bands, valid = read(indexes, window, blend, dtype)
        if bands.dtype.kind == "f":
            valid &= np.isfinite(bands).all(axis=0)
        return bands, valid

    def _read_scaled(
        self, indexes: tuple[int, ...], window: Window, blend: bool, dtype: str | None
    ) -> tuple[np.ndarray, np.ndarray]:
        down, across = np.divide(self.source_grid.shape, self.grid.shape)
        height, width = window.shape
        source = rasterio.windows.Window(window.left * across, window.top * down, width * across, height * down)
        smooth = Resampling.average if across > 1 else Resampling.cubic
        request: dict[str, Any] = {"window": source, "out_shape": window.shape}
        bands = self.dataset.read(
            indexes, resampling=smooth if blend else Resampling.nearest, out_dtype=dtype, **request
        )
        flags = self.dataset.mask_flag_enums[indexes[0] - 1]
        if MaskFlags.all_valid in flags:
            return bands, np.ones(window.shape, bool)
        # A pixel that equals nodata in only some bands is a dark or bright roof.
        masked = indexes[:1] if MaskFlags.per_dataset in flags else indexes
        return bands, self.dataset.read_masks(masked, **request).any(axis=0)

    def _read_warped(
        self, indexes: tuple[int, ...], window: Window, blend: bool, dtype: str | None
    ) -> tuple[np.ndarray, np.ndarray]:
        if self._warped is None:
            assert self.grid.crs
            self._warped = WarpedVRT(
                self.dataset,
                crs=self.grid.crs.to_wkt(),
                transform=self.grid.transform,
                height=self.grid.shape[0],
                width=self.grid.shape[1],
                resampling=Resampling.cubic if blend else Resampling.nearest,
                add_alpha=ColorInterp.alpha not in self.dataset.colorinterp,
                dtype=dtype,
            )
        bands = self._warped.read(window=window.ranges)
        return bands[np.subtract(indexes, 1)], bands[self._warped.colorinterp.index(ColorInterp.alpha)] > 0
