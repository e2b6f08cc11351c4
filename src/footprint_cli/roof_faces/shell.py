"""The closed shell under a roof's faces, in whole millimetres, and how far points lie from it."""

import math
from collections import Counter, defaultdict
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import shapely

from footprint_cli.roof_faces.partition import MILLIMETRE, Partition
from footprint_cli.util.jit import kernel

WELD = 10
"""Millimetres. Faces whose heights at a vertex differ by no more share that vertex."""
OUTSIDE = -1

Corner = tuple[int, int]
Vertex = tuple[int, int, int]


class Surface(NamedTuple):
    kind: str
    """CityJSON's name for it."""
    rings: list[list[Vertex]]
    """The first runs anticlockwise as seen from outside the solid. The others are holes."""


def _edges(ring: list) -> pairwise:
    return pairwise([*ring, ring[0]])


def _rings_of(face: shapely.Polygon) -> list[list[Corner]]:
    rings = (np.rint(shapely.get_coordinates(ring)[:-1] / MILLIMETRE) for ring in shapely.get_rings(face))
    return [list(map(tuple, ring.astype(int).tolist())) for ring in rings]


def _welded(heights: dict[int, float]) -> dict[int, int]:
    """The faces' heights at one corner, with those that all but agree made one."""
    groups: list[list[int]] = []
    for face in sorted(heights, key=heights.__getitem__):
        if not groups or heights[face] - heights[groups[-1][0]] > WELD:
            groups.append([])
        groups[-1].append(face)
    return {face: round((heights[group[0]] + heights[group[-1]]) / 2) for group in groups for face in group}


class _Plan:
    """The faces' rings as seen from above, with the height of each face at each of its corners."""

    def __init__(self, roof: Partition, base: int) -> None:
        self.faces = [_rings_of(face) for face in shapely.orient_polygons(roof.faces)]
        self.left_of = self._faces_by_edge()
        exact: dict[Corner, dict[int, float]] = defaultdict(dict)
        planes = roof.planes.tolist()
        for ((x, y), _), face in self.left_of.items():
            a, b, c = planes[face]
            exact[x, y][face] = a * x + b * y + c / MILLIMETRE
        self.heights = {corner: _welded(heights) for corner, heights in exact.items()}
        for start, end in self.left_of:
            if (end, start) not in self.left_of:
                self.heights[start][OUTSIDE] = self.heights[end][OUTSIDE] = base
        self.faces = [[self._with_crossings(ring) for ring in rings] for rings in self.faces]
        self.left_of = self._faces_by_edge()

    def _faces_by_edge(self) -> dict[tuple[Corner, Corner], int]:
        return {edge: face for face, rings in enumerate(self.faces) for ring in rings for edge in _edges(ring)}

    def rises(self, start: Corner, end: Corner) -> tuple[int, int]:
        """How far the face on an edge's left lies above what is on its right, at both ends."""
        left, right = self.left_of[start, end], self.left_of.get((end, start), OUTSIDE)
        at_start, at_end = self.heights[start], self.heights[end]
        return at_start[left] - at_start[right], at_end[left] - at_end[right]

    def _with_crossings(self, ring: list[Corner]) -> list[Corner]:
        """Add a corner where the step between two faces changes sides. Each face finds the same one."""
        corners = []
        for edge in _edges(ring):
            corners.append(edge[0])
            if edge[::-1] in self.left_of and math.prod(self.rises(*edge)) < 0:
                start, end = sorted(edge)
                before, after = self.rises(start, end)
                face = self.left_of[start, end]
                ends = np.array([(*start, self.heights[start][face]), (*end, self.heights[end][face])])
                x, y, z = np.rint(ends[0] + (ends[1] - ends[0]) * before / (before - after)).astype(int).tolist()
                self.heights.setdefault((x, y), {}).update({face: z, self.left_of[end, start]: z})
                corners.append((x, y))
        return corners

    def column(self, corner: Corner, low: int, high: int) -> list[Vertex]:
        """The vertices above a corner from one face up to another. Every wall there has them all."""
        heights = self.heights[corner]
        return [(*corner, z) for z in sorted(set(heights.values())) if heights[low] <= z <= heights[high]]

    def floor(self) -> list[list[Corner]]:
        """The outline's rings, backwards, with the outer one first."""
        before = {end: start for start, end in self.left_of if (end, start) not in self.left_of}
        rings = []
        while before:
            # The lowest corner that is left lies on the outer ring while that is left.
            ring = [min(before)]
            while (corner := before.pop(ring[-1])) in before:
                ring.append(corner)
            rings.append(ring)
        return rings


def build_shell(roof: Partition, base: float) -> list[Surface]:
    """The roof's faces in their order, then the walls down to `base` and between faces, and last the ground."""
    ground = round(base / MILLIMETRE)
    plan = _Plan(roof, ground)
    shell = [
        Surface("RoofSurface", [[(*corner, plan.heights[corner][face]) for corner in ring] for ring in rings])
        for face, rings in enumerate(plan.faces)
    ]
    for (start, end), high in plan.left_of.items():
        if max(plan.rises(start, end)) > 0:
            low = plan.left_of.get((end, start), OUTSIDE)
            shell.append(Surface("WallSurface", [plan.column(start, low, high)[::-1] + plan.column(end, low, high)]))
    return [*shell, Surface("GroundSurface", [[(*corner, ground) for corner in ring] for ring in plan.floor()])]


def open_edges(shell: list[Surface]) -> np.ndarray:
    """The (N, 2) positions, in metres, of the edges that are not shared by exactly two surfaces in opposite senses."""
    uses = Counter(edge for surface in shell for ring in surface.rings for edge in _edges(ring))
    faulty = {start[:2] for (start, end), count in uses.items() if count != 1 or uses[end, start] != 1 or start == end}
    return np.array(sorted(faulty), float).reshape(-1, 2) * MILLIMETRE


def distances(shell: list[Surface], points: np.ndarray) -> np.ndarray:
    """The metres from each of (N, 3) points to the nearest of the shell's surfaces."""
    edges = [[edge for ring in surface.rings for edge in _edges(ring)] for surface in shell]
    firsts = np.cumsum([0, *map(len, edges)])
    ends = np.array([edge for surface in edges for edge in surface]) * MILLIMETRE
    normals = np.add.reduceat(np.cross(ends[:, 0], ends[:, 1]), firsts[:-1])
    normals /= np.linalg.norm(normals, axis=1, keepdims=True).clip(1e-12)
    boxes = np.stack([extreme.reduceat(ends[:, 0], firsts[:-1]) for extreme in (np.minimum, np.maximum)], axis=1)
    return np.sqrt(_squared_distances(points, ends, firsts, normals, boxes, abs(normals).argmax(axis=1)))


@kernel
def _squared_distances(
    points: np.ndarray, ends: np.ndarray, firsts: np.ndarray, normals: np.ndarray, boxes: np.ndarray, axes: np.ndarray
) -> np.ndarray:
    """A surface's nearest point is the foot of the perpendicular if it holds that, and else on an edge."""
    squares = np.empty(len(points))
    for number in range(len(points)):
        point, best = points[number], np.inf
        for surface in range(len(normals)):
            normal = normals[surface]
            to_box = to_plane = 0.0
            for axis in range(3):
                gap = max(boxes[surface, 0, axis] - point[axis], point[axis] - boxes[surface, 1, axis], 0.0)
                to_box += gap * gap
                to_plane += (point[axis] - ends[firsts[surface], 0, axis]) * normal[axis]
            if to_box >= best or to_plane * to_plane >= best:
                continue
            u, v = (axes[surface] + 1) % 3, (axes[surface] + 2) % 3
            foot_u, foot_v = point[u] - to_plane * normal[u], point[v] - to_plane * normal[v]
            holds_foot = False
            for edge in range(firsts[surface], firsts[surface + 1]):
                start, end = ends[edge, 0], ends[edge, 1]
                if (start[v] > foot_v) != (end[v] > foot_v):
                    holds_foot ^= foot_u < start[u] + (foot_v - start[v]) * (end[u] - start[u]) / (end[v] - start[v])
                length = along = to_start = 0.0
                for axis in range(3):
                    step, offset = end[axis] - start[axis], point[axis] - start[axis]
                    length += step * step
                    along += step * offset
                    to_start += offset * offset
                share = min(max(along / length, 0.0), 1.0)
                best = min(best, abs(to_start - 2 * share * along + share * share * length))
            if holds_foot:
                best = min(best, to_plane * to_plane)
        squares[number] = best
    return squares
