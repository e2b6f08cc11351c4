"""What keeps a group's rings from being a clean coverage that is true to the rasters, and the retreat from it."""

import numpy as np

from footprint_cli.polygonizer.geometry import cross, distance_to_segment, dot, length
from footprint_cli.polygonizer.records import BORDER, CROWDED, FINE, MISFIT, OWN, TRACED, UNIMAGED
from footprint_cli.util.jit import helper, kernel

CLEARANCE = 0.2
"""In pixels. Edges keep this far apart, so that reprojection and rounding cannot make them cross."""
SPIKE = np.cos(np.radians(12))
BUCKET = 16
MAX_NUDGES = 4


@kernel
def find_faults(
    edges: np.ndarray,
    vertices: np.ndarray,
    walls: np.ndarray,
    sides: np.ndarray,
    legs: np.ndarray,
    nodes: np.ndarray,
    paths: np.ndarray,
    territory: np.ndarray,
    rules: np.record,
) -> bool:
    """Blame the walls at fault and make each give way. Returns whether there were any."""
    blame = np.zeros(len(edges), np.int64)
    _find_clashes(edges, vertices, territory.shape[0], territory.shape[1], blame)
    for index in range(len(edges)):
        edge = edges[index]
        if _trespasses(vertices[edge.start], vertices[edge.end], territory):
            blame[index] = max(blame[index], CROWDED)
        for side in range(edge.first_side, edge.last_side + 1):
            walls[sides[side, 0]].blame = max(walls[sides[side, 0]].blame, blame[index])
    _find_strays(edges, vertices, walls, sides, legs, nodes, rules.max_move)

    found = False
    for path in paths:
        for index in range(path.first_wall, path.last_wall + 1):
            wall = walls[index]
            found |= wall.blame > 0
            # Only an outer wall can back away. Any other waits as long, since its neighbour may.
            if wall.blame == CROWDED and path.fitted_level <= FINE and nodes[wall.first].nudges < MAX_NUDGES:
                nodes[wall.first].nudges += 1
            elif wall.blame:
                path.level = min(path.fitted_level + 1, TRACED)
    return found


@helper
def _clash(a: np.record, b: np.record, vertices: np.ndarray) -> bool:
    if a.start == b.end and a.end == b.start:
        return a.face == b.face
    if a.face == b.face and a.start == b.start:
        return True
    a0, a1, b0, b1 = vertices[a.start], vertices[a.end], vertices[b.start], vertices[b.end]
    a_turned, b_turned = a.end == b.start or a.end == b.end, b.end == a.start or b.end == a.end
    if a_turned or b_turned or a.start == b.start:
        a0, a1 = (a1, a0) if a_turned else (a0, a1)
        b0, b1 = (b1, b0) if b_turned else (b0, b1)
        return dot(a1 - a0, b1 - b0) > SPIKE * length(a1 - a0) * length(b1 - b0)
    if (
        cross(a1 - a0, b0 - a0) * cross(a1 - a0, b1 - a0) < -1e-9
        and cross(b1 - b0, a0 - b0) * cross(b1 - b0, a1 - b0) < -1e-9
    ):
        return True
    nearest_of_a = min(distance_to_segment(a0, b0, b1), distance_to_segment(a1, b0, b1))
    return min(nearest_of_a, distance_to_segment(b0, a0, a1), distance_to_segment(b1, a0, a1)) < CLEARANCE


@helper
def _buckets(a: float, b: float, extent: int) -> tuple[int, int]:
    low, high = min(a, b) - CLEARANCE, max(a, b) + CLEARANCE
    return int(min(max(low, 0), extent)) // BUCKET, int(min(max(high, 0), extent)) // BUCKET + 1


@helper
def _find_clashes(edges: np.ndarray, vertices: np.ndarray, height: int, width: int, blame: np.ndarray) -> None:
    """Edges that cross, nearly touch or form a spike. Each meets only the earlier edges in its buckets."""
    spans, size = np.empty((len(edges), 4), np.int64), 1
    for index in range(len(edges)):
        start, end = vertices[edges[index].start], vertices[edges[index].end]
        top, bottom = _buckets(start.imag, end.imag, height)
        left, right = _buckets(start.real, end.real, width)
        spans[index, 0], spans[index, 1], spans[index, 2], spans[index, 3] = top, bottom, left, right
        size += (bottom - top) * (right - left)
    newest = np.zeros((height // BUCKET + 1, width // BUCKET + 1), np.int64)
    members, older, count = np.empty(size, np.int64), np.empty(size, np.int64), 1
    for index in range(len(edges)):
        for row in range(spans[index, 0], spans[index, 1]):
            for column in range(spans[index, 2], spans[index, 3]):
                entry = newest[row, column]
                members[count], older[count], newest[row, column] = index, entry, count
                count += 1
                while entry:
                    other, entry = members[entry], older[entry]
                    if _clash(edges[index], edges[other], vertices):
                        kind = MISFIT if edges[index].face == edges[other].face else CROWDED
                        blame[index], blame[other] = max(blame[index], kind), max(blame[other], kind)


@helper
def _territory_at(territory: np.ndarray, point: complex) -> int:
    inside = 0 <= point.imag < territory.shape[0] and 0 <= point.real < territory.shape[1]
    return territory[int(point.imag), int(point.real)] if inside else 0


@helper
def _trespasses(start: complex, end: complex, territory: np.ndarray) -> bool:
    """Whether an edge leaves its group's pixels, or runs over a pixel deep into those without imagery."""
    samples = int(length(end - start)) + 1
    for sample in range(samples + 1):
        point = start + (end - start) * (sample / samples)
        owner = _territory_at(territory, point)
        for step in (1 + 1j, 1 - 1j, -1 + 1j, -1 - 1j, 0.5 + 0.5j, 0.5 - 0.5j, -0.5 + 0.5j, -0.5 - 0.5j):
            if owner != UNIMAGED:
                break
            if _territory_at(territory, point + step) == OWN:
                owner = OWN
        if owner != OWN:
            return True
    return False


@helper
def _find_strays(
    edges: np.ndarray,
    vertices: np.ndarray,
    walls: np.ndarray,
    sides: np.ndarray,
    legs: np.ndarray,
    nodes: np.ndarray,
    max_move: float,
) -> None:
    """Walls that have left their nodes too far behind, and rings that have collapsed or turned inside out."""
    areas, traced_areas = np.zeros(legs[-1].ring + 1), np.zeros(legs[-1].ring + 1)
    for edge in edges:
        areas[edge.ring] += cross(vertices[edge.start], vertices[edge.end])
    for side in range(len(sides)):
        wall, leg = walls[sides[side, 0]], legs[sides[side, 1]]
        line = walls[wall.line]
        for index in range(wall.first, wall.last):
            traced_areas[leg.ring] += cross(nodes[index].traced, nodes[index + 1].traced) * (1 if leg.forward else -1)
            if wall.kind < BORDER and abs(cross(line.direction, nodes[index].position - line.centre)) > 1.5 * max_move:
                wall.blame = MISFIT
    for side in range(len(sides)):
        ring = legs[sides[side, 1]].ring
        if not 0.6 < areas[ring] / traced_areas[ring] < 1.6:
            walls[sides[side, 0]].blame = MISFIT
