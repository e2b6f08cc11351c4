"""The ground that a run examined: its blocks' valid pixels, within the area of interest."""

import numpy as np
import shapely
from pyproj import CRS

from footprint_cli.core.grid import Grid, reproject
from footprint_cli.core.window import Window
from footprint_cli.pipeline.area import Area
from footprint_cli.raster.masks import trace

CELL = 4
"""Pixels a side of the cells whose outline is traced. A cell counts when all of it is valid."""
SEGMENT = 256
"""Pixels between the vertices of a straight border, which curves in another projection."""


def valid_outline(valid: np.ndarray, window: Window, whole: Window) -> bytes:
    """Where a block has imagery, as WKB in the pixels of the grid, whose window is `whole`."""
    inside = window & whole
    valid, extent = valid[inside.within(window)], shapely.box(inside.left, inside.top, inside.right, inside.bottom)
    if valid.all():
        return extent.wkb
    padded = np.pad(valid, [(0, -side % CELL) for side in valid.shape], mode="edge")
    cells = np.asarray(padded.reshape(len(padded) // CELL, CELL, -1, CELL).all(axis=(1, 3)))
    traced = shapely.MultiPolygon(list(trace(cells)))
    return (shapely.transform(traced, lambda points: points * CELL + (inside.left, inside.top)) & extent).wkb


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
