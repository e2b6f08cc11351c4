"""Masks as polygons that follow their pixels, read window by window."""

from collections.abc import Callable, Iterator

import cv2
import numpy as np
import rasterio.features
import shapely
from affine import Affine
from rasterio.enums import MaskFlags

from footprint_cli.core.window import Window
from footprint_cli.errors import FootprintError
from footprint_cli.raster.file import Raster

STAIRCASE = 1.3
"""Simplifying by this many pixels leaves a traced wall with its true direction."""
SCAN_SIDE = 2048
MAX_CLASSES = 8
GRADED_SHARE = 0.3
"""In probabilities, more than this share of the runs of one value along a row are a single pixel."""


def bounds_of(mask: np.ndarray) -> Window:
    """The smallest window that holds a mask's pixels."""
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    return Window(top, left, top + height, left + width)


def trace(mask: np.ndarray, left: int = 0, top: int = 0) -> np.ndarray:
    """The polygons of a mask's regions, along its pixels' edges. `left` and `top` are the mask's position."""
    mask = np.ascontiguousarray(mask, np.uint8)
    traced = rasterio.features.shapes(mask, mask > 0, transform=Affine.translation(left, top))
    return np.array([shapely.geometry.shape(shape) for shape, _ in traced], dtype=object)


def trace_windows(whole: Window, read: Callable[[Window], np.ndarray]) -> np.ndarray:
    """Trace a mask of any size window by window, and join the polygons across the seams."""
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


def _scan(raster: Raster, band: int) -> Iterator[np.ndarray]:
    """Yield a band's values window by window, with 0 for nodata."""
    for window in raster.grid.window.split(SCAN_SIDE, SCAN_SIDE):
        values, valid = raster.read_bands((band,), window)
        yield np.where(valid, values[0], 0)


def _nonzero_range(raster: Raster, band: int) -> tuple[float, float]:
    lowest = np.inf
    highest = 0.0
    for values in _scan(raster, band):
        if len(nonzero := values[values != 0]):
            lowest = min(lowest, float(nonzero.min()))
            highest = max(highest, float(nonzero.max()))
    return lowest, highest


def _holds_ids(raster: Raster, band: int) -> bool:
    """Whether each building is flat and has a value of its own. Probabilities are graded, and classes repeat."""
    runs = single = on_background = regions = 0
    distinct: set[float] = set()
    for values in _scan(raster, band):
        padded = np.pad(values, ((0, 0), (1, 1)))
        changes = padded[:, 1:] != padded[:, :-1]
        starts = changes[:, :-1] & (values != 0)
        runs += int(starts.sum())
        single += int((starts & changes[:, 1:]).sum())
        on_background += int(np.diff(values == 0).sum())
        if len(distinct) <= MAX_CLASSES:
            own = np.unique(values[starts])[: MAX_CLASSES + 1].tolist()
            distinct.update(own)
            regions += sum(cv2.connectedComponents((values == value).view(np.uint8))[0] - 1 for value in own)
    are_classes = len(distinct) <= MAX_CLASSES and regions > 3 * len(distinct)
    return single <= GRADED_SHARE * runs and on_background >= runs / 10 and not are_classes


def full_value(raster: Raster, band: int = 1, remedy: str = "") -> float:
    """The one rule for masks: the value of a certain building. A pixel above half of it is a building.

    The remedy is for a raster that could mean several things.
    """
    lowest, highest = _nonzero_range(raster, band)
    if lowest < -0.01:
        raise FootprintError(
            f"{raster.path} has negative values, so it holds no mask or probabilities. "
            "Declare them as nodata, or apply a sigmoid to logits."
        )
    if raster.dataset.driver == "JPEG":
        return 255.0
    if highest <= 1.01:
        return 1.0
    if lowest == highest or _holds_ids(raster, band):
        return lowest
    for full in (255.0, 65535.0):
        if 0.78 * full < highest <= full:
            return full
    raise FootprintError(
        f"{raster.path} has values up to {highest:g}, which may be classes or probabilities on some scale. "
        + (remedy or "Save it with 0 for the background and one value for buildings.")
    )


def building_pixels(raster: Raster) -> Callable[[Window], np.ndarray]:
    """A reader of a mask raster's windows as booleans."""
    threshold = full_value(raster) / 2

    def read(window: Window) -> np.ndarray:
        values, valid = raster.read_bands((1,), window)
        return (values[0] > threshold) & valid

    return read
