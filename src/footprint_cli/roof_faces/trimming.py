"""From a crop's faces to its building's."""

import numpy as np
import shapely

from footprint_cli.core.footprints import Footprints

MIN_SHARE_ON_BUILDING = 0.5
MIN_REMNANT = 0.01
"""The smallest face that is kept, as a share of the building's area."""
SNAPPING_ROUNDS = 3
GRID = 0.5
"""Pixels. Snapping to this leaves no hairline that reprojection or rounding could fold."""


def _noded(faces: Footprints, foreign: shapely.Geometry, filler: shapely.Geometry) -> Footprints:
    """The faces, and the filler where they leave room, less what is foreign. Edges that meet are noded as one."""
    layers = np.array([*faces.polygons, filler])
    lines = shapely.boundary([*layers, foreign])
    # A line that was snapped may come close to another vertex.
    for _ in range(SNAPPING_ROUNDS):
        lines = shapely.union_all(shapely.get_parts(lines), grid_size=GRID)
    cells = shapely.get_parts(shapely.polygonize(shapely.get_parts(lines)))
    points = shapely.point_on_surface(cells)
    owners = np.full(len(cells), len(layers))
    np.minimum.at(owners, *shapely.STRtree(layers).query(points, "within"))
    owners[shapely.within(points, foreign)] = len(layers)
    parts, source = shapely.get_parts(
        [shapely.union_all(cells[owners == n]) for n in range(len(layers))], return_index=True
    )
    return Footprints(parts, {"score": np.append(faces.columns["score"], np.nan)[source]})


def _grown(area: shapely.Geometry, distance: float) -> shapely.Geometry:
    """Buffer with mitred corners, and repair the result, which GEOS now and then makes invalid."""
    return shapely.make_valid(area.buffer(distance, join_style="mitre"), method="structure", keep_collapsed=False)


def own_faces(faces: Footprints, building: shapely.Polygon, neighbours: np.ndarray, narrowest: float) -> Footprints:
    """The faces that belong to a building. They stop at its neighbours, and elsewhere may overhang, as roofs do.

    What they leave of the building is a face too, without a score, where it is at least `narrowest` wide.
    """
    foreign = shapely.union_all([shapely.Polygon(), *neighbours]).buffer(0) - building
    shared, free = shapely.area(
        [shapely.intersection(faces.polygons, building), shapely.difference(faces.polygons, foreign)]
    )
    faces = faces[(shared > 0) & (shared >= MIN_SHARE_ON_BUILDING * free)]
    if not len(faces):
        return Footprints(np.array([building]), {"score": np.array([np.nan])})
    core = _grown(building - shapely.union_all(faces.polygons), -narrowest / 2)
    filler = (_grown(core, 0.6 * narrowest) & building).buffer(0)
    found = _noded(faces, foreign, filler)
    is_scrap = np.isnan(found.columns["score"]) & shapely.disjoint(found.polygons, core)
    return found[~is_scrap & (shapely.area(found.polygons) > MIN_REMNANT * building.area)]
