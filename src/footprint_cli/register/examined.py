"""Which buildings lie where the survey looked."""

import numpy as np
import shapely

from footprint_cli.core.footprints import Footprints
from footprint_cli.evaluation.alignment.differences import Pieces
from footprint_cli.evaluation.geometry import components, shifted
from footprint_cli.evaluation.layer import clipped
from footprint_cli.pipeline.area import NUDGE

MIN_EXAMINED_SHARE = 0.98
TOUCHING = 1.0
BORDER = 0.3


def within(polygons: np.ndarray, shifts: np.ndarray, area: shapely.Geometry | None) -> np.ndarray:
    """Whether nearly all of each polygon lies in an area, once it is shifted."""
    if area is None:
        return np.ones(len(polygons), bool)
    shapely.prepare(area)
    inside = shapely.covers(area, shapely.box(*(shapely.bounds(polygons) + np.tile(shifts, 2)).T))
    doubtful = shifted(polygons[~inside], shifts[~inside])
    parts = clipped(Footprints(doubtful, {"index": np.arange(len(doubtful))}), area)
    covered = np.bincount(parts.columns["index"], shapely.area(parts.polygons), len(doubtful))
    inside[~inside] = covered >= MIN_EXAMINED_SHARE * shapely.area(doubtful)
    return inside


def on_border(polygons: np.ndarray, area: shapely.Geometry | None) -> np.ndarray:
    """Whether each polygon reaches the edge of an area, or lies beyond it."""
    if area is None:
        return np.zeros(len(polygons), bool)
    shapely.prepare(area)
    return ~shapely.covers(area, shapely.buffer(polygons, BORDER, quad_segs=1))


def belonging(polygons: np.ndarray, area: shapely.Geometry | None) -> np.ndarray:
    """Whether a point inside each polygon lies in an area of interest, so that neighbouring jobs share no building."""
    if area is None:
        return np.ones(len(polygons), bool)
    return shapely.contains_xy(area, *(shapely.get_coordinates(shapely.point_on_surface(polygons)) + NUDGE).T)


def joined_to_unexamined(removed: Pieces, is_examined: np.ndarray) -> np.ndarray:
    """Whether each piece belongs to a missing row of buildings that runs out of the examined ground.

    One roof may span the whole row, and `infer --aoi` gives such a roof to only one of the areas that it lies in.
    """
    if is_examined[removed.source].all():
        return np.zeros(len(removed), bool)
    rows = components(len(removed), *shapely.STRtree(removed.polygons).query(removed.polygons, "dwithin", TOUCHING))
    return np.isin(rows, rows[~is_examined[removed.source]])
