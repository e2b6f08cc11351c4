"""The Active Skeleton Model: gradient descent on the nodes, with the gradients written out.

energy = data · Σ (distance to the wall in the rasters)² + field · Σ |f(segment)|² + length · Σ |segment|²
"""

import numpy as np

from footprint_cli.polygonizer.geometry import dot, length
from footprint_cli.polygonizer.records import NO_DATA
from footprint_cli.util.jit import helper, kernel

MAX_SHIFT = 1.0
"""No field moves a node farther than this from where the rasters place it."""
MAX_STEP = 0.2


@helper
def field_gradient(segment: complex, c0: complex, c2: complex) -> complex:
    """The gradient of |f(z)|² at z = segment / |segment|, by its end. Only turning changes z, at dz/dθ = iz."""
    inverse = 1 / max(dot(segment, segment), 0.25)
    squared = segment * segment * (1 / (dot(segment, segment) + 1e-12))
    value = squared * (squared + c2) + c0
    by_angle = 2 * dot(value, 1j * squared * (4 * squared + 2 * c2))
    return segment * 1j * (by_angle * inverse)


@kernel
def relax(nodes: np.ndarray, paths: np.ndarray, junctions: int, rules: np.record) -> None:
    """Move `position`. A junction is one node, which all its paths pull on; the imagery's border stays put."""
    pulls = np.zeros(junctions, np.complex128)
    fixed = np.zeros(junctions, np.uint8)
    for path in paths:
        if path.left == NO_DATA:
            fixed[path.head] = fixed[path.tail] = 1
    # The inverse of the energy's largest curvature.
    rate = 1 / (2 * rules.data_weight + 8 * rules.length_weight + 64 * rules.field_weight)
    for _ in range(rules.steps):
        for junction in range(junctions):
            pulls[junction] = 0
        for path in paths:
            if path.left == NO_DATA:
                continue
            behind = 0j
            for index in range(path.first, path.last):
                node = nodes[index]
                segment = nodes[index + 1].position - node.position
                ahead = segment * (2 * rules.length_weight)
                if node.c0 != 0:
                    ahead += field_gradient(segment, node.c0, node.c2) * rules.field_weight
                normal = node.tangent * 1j
                gradient = behind - ahead + normal * (2 * rules.data_weight * dot(node.position - node.target, normal))
                if index == path.first:
                    pulls[path.head] += gradient
                else:
                    _descend(node, gradient * rate)
                behind = ahead
            pulls[path.tail] += behind
        for path in paths:
            for index, junction in ((path.first, path.head), (path.last, path.tail)):
                if not fixed[junction]:
                    _descend(nodes[index], pulls[junction] * (rate / 2))


@helper
def _descend(node: np.record, step: complex) -> None:
    if dot(step, step) > MAX_STEP**2:
        step *= MAX_STEP / length(step)
    shift = node.position - step - node.target
    if dot(shift, shift) > MAX_SHIFT**2:
        shift *= MAX_SHIFT / length(shift)
    node.position = node.target + shift
