"""Arrays and open data sets as rasters with a name, so that each thread can open them like any file."""

import os
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import rasterio.shutil
from affine import Affine
from rasterio._err import CPLE_BaseError
from rasterio.errors import CRSError, RasterioError
from rasterio.io import DatasetReader, MemoryFile

from footprint_cli.errors import ReadError, SettingError, require
from footprint_cli.raster.remote import is_remote

STORED_TYPES = {"bool": "uint8", "float16": "float32"}
"""For the types that GeoTIFF lacks."""


def is_in_memory(name: str) -> bool:
    return name.startswith("/vsimem/")


@contextmanager
def raster_names(argument: str, rasters: list[Any]) -> Iterator[tuple[str, ...]]:
    """Yield a name for each raster. One that is not simply a file is copied to GDAL's memory meanwhile."""
    folder = uuid.uuid4().hex
    with ExitStack() as stack:
        names = []
        for number, raster in enumerate(rasters):
            require(not getattr(raster, "closed", False), f"The data set in '{argument}' is closed.")
            if isinstance(raster, str | os.PathLike):
                names.append(os.fsdecode(raster))
            elif _is_whole_file(raster):
                names.append(raster.name)
            else:
                # Where sheets overlap, the first by name counts.
                file = stack.enter_context(MemoryFile(dirname=folder, filename=f"{argument}-{number:05}.tif"))
                _copy(raster, file, argument)
                names.append(file.name)
        yield tuple(names)


def _is_whole_file(raster: Any) -> bool:
    """Whether opening its name again gives the same, which is not so for an overview, a WarpedVRT or a writer."""
    if type(raster) is not DatasetReader or raster.options:
        return False
    return os.path.isfile(raster.name) or is_remote(raster.name)


def _copy(raster: Any, file: MemoryFile, argument: str) -> None:
    if isinstance(raster, np.ndarray):
        _write_array(file, argument, raster, Affine.identity(), None)
    elif isinstance(raster, tuple) and len(raster) == 3:
        _write_array(file, argument, *raster)
    elif hasattr(raster, "read_masks"):
        try:
            rasterio.shutil.copy(raster, file.name, driver="GTiff", tiled=True)
        except (RasterioError, CPLE_BaseError) as error:
            raise ReadError(f"Cannot read the data set in '{argument}': {error}") from None
    else:
        raise TypeError


def _write_array(file: MemoryFile, argument: str, array: np.ndarray, transform: Affine, crs: object) -> None:
    if not (isinstance(array, np.ndarray) and isinstance(transform, Affine)):
        raise TypeError
    require(
        array.ndim in (2, 3) and array.size and array.dtype.kind in "buif",
        f"The array in '{argument}' must hold numbers, as (rows, columns), (bands, rows, columns) or "
        f"(rows, columns, bands). It is {array.dtype} of shape {array.shape}.",
    )
    require(not transform.is_degenerate, f"The transform in '{argument}' gives its pixels no area.")
    if array.ndim == 2:
        array = array[None]
    elif array.shape[2] < array.shape[0]:
        array = np.moveaxis(array, 2, 0)
    count, height, width = array.shape
    dtype = STORED_TYPES.get(array.dtype.name, array.dtype.name)
    profile = {"count": count, "height": height, "width": width, "dtype": dtype, "transform": transform}
    try:
        with file.open(driver="GTiff", crs=crs, tiled=True, **profile) as dataset:
            dataset.write(np.ma.getdata(array).astype(dtype, copy=False))
            if np.ma.is_masked(array):
                # A pixel that is masked in only some bands just equals the nodata value there.
                dataset.write_mask(~np.ma.getmaskarray(array).all(axis=0))
    except CRSError as error:
        raise SettingError(f"'{crs}' in '{argument}' is not a CRS. Give a code such as EPSG:25832.") from error
