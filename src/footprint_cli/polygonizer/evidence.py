"""What the rasters say at each node of the skeleton: where the wall is, how surely, and which way it runs."""

import numpy as np

from footprint_cli.compiled import helper, kernel
from footprint_cli.fields import EDGE, FRAME, INTERIOR, OFFSETS, SCALES
from footprint_cli.polygonizer.records import GROUND, NO_DATA
from footprint_cli.polygonizer.tools import dot, fourth, half_angle, length, unit

RIDGE_REACH = 4
TANGENT_REACH = 3
JUNCTION_REACH = 3
"""This near a junction, in nodes, the rasters blur the walls that meet there."""
FRAME_SCALE, FRAME_OFFSET = SCALES[FRAME], OFFSETS[FRAME]


@kernel
def gather_evidence(
    dense: np.ndarray, nodes: np.ndarray, paths: np.ndarray, faces: np.ndarray, rules: np.record
) -> None:
    for path in paths:
        path.level, path.fitted_level = rules.first_level, -1
        faces[path.right].cut |= path.left == NO_DATA
        for index in range(path.first, path.last + 1):
            node = nodes[index]
            node.target, node.weight, node.c0, node.c2 = node.traced, 0.01, 0j, 0j
            if node.across != 0:
                if path.left == GROUND:
                    _find_level_line(dense, node, rules)
                else:
                    _find_ridge(dense, node, rules)
                _read_frame(dense, node)
            node.position = node.target
        _measure_path(nodes, path, rules)
    _orient_faces(nodes, paths, faces, rules)


@helper
def _value(dense: np.ndarray, point: complex, channel: int) -> float:
    return float(dense[int(point.imag), int(point.real), channel])


@helper
def _find_level_line(dense: np.ndarray, node: np.record, rules: np.record) -> None:
    """An outer wall lies where the interior crosses the threshold, and is as sure as that slope is steep."""
    inside = _value(dense, node.traced + node.across * 0.5, INTERIOR)
    outside = _value(dense, node.traced - node.across * 0.5, INTERIOR)
    if outside <= rules.threshold < inside:
        node.target += node.across * ((rules.threshold - outside) / (inside - outside) - 0.5)
    rise = _value(dense, node.traced + node.across * 1.5, INTERIOR) - _value(
        dense, node.traced - node.across * 1.5, INTERIOR
    )
    node.weight = max(rise / 255, 0.1) ** rules.x[1]


@helper
def _find_ridge(dense: np.ndarray, node: np.record, rules: np.record) -> None:
    """A party wall lies in the middle of the edge map's ridge."""
    peak = max(
        _value(dense, node.traced + node.across * 0.5, EDGE), _value(dense, node.traced - node.across * 0.5, EDGE)
    )
    mass = moment = 0.0
    node.weight = 0.1
    for side in (-1, 1):
        for step in range(RIDGE_REACH):
            offset = side * (step + 0.5)
            excess = _value(dense, node.traced + node.across * offset, EDGE) - 0.6 * peak
            if excess <= 0:
                break
            if step == RIDGE_REACH - 1:
                return
            mass, moment = mass + excess, moment + excess * offset
    if mass > 0:
        node.target += node.across * (moment / mass)
        node.weight = max(peak / 255, 0.1) ** rules.x[1] * rules.x[2]


@helper
def _read_frame(dense: np.ndarray, node: np.record) -> None:
    y, x = int(node.traced.imag + node.across.imag / 2), int(node.traced.real + node.across.real / 2)
    offset = complex(FRAME_OFFSET, FRAME_OFFSET)
    node.c0 = (complex(float(dense[y, x, FRAME]), float(dense[y, x, FRAME + 1])) - offset) * (1 / FRAME_SCALE)
    node.c2 = (complex(float(dense[y, x, FRAME + 2]), float(dense[y, x, FRAME + 3])) - offset) * (1 / FRAME_SCALE)


@helper
def _measure_path(nodes: np.ndarray, path: np.record, rules: np.record) -> None:
    """Each node's tangent, the frame that suits it, and its weight by the length of wall that it stands for."""
    closed = nodes[path.first].across != 0
    for index in range(path.first, path.last + 1):
        node = nodes[index]
        chord = (
            nodes[min(index + TANGENT_REACH, path.last)].target - nodes[max(index - TANGENT_REACH, path.first)].target
        )
        node.tangent = unit(chord)
        node.weight /= abs(node.tangent.real) + abs(node.tangent.imag)
        if not closed and min(index - path.first, path.last - index) <= JUNCTION_REACH:
            node.weight *= rules.x[3]
        discriminant = node.c2 * node.c2 - 4 * node.c0
        root = half_angle(discriminant) * np.sqrt(length(discriminant))
        squared = unit((root if dot(root, node.tangent * node.tangent) > 0 else -root) - node.c2 * rules.x[4])
        node.frame = squared * squared * min(length(node.c0), 1.0)


@helper
def _sum_frames(nodes: np.ndarray, paths: np.ndarray, guesses: np.ndarray) -> np.ndarray:
    """For each face: its nodes' frames near its guess, its tangents' frames, their agreement, and its weight."""
    sums = np.zeros((len(guesses), 4), np.complex128)
    for path in paths:
        for face in (path.right, path.left):
            if face <= 0 or path.left == NO_DATA:
                continue
            for index in range(path.first, path.last + 1):
                node = nodes[index]
                nearness = max(dot(node.frame, guesses[face]), 0.0) ** 2 if guesses[face] != 0 else 1.0
                sums[face, 0] += node.frame * (node.weight * nearness)
                sums[face, 1] += fourth(node.tangent) * node.weight
                sums[face, 2] += dot(node.frame, fourth(node.tangent)) * node.weight
                sums[face, 3] += node.weight
    return sums


@helper
def _orient_faces(nodes: np.ndarray, paths: np.ndarray, faces: np.ndarray, rules: np.record) -> None:
    """Give each face its main frame. Where a clear outline contradicts the field, the outline's own is used."""
    guesses = np.zeros(len(faces), np.complex128)
    sums = _sum_frames(nodes, paths, guesses)
    for index in range(len(faces)):
        face, weight = faces[index], sums[index, 3].real + 1e-9
        face.clarity = length(sums[index, 1]) / weight
        face.trusts_field = face.clarity < rules.x[5] or sums[index, 2].real / weight > rules.x[6] * face.clarity**2
        guesses[index] = unit(sums[index, 0] if face.trusts_field else sums[index, 1])
    for path in paths:
        if not (faces[path.right].trusts_field or (path.left > 0 and faces[path.left].trusts_field)):
            for index in range(path.first, path.last + 1):
                nodes[index].frame, nodes[index].c0, nodes[index].c2 = fourth(nodes[index].tangent), 0j, 0j
    for _ in range(2):
        sums = _sum_frames(nodes, paths, guesses)
        for index in range(len(faces)):
            faces[index].frame = guesses[index] = unit(sums[index, 0])
