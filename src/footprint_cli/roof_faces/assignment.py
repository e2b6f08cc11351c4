"""From the scores of pairs of vertices to the faces of a roof."""

import numpy as np
import shapely
from scipy.optimize import linear_sum_assignment
from scipy.sparse.csgraph import connected_components

from footprint_cli.core.footprints import Footprints

MIN_SCORE = -7.0
SAME_VERTEX = 1.5
MAX_SLOTS = 320
TURN_COST = 1e-3
"""The cost of a radian of turning. It only settles which way a face goes on at a vertex that several share."""


def _successors(points: np.ndarray, start: np.ndarray, end: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Each slot's successor, by the Hungarian method. A slot is a directed edge, and an unused one follows itself."""
    direction = (points[end] - points[start]) @ [1, 1j]
    corner = np.angle(-direction[:, None] * direction.conj()) % (2 * np.pi)
    goes_on = (end[:, None] == start) & (start[:, None] != end)
    cost = np.where(goes_on, TURN_COST * corner - scores[:, None], np.inf)
    np.fill_diagonal(cost, 0)
    return linear_sum_assignment(cost)[1]


def _cycles(successors: np.ndarray) -> list[list[int]]:
    cycles = []
    waiting = set(np.flatnonzero(successors != np.arange(len(successors))).tolist())
    while waiting:
        cycle = [min(waiting)]
        while (slot := int(successors[cycle[-1]])) != cycle[0]:
            cycle.append(slot)
        cycles.append(cycle)
        waiting -= set(cycle)
    return cycles


def _merged(points: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Merge vertices that all but coincide. Faces that each took a different one would leave a crack between them."""
    count, groups = connected_components(np.linalg.norm(points[:, None] - points, axis=2) < SAME_VERTEX)
    best = np.full((count, count), -np.inf)
    np.maximum.at(best, (groups[:, None], groups), scores)
    np.fill_diagonal(best, -np.inf)
    return points[np.unique(groups, return_index=True)[1]], best


def faces_of(points: np.ndarray, scores: np.ndarray) -> Footprints:
    """(V, 2) points and (V, V) logits to valid faces that share their edges, each with a `score`."""
    points, scores = _merged(points, scores)
    best = np.argsort(-scores, axis=None)[:MAX_SLOTS]
    start, end = np.unravel_index(best[scores.flat[best] > MIN_SCORE], scores.shape)
    while True:
        successors = _successors(points, start, end, scores[start, end])
        used = np.flatnonzero(successors != np.arange(len(successors)))
        lines = shapely.linestrings(points[np.column_stack([start, end])[used]])
        if not len(crossing := shapely.STRtree(lines).query(lines, "crosses")[0]):
            break
        # Slots are in order of their scores, so this drops the weakest side that crosses another.
        start, end = (np.delete(ends, used[crossing.max()]) for ends in (start, end))
    cells = shapely.get_parts(shapely.polygonize(shapely.get_parts(shapely.union_all(lines))))
    inside = shapely.point_on_surface(cells)
    windings = np.zeros(len(cells))
    confidence = np.zeros(len(cells))
    for cycle in _cycles(successors):
        ring = shapely.Polygon(points[start[cycle]])
        held = shapely.contains_xy(ring, *shapely.get_coordinates(inside).T)
        windings[held] += 1 if ring.exterior.is_ccw else -1
        confidence[held] = np.maximum(confidence[held], np.mean(1 / (1 + np.exp(-scores[start, end][cycle]))))
    return Footprints(cells, {"score": confidence})[windings > 0]
