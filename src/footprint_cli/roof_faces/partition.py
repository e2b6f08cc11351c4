"""From planes and lines to faces: the lines cut the outline into cells, and each cell takes a plane."""

from typing import NamedTuple

import numpy as np
import shapely
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from footprint_cli.roof_faces.planes import MIN_AREA, NO_PLANE, Segmentation, heights_at
from footprint_cli.util.jit import kernel

MILLIMETRE = 0.001
"""Every vertex lies on this grid."""
WORST_ERROR = 1.0
"""Metres. A point that lies further from a plane costs no more. Costs are cubic metres of error."""
RIDGE_COST, STEP_COST = 0.02, 0.15
"""What a metre of any border costs, and what it adds if it is a step of FULL_STEP metres or more."""
FULL_STEP = 0.3
FORBIDDEN = 1e6
HEADROOM = 1.5
"""Metres by which a face may rise above the highest point."""
MERGING_ROUNDS = 5
PATCH_RADIUS = 0.04


class Partition(NamedTuple):
    faces: np.ndarray
    """Polygons that cover the outline, and share their edges vertex for vertex."""
    planes: np.ndarray
    """(F, 3): one for each face."""


def _cells(lines: np.ndarray, outline: shapely.Polygon) -> tuple[np.ndarray, np.ndarray]:
    """The pieces that noded lines cut the outline into, and a position in each."""
    cells = shapely.get_parts(shapely.polygonize(lines))
    inner = shapely.get_coordinates(shapely.point_on_surface(cells))
    inside = shapely.contains_xy(outline, *inner.T)
    return cells[inside], inner[inside]


def _noded(lines: np.ndarray) -> np.ndarray:
    return np.array([shapely.union_all(lines, grid_size=MILLIMETRE)])


def _sides(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The (S, 2, 2) ends of every cell's sides, each one's cell, and the cell beyond it or -1."""
    rings, cell_of_ring = shapely.get_rings(cells, return_index=True)
    corners, ring = shapely.get_coordinates(rings, return_index=True)
    starts = np.flatnonzero(ring[:-1] == ring[1:])
    ends = np.stack([corners[starts], corners[starts + 1]], axis=1)
    own = cell_of_ring[ring[starts]]
    middles = np.rint(ends.sum(axis=1) / MILLIMETRE) @ [1, 1j]
    order = np.argsort(middles)
    twins = np.flatnonzero(np.diff(middles[order]) == 0)
    beyond = np.full(len(own), -1)
    beyond[order[twins]], beyond[order[twins + 1]] = own[order[twins + 1]], own[order[twins]]
    return ends, own, beyond


def _dissolved(cells: np.ndarray, planes: np.ndarray, outline: shapely.Polygon) -> Partition:
    """Join the neighbouring cells that have one plane, and drop the vertices that this leaves on straight edges."""
    ends, own, beyond = _sides(cells)
    is_border = (beyond < 0) | ((own < beyond) & (planes[own] != planes[beyond]).any(axis=1))
    borders = shapely.line_merge(shapely.multilinestrings(shapely.linestrings(ends[is_border])))
    faces, inner = _cells(np.array([shapely.simplify(borders, 2 * MILLIMETRE)]), outline)
    return Partition(faces, planes[_holders(cells, inner)])


def _holders(polygons: np.ndarray, positions: np.ndarray) -> np.ndarray:
    return shapely.STRtree(polygons).nearest(shapely.points(positions))


def face_of_points(faces: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The face that each point lies over. One that rounding has left outside them all gets the first."""
    # An STRtree needs an object for each point, and making those holds Python's lock.
    order = np.argsort(points[:, 0])
    x, y = points[order, :2].T
    left, _, right, _ = shapely.bounds(faces).T
    spans = zip(x.searchsorted(left).tolist(), x.searchsorted(right, "right").tolist(), strict=True)
    found = np.zeros(len(points), int)
    for face, (first, last) in enumerate(spans):
        held = shapely.intersects_xy(faces[face], x[first:last], y[first:last])
        found[order[first:last][held]] = face
    return found


@kernel
def _settle(
    labels: np.ndarray, costs: np.ndarray, planes: np.ndarray, ends: np.ndarray, firsts: np.ndarray, beyond: np.ndarray
) -> None:
    """Give each region a neighbour's plane while that lowers its cost, borders included (iterated conditional modes).

    A region's sides are those from `firsts[region]` up to the next region's.
    """
    changed = True
    while changed:
        changed = False
        for region in range(len(labels)):
            first, last = firsts[region], firsts[region + 1]
            current, lowest = labels[region], np.inf
            for choice in range(first - 1, last):
                label = labels[beyond[choice]] if choice >= first else current
                cost = costs[region, label]
                for side in range(first, last):
                    own, other = planes[label], planes[labels[beyond[side]]]
                    if labels[beyond[side]] != label:
                        a, b, c = own[0] - other[0], own[1] - other[1], own[2] - other[2]
                        x, y, to_x, to_y = ends[side, 0, 0], ends[side, 0, 1], ends[side, 1, 0], ends[side, 1, 1]
                        step = (abs(a * x + b * y + c) + abs(a * to_x + b * to_y + c)) / 2
                        cost += np.hypot(to_x - x, to_y - y) * (RIDGE_COST + STEP_COST * min(step / FULL_STEP, 1.0))
                if cost < lowest - 1e-6:
                    labels[region], lowest = label, cost
            changed |= labels[region] != current


def _costs(found: Segmentation, cells: np.ndarray, inner: np.ndarray, floor: float) -> np.ndarray:
    """(cells, planes): how badly each plane fits each cell's points."""
    points, planes = found.points, found.planes
    holder = face_of_points(cells, points)
    costs = np.empty((len(cells), len(planes)))
    corners, cell = shapely.get_coordinates(cells, return_index=True)
    for number, plane in enumerate(planes[:, None]):
        errors = abs(heights_at(plane, points)[:, 0] - points[:, 2]).clip(max=WORST_ERROR)
        costs[:, number] = np.bincount(holder, errors, len(cells)) * found.spacing**2
        reached = heights_at(plane, corners)[:, 0]
        costs[cell[(reached < floor) | (reached > points[:, 2].max() + HEADROOM)], number] += FORBIDDEN
    # A cell without points starts from the plane of the nearest point that has one.
    on_plane = found.labels != NO_PLANE
    nearest = KDTree(points[on_plane, :2]).query(inner)[1]
    costs[np.arange(len(cells)), found.labels[on_plane][nearest]] -= 0.01 * shapely.area(cells)
    return costs


def _labelled(cells: np.ndarray, costs: np.ndarray, planes: np.ndarray) -> np.ndarray:
    """Each cell's plane. After the cells, whole faces move, and those that are too small must."""
    ends, own, beyond = _sides(cells)
    ends, own, beyond = (part[beyond >= 0] for part in (ends, own, beyond))
    areas = shapely.area(cells)
    labels = costs.argmin(axis=1)
    _settle(labels, costs, planes, ends, own.searchsorted(np.arange(len(cells) + 1)), beyond)
    for _ in range(MERGING_ROUNDS):
        joins = labels[own] == labels[beyond]
        graph = coo_array((np.ones(joins.sum()), (own[joins], beyond[joins])), (len(cells),) * 2)
        count, faces = connected_components(graph)
        faces = faces.astype(int)
        face_labels = np.zeros(count, int)
        face_labels[faces] = labels
        face_costs = np.zeros((count, len(planes)))
        np.add.at(face_costs, faces, costs)
        small = np.flatnonzero(np.bincount(faces, areas) < MIN_AREA)
        face_costs[small, face_labels[small]] += FORBIDDEN / 2
        sides = np.flatnonzero(~joins)
        sides = sides[np.argsort(faces[own[sides]])]
        firsts = faces[own[sides]].searchsorted(np.arange(count + 1))
        _settle(face_labels, face_costs, planes, ends[sides], firsts, faces[beyond[sides]])
        if (face_labels[faces] == labels).all():
            break
        labels = face_labels[faces]
    return labels


def partition(found: Segmentation, outline: shapely.Polygon, lines: np.ndarray, floor: float) -> Partition:
    """Split an outline into faces along some of the lines. Where it can, no face reaches below `floor`."""
    cells, inner = _cells(_noded(np.append(lines, outline.boundary)), outline)
    labels = _labelled(cells, _costs(found, cells, inner, floor), found.planes)
    return _dissolved(cells, found.planes[labels], outline)


def with_patches(roof: Partition, outline: shapely.Polygon, positions: np.ndarray) -> Partition:
    """Give a few centimetres around each position to one face, so that no more than three meet at a vertex there."""
    patches = shapely.buffer(shapely.points(positions), PATCH_RADIUS, quad_segs=1)
    cells, inner = _cells(_noded(shapely.boundary(np.append(roof.faces, patches))), outline)
    cell, patch = shapely.STRtree(patches).query(shapely.points(inner), "within")
    inner[cell] = positions[patch]
    return _dissolved(cells, roof.planes[_holders(roof.faces, inner)], outline)
