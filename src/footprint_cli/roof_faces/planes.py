"""The planes in a roof's points. A plane is (a, b, c) of z = ax + by + c, in metres."""

import math
from typing import NamedTuple

import numpy as np
import shapely
from scipy.spatial import KDTree

from footprint_cli.util.jit import helper, kernel

FINEST_SPACING = 0.25
MAX_POINTS = 200_000
NEIGHBOURS = 10
MIN_TOLERANCE, MAX_TOLERANCE = 0.12, 0.35
MIN_POINTS = 8
MIN_AREA = 1.0
MAX_PLANES = 400
STEEPEST = math.tan(math.radians(72))
"""What is steeper is a wall."""
ALIGNED = math.cos(math.radians(25))
REDUNDANT_SHARE = 0.8
NO_PLANE = -1


class Segmentation(NamedTuple):
    points: np.ndarray
    """(N, 3), thinned."""
    labels: np.ndarray
    """Each point's plane, or NO_PLANE."""
    planes: np.ndarray
    spacing: float
    """The metres between neighbouring points."""
    tolerance: float
    """How far from its plane a point may lie. It follows the noise."""


def heights_at(planes: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """(N, P): the heights of P planes at N positions."""
    return positions[:, :2] @ planes[:, :2].T + planes[:, 2]


def _thinned(points: np.ndarray, area: float) -> np.ndarray:
    """The point of median height in each small cell. Among denser points, noise hides the local slope."""
    cells = np.floor(points[:, :2] / max(FINEST_SPACING, math.sqrt(area / MAX_POINTS))) @ [1, 2**26]
    order = np.lexsort((points[:, 2], cells))
    _, starts, counts = np.unique(cells[order], return_index=True, return_counts=True)
    return points[order[starts + counts // 2]]


@helper
def _add(sums: np.ndarray, point: np.ndarray) -> None:
    x, y, z = point[0], point[1], point[2]
    for index, term in enumerate((1.0, x, y, z, x * x, x * y, y * y, x * z, y * z, z * z)):
        sums[index] += term


@helper
def _fit(sums: np.ndarray, fit: np.ndarray) -> None:
    """Least squares. `fit` gets the plane, the points' RMS distance from it, and their spread across their length."""
    count = sums[0]
    x, y, z = sums[1] / count, sums[2] / count, sums[3] / count
    xx, xy, yy = sums[4] / count - x * x + 1e-6, sums[5] / count - x * y, sums[6] / count - y * y + 1e-6
    xz, yz, zz = sums[7] / count - x * z, sums[8] / count - y * z, sums[9] / count - z * z
    determinant = xx * yy - xy * xy
    a, b = (xz * yy - yz * xy) / determinant, (yz * xx - xz * xy) / determinant
    fit[0], fit[1], fit[2] = a, b, z - a * x - b * y
    fit[3] = math.sqrt(abs(zz - a * xz - b * yz) / (1 + a * a + b * b))
    fit[4] = math.sqrt(determinant / (xx + yy))


@helper
def _distance(plane: np.ndarray, point: np.ndarray) -> float:
    rise = plane[0] * point[0] + plane[1] * point[1] + plane[2] - point[2]
    return abs(rise) / math.sqrt(1 + plane[0] * plane[0] + plane[1] * plane[1])


@helper
def _cosine(first: np.ndarray, second: np.ndarray) -> float:
    """The cosine of the angle between two planes."""
    lengths = (1 + first[0] * first[0] + first[1] * first[1]) * (1 + second[0] * second[0] + second[1] * second[1])
    return (1 + first[0] * second[0] + first[1] * second[1]) / math.sqrt(lengths)


@kernel
def _fit_groups(points: np.ndarray, members: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    """(count, 5) fits, where the point `members[i]` belongs to `groups[i]`."""
    sums, fits = np.zeros((count, 10)), np.zeros((count, 5))
    for index in range(len(members)):
        _add(sums[groups[index]], points[members[index]])
    for group in range(count):
        _fit(sums[group], fits[group])
    return fits


@kernel
def _grow(
    points: np.ndarray,
    neighbours: np.ndarray,
    local: np.ndarray,
    seeds: np.ndarray,
    tolerance: float,
    labels: np.ndarray,
) -> None:
    """Label regions, each grown from a seed over the neighbours that lie on its plane and slope as it does."""
    queue = np.empty_like(labels)
    work = np.zeros((2, 10))
    sums, plane = work[0], work[1]
    for seed in seeds:
        if labels[seed] != NO_PLANE:
            continue
        sums[:] = 0
        queue[0] = labels[seed] = seed
        size, done = 1, 0
        while done < size:
            _add(sums, points[queue[done]])
            if done >= NEIGHBOURS:
                _fit(sums, plane)
            current = plane if done >= NEIGHBOURS else local[seed]
            for near in neighbours[queue[done]]:
                is_free = labels[near] == NO_PLANE
                if is_free and _distance(current, points[near]) < tolerance and _cosine(current, local[near]) > ALIGNED:
                    labels[near], queue[size] = seed, near
                    size += 1
            done += 1
        if size < MIN_POINTS // 2:
            for index in range(size):
                labels[queue[index]] = NO_PLANE


@kernel
def _reassign(
    points: np.ndarray, neighbours: np.ndarray, labels: np.ndarray, planes: np.ndarray, tolerance: float
) -> np.ndarray:
    """Give each point the nearest of its neighbours' planes, if that is within the tolerance."""
    chosen = np.empty_like(labels)
    for point in range(len(points)):
        chosen[point], best = NO_PLANE, tolerance
        for near in neighbours[point]:
            distance = _distance(planes[labels[near]], points[point]) if labels[near] != NO_PLANE else np.inf
            if distance < best:
                chosen[point], best = labels[near], distance
    return chosen


def _refitted(found: Segmentation, fewest: float) -> Segmentation:
    """Fit each region's plane, and drop the regions that are too small, too narrow or too steep for a roof."""
    members = np.flatnonzero(found.labels != NO_PLANE)
    _, groups, sizes = np.unique(found.labels[members], return_inverse=True, return_counts=True)
    fits = _fit_groups(found.points, members, groups, len(sizes))
    is_roof = (sizes >= fewest) & (np.hypot(*fits[:, :2].T) < STEEPEST) & (fits[:, 4] > 0.4 * found.spacing)
    kept = np.flatnonzero(is_roof)
    kept = kept[np.argsort(-sizes[kept], kind="stable")[:MAX_PLANES]]
    numbers = np.full(len(sizes), NO_PLANE)
    numbers[kept] = np.arange(len(kept))
    labels = np.full(len(found.labels), NO_PLANE)
    labels[members] = numbers[groups]
    return found._replace(labels=labels, planes=fits[kept, :3])


def _hand_over_redundant(found: Segmentation, neighbours: np.ndarray) -> None:
    """Give a region's points to the planes beside it if they explain it, as they do a rounded ridge or a split face."""
    labels = found.labels
    for label in reversed(range(len(found.planes))):
        members = np.flatnonzero(labels == label)
        beside = np.unique(labels[neighbours[members]])
        if len(beside := beside[(beside != label) & (beside != NO_PLANE)]):
            planes, points = found.planes[beside], found.points[members]
            distances = abs(heights_at(planes, points) - points[:, 2:]) / np.sqrt(1 + (planes[:, :2] ** 2).sum(axis=1))
            is_explained = distances.min(axis=1) < found.tolerance
            if is_explained.mean() > REDUNDANT_SHARE:
                labels[members] = np.where(is_explained, beside[distances.argmin(axis=1)], NO_PLANE)


def _robust_inliers(points: np.ndarray) -> np.ndarray:
    """The mask of the points on one plane, by reweighted least squares. It is all false if the plane fits badly."""
    terms = np.column_stack([points[:, :2], np.ones(len(points))])
    weights = np.ones(len(points))
    for _ in range(6):
        errors = abs(points[:, 2] - terms @ np.linalg.lstsq(terms * weights[:, None], points[:, 2] * weights)[0])
        weights = (errors + 0.02) ** -0.5
    spread = max(float(np.median(errors)), 0.02)
    return (errors < 4 * spread) & (spread <= MAX_TOLERANCE)


def _with_hinted(found: Segmentation, hints: np.ndarray) -> Segmentation:
    """Add a plane for each hinted face in which the heights alone were too coarse or too noisy to show one."""
    for number, hint in enumerate(hints):
        members = np.flatnonzero(shapely.contains_xy(hint, *found.points[:, :2].T))
        if len(members) and np.mean(found.labels[members] == NO_PLANE) > 0.5:
            found.labels[members[_robust_inliers(found.points[members])]] = len(found.planes) + number
    return _refitted(found, MIN_POINTS // 2 + 1)


def find_planes(points: np.ndarray, area: float, hints: np.ndarray) -> Segmentation:
    """Segment the (N, 3) points of a roof of this area. `hints` are its faces as a picture shows them."""
    points = _thinned(points, area)
    count = len(points)
    labels = np.full(count, NO_PLANE)
    if count <= NEIGHBOURS:
        return Segmentation(points, labels, np.empty((0, 3)), math.sqrt(area), MAX_TOLERANCE)
    distances, neighbours = KDTree(points).query(points, NEIGHBOURS + 1)
    local = _fit_groups(points, neighbours.ravel(), np.repeat(np.arange(count), NEIGHBOURS + 1), count)
    roughness = local[:, 3]
    smoothest = np.argsort(roughness, kind="stable")
    tolerance = min(max(4 * roughness[smoothest[count // 3]], MIN_TOLERANCE), MAX_TOLERANCE)
    spacing = min(np.median(distances[:, -1]) * math.sqrt(math.pi / NEIGHBOURS), math.sqrt(area / count))
    _grow(points, neighbours, local, smoothest[roughness[smoothest] < tolerance / 2], tolerance, labels)
    found = _refitted(Segmentation(points, labels, np.empty((0, 3)), spacing, tolerance), MIN_POINTS // 2)
    fewest = max(MIN_POINTS, MIN_AREA / spacing**2)
    for round_number in range(4):
        found = found._replace(labels=_reassign(points, neighbours, found.labels, found.planes, tolerance))
        if round_number in (1, 2):
            _hand_over_redundant(found, neighbours)
        found = _refitted(found, fewest if round_number else MIN_POINTS // 2)
    return _with_hinted(found, hints) if len(hints) else found
