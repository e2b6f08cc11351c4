"""The ground that a run examined: its blocks' valid pixels, within the area of interest."""

import cv2
import numpy as np
import shapely
from pyproj import CRS

from footprint_cli.core.grid import Grid, reproject
from footprint_cli.core.window import Window
from footprint_cli.pipeline.area import Area
from footprint_cli.raster.masks import bounds_of, trace

CELL = 4
"""Pixels a side of the cells whose outline is traced. A cell counts when all of it is valid."""
SEGMENT = 256
"""Pixels between the vertices of a straight border, which curves in another projection."""


def valid_outline(valid: np.ndarray, window: Window, whole: Window) -> bytes:
    """Where a block has imagery, as WKB in the pixels of the grid, whose window is `whole`. Empty if nowhere."""
    inside = window & whole
    valid = valid[inside.within(window)]
    if valid.all():
        return inside.box.wkb
    cells = cv2.erode(valid.view(np.uint8), np.ones((CELL, CELL), np.uint8), anchor=(0, 0))[::CELL, ::CELL]
    bounds = bounds_of(cells)
    cells = cells[bounds.within(Window(0, 0, *cells.shape))]
    if not cells.size:
        return b""
    traced = bounds.box if cells.all() else shapely.MultiPolygon(list(trace(cells, bounds.left, bounds.top)))
    return (shapely.transform(traced, lambda points: points * CELL + (inside.left, inside.top)) & inside.box).wkb


def examined_area(outlines: list[bytes], grid: Grid, area: Area | None, crs: CRS | None) -> shapely.Geometry:
    """Join the blocks' outlines, on the map."""
    in_pixels = shapely.union_all(shapely.from_wkb(np.array(outlines, object))).simplify(CELL)
    on_map = shapely.make_valid(grid.to_map(np.array([in_pixels.segmentize(SEGMENT)]), crs)[0])
    if area is None or on_map.is_empty:
        return on_map
    outline = grid.cropped(grid.window.grown(SEGMENT)).outline(area.crs)
    step = outline.length / (2 * sum(grid.shape)) * SEGMENT
    near = (area.shape & outline.envelope).segmentize(step)
    return on_map & shapely.make_valid(reproject(np.array([near]), area.crs, crs)[0])
