"""Compiled shape metrics: PoLiS, Hausdorff and Fréchet distances, max tangent angle, and corner statistics."""

from typing import NamedTuple

import numpy as np
import shapely

from footprint_cli.evaluation.geometry import chunked
from footprint_cli.polygonizer.geometry import distance_to_segment, dot, length, order_by
from footprint_cli.util.jit import helper, kernel

RIGHT_ANGLE_SLACK = 5.0
PRECISION = 1e-4


class FlatPolygons(NamedTuple):
    """Polygons as flat arrays. Rings are closed, outer ones first and anticlockwise; points are x + iy."""

    points: np.ndarray
    ring_starts: np.ndarray
    polygon_starts: np.ndarray

    @classmethod
    def of(cls, polygons: np.ndarray, tolerance: float) -> "FlatPolygons":
        """The polygons' rings as flat arrays.

        Vertices within `tolerance` of a straight wall are dropped. A multipolygon's largest part stands for it.
        """
        points = [np.empty((0, 2))]
        ring_sizes = [np.zeros(1, int)]
        ring_counts = [np.zeros(1, int)]
        for start in range(0, len(polygons), 20_000):
            simple = chunked(
                lambda some: shapely.orient_polygons(shapely.simplify(_largest_parts(some), tolerance)),
                polygons[start : start + 20_000],
            )
            rings, owner = shapely.get_rings(simple, return_index=True)
            points.append(shapely.get_coordinates(rings))
            ring_sizes.append(shapely.get_num_coordinates(rings))
            ring_counts.append(np.bincount(owner, minlength=len(simple)))
        flat = np.concatenate(points).view(complex)[:, 0]
        return cls(flat, np.concatenate(ring_sizes).cumsum(), np.concatenate(ring_counts).cumsum())

    def vertex_counts(self) -> np.ndarray:
        return np.diff(self.ring_starts[self.polygon_starts]) - np.diff(self.polygon_starts)


def _largest_parts(geometries: np.ndarray) -> np.ndarray:
    largest = geometries.copy()
    for index in np.flatnonzero(shapely.get_type_id(geometries) != shapely.GeometryType.POLYGON):
        largest[index] = max(shapely.get_parts(geometries[index]), key=shapely.area, default=shapely.Polygon())
    return largest


@kernel
def corner_statistics(outlines: FlatPolygons) -> np.ndarray:
    """For each outer ring: its corners, those that are right angles, and the interior angles' standard deviation."""
    statistics = np.zeros((len(outlines.polygon_starts) - 1, 3))
    for polygon in range(len(statistics)):
        if outlines.polygon_starts[polygon] == outlines.polygon_starts[polygon + 1]:
            continue
        ring = _ring(outlines, outlines.polygon_starts[polygon])
        count = len(ring) - 1
        total = 0.0
        squares = 0.0
        for corner in range(count):
            turn = (ring[corner + 1] - ring[corner]) * (ring[corner] - ring[(corner + count - 1) % count]).conjugate()
            degrees = np.degrees(np.arctan2(turn.imag, turn.real))
            total += degrees
            squares += degrees**2
            statistics[polygon, 1] += abs(abs(degrees) - 90) < RIGHT_ANGLE_SLACK
        statistics[polygon, 0] = count
        statistics[polygon, 2] = np.sqrt(max(squares / count - (total / count) ** 2, 0))
    return statistics


@kernel
def max_tangent_angles(
    predicted: FlatPolygons, truth: FlatPolygons, first: np.ndarray, second: np.ndarray, spacing: float
) -> np.ndarray:
    """Each prediction's max tangent angle in degrees, or NaN where none of its pieces counts.

    `first` and `second` pair predictions with the references that they overlap, and are sorted by `first`.
    """
    angles = np.full(len(predicted.polygon_starts) - 1, np.nan)
    start = 0
    while start < len(first):
        polygon = first[start]
        end = start
        cosine = np.inf
        while end < len(first) and first[end] == polygon:
            end += 1
        for number in range(predicted.polygon_starts[polygon], predicted.polygon_starts[polygon + 1]):
            samples = _sampled(_ring(predicted, number), spacing)
            projections = np.empty(len(samples), np.complex128)
            for index in range(len(samples)):
                best = np.inf
                for other in second[start:end]:
                    for ring in range(truth.polygon_starts[other], truth.polygon_starts[other + 1]):
                        foot, _ = _project(samples[index], _ring(truth, ring))
                        if length(foot - samples[index]) < best:
                            best = length(foot - samples[index])
                            projections[index] = foot
            for index in range(1, len(samples)):
                own = samples[index] - samples[index - 1]
                projected = projections[index] - projections[index - 1]
                if length(own) / 2 < length(projected) < length(own) * 2:
                    cosine = min(cosine, abs(dot(own, projected)) / (length(own) * length(projected)))
        if cosine < np.inf:
            angles[polygon] = np.degrees(np.arccos(min(cosine, 1.0)))
        start = end
    return angles


@kernel
def pair_distances(predicted: FlatPolygons, truth: FlatPolygons, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For each pair's outer rings: PoLiS, the line distance, the true corners' summed squared errors, their number."""
    distances = np.zeros((len(first), 4))
    for pair in range(len(first)):
        own = _ring(predicted, predicted.polygon_starts[first[pair]])
        true = _ring(truth, truth.polygon_starts[second[pair]])
        hausdorff = 0.0
        for ring, other in ((own, true), (true, own)):
            for point in ring[:-1]:
                distances[pair, 0] += length(_project(point, other)[0] - point) / (2 * len(ring) - 2)
            hausdorff = _farthest(ring, other, hausdorff)
        distances[pair, 1] = (hausdorff + max(_frechet(own, true), hausdorff)) / 2
        for corner in true[:-1]:
            nearest = np.inf
            for point in own:
                nearest = min(nearest, dot(point - corner, point - corner))
            distances[pair, 2] += nearest
        distances[pair, 3] = len(true) - 1
    return distances


@helper
def _ring(outlines: FlatPolygons, number: int) -> np.ndarray:
    return outlines.points[outlines.ring_starts[number] : outlines.ring_starts[number + 1]]


@helper
def _sampled(ring: np.ndarray, spacing: float) -> np.ndarray:
    """The ring with each side cut into equal pieces of at most `spacing`."""
    size = 1
    for side in range(len(ring) - 1):
        size += int(np.ceil(length(ring[side + 1] - ring[side]) / spacing))
    samples = np.full(size, ring[0])
    count = 0
    for side in range(len(ring) - 1):
        pieces = int(np.ceil(length(ring[side + 1] - ring[side]) / spacing))
        for piece in range(pieces):
            samples[count] = ring[side] + (ring[side + 1] - ring[side]) * (piece / pieces)
            count += 1
    return samples


@helper
def _project(point: complex, ring: np.ndarray) -> tuple[complex, float]:
    """The ring's nearest point, and its position: the side's index plus the share of that side."""
    best = np.inf
    foot = point
    position = 0.0
    for side in range(len(ring) - 1):
        along = ring[side + 1] - ring[side]
        share = min(max(dot(point - ring[side], along) / (dot(along, along) + 1e-30), 0.0), 1.0)
        gap = ring[side] + along * share - point
        if dot(gap, gap) < best:
            best = dot(gap, gap)
            foot = point + gap
            position = side + share
    return foot, position


@helper
def _farthest(ring: np.ndarray, other: np.ndarray, known: float) -> float:
    """How far the ring gets from the other, if farther than `known`. Sides are halved while they could hold more."""
    for side in range(len(ring) - 1):
        start = ring[side]
        along = ring[side + 1] - ring[side]
        done = 0.0
        step = 1.0
        while done < 1:
            step = min(step, 1 - done)
            near = start + along * done
            far = start + along * (done + step)
            foot, position = _project(near, other)
            known = max(known, length(foot - near))
            wall = min(int(position), len(other) - 2)
            # The distance to one wall is convex along a side, so its ends bound it.
            if distance_to_segment(far, other[wall], other[wall + 1]) <= known + PRECISION:
                done, step = done + step, 2 * step
            else:
                known = max(known, length(_project(far, other)[0] - far))
                step /= 2
    return known


@helper
def _coupling_points(ring: np.ndarray, other: np.ndarray, start: float) -> np.ndarray:
    """Once around a ring from the position `start`: its vertices, and the points nearest to the other ring's."""
    count = len(ring) + len(other) - 2
    points = np.empty(count, np.complex128)
    positions = np.empty(count)
    for index in range(count):
        own = index < len(ring) - 1
        points[index], position = (ring[index], float(index)) if own else _project(other[index - len(ring) + 1], ring)
        positions[index] = (position - start) % (len(ring) - 1)
    ordered = np.empty(count + 1, np.complex128)
    for rank, index in enumerate(order_by(np.zeros(count, np.int64), positions, count)):
        ordered[rank] = points[index]
    ordered[count] = ordered[0]
    return ordered


@helper
def _frechet(first: np.ndarray, second: np.ndarray) -> float:
    """The discrete Fréchet distance of two rings, which start where a vertex of the first is nearest to the second."""
    best = np.inf
    start = 0.0
    other_start = 0.0
    for index in range(len(first) - 1):
        foot, position = _project(first[index], second)
        if length(foot - first[index]) < best:
            best = length(foot - first[index])
            start = float(index)
            other_start = position
    own = _coupling_points(first, second, start)
    other = _coupling_points(second, first, other_start)
    costs = np.full(len(other), np.inf)
    for row in range(len(own)):
        diagonal = 0.0 if row == 0 else np.inf
        left = np.inf
        for column in range(len(other)):
            left = max(min(diagonal, left, costs[column]), length(own[row] - other[column]))
            diagonal = costs[column]
            costs[column] = left
    return costs[-1]
