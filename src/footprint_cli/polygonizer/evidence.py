"""What the rasters say at each node of the skeleton: where the wall is, how surely, and which way it runs."""

import numpy as np

from footprint_cli.core.fields import EDGE, FRAME, INTERIOR, OFFSETS, SCALES
from footprint_cli.polygonizer.geometry import dot, fourth, length, unit
from footprint_cli.polygonizer.records import GROUND, NO_DATA
from footprint_cli.util.jit import helper, kernel

RIDGE_REACH = 4
TANGENT_REACH = 3
EDGE_SHARE = 0.6
"""A node loses this share of its weight where the edge map shows no wall, as under a tree or in a shadow."""
MIN_WEIGHT = 0.15
FIELD_LENGTH = 30.0
"""In a face's frame the field counts as this many pixels of wall. A long wall off its frame would break into steps."""
MIN_CLARITY = 0.4
"""An outline's clarity, from 0 to 1, is how well its tangents agree on one frame."""
AGREEMENT = 1.05
"""A field is trusted when it agrees with the tangents by this much times the square of the clarity."""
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
            node.sharpness = node.edge = 0.0
            if node.across != 0:
                node.edge = max(_beside(dense, node, 0.5, EDGE), _beside(dense, node, -0.5, EDGE)) / 255
                if path.left == GROUND:
                    _find_level_line(dense, node, rules)
                else:
                    _find_ridge(dense, node)
                support = 1 - EDGE_SHARE * (1 - node.edge)
                node.weight = max(node.sharpness * support, MIN_WEIGHT)
                _read_frame(dense, node)
            node.position = node.target
        _measure_path(nodes, path)
    _orient_faces(nodes, paths, faces)


@helper
def _beside(dense: np.ndarray, node: np.record, offset: float, channel: int) -> float:
    """A channel's byte, so many pixels to the right of a node."""
    point = node.traced + node.across * offset
    return float(dense[int(point.imag), int(point.real), channel])


@helper
def _find_level_line(dense: np.ndarray, node: np.record, rules: np.record) -> None:
    """An outer wall lies where the interior crosses the threshold, and is as sharp as that slope is steep."""
    inside, outside = _beside(dense, node, 0.5, INTERIOR), _beside(dense, node, -0.5, INTERIOR)
    if outside <= rules.threshold < inside:
        node.target += node.across * ((rules.threshold - outside) / (inside - outside) - 0.5)
    rise = _beside(dense, node, 1.5, INTERIOR) - _beside(dense, node, -1.5, INTERIOR)
    node.sharpness = max(rise / 255, 0.0)


@helper
def _find_ridge(dense: np.ndarray, node: np.record) -> None:
    """A party wall lies in the middle of the edge map's ridge, and is as sharp as that is high."""
    mass = moment = 0.0
    for side in (-1, 1):
        for step in range(RIDGE_REACH):
            offset = side * (step + 0.5)
            excess = _beside(dense, node, offset, EDGE) / 255 - 0.6 * node.edge
            if excess <= 0:
                break
            if step == RIDGE_REACH - 1:
                return
            mass += excess
            moment += excess * offset
    if mass > 0:
        node.target += node.across * (moment / mass)
        node.sharpness = node.edge


@helper
def _read_frame(dense: np.ndarray, node: np.record) -> None:
    y, x = int(node.traced.imag + node.across.imag / 2), int(node.traced.real + node.across.real / 2)
    offset = complex(FRAME_OFFSET, FRAME_OFFSET)
    node.c0 = (complex(float(dense[y, x, FRAME]), float(dense[y, x, FRAME + 1])) - offset) * (1 / FRAME_SCALE)
    node.c2 = (complex(float(dense[y, x, FRAME + 2]), float(dense[y, x, FRAME + 3])) - offset) * (1 / FRAME_SCALE)


@helper
def _measure_path(nodes: np.ndarray, path: np.record) -> None:
    """Each node's tangent, its frame, and its weight by the length of wall that it stands for."""
    for index in range(path.first, path.last + 1):
        node = nodes[index]
        chord = (
            nodes[min(index + TANGENT_REACH, path.last)].target - nodes[max(index - TANGENT_REACH, path.first)].target
        )
        node.tangent = unit(chord)
        node.weight /= abs(node.tangent.real) + abs(node.tangent.imag)
        # This is (u² - v²)²: the right-angled frame that is nearest to u and v. Where the field is unsure, c0 is short.
        discriminant = node.c2 * node.c2 - 4 * node.c0
        node.frame = unit(discriminant) * min(length(node.c0), 1.0)


@helper
def _sum_frames(nodes: np.ndarray, paths: np.ndarray, guesses: np.ndarray) -> np.ndarray:
    """For each face: the field's and the tangents' frames near its guess, their agreement, and its weight."""
    sums = np.zeros((len(guesses), 4), np.complex128)
    for path in paths:
        for face in (path.right, path.left):
            if face <= 0 or path.left == NO_DATA:
                continue
            for index in range(path.first, path.last + 1):
                node = nodes[index]
                for column, frame in ((0, node.frame), (1, fourth(node.tangent))):
                    nearness = max(dot(frame, guesses[face]), 0.0) ** 2 if guesses[face] != 0 else 1.0
                    sums[face, column] += frame * (node.weight * nearness)
                sums[face, 2] += dot(node.frame, fourth(node.tangent)) * node.weight
                sums[face, 3] += node.weight
    return sums


@helper
def _orient_faces(nodes: np.ndarray, paths: np.ndarray, faces: np.ndarray) -> None:
    """Give each face its main frame. Where a clear outline contradicts the field, the outline's own is used."""
    guesses = np.zeros(len(faces), np.complex128)
    sums = _sum_frames(nodes, paths, guesses)
    for index in range(len(faces)):
        face, weight = faces[index], sums[index, 3].real + 1e-9
        clarity = length(sums[index, 1]) / weight
        face.trusts_field = clarity < MIN_CLARITY or sums[index, 2].real / weight > AGREEMENT * clarity**2
        guesses[index] = unit(sums[index, 0] if face.trusts_field else sums[index, 1])
    for path in paths:
        if not (faces[path.right].trusts_field or (path.left > 0 and faces[path.left].trusts_field)):
            for index in range(path.first, path.last + 1):
                nodes[index].frame, nodes[index].c0, nodes[index].c2 = fourth(nodes[index].tangent), 0j, 0j
    for _ in range(2):
        sums = _sum_frames(nodes, paths, guesses)
        for index in range(len(faces)):
            faces[index].frame = guesses[index] = unit(unit(sums[index, 0]) * FIELD_LENGTH + sums[index, 1])
