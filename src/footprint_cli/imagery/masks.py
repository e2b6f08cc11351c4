"""Masks as polygons that follow their pixels, read window by window."""

from collections.abc import Callable

import numpy as np
import rasterio.features
import shapely
from affine import Affine
from rasterio.enums import MaskFlags

from footprint_cli.errors import FootprintError
from footprint_cli.imagery.raster import Raster
from footprint_cli.window import Window

STAIRCASE = 1.3
"""Simplifying by this many pixels leaves a traced wall with its true direction."""
SCAN_SIDE = 2048


def trace(mask: np.ndarray, left: int = 0, top: int = 0) -> np.ndarray:
    mask = np.ascontiguousarray(mask, np.uint8)
    traced = rasterio.features.shapes(mask, mask > 0, transform=Affine.translation(left, top))
    return np.array([shapely.geometry.shape(shape) for shape, _ in traced], dtype=object)


def trace_windows(whole: Window, read: Callable[[Window], np.ndarray]) -> np.ndarray:
    inner, on_seams = [], []
    for window in whole.split(SCAN_SIDE, SCAN_SIDE):
        polygons = trace(read(window), window.left, window.top)
        touches = (
            shapely.bounds(polygons).reshape(-1, 4) == (window.left, window.top, window.right, window.bottom)
        ).any(axis=1)
        inner.append(polygons[~touches])
        on_seams.append(polygons[touches])
    joined = shapely.get_parts(shapely.disjoint_subset_union_all(np.concatenate(on_seams)))
    return np.concatenate([*inner, joined[~shapely.is_empty(joined)]])


def valid_area(raster: Raster) -> shapely.Geometry:
    """Where a mask has data, in its pixel coordinates. Masks often declare their background as nodata."""
    if raster.dataset.nodata == 0 or MaskFlags.all_valid in raster.dataset.mask_flag_enums[0]:
        return shapely.box(0, 0, *raster.grid.shape[::-1]).segmentize(SCAN_SIDE)
    return shapely.MultiPolygon(
        list(trace_windows(raster.grid.window, lambda window: raster.read_bands((1,), window)[1]))
    )


def mask_threshold(raster: Raster, band: int = 1) -> float:
    """The value above which a mask's pixel is a building. A JPEG's noise needs the middle of the range."""
    if raster.dataset.driver == "JPEG":
        return 127
    lowest, highest = nonzero_range(raster, band)
    if lowest < 0:
        raise FootprintError(f"{raster.path} has negative values, so it is no mask. Declare them as nodata.")
    return highest / 2 if raster.dataset.dtypes[band - 1].startswith("float") or highest == 255 else 0


def nonzero_range(raster: Raster, band: int) -> tuple[float, float]:
    lowest, highest = np.inf, 0.0
    for window in raster.grid.window.split(SCAN_SIDE, SCAN_SIDE):
        values, valid = raster.read_bands((band,), window)
        if len(nonzero := values[0][valid & (values[0] != 0)]):
            lowest, highest = min(lowest, float(nonzero.min())), max(highest, float(nonzero.max()))
    return lowest, highest


def building_pixels(raster: Raster) -> Callable[[Window], np.ndarray]:
    """A reader of a mask raster's windows as booleans."""
    threshold = mask_threshold(raster)

    def read(window: Window) -> np.ndarray:
        values, valid = raster.read_bands((1,), window)
        return (values[0] > threshold) & valid

    return read
