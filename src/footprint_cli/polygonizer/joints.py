"""How walls meet: nearly collinear ones become one line, and corners go where the lines cross."""

import numpy as np

from footprint_cli.polygonizer.geometry import cross, dot, length, order_by
from footprint_cli.polygonizer.records import BORDER, CHORD, HUB, PINNED, POINT, STRAIGHT
from footprint_cli.util.jit import helper, kernel

SLOTS = 4
"""A joint has a vertex for each of its lines: vertex SLOTS · joint + slot."""
PARALLEL = 1e-6
NEARLY_PARALLEL = np.sin(np.radians(20))
SHORT_PATH = 5.0
"""A path this short between two junctions shows no direction of its own."""
SETTLING_STEPS = 40
JOG_MARKUP = 30.0
BLURRED = 0.7
"""Between walls of this sharpness or less, a short step costs the full markup."""


@kernel
def join_walls(walls: np.ndarray, joints: np.ndarray, paths: np.ndarray, rules: np.record) -> np.ndarray:
    """Set each wall's line and each joint's mode, and return the vertices."""
    for share in (0.1, 0.4, 1.0):
        for joint in joints:
            for first in range(joint.wall_count):
                for second in range(first):
                    a, b = joint.walls[first], joint.walls[second]
                    loose = _is_link(walls, paths, a) or _is_link(walls, paths, b)
                    _merge_lines(walls, a, b, loose, _share_a_face(walls, paths, a, b), share, rules)
    _choose_modes(walls, joints, paths, rules)
    _merge_across_hubs(walls, joints, paths, rules)
    _choose_modes(walls, joints, paths, rules)
    _settle_points(walls, joints)

    vertices = np.zeros(SLOTS * len(joints), np.complex128)
    for number in range(len(joints)):
        joint = joints[number]
        vertices[SLOTS * number] = joint.position
        for slot in range(joint.line_count if joint.mode == HUB else 0):
            if joint.lines[slot] != joint.hub:
                vertices[SLOTS * number + slot] = _crossing(walls[joint.lines[slot]], walls[joint.hub])
    for index in range(len(walls) - len(joints)):
        walls[index].line = _line_of(walls, index)
    return vertices


@helper
def _line_of(walls: np.ndarray, wall: int) -> int:
    while walls[wall].line != wall:
        walls[wall].line = walls[walls[wall].line].line
        wall = walls[wall].line
    return wall


@helper
def _crossing(a: np.record, b: np.record) -> complex:
    return b.centre + b.direction * (cross(a.direction, a.centre - b.centre) / cross(a.direction, b.direction))


@helper
def _is_link(walls: np.ndarray, paths: np.ndarray, index: int) -> bool:
    wall, line = walls[index], walls[_line_of(walls, index)]
    alone = paths[wall.path].first_wall == paths[wall.path].last_wall
    return alone and length(wall.end - wall.start) < SHORT_PATH and line.inertia < line.weight * SHORT_PATH**2 / 8


@helper
def _share_a_face(walls: np.ndarray, paths: np.ndarray, first: int, second: int) -> bool:
    a, b = paths[walls[first].path], paths[walls[second].path]
    return a.right == b.right or a.right == b.left or a.left == b.right or (a.left > 0 and a.left == b.left)


@helper
def _hub_is_a_wall(walls: np.ndarray, paths: np.ndarray, joint: np.record) -> bool:
    """Whether some face steps along a joint's hub from one other line to another."""
    for first in range(joint.wall_count):
        for second in range(first):
            a, b = joint.walls[first], joint.walls[second]
            line_a, line_b = _line_of(walls, a), _line_of(walls, b)
            if line_a != line_b and line_a != joint.hub and line_b != joint.hub and _share_a_face(walls, paths, a, b):
                return True
    return False


@helper
def _misfit(inertia: float, spread: complex, direction: complex) -> float:
    return (inertia - dot(spread, direction * direction)) / 2


@helper
def _jog_markup(sharpness: float) -> float:
    """How many times the usual price a short step costs, between walls of this sharpness."""
    return 1 + JOG_MARKUP * min((1 - sharpness) / (1 - BLURRED), 1.0) ** 2


@helper
def _merge_lines(
    walls: np.ndarray, first: int, second: int, any_angle: bool, on_one_face: bool, share: float, rules: np.record
) -> None:
    """Lay two walls on the longer one's line, if that costs less than the corners that it saves.

    A step between two walls of one face is a jog in its outline. One between two neighbours' fronts is not.
    """
    main, other = _line_of(walls, first), _line_of(walls, second)
    if walls[main].inertia < walls[other].inertia:
        main, other = other, main
    a, b = walls[main], walls[other]
    turn = abs(cross(a.direction, b.direction))
    if main == other or a.kind == CHORD or b.kind == CHORD or (turn > NEARLY_PARALLEL and not any_angle):
        return
    apart, weight = b.centre - a.centre, a.weight + b.weight
    leverage, step = a.weight * b.weight / weight, abs(cross(a.direction, apart))
    cost = leverage * step**2 + _misfit(b.inertia, b.spread, a.direction) - _misfit(b.inertia, b.spread, b.direction)
    negligible = turn < PARALLEL and step < rules.min_step * share and b.kind != BORDER
    price = rules.wall_price * share
    if on_one_face and step < rules.jog and b.kind != BORDER:
        price *= _jog_markup(min(a.sharpness, b.sharpness))
    if negligible or (cost < price and step < rules.max_move):
        b.line = main
        if a.kind != BORDER:
            a.centre += apart * (b.weight / weight)
            a.inertia += b.inertia + leverage * dot(apart, apart)
            a.spread += b.spread + apart * apart * leverage
            a.weight = weight


@helper
def _try_hub(walls: np.ndarray, joint: np.record, hub: int, reach: float) -> tuple[float, float]:
    """How squarely the other lines cross a hub, as the least sine, and how far apart. 0 if one crosses out of reach."""
    squareness, low, high = 1.0, np.inf, -np.inf
    for slot in range(joint.line_count):
        if joint.lines[slot] != hub:
            line = walls[joint.lines[slot]]
            sine = abs(cross(line.direction, walls[hub].direction))
            if sine < 0.02 or length(_crossing(line, walls[hub]) - joint.position) > reach:
                return 0.0, 0.0
            place = dot(_crossing(line, walls[hub]), walls[hub].direction)
            squareness, low, high = min(squareness, sine), min(low, place), max(high, place)
    return squareness, high - low


@helper
def _choose_modes(walls: np.ndarray, joints: np.ndarray, paths: np.ndarray, rules: np.record) -> None:
    for number in range(len(joints)):
        joint = joints[number]
        joint.line_count = 0
        for index in range(joint.wall_count):
            line, known = _line_of(walls, joint.walls[index]), False
            for slot in range(joint.line_count):
                known |= joint.lines[slot] == line
            if not known:
                joint.lines[joint.line_count] = line
                joint.line_count += 1
        if joint.pinned_level or joint.line_count < 2:
            joint.mode = PINNED if joint.pinned_level else STRAIGHT
            continue

        best, width, main = 0.0, 0.0, joint.lines[0]
        for slot in range(joint.line_count):
            line = joint.lines[slot]
            squareness, apart = _try_hub(walls, joint, line, 2 * rules.max_move)
            if squareness > best:
                best, width, joint.hub = squareness, apart, line
            if walls[line].inertia > walls[main].inertia:
                main = line
        if best > 0 and joint.line_count == 2:
            joint.mode = HUB
            continue
        if best < NEARLY_PARALLEL:
            # The lines run side by side, so a short wall at right angles joins them.
            joint.hub = len(walls) - len(joints) + number
            walls[joint.hub].centre, walls[joint.hub].direction = joint.position, walls[main].direction * 1j
            best, width = _try_hub(walls, joint, joint.hub, 2 * rules.max_move)
        # A step between two parallel lines has paid its way. Between others, a short one is only their failure to meet.
        is_bend = abs(cross(walls[joint.lines[0]].direction, walls[joint.lines[1]].direction)) > PARALLEL
        is_jog = (joint.line_count > 2 or is_bend) and width < rules.jog and _hub_is_a_wall(walls, paths, joint)
        joint.mode = HUB if best >= NEARLY_PARALLEL and width >= rules.min_step and not is_jog else POINT


@helper
def _merge_across_hubs(walls: np.ndarray, joints: np.ndarray, paths: np.ndarray, rules: np.record) -> None:
    """Walls that leave one line at nearly the same place, as at a crossroads of party walls, become one line too."""
    size = 2 * SLOTS * len(joints)
    hosts, guests, numbers = np.empty(size, np.int64), np.empty(size, np.int64), np.empty(size, np.int64)
    places = np.empty(size)
    count = 0
    for number in range(len(joints)):
        joint = joints[number]
        if joint.mode != HUB or joint.hub >= len(walls) - len(joints):
            continue
        for slot in range(joint.line_count):
            line = joint.lines[slot]
            if line != joint.hub:
                point = _crossing(walls[line], walls[joint.hub])
                for host, guest in ((line, joint.hub), (joint.hub, line)):
                    hosts[count], guests[count], numbers[count] = host, guest, number
                    places[count] = dot(point, walls[host].direction)
                    count += 1
    order = order_by(hosts, places, count)
    for rank in range(1, count):
        a, b = order[rank - 1], order[rank]
        if hosts[a] != hosts[b] or places[b] - places[a] >= max(1.5 * rules.min_step, rules.jog):
            continue
        on_one_face = False
        for first in joints[numbers[a]].walls[: joints[numbers[a]].wall_count]:
            for second in joints[numbers[b]].walls[: joints[numbers[b]].wall_count]:
                are_guests = _line_of(walls, first) == _line_of(walls, guests[a])
                are_guests &= _line_of(walls, second) == _line_of(walls, guests[b])
                on_one_face |= are_guests and _share_a_face(walls, paths, first, second)
        if on_one_face or places[b] - places[a] < 1.5 * rules.min_step:
            _merge_lines(walls, guests[a], guests[b], False, on_one_face, 1.0, rules)


@helper
def _settle_points(walls: np.ndarray, joints: np.ndarray) -> None:
    """Shift the lines of each POINT joint, lighter ones more, until they pass through one point. None turns."""
    for _ in range(SETTLING_STEPS):
        largest_gap = 0.0
        for joint in joints:
            if joint.mode != POINT:
                continue
            # Least squares in complex form: stiffness·x + skew·conj(x) = pull.
            stiffness, skew, pull, lightest = 0.0, 0j, 0j, np.inf
            for slot in range(joint.line_count):
                line = walls[joint.lines[slot]]
                normal = line.direction * 1j
                stiffness, skew = stiffness + line.weight / 2, skew + normal * normal * (line.weight / 2)
                pull += normal * (line.weight * dot(normal, line.centre - joint.position))
                lightest = min(lightest, line.weight)
            stiffness += 0.02 * lightest
            joint.position += (pull * stiffness - skew * pull.conjugate()) * (1 / (stiffness**2 - dot(skew, skew)))
            for slot in range(joint.line_count):
                line = walls[joint.lines[slot]]
                if line.kind == BORDER:
                    joint.position = line.centre + line.direction * dot(joint.position - line.centre, line.direction)
            for slot in range(joint.line_count):
                line = walls[joint.lines[slot]]
                gap = cross(line.direction, joint.position - line.centre)
                if line.kind != BORDER:
                    line.centre += line.direction * 1j * gap
                    largest_gap = max(largest_gap, abs(gap))
        if largest_gap < 1e-9:
            return
