"""Polygons compared on small rasters, one a building. Exact overlays are kept for the few that differ."""

from typing import NamedTuple

import numpy as np
import shapely

from footprint_cli.util.jit import helper, kernel

CELL = 0.4
"""Metres. A building that would need more than MAX_CELLS a side gets larger ones."""
MAX_CELLS = 400
PAIR_CELLS = 40
STRAIGHT, DIAGONAL = 3, 4
"""The steps of a chamfer distance."""


def widened(bounds: np.ndarray, metres: float) -> np.ndarray:
    return bounds + metres * np.array([-1, -1, 1, 1])


def sorted_pairs(tree: shapely.STRtree, geometries: np.ndarray, *test: str | float) -> np.ndarray:
    """The pairs that `tree.query` gives, in an order that does not depend on what else the tree holds."""
    pairs = tree.query(geometries, *test)
    return np.ascontiguousarray(pairs[:, np.lexsort(pairs[::-1])])


class Shapes(NamedTuple):
    """Valid polygons or multipolygons as flat arrays, each with a shift."""

    points: np.ndarray
    starts: np.ndarray
    """Each shape's first point, and the end of the last."""
    ends_ring: np.ndarray
    """Whether a point ends a ring, in the shapes that have several."""
    bounds: np.ndarray
    """(N, 4), before the shift."""
    shifts: np.ndarray

    @classmethod
    def of(cls, polygons: np.ndarray) -> "Shapes":
        counts = shapely.get_num_coordinates(polygons)
        starts = np.append(0, counts.cumsum(dtype=np.int64))
        has_rings = shapely.get_num_interior_rings(polygons) > 0
        has_rings |= shapely.get_type_id(polygons) != shapely.GeometryType.POLYGON
        ring_ends = shapely.get_num_coordinates(shapely.get_rings(shapely.get_parts(polygons[has_rings]))).cumsum()
        ends_ring = np.zeros(starts[-1], bool)
        ends_ring[np.flatnonzero(has_rings.repeat(counts))[ring_ends - 1]] = True
        bounds = shapely.bounds(polygons).reshape(-1, 4)
        return cls(shapely.get_coordinates(polygons), starts, ends_ring, bounds, np.zeros((len(polygons), 2)))

    def moved(self, shifts: np.ndarray) -> "Shapes":
        return self._replace(shifts=np.ascontiguousarray(shifts, float))


class Neighbours(NamedTuple):
    """For each of some shapes, the `members[starts[i]:starts[i + 1]]` of a layer that may be near it."""

    starts: np.ndarray
    members: np.ndarray

    @classmethod
    def of(cls, bounds: np.ndarray, layer: shapely.STRtree, reach: float) -> "Neighbours":
        own, members = sorted_pairs(layer, shapely.box(*widened(bounds, reach).T))
        return cls(np.searchsorted(own, np.arange(len(bounds) + 1)), members)


class _Canvas(NamedTuple):
    west: float
    south: float
    cell: float
    rows: int
    columns: int


@helper
def _canvas(shapes: Shapes, index: int, cell: float, margin: int) -> _Canvas:
    """A raster that covers a shape, with a margin in cells."""
    west, south, east, north = shapes.bounds[index]
    rows, columns = int((north - south) / cell) + 1 + 2 * margin, int((east - west) / cell) + 1 + 2 * margin
    x, y = shapes.shifts[index]
    return _Canvas(west + x - margin * cell, south + y - margin * cell, cell, rows, columns)


@helper
def _longer_side(shapes: Shapes, index: int) -> float:
    west, south, east, north = shapes.bounds[index]
    return max(east - west, north - south)


@helper
def _paint(mask: np.ndarray, canvas: _Canvas, shapes: Shapes, index: int, x: float, y: float, value: int) -> None:
    """Set the cells whose centres lie in a shape that is moved by (x, y), by the even-odd rule."""
    points, scale = shapes.points, 1 / canvas.cell
    left, low = canvas.west - x + canvas.cell / 2, canvas.south - y + canvas.cell / 2
    west, south, east, north = shapes.bounds[index]
    first_row, end_row = max(int(np.ceil((south - low) * scale)), 0), min(int((north - low) * scale) + 1, canvas.rows)
    first, end = max(int(np.ceil((west - left) * scale)), 0), min(int((east - left) * scale) + 1, canvas.columns)
    if first_row >= end_row or first >= end:
        return
    crossings = np.zeros((end_row - first_row, end - first + 1), np.uint8)
    for at in range(shapes.starts[index], shapes.starts[index + 1] - 1):
        if shapes.ends_ring[at]:
            continue
        x0, y0 = (points[at, 0] - left) * scale, (points[at, 1] - low) * scale
        x1, y1 = (points[at + 1, 0] - left) * scale, (points[at + 1, 1] - low) * scale
        for row in range(max(int(np.ceil(min(y0, y1))), first_row), min(int(np.ceil(max(y0, y1))), end_row)):
            column = int(np.ceil(x0 + (row - y0) * (x1 - x0) / (y1 - y0)))
            crossings[row - first_row, min(max(column, first), end) - first] ^= 1
    for row in range(first_row, end_row):
        inside, cells, toggles = 0, mask[row, first:end], crossings[row - first_row]
        for column in range(len(cells)):
            inside ^= toggles[column]
            cells[column] = value if inside else cells[column]


@helper
def _paint_near(mask: np.ndarray, canvas: _Canvas, shapes: Shapes, members: np.ndarray, but: int, value: int) -> None:
    for index in members:
        if index != but:
            _paint(mask, canvas, shapes, index, shapes.shifts[index, 0], shapes.shifts[index, 1], value)


@helper
def _own_mask(canvas: _Canvas, shapes: Shapes, index: int) -> np.ndarray:
    mask = np.zeros((canvas.rows, canvas.columns), np.uint8)
    _paint(mask, canvas, shapes, index, shapes.shifts[index, 0], shapes.shifts[index, 1], 1)
    return mask


@helper
def _count(mask: np.ndarray) -> int:
    total, cells = 0, mask.ravel()
    for at in range(len(cells)):
        total += cells[at]
    return total


@helper
def _greatest_depth(mask: np.ndarray) -> float:
    """The radius in cells of the largest disc in a mask that does not touch the canvas's border."""
    cells, depth = np.flatnonzero(mask), np.zeros(mask.size, np.int16)
    depth[cells] = mask.shape[1] * STRAIGHT
    for step in (1, -1):
        row = step * mask.shape[1]
        for at in cells[::step]:
            straight = min(depth[at - row], depth[at - step]) + STRAIGHT
            diagonal = min(depth[at - row - 1], depth[at - row + 1]) + DIAGONAL
            depth[at] = min(depth[at], straight, diagonal)
    return depth[cells].max() / STRAIGHT if len(cells) else 0.0


@kernel
def pair_shares(own: Shapes, others: Shapes, first: np.ndarray, second: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """The share of each pair's `own` shape that lies on the other, once it is moved by the pair's offset."""
    shares = np.zeros(len(first))
    for pair in range(len(first)):
        canvas = _canvas(own, first[pair], _longer_side(own, first[pair]) / PAIR_CELLS, 0)
        mask = _own_mask(canvas, own, first[pair])
        cells = _count(mask)
        _paint(mask, canvas, others, second[pair], -offsets[pair, 0], -offsets[pair, 1], 0)
        shares[pair] = (cells - _count(mask)) / max(cells, 1)
    return shares


@kernel
def uncovered(own: Shapes, chosen: np.ndarray, others: Shapes, near: Neighbours) -> np.ndarray:
    """For each chosen shape: the share of it that no other covers, and the metres across the widest such place."""
    found = np.zeros((len(chosen), 2))
    for at in range(len(chosen)):
        index = chosen[at]
        side = _longer_side(own, index)
        canvas = _canvas(own, index, max(min(CELL, side / 8), side / MAX_CELLS), 1)
        mask = _own_mask(canvas, own, index)
        cells = _count(mask)
        _paint_near(mask, canvas, others, near.members[near.starts[at] : near.starts[at + 1]], -1, 0)
        found[at, 0] = _count(mask) / max(cells, 1)
        found[at, 1] = 2 * _greatest_depth(mask) * canvas.cell
    return found


@kernel
def best_steps(
    own: Shapes,
    chosen: np.ndarray,
    others: Shapes,
    near: Neighbours,
    peers: Neighbours,
    reaches: np.ndarray,
    step_cost: float,
) -> np.ndarray:
    """How far to move each chosen shape onto what the others cover and its peers in its own layer do not.

    A metre's move must gain `step_cost` times the side of a square of the shape's area. A row holds the step's x and y,
    and the share of the shape that lies on such ground before and after it.
    """
    found = np.zeros((len(chosen), 4))
    for at in range(len(chosen)):
        index = chosen[at]
        cell = max(CELL, 4 * _longer_side(own, index) / MAX_CELLS)
        margin = int(reaches[index] / cell)
        canvas = _canvas(own, index, cell, margin + 1)
        mask = _own_mask(canvas, own, index)
        free = np.zeros((canvas.rows, canvas.columns), np.uint8)
        _paint_near(free, canvas, others, near.members[near.starts[at] : near.starts[at + 1]], -1, 1)
        _paint_near(free, canvas, own, peers.members[peers.starts[at] : peers.starts[at + 1]], index, 0)
        shared = _correlate(mask, free, margin)
        cells = max(_count(mask), 1)
        best = -1.0
        for row in range(2 * margin + 1):
            for column in range(2 * margin + 1):
                distance = np.sqrt((row - margin) ** 2 + (column - margin) ** 2)
                gain = shared[row, column] - step_cost * distance * np.sqrt(cells)
                if gain > best and distance <= margin:
                    best = gain
                    found[at, 0] = (column - margin) * cell
                    found[at, 1] = (row - margin) * cell
                    found[at, 3] = shared[row, column] / cells
        found[at, 2] = shared[margin, margin] / cells
    return found


@helper
def _correlate(mask: np.ndarray, target: np.ndarray, margin: int) -> np.ndarray:
    """The cells that a mask shares with a target at each step of up to `margin`, from the ends of its runs alone."""
    rows, columns = mask.shape
    before = np.zeros((rows, columns + 1), np.int32)
    for row in range(rows):
        for column in range(columns):
            before[row, column + 1] = before[row, column] + target[row, column]
    steps = 2 * margin + 1
    shared = np.zeros((steps, steps), np.int32)
    for row in range(margin, rows - margin):
        for column in range(max(margin, 1), columns - margin):
            sign = np.int32(mask[row, column - 1]) - np.int32(mask[row, column])
            if sign:
                for down in range(steps):
                    sums, line = before[row - margin + down, column - margin :], shared[down]
                    for across in range(steps):
                        line[across] += sign * sums[across]
    return shared
