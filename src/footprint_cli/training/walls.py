"""Building outlines as flat arrays of segments, and the distance maps that targets are drawn from."""

from typing import NamedTuple

import numpy as np
import shapely

from footprint_cli.util.jit import helper, kernel

SNAP_GAP = 1.0
"""Neighbours that were drawn less than this many pixels apart share a wall."""


class Walls(NamedTuple):
    """Buildings' walls, with points as x + iy in pixel coordinates. The walls of one building are consecutive."""

    start: np.ndarray
    end: np.ndarray
    building: np.ndarray
    area: np.ndarray
    """The area of each wall's building."""

    @classmethod
    def of(cls, polygons: np.ndarray) -> "Walls":
        rings, building = shapely.get_rings(shapely.orient_polygons(polygons), return_index=True)
        coordinates, ring = shapely.get_coordinates(rings, return_index=True)
        points = coordinates @ np.array([1, 1j])
        first = np.flatnonzero((ring[:-1] == ring[1:]) & (points[:-1] != points[1:]))
        owner = building[ring[first]]
        return cls(points[first], points[first + 1], owner, shapely.area(polygons).astype(float)[owner])

    def moved(self, matrix: np.ndarray) -> "Walls":
        """Apply a 2x3 affine matrix."""
        across, down, origin = matrix[0] + 1j * matrix[1]
        start, end = (points.real * across + points.imag * down + origin for points in (self.start, self.end))
        return Walls(start, end, self.building, self.area * abs(np.linalg.det(matrix[:, :2])))


class DistanceMaps(NamedTuple):
    """(H, W) arrays, at pixel centres. Distances stop growing at `reach`."""

    coverage: np.ndarray
    nearest: np.ndarray
    """The distance to the nearest wall."""
    second: np.ndarray
    """The distance to the nearest wall of another building."""
    corner: np.ndarray
    """The distance to the nearest end of the nearest wall."""
    tangent: np.ndarray
    """The nearest wall's direction, as a unit complex number."""
    area: np.ndarray
    """The area of the building under the pixel, or else of the nearest."""


def distance_maps(walls: Walls, shape: tuple[int, int], reach: float) -> DistanceMaps:
    """Each pixel's coverage and distances to the walls, up to `reach` pixels."""
    return DistanceMaps(*_distance_maps(*walls, *shape, float(reach)))


@helper
def _areas_under_pixels(start: np.ndarray, end: np.ndarray, area: np.ndarray, height: int, width: int) -> np.ndarray:
    """The summed area of the buildings over each pixel centre, by the winding rule."""
    steps = np.zeros((height, width + 1))
    for wall in range(len(start)):
        a, b = start[wall], end[wall]
        first = int(np.ceil(min(a.imag, b.imag) - 0.5))
        last = int(np.ceil(max(a.imag, b.imag) - 0.5))
        for row in range(max(first, 0), min(last, height)):
            x = a.real + (b.real - a.real) * (row + 0.5 - a.imag) / (b.imag - a.imag)
            steps[row, min(max(int(np.ceil(x - 0.5)), 0), width)] += area[wall] * np.sign(b.imag - a.imag)
    for row in range(height):
        steps[row] = np.abs(np.cumsum(steps[row]))
    return steps[:, :width]


@kernel
def _distance_maps(
    start: np.ndarray, end: np.ndarray, building: np.ndarray, area: np.ndarray, height: int, width: int, reach: float
) -> tuple[np.ndarray, ...]:
    squared = np.full((height, width, 2), reach * reach, np.float32)
    offset = np.zeros((height, width, 2), np.complex64)
    nearest_wall = np.full((height, width), -1, np.int32)
    for wall in range(len(start)):
        a, b = start[wall], end[wall]
        top = max(int(min(a.imag, b.imag) - reach), 0)
        bottom = min(int(max(a.imag, b.imag) + reach + 1), height)
        left = max(int(min(a.real, b.real) - reach), 0)
        right = min(int(max(a.real, b.real) + reach + 1), width)
        inverse = 1 / (b - a)
        for row in range(top, bottom):
            for column in range(left, right):
                here = complex(column + 0.5, row + 0.5)
                towards = a + (b - a) * min(max(((here - a) * inverse).real, 0.0), 1.0) - here
                distance = towards.real**2 + towards.imag**2
                if distance >= squared[row, column, 1]:
                    continue
                holder = nearest_wall[row, column]
                other = holder >= 0 and building[holder] != building[wall]
                if distance < squared[row, column, 0]:
                    if other:
                        squared[row, column, 1] = squared[row, column, 0]
                        offset[row, column, 1] = offset[row, column, 0]
                    squared[row, column, 0], offset[row, column, 0] = distance, towards
                    nearest_wall[row, column] = wall
                elif other:
                    squared[row, column, 1], offset[row, column, 1] = distance, towards

    under = _areas_under_pixels(start, end, area, height, width).astype(np.float32)
    nearest, second = np.sqrt(squared[:, :, 0]), np.sqrt(squared[:, :, 1])
    coverage = np.zeros((height, width), np.float32)
    corner = np.full((height, width), reach, np.float32)
    tangent = np.ones((height, width), np.complex64)
    for row in range(height):
        for column in range(width):
            inside = under[row, column] > 1e-3
            wall = nearest_wall[row, column]
            coverage[row, column] = inside
            if wall < 0:
                continue
            here = complex(column + 0.5, row + 0.5)
            a = start[wall]
            b = end[wall]
            corner[row, column] = min(abs(here - a), abs(here - b))
            tangent[row, column] = (b - a) / abs(b - a)
            if not inside:
                under[row, column] = area[wall]
            own, neighbour = offset[row, column, 0], offset[row, column, 1]
            in_line = abs((own * neighbour.conjugate()).imag) <= 0.3 * abs(own) * abs(neighbour)
            between = (own * neighbour.conjugate()).real <= 0
            if second[row, column] < reach and abs(own - neighbour) < SNAP_GAP and in_line and (inside or between):
                coverage[row, column] = 1
            else:
                coverage[row, column] = min(max(0.5 + nearest[row, column] * (1 if inside else -1), 0), 1)
    return coverage, nearest, second, corner, tangent, under
