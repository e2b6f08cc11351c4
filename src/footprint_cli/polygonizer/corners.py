"""Where each path breaks into straight walls."""

import numpy as np

from footprint_cli.polygonizer.geometry import cross, distance_to_segment, dot, half_angle, length, unit
from footprint_cli.polygonizer.records import (
    BORDER,
    CHORD,
    CLOSE,
    FINE,
    FREE,
    NO_DATA,
    ON_FIELD,
    ON_LEFT_FRAME,
    ON_RIGHT_FRAME,
    PLAIN,
    REGULAR,
    TRACED,
)
from footprint_cli.util.jit import helper, kernel

STRIDE = 2
"""Every second node may start a wall."""
MAX_SPAN = 150
"""In strides. A longer wall is fitted in parts, which are joined again as they lie on one line."""
FINE_PRICE = 0.3
FIELD_MARKUP = 3.0
FREE_MARKUP = 5.0
STAIRCASE = 1.0
MIN_RADIUS = 6.0
ROUNDNESS = 0.035
"""A ring is a circle when its radius varies by less than this share of itself."""
SAGITTA = 0.2


@kernel
def find_corners(nodes: np.ndarray, paths: np.ndarray, faces: np.ndarray, rules: np.record) -> None:
    """Mark the node at which each wall starts, in the paths whose level has changed."""
    for path in paths:
        if path.fitted_level == path.level:
            continue
        path.fitted_level = path.level
        own = nodes[path.first : path.last + 1]
        for node in own:
            node.kind, node.nudges, node.corner = 0, 0, node.position if path.level <= PLAIN else node.traced
        if path.level <= FINE and path.left != NO_DATA:
            if not (path.level == REGULAR and _round_off(own, rules.tolerance)):
                price = rules.wall_price * (FINE_PRICE if path.level == FINE else 1)
                left_frame = faces[path.left if path.left > 0 else path.right].frame
                _cheapest_walls(own, faces[path.right].frame, left_frame, price)
            continue
        tolerance = STAIRCASE if path.left == NO_DATA else rules.tolerance
        tolerance = 1e-9 if path.level == TRACED else min(tolerance, 0.6) if path.level == CLOSE else tolerance
        if path.level == PLAIN and rules.field_weight > 0 and rules.first_level == PLAIN:
            _mark_field_corners(own)
        _simplify(own, tolerance, BORDER if path.level <= FINE else CHORD)


@helper
def _cheapest_walls(nodes: np.ndarray, right_frame: complex, left_frame: complex, price: float) -> None:
    """Minimise squared distances plus a price for each wall, by dynamic programming.

    A wall along its building's frame is cheapest, then one along the field beside it, then any other.
    """
    stops = (len(nodes) + STRIDE - 2) // STRIDE + 1
    # Running sums of w, w·d, w·|d|², w·d² and w·frame, for the offsets d from the first node.
    sums = np.zeros((stops, 5), np.complex128)
    for index in range(len(nodes)):
        node, stop = nodes[index], min(index // STRIDE + 1, stops - 1)
        offset = node.position - nodes[0].position
        for column, value in enumerate((1 + 0j, offset, dot(offset, offset) + 0j, offset * offset, node.frame)):
            sums[stop, column] += value * node.weight
    for stop in range(1, stops):
        for column in range(5):
            sums[stop, column] += sums[stop - 1, column]

    # A line's misfit is (inertia - spread · direction²) / 2, and a frame's two directions have opposite squares.
    right_axis, left_axis = half_angle(right_frame), half_angle(left_frame)
    costs, axes = np.zeros(stops), np.zeros(stops, np.complex128)
    starts, kinds = np.zeros(stops, np.int64), np.zeros(stops, np.int64)
    for end in range(1, stops):
        costs[end] = np.inf
        for start in range(end - 1, max(end - MAX_SPAN, 0) - 1, -1):
            share = 1 / (sums[end, 0].real - sums[start, 0].real)
            moment = sums[end, 1] - sums[start, 1]
            inertia = sums[end, 2].real - sums[start, 2].real - dot(moment, moment) * share
            spread = sums[end, 3] - sums[start, 3] - moment * moment * share
            least = costs[start] + (inertia - length(spread)) / 2
            if least > costs[end] + 2 * price:
                break
            if least + price >= costs[end]:
                continue
            field_axis = half_angle(sums[end, 4] - sums[start, 4])
            for kind, axis, markup in (
                (ON_RIGHT_FRAME, right_axis, 1.0),
                (ON_LEFT_FRAME, left_axis, 1.0),
                (ON_FIELD, field_axis, FIELD_MARKUP),
                (FREE, unit(spread), FREE_MARKUP),
            ):
                fit = dot(spread, axis)
                signed = axis if fit > 0 else -axis
                # Two parallel walls in a row need a third to join them.
                steps = dot(signed, axes[start]) > 0.95
                cost = costs[start] + (inertia - abs(fit)) / 2 + price * (markup + steps)
                if cost < costs[end]:
                    costs[end], axes[end], starts[end], kinds[end] = cost, signed, start, kind
    end = stops - 1
    while end:
        nodes[starts[end] * STRIDE].kind = kinds[end]
        end = starts[end]


@helper
def _round_off(nodes: np.ndarray, tolerance: float) -> bool:
    """Make a closed path that is a circle into a regular polygon of the same area."""
    count = len(nodes) - 1
    if nodes[0].across == 0:
        return False
    area, moment, frame = 0.0, 0j, 0j
    for index in range(count):
        a, b = nodes[index].target, nodes[index + 1].target
        area, moment, frame = area + cross(a, b) / 2, moment + (a + b) * (cross(a, b) / 6), frame + nodes[index].frame
    radius = np.sqrt(abs(area) / np.pi)
    if radius < MIN_RADIUS:
        return False
    centre, variance = moment * (1 / area), 0.0
    for index in range(count):
        variance += (length(nodes[index].target - centre) - radius) ** 2 / count
    # A blurred small house is nearly round too, but its field keeps one frame all the way.
    limit = min(ROUNDNESS * radius, 0.7 * tolerance) * (1 if length(frame) < 0.5 * count else 0.25)
    if variance > limit**2:
        return False
    sides = min(4 * int(np.ceil(np.pi / 4 * np.sqrt(radius / (2 * SAGITTA * tolerance)))), count // 2)
    turn = 2 * np.pi / sides
    spoke = unit(nodes[0].target - centre) * (radius * np.sqrt(turn / np.sin(turn)))
    nodes[count].corner = centre + spoke
    for side in range(sides):
        node = nodes[side * count // sides]
        node.kind, node.corner = CHORD, centre + spoke
        spoke *= complex(np.cos(turn), np.sin(turn) if area > 0 else -np.sin(turn))
    return True


@helper
def _mark_field_corners(nodes: np.ndarray) -> None:
    """Mark as a corner each node whose two segments prefer different directions of the field."""
    for index in range(1, len(nodes) - 1):
        node = nodes[index]
        before, after = node.corner - nodes[index - 1].corner, nodes[index + 1].corner - node.corner
        # u² - v², whose sign tells which of the two a squared direction is nearer to.
        difference = half_angle(node.c2 * node.c2 - 4 * node.c0)
        if node.c0 != 0 and dot(before * before, difference) * dot(after * after, difference) < 0:
            node.kind = CHORD


@helper
def _simplify(nodes: np.ndarray, tolerance: float, kind: int) -> None:
    """Douglas-Peucker, which keeps the nodes that are already marked."""
    nodes[0].kind = nodes[-1].kind = kind
    start = 0
    while start < len(nodes) - 1:
        end = start + 1
        while not nodes[end].kind:
            end += 1
        farthest, distance = start, tolerance
        for index in range(start + 1, end):
            away = distance_to_segment(nodes[index].corner, nodes[start].corner, nodes[end].corner)
            if away > distance:
                farthest, distance = index, away
        if farthest == start:
            start = end
        else:
            nodes[farthest].kind = kind
