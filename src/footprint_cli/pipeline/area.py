"""An area of interest. A building belongs to it when a point inside the building does, and is always whole."""

from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np
import shapely
from affine import Affine
from pyproj import CRS
from rasterio import features

from footprint_cli.core.grid import Grid, describe_bounds
from footprint_cli.core.settings import AreaSettings
from footprint_cli.errors import FootprintError, require
from footprint_cli.raster.services.focus import Focus
from footprint_cli.vector.read import read_area

REACH = 32
"""Pixels beyond the area from which a group could still reach into it."""
NUDGE = (0.00731, 0.00417)
"""Moves a point off a border that two areas share, so that exactly one of them has it."""

SERVICE_MARGIN = 2000
"""Metres of a tile service that are open around the area, to be read only if a building reaches into them."""
MAX_BUFFERED_VERTICES = 2000
"""Buffering a jagged border takes memory that grows far faster than its vertices. A longer one is drawn on cells."""
MAX_CELLS_A_SIDE = 1024


@dataclass(frozen=True)
class Area:
    shape: shapely.Geometry
    crs: CRS | None
    grid: Grid
    surroundings: shapely.Geometry
    """The area and its reach, in the grid's pixels."""

    def is_near(self, points: np.ndarray) -> bool:
        """Whether any of (N, 2) points in the grid's pixels lies in the surroundings."""
        # intersects_xy would prepare the shape in place, and a prepared shape crashes when threads share it.
        return bool(len(shapely.STRtree(shapely.points(points)).query(self.surroundings, "intersects")))

    def holds(self, polygons: np.ndarray) -> np.ndarray:
        """The indices of the polygons, in the grid's pixels, that belong to the area. Its own CRS decides."""
        points = shapely.transform(shapely.point_on_surface(polygons), lambda points: points + NUDGE)
        return shapely.STRtree(self.grid.to_map(points, self.crs)).query(self.shape, "contains")


def read_area_of_interest(settings: AreaSettings, image_crs: CRS | None) -> tuple[shapely.Geometry, CRS | None] | None:
    """The shape that the options give, if any, and its CRS. Bounds and a bare geometry are in the image's CRS."""
    aoi, bounds = settings.aoi, settings.bounds
    if bounds:
        require(bounds[0] < bounds[2] and bounds[1] < bounds[3], "The bounds must be west, south, east and north.")
        return shapely.box(*bounds), image_crs
    if not aoi:
        return None
    polygons, crs = read_area(aoi, image_crs)
    if not len(polygons) or bool(crs) != bool(image_crs):
        raise FootprintError(f"{aoi} must hold polygons, and have a CRS if and only if the image has one.")
    return shapely.union_all(polygons), crs


def focus_on(settings: AreaSettings, margin: float = SERVICE_MARGIN) -> Focus:
    """What to open of a tile service."""
    return Focus(partial(read_area_of_interest, settings), "--aoi or --bounds", margin)


def area_of_interest(settings: AreaSettings, grid: Grid, image_crs: CRS | None) -> Area | None:
    if not (given := read_area_of_interest(settings, image_crs)):
        return None
    shape, crs = given
    near = shape & grid.cropped(grid.window.grown(REACH)).outline(crs).envelope
    step = grid.outline(crs).length / (2 * sum(grid.shape)) * 256
    surroundings = shapely.make_valid(grid.to_pixels(np.array([near.segmentize(step)]), crs)[0])
    if not surroundings.intersects(grid.window.box):
        wanted, imaged = describe_bounds(shape), describe_bounds(grid.outline(crs))
        raise FootprintError(f"The area of interest ({wanted}) does not meet the imagery ({imaged}).")
    if shapely.get_num_coordinates(surroundings) > MAX_BUFFERED_VERTICES:
        return Area(shape, crs, grid, _cells_around(surroundings))
    return Area(shape, crs, grid, surroundings.buffer(REACH, quad_segs=2))


def _cells_around(shape: shapely.Geometry) -> shapely.Geometry:
    """Square cells that cover a shape and everything within REACH of it."""
    low, high = np.reshape(shape.bounds, (2, 2))
    side = max(REACH, (high - low).max() / MAX_CELLS_A_SIDE)
    to_pixels = Affine.translation(*(low - 2 * side)) @ Affine.scale(side)
    columns, rows = ((high - low) // side).astype(int) + 5
    cells = features.rasterize([shape], (rows, columns), transform=to_pixels, all_touched=True, dtype="uint8")
    cells = cv2.dilate(cells, np.ones((3, 3), np.uint8))
    outlines = features.shapes(cells, cells > 0, transform=to_pixels)
    return shapely.MultiPolygon([shapely.geometry.shape(outline) for outline, _ in outlines])
