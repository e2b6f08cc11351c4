"""The skeleton of a partition: paths along its boundaries, junctions where they meet, and rings around its faces."""

import numpy as np

from footprint_cli.polygonizer.geometry import length, order_by
from footprint_cli.polygonizer.records import LEG, NO_DATA, NODE, PATH
from footprint_cli.util.jit import helper, kernel


@helper
def label_at(labels: np.ndarray, point: complex) -> int:
    return labels[int(point.imag), int(point.real)]


@kernel
def trace(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    """NODE, PATH and LEG records, and the number of junctions. A wall between two faces is one path."""
    height, width = labels.shape
    sides = 0
    for y in range(1, height):
        for x in range(1, width):
            sides += (labels[y, x] != labels[y - 1, x]) + (labels[y, x] != labels[y, x - 1])
    nodes, paths, legs = np.empty(3 * sides, NODE), np.empty(sides, PATH), np.empty(2 * sides, LEG)
    corners, others = np.empty(sides + 1, np.complex128), np.empty(sides + 1, np.int64)
    walked = np.zeros((height, width), np.uint8)
    # For each pixel's top and left side: 1 + the shared path that runs along it.
    path_along = np.zeros((height, width, 2), np.int32)
    node_count = path_count = leg_count = rings = 0
    for y in range(1, height):
        for x in range(1, width):
            face = labels[y, x]
            if face <= 0 or labels[y - 1, x] == face or walked[y, x]:
                continue
            size = _walk_ring(labels, complex(x, y), corners, others, walked)
            start, closed = _ring_start(corners, others, size)
            done = 0
            while done < size:
                first, run = (start + done) % size, 1
                while done + run < size and others[(first + run) % size] == others[first]:
                    run += 1
                known = path_along[_side(corners[first], corners[first + 1])]
                leg = legs[leg_count]
                leg.path, leg.forward, leg.face, leg.ring = known - 1 if known else path_count, not known, face, rings
                if not known:
                    path = paths[path_count]
                    path.right, path.left, path.first = face, others[first], node_count
                    path.last = _lay_nodes(nodes, node_count, corners, size, first, run, closed, path.left == NO_DATA)
                    path_count, node_count = path_count + 1, path.last + 1
                    for side in range(first, first + run if path.left > 0 else first):
                        path_along[_side(corners[side % size], corners[side % size + 1])] = path_count
                leg_count, done = leg_count + 1, done + run
            rings += 1
    paths = paths[:path_count]
    return nodes[:node_count], paths, legs[:leg_count], _number_junctions(nodes, paths)


@helper
def _side(start: complex, end: complex) -> tuple[int, int, int]:
    return int(min(start.imag, end.imag)), int(min(start.real, end.real)), int(start.real == end.real)


@helper
def _walk_ring(labels: np.ndarray, start: complex, corners: np.ndarray, others: np.ndarray, walked: np.ndarray) -> int:
    """Follow pixel sides with the face on the right. Notes each side's first corner and the label on its left."""
    face, here, heading, size = label_at(labels, start), start, 1 + 0j, 0
    while size == 0 or here != start or heading != 1:
        if heading == 1:
            walked[int(here.imag), int(here.real)] = 1
        corners[size], others[size] = here, label_at(labels, here + heading * (0.5 - 0.5j))
        size, here = size + 1, here + heading
        if label_at(labels, here + heading * (0.5 + 0.5j)) != face:
            heading *= 1j
        elif label_at(labels, here + heading * (0.5 - 0.5j)) == face:
            heading *= -1j
    corners[size] = start
    return size


@helper
def _ring_start(corners: np.ndarray, others: np.ndarray, size: int) -> tuple[int, bool]:
    """A junction; or, in a ring without one, the point farthest from its middle, which is nearly always a corner."""
    middle = 0j
    for side in range(size):
        if others[side] != others[(side + size - 1) % size]:
            return side, False
        middle += corners[side] * (1 / size)
    farthest = 0
    for side in range(size):
        if length(corners[side] - middle) > length(corners[farthest] - middle):
            farthest = side
    return farthest, True


@helper
def _lay_nodes(
    nodes: np.ndarray, count: int, corners: np.ndarray, size: int, first: int, run: int, closed: bool, border: bool
) -> int:
    """Nodes lie on the middles of pixel sides, or on their ends along the imagery's border. Returns the last."""
    for index in range(0 if closed or border else -1, run + 1):
        side, node = (first + max(index, 0)) % size, nodes[count]
        heading = corners[side + 1] - corners[side]
        on_corner = border or (not closed and (index < 0 or index == run))
        node.traced = corners[side] if on_corner else corners[side] + heading * 0.5
        node.across = 0j if on_corner else heading * 1j
        count += 1
    return count - 1


@helper
def _number_junctions(nodes: np.ndarray, paths: np.ndarray) -> int:
    ends = 2 * len(paths)
    rows, columns = np.empty(ends, np.int64), np.empty(ends)
    for end in range(ends):
        point = nodes[paths[end // 2].last if end % 2 else paths[end // 2].first].traced
        rows[end], columns[end] = int(2 * point.imag), point.real
    count, previous = 0, -1
    for end in order_by(rows, columns, ends):
        count += previous < 0 or rows[end] != rows[previous] or columns[end] != columns[previous]
        previous = end
        if end % 2:
            paths[end // 2].tail = count - 1
        else:
            paths[end // 2].head = count - 1
    return count
