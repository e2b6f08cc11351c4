"""Each face's rings as edges between shared vertices."""

import numpy as np

from footprint_cli.polygonizer.geometry import dot, length, order_by, root_of
from footprint_cli.polygonizer.joints import SLOTS
from footprint_cli.polygonizer.records import EDGE, HUB, PINNED
from footprint_cli.util.jit import helper, kernel

WELD = 0.25
"""Vertices on one line that are nearer than this, in pixels, become one."""


@kernel
def assemble_rings(
    walls: np.ndarray, joints: np.ndarray, sides: np.ndarray, legs: np.ndarray, vertices: np.ndarray
) -> np.ndarray:
    """EDGE records in ring order. Where two faces lie on one line, each has the other's vertices."""
    edges, count = np.empty(2 * len(sides), EDGE), 0
    first = 0
    while first < len(sides):
        ring, last, ring_start = legs[sides[first, 1]].ring, first, count
        while last + 1 < len(sides) and legs[sides[last + 1, 1]].ring == ring:
            last += 1
        for side in range(first, last + 1):
            leg, wall = legs[sides[side, 1]], walls[sides[side, 0]]
            before = side - 1 if side > first else last
            number = wall.start_joint if leg.forward else wall.end_joint
            joint, arriving = joints[number], walls[sides[before, 0]].line
            if arriving == wall.line and joint.mode != PINNED:
                if count > ring_start:
                    edges[count - 1].last_side = side
                continue
            # The ring steps along the hub from the arriving line to the leaving one, unless either is the hub.
            on_hub = joint.mode == HUB
            steps_on, steps_off = on_hub and arriving != joint.hub, not on_hub or wall.line != joint.hub
            for happens, line, onward in ((steps_on, arriving, joint.hub), (steps_off, wall.line, wall.line)):
                if happens:
                    edge = edges[count]
                    edge.start, edge.line = _vertex(joint, number, line), onward
                    edge.face, edge.ring, edge.first_side, edge.last_side = leg.face, ring, side, side
                    count += 1
        for index in range(ring_start, count):
            edges[index].end = edges[index + 1 if index + 1 < count else ring_start].start
        first = last + 1
    return _share_vertices(edges[:count], walls, joints, vertices)


@helper
def _vertex(joint: np.record, number: int, line: int) -> int:
    slot = 0
    while joint.mode == HUB and joint.lines[slot] != line:
        slot += 1
    return SLOTS * number + slot


@helper
def _share_vertices(edges: np.ndarray, walls: np.ndarray, joints: np.ndarray, vertices: np.ndarray) -> np.ndarray:
    """Split each edge at the vertices that other edges have on its line."""
    ends = 2 * len(edges)
    lines, places, points = np.empty(ends, np.int64), np.empty(ends), np.empty(ends, np.int64)
    for end in range(ends):
        edge = edges[end // 2]
        lines[end], points[end] = edge.line, edge.end if end % 2 else edge.start
        places[end] = dot(vertices[points[end]], walls[edge.line].direction)
    order, ranks, welded = order_by(lines, places, ends), np.empty(ends, np.int64), np.arange(len(vertices))
    for rank in range(ends):
        ranks[order[rank]] = rank
        if rank and lines[order[rank]] == lines[order[rank - 1]]:
            a, b = root_of(welded, points[order[rank - 1]]), root_of(welded, points[order[rank]])
            if length(vertices[a] - vertices[b]) < WELD and joints[b // SLOTS].mode != PINNED:
                welded[b] = a

    size = 0
    for index in range(len(edges)):
        size += abs(ranks[2 * index + 1] - ranks[2 * index])
    split, count = np.empty(size, EDGE), 0
    for index in range(len(edges)):
        step = 1 if ranks[2 * index + 1] > ranks[2 * index] else -1
        for rank in range(ranks[2 * index], ranks[2 * index + 1], step):
            start, end = root_of(welded, points[order[rank]]), root_of(welded, points[order[rank + step]])
            if start != end:
                split[count] = edges[index]
                split[count].start, split[count].end = start, end
                count += 1
    return split[:count]
