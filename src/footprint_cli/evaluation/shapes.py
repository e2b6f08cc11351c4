"""How far outlines lie from their references, and how they turn."""

from typing import NamedTuple

import numpy as np
import shapely

from footprint_cli.evaluation.geometry import chunked
from footprint_cli.polygonizer.tools import distance_to_segment, dot, length, order_by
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
        """Vertices within `tolerance` of a straight wall are dropped. A multipolygon's largest part stands for it."""
        points, ring_sizes, ring_counts = [np.empty((0, 2))], [np.zeros(1, int)], [np.zeros(1, int)]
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
        count, total, squares = len(ring) - 1, 0.0, 0.0
        for corner in range(count):
            turn = (ring[corner + 1] - ring[corner]) * (ring[corner] - ring[(corner + count - 1) % count]).conjugate()
            degrees = np.degrees(np.arctan2(turn.imag, turn.real))
            total, squares = total + degrees, squares + degrees**2
            statistics[polygon, 1] += abs(abs(degrees) - 90) < RIGHT_ANGLE_SLACK
        statistics[polygon, 0], statistics[polygon, 2] = count, np.sqrt(max(squares / count - (total / count) ** 2, 0))
    return statistics


@kernel
def max_tangent_angles(
    predicted: FlatPolygons, truth: FlatPolygons, first: np.ndarray, second: np.ndarray, spacing: float
) -> np.ndarray:
    """For each prediction, against the references that the sorted pairs give it. NaN where no piece counts."""
    angles = np.full(len(predicted.polygon_starts) - 1, np.nan)
    start = 0
    while start < len(first):
        polygon, end, cosine = first[start], start, np.inf
        while end < len(first) and first[end] == polygon:
            end += 1
        for number in range(predicted.polygon_starts[polygon], predicted.polygon_starts[polygon + 1]):
            samples = _sampled(_ring(predicted, number), spacing)
            shadows = np.empty(len(samples), np.complex128)
            for index in range(len(samples)):
                best = np.inf
                for other in second[start:end]:
                    for ring in range(truth.polygon_starts[other], truth.polygon_starts[other + 1]):
                        foot, _ = _project(samples[index], _ring(truth, ring))
                        if length(foot - samples[index]) < best:
                            best, shadows[index] = length(foot - samples[index]), foot
            for index in range(1, len(samples)):
                own, shadow = samples[index] - samples[index - 1], shadows[index] - shadows[index - 1]
                if length(own) / 2 < length(shadow) < length(own) * 2:
                    cosine = min(cosine, abs(dot(own, shadow)) / (length(own) * length(shadow)))
        if cosine < np.inf:
            angles[polygon] = np.degrees(np.arccos(min(cosine, 1.0)))
        start = end
    return angles


@kernel
def pair_distances(predicted: FlatPolygons, truth: FlatPolygons, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For each pair's outer rings: PoLiS, the line distance, the true corners' summed squared errors, their number."""
    distances = np.zeros((len(first), 4))
    for pair in range(len(first)):
        own, true = (
            _ring(predicted, predicted.polygon_starts[first[pair]]),
            _ring(truth, truth.polygon_starts[second[pair]]),
        )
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
    samples, count = np.full(size, ring[0]), 0
    for side in range(len(ring) - 1):
        pieces = int(np.ceil(length(ring[side + 1] - ring[side]) / spacing))
        for piece in range(pieces):
            samples[count] = ring[side] + (ring[side + 1] - ring[side]) * (piece / pieces)
            count += 1
    return samples


@helper
def _project(point: complex, ring: np.ndarray) -> tuple[complex, float]:
    """The ring's nearest point, and its place: the side's index plus the share of that side."""
    best, foot, place = np.inf, point, 0.0
    for side in range(len(ring) - 1):
        along = ring[side + 1] - ring[side]
        share = min(max(dot(point - ring[side], along) / (dot(along, along) + 1e-30), 0.0), 1.0)
        gap = ring[side] + along * share - point
        if dot(gap, gap) < best:
            best, foot, place = dot(gap, gap), point + gap, side + share
    return foot, place


@helper
def _farthest(ring: np.ndarray, other: np.ndarray, known: float) -> float:
    """How far the ring gets from the other, if farther than `known`. Sides are halved while they could hold more."""
    for side in range(len(ring) - 1):
        start, along, done, step = ring[side], ring[side + 1] - ring[side], 0.0, 1.0
        while done < 1:
            step = min(step, 1 - done)
            near, far = start + along * done, start + along * (done + step)
            foot, place = _project(near, other)
            known, wall = max(known, length(foot - near)), min(int(place), len(other) - 2)
            # The distance to one wall is convex along a side, so its ends bound it.
            if distance_to_segment(far, other[wall], other[wall + 1]) <= known + PRECISION:
                done, step = done + step, 2 * step
            else:
                known, step = max(known, length(_project(far, other)[0] - far)), step / 2
    return known


@helper
def _stations(ring: np.ndarray, other: np.ndarray, start: float) -> np.ndarray:
    """Once around a ring from the place `start`: its vertices, and the points nearest to the other ring's."""
    count = len(ring) + len(other) - 2
    points, places = np.empty(count, np.complex128), np.empty(count)
    for index in range(count):
        own = index < len(ring) - 1
        points[index], place = (ring[index], float(index)) if own else _project(other[index - len(ring) + 1], ring)
        places[index] = (place - start) % (len(ring) - 1)
    stations = np.empty(count + 1, np.complex128)
    for rank, index in enumerate(order_by(np.zeros(count, np.int64), places, count)):
        stations[rank] = points[index]
    stations[count] = stations[0]
    return stations


@helper
def _frechet(first: np.ndarray, second: np.ndarray) -> float:
    """The discrete Fréchet distance of two rings, which start where a vertex of the first is nearest to the second."""
    best, start, other_start = np.inf, 0.0, 0.0
    for index in range(len(first) - 1):
        foot, place = _project(first[index], second)
        if length(foot - first[index]) < best:
            best, start, other_start = length(foot - first[index]), float(index), place
    own, other = _stations(first, second, start), _stations(second, first, other_start)
    leashes = np.full(len(other), np.inf)
    for row in range(len(own)):
        diagonal, left = 0.0 if row == 0 else np.inf, np.inf
        for column in range(len(other)):
            left = max(min(diagonal, left, leashes[column]), length(own[row] - other[column]))
            diagonal, leashes[column] = leashes[column], left
    return leashes[-1]
