"""A line for each wall, with walls that are nearly parallel or perpendicular made exactly so."""

import numpy as np

from footprint_cli.polygonizer.geometry import dot, fourth, half_angle, length, root_of, unit
from footprint_cli.polygonizer.records import BORDER, CHORD, FREE, GROUND, JOINT, ON_LEFT_FRAME, ON_RIGHT_FRAME, WALL
from footprint_cli.util.jit import helper, kernel

IMMOVABLE = 1e6
NUDGE = 0.5
"""An outer wall backs away by this many pixels each time that it has crowded a neighbour."""
CORNER_NODES = 3
"""This many nodes at each end of a wall lie on a corner that the rasters have rounded, and count for little."""
FIELD_VOTE = 400.0
"""Where an outline wavers by half a pixel, the field outweighs its direction on walls up to 35 pixels long."""
POOLING_PRICE = 4.0
MAX_TURN = np.radians(10)
"""Frames farther apart than this are never made one."""
NEIGHBOURS = 12
"""A wall may share a frame with this many walls before it in its ring."""


@kernel
def fit_walls(
    nodes: np.ndarray, paths: np.ndarray, legs: np.ndarray, faces: np.ndarray, junctions: int, rules: np.record
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """WALL and JOINT records, and the rings' sides: (wall, leg) rows in ring order."""
    count = 0
    for path in paths:
        path.first_wall = count
        for index in range(path.first, path.last):
            count += nodes[index].kind > 0
        path.last_wall = count - 1
    # Rows past `count` are for the lines that joints add.
    walls, joints = np.zeros(2 * count + junctions, WALL), np.zeros(junctions + count, JOINT)
    for number in range(len(paths)):
        path = paths[number]
        first = path.first
        for index in range(path.first_wall, path.last_wall + 1):
            wall, last = walls[index], first + 1
            while last < path.last and not nodes[last].kind:
                last += 1
            wall.path, wall.first, wall.last, wall.kind, wall.line = number, first, last, nodes[first].kind, index
            wall.start_joint = path.head if first == path.first else junctions + index
            wall.end_joint = path.tail if last == path.last else junctions + index + 1
            _measure(wall, nodes, NUDGE * nodes[first].nudges if path.left == GROUND else 0.0)
            _attach(joints[wall.start_joint], index, wall, wall.start, path.level, first > path.first)
            _attach(joints[wall.end_joint], index, wall, wall.end, path.level, last < path.last)
            first = last
    sides = _list_sides(paths, legs, count)
    _square_up(walls[:count], paths, legs, sides, faces, rules)
    return walls, joints, sides


@helper
def _measure(wall: np.record, nodes: np.ndarray, inset: float) -> None:
    wall.start, wall.end = nodes[wall.first].corner, nodes[wall.last].corner
    chord = wall.end - wall.start
    if wall.kind >= BORDER:
        wall.weight, wall.centre, wall.direction = IMMOVABLE, wall.start + chord * 0.5, unit(chord)
        wall.inertia, wall.spread = IMMOVABLE * dot(chord, chord), chord * chord * IMMOVABLE
        return
    moment, in_corner = 0j, min(CORNER_NODES, (wall.last - wall.first) / 3)
    for index in range(wall.first, wall.last + 1):
        node = nodes[index]
        weight = node.weight * (0.1 if min(index - wall.first, wall.last - index) <= in_corner else 1)
        offset = node.position - wall.start
        wall.weight += weight
        wall.inertia += weight * dot(offset, offset)
        wall.spread += offset * offset * weight
        wall.frame += node.frame * weight
        wall.sharpness += node.sharpness * weight
        moment += offset * weight
    wall.sharpness /= wall.weight
    mean = moment * (1 / wall.weight)
    wall.inertia -= dot(moment, mean)
    wall.spread -= moment * mean
    wall.centre = wall.start + mean + unit(chord) * 1j * inset
    wall.direction = half_angle(wall.spread)


@helper
def _attach(joint: np.record, index: int, wall: np.record, point: complex, level: int, within_path: bool) -> None:
    pin = level + 1 if wall.kind == CHORD or (wall.kind == BORDER and within_path) else 0
    if joint.wall_count == 0 or pin > joint.pinned_level:
        joint.position, joint.pinned_level = point, pin
    joint.walls[joint.wall_count] = index
    joint.wall_count += 1


@helper
def _list_sides(paths: np.ndarray, legs: np.ndarray, wall_count: int) -> np.ndarray:
    sides, count = np.empty((2 * wall_count, 2), np.int64), 0
    for number in range(len(legs)):
        path = paths[legs[number].path]
        for step in range(path.last_wall - path.first_wall + 1):
            sides[count, 0] = path.first_wall + step if legs[number].forward else path.last_wall - step
            sides[count, 1] = number
            count += 1
    return sides[:count]


@helper
def _roughness(walls: np.ndarray, legs: np.ndarray, sides: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Each face's mean squared distance from its walls' own best lines. It is 0 where the field is not trusted."""
    misfits, weights = np.zeros(len(faces)), np.full(len(faces), 1e-9)
    for side in range(len(sides)):
        wall, face = walls[sides[side, 0]], legs[sides[side, 1]].face
        if wall.kind < BORDER and faces[face].trusts_field:
            misfits[face] += (wall.inertia - length(wall.spread)) / 2
            weights[face] += wall.weight
    for face in range(len(faces)):
        misfits[face] /= weights[face]
    return misfits


@helper
def _square_up(
    walls: np.ndarray, paths: np.ndarray, legs: np.ndarray, sides: np.ndarray, faces: np.ndarray, rules: np.record
) -> None:
    """Pool the walls' votes for a frame, and turn each wall onto its pool's.

    There is a pool for each wall and one for each face. A vote's length is the cost of turning it by one radian.
    """
    pools = np.arange(len(walls) + len(faces))
    votes, roughness = np.zeros(len(pools), np.complex128), _roughness(walls, legs, sides, faces)
    for index in range(len(walls)):
        wall = walls[index]
        if wall.kind >= BORDER:
            continue
        path = paths[wall.path]
        face = path.left if wall.kind == ON_LEFT_FRAME else path.right
        own = fourth(wall.direction) * length(wall.spread)
        doubt = FIELD_VOTE * roughness[face]
        if wall.kind in (ON_RIGHT_FRAME, ON_LEFT_FRAME):
            pools[index] = len(walls) + face
            votes[pools[index]] += own + faces[face].frame * (wall.weight * doubt + 1e-3)
        else:
            votes[index] = own if wall.kind == FREE else own + wall.frame * doubt
    for side in range(len(sides)):
        wall, leg = sides[side, 0], legs[sides[side, 1]]
        _pool(pools, votes, wall, len(walls) + leg.face, rules.wall_price * POOLING_PRICE)
        for earlier in range(max(side - NEIGHBOURS, 0), side):
            if legs[sides[earlier, 1]].face == leg.face:
                _pool(pools, votes, wall, sides[earlier, 0], rules.wall_price * POOLING_PRICE)
    for index in range(len(walls)):
        wall = walls[index]
        if wall.kind < BORDER:
            axis = half_angle(votes[root_of(pools, index)])
            wall.direction = half_angle(axis) * (1 + 0j if dot(wall.spread, axis) > 0 else 1j)


@helper
def _pool(pools: np.ndarray, votes: np.ndarray, first: int, second: int, price: float) -> None:
    a, b = root_of(pools, first), root_of(pools, second)
    if a == b or votes[a] == 0 or votes[b] == 0 or dot(unit(votes[a]), unit(votes[b])) < np.cos(4 * MAX_TURN):
        return
    # For a small angle θ between the frames, the length lost is 8θ² times the votes' combined stiffness.
    if (length(votes[a]) + length(votes[b]) - length(votes[a] + votes[b])) / 8 < price:
        pools[a] = b
        votes[b] += votes[a]
