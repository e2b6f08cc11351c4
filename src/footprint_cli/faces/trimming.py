"""Which of a crop's faces belong to its building."""

import numpy as np
import shapely

from footprint_cli.footprints import Footprints

MIN_SHARE_ON_BUILDING = 0.5
MIN_REMNANT = 0.01
"""Of the building's area."""


def _without(faces: Footprints, foreign: shapely.Geometry) -> Footprints:
    """All the lines are noded together, so that faces which shared an edge still do."""
    lines = shapely.union_all(shapely.boundary([*faces.polygons, foreign]))
    cells = shapely.get_parts(shapely.polygonize(shapely.get_parts(lines)))
    points = shapely.point_on_surface(cells)
    free = ~shapely.within(points, foreign)
    cell, face = shapely.STRtree(faces.polygons).query(points[free], "within")
    whole = [shapely.coverage_union_all(cells[free][cell[face == number]]) for number in range(len(faces))]
    parts, source = shapely.get_parts(whole, return_index=True)
    return Footprints(parts, faces[source].columns)


def own_faces(faces: Footprints, building: shapely.Polygon, neighbours: np.ndarray) -> Footprints:
    """They stop at the neighbours, as in a terrace. Elsewhere they may overhang, as roofs do."""
    if len(faces) and len(neighbours):
        foreign = shapely.union_all(neighbours) - building
        if shapely.intersects(faces.polygons, foreign).any():
            faces = _without(faces, foreign)
            faces = faces[shapely.area(faces.polygons) > MIN_REMNANT * building.area]
    shared = shapely.area(shapely.intersection(faces.polygons, building))
    return faces[shared >= MIN_SHARE_ON_BUILDING * shapely.area(faces.polygons)]
