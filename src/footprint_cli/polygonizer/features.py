"""What the polygonizer knows about each outline, for the confidence model."""

import numpy as np

from footprint_cli.core.confidence import FEATURES
from footprint_cli.polygonizer.geometry import cross, length
from footprint_cli.polygonizer.moments import rectangularity, width_of
from footprint_cli.polygonizer.records import GROUND, NO_DATA, OUTLINE_SUMS, REGULAR
from footprint_cli.util.jit import helper, kernel

FEATURE_COUNT = len(FEATURES)
USUAL_AREA = 100.0
"""In square metres. Up to about here a larger outline is more often right, and beyond it more often two houses."""
WEAK = 0.5
"""A piece of wall is weak where its sharpness or its edge probability is under this."""


@kernel
def describe_faces(
    nodes: np.ndarray,
    paths: np.ndarray,
    walls: np.ndarray,
    edges: np.ndarray,
    faces: np.ndarray,
    rules: np.record,
) -> np.ndarray:
    """A row of FEATURES for each face from 1 up. The small terms within logarithms keep them finite."""
    sums = np.zeros(len(faces), OUTLINE_SUMS)
    for path in paths:
        for face in (path.right, path.left):
            if face > 0:
                _add_path(sums[face], nodes, path, walls)
    for index in range(len(edges)):
        if index == 0 or edges[index].line != edges[index - 1].line or edges[index].ring != edges[index - 1].ring:
            sums[edges[index].face].walls += 1
    features = np.empty((len(faces) - 1, FEATURE_COUNT))
    for index in range(1, len(faces)):
        face, own = faces[index], sums[index]
        seen = max(own.nodes - own.border, 1.0)
        log_area = np.log(face.pixels * rules.resolution**2)
        values = (
            log_area,
            max(log_area - np.log(USUAL_AREA), 0.0),
            np.log(width_of(face) * rules.resolution),
            min(rectangularity(face), 1.0),
            np.log(max(own.walls, 3.0)),
            np.log(1.01 - face.score),
            own.sharpness / seen,
            own.edge / seen,
            own.weak / seen,
            own.field / seen,
            np.log(np.sqrt(own.misfit / seen) + 0.1),
            own.shared / seen,
            own.border / own.nodes,
            own.fallback / own.nodes,
            face.cut_doubt,
            face.merge_doubt,
            np.log(face.inner_edge / np.sqrt(face.pixels) + 0.05),
        )
        for column in range(FEATURE_COUNT):
            features[index - 1, column] = values[column]
    return features


@helper
def _add_path(sums: np.record, nodes: np.ndarray, path: np.record, walls: np.ndarray) -> None:
    count = path.last - path.first
    sums.nodes += count
    if path.left == NO_DATA:
        sums.border += count
        return
    if path.left != GROUND:
        sums.shared += count
    if path.level > REGULAR:
        sums.fallback += count
    for wall in walls[path.first_wall : path.last_wall + 1]:
        line = walls[wall.line]
        for node in nodes[wall.first : wall.last]:
            sums.sharpness += node.sharpness
            sums.edge += node.edge
            sums.weak += min(node.sharpness, node.edge) < WEAK
            sums.field += length(node.frame)
            sums.misfit += cross(line.direction, node.target - line.centre) ** 2
