"""Which building each pixel belongs to.

A watershed on the edge map cuts the mask wherever a wall might be, also across gaps in a wall. Cuts with too little
edge along them are then undone, weakest first. Pixels are addressed by their flat index.
"""

import numpy as np

from footprint_cli.core.fields import EDGE, INTERIOR
from footprint_cli.polygonizer.records import FACE, GROUND, NO_DATA, UNIMAGED
from footprint_cli.polygonizer.tools import order_by, root_of
from footprint_cli.util.jit import helper, kernel

BRIDGE = 4
"""Gaps in a wall are found up to about twice this many pixels wide."""
EDGE_STEP = 8
LEVELS = BRIDGE + 256 // EDGE_STEP + 1
OUTER_BAND = 2
"""The outer wall's own edge reaches this far in, and says nothing about a party wall."""
MERGING_STEPS = 4
OPEN_SHARE = 0.85
"""A pixel with less than this share of a wall's edge value is open roof."""
MIN_HOLE = 40
MIN_FACE = 16
MIN_PART = 150
"""In pixels. A smaller part of a block is a porch or a stairhead, and joins its neighbour."""


@kernel
def partition(dense: np.ndarray, territory: np.ndarray, rules: np.record) -> tuple[np.ndarray, np.ndarray]:
    """(H, W) labels and their FACE records. Each face is 4-connected and never meets itself at a corner."""
    height, width = territory.shape
    data, owner = dense.reshape(height * width, -1), territory.reshape(-1)
    labels, pixels = np.empty(height * width, np.int32), np.empty(height * width, np.int32)
    count = 0
    for pixel in range(len(labels)):
        inside = data[pixel, INTERIOR] > rules.threshold
        labels[pixel] = 1 if inside else NO_DATA if owner[pixel] == UNIMAGED else GROUND
        pixels[count] = pixel
        count += inside
    pixels = pixels[: _fill_holes(labels, pixels, count, width)]
    if rules.splits:
        basins = _flood(labels, pixels, width, data, rules.wall_edge * OPEN_SHARE)
        if basins > 1:
            _merge_basins(labels, pixels, width, data, basins, rules.wall_edge)
            _open_alleys(labels, pixels, width, data, basins, rules.alley)
    _part_diagonals(labels, pixels, width)
    faces = np.zeros(_renumber(labels, pixels, width) + 1, FACE)
    for pixel in pixels:
        faces[labels[pixel]].pixels += 1
        faces[labels[pixel]].score += data[pixel, INTERIOR] / 255
    for face in faces:
        face.score /= max(face.pixels, 1)
    return labels.reshape(height, width), faces


@helper
def _fill_holes(labels: np.ndarray, pixels: np.ndarray, count: int, width: int) -> int:
    """Add holes of under MIN_HOLE pixels to the mask and to its list of pixels, whose new length is returned."""
    searched = np.zeros(len(labels), np.int32)
    hole = np.empty(MIN_HOLE + 4, np.int32)
    for index in range(count):
        # A hole's first pixel has the mask above it and to its left.
        start = pixels[index] + width
        if labels[start] != GROUND or labels[start - 1] <= 0 or searched[start]:
            continue
        hole[0], searched[start] = start, start
        size, done, enclosed = 1, 0, True
        while enclosed and done < size:
            for step in (-width, -1, 1, width):
                near = hole[done] + step
                if near < width or near >= len(labels) - width or labels[near] == NO_DATA:
                    enclosed = False
                elif labels[near] == GROUND and searched[near] != start:
                    enclosed &= searched[near] == 0
                    hole[size], searched[near] = near, start
                    size += 1
            done += 1
            enclosed &= size < MIN_HOLE
        for found in range(size if enclosed else 0):
            labels[hole[found]], pixels[count] = 1, hole[found]
            count += 1
    return count


@helper
def _heights(labels: np.ndarray, pixels: np.ndarray, width: int, data: np.ndarray, seed_edge: float) -> np.ndarray:
    """The edge map where it shows a wall. Elsewhere a slope up towards walls, which makes a ridge in each gap."""
    clearance = np.zeros(len(labels), np.uint8)
    for pixel in pixels:
        if data[pixel, EDGE] < seed_edge:
            clearance[pixel] = min(BRIDGE, min(clearance[pixel - 1], clearance[pixel - width]) + 1)
    for index in range(len(pixels) - 1, -1, -1):
        pixel = pixels[index]
        clearance[pixel] = min(clearance[pixel], min(clearance[pixel + 1], clearance[pixel + width]) + 1)
    for pixel in pixels:
        on_wall = BRIDGE + data[pixel, EDGE] // EDGE_STEP
        clearance[pixel] = BRIDGE - clearance[pixel] if clearance[pixel] else on_wall
    return clearance


@helper
def _flood(labels: np.ndarray, pixels: np.ndarray, width: int, data: np.ndarray, seed_edge: float) -> int:
    """Label the mask's basins from 2 up, level by level, and return their number."""
    heights = _heights(labels, pixels, width, data, seed_edge)
    ends = np.zeros(LEVELS + 1, np.int64)
    for pixel in pixels:
        ends[heights[pixel] + 1] += 1
    for level in range(LEVELS):
        ends[level + 1] += ends[level]
    ranked, queue = np.empty(len(pixels), np.int32), np.empty(len(pixels), np.int32)
    for pixel in pixels:
        ranked[ends[heights[pixel]]] = pixel
        ends[heights[pixel]] += 1

    shore = np.empty(len(pixels), np.int32)
    basins = first = 0
    for level in range(LEVELS):
        size = done = 0
        for index in range(first, ends[level]):
            pixel = ranked[index]
            lowest = level
            for step in (-width, -1, 1, width):
                if labels[pixel + step] > 1 and heights[pixel + step] < lowest:
                    shore[size], lowest = labels[pixel + step], heights[pixel + step]
            if lowest < level:
                queue[size] = pixel
                size += 1
        for index in range(size):
            labels[queue[index]] = shore[index]
        while done < size or first < ends[level]:
            if done < size:
                for step in (-width, -1, 1, width):
                    near = queue[done] + step
                    if labels[near] == 1 and heights[near] == level:
                        labels[near], queue[size] = labels[queue[done]], near
                        size += 1
                done += 1
                continue
            if labels[ranked[first]] == 1:
                basins += 1
                labels[ranked[first]], queue[size] = basins + 1, ranked[first]
                size += 1
            first += 1
    return basins


@helper
def _cuts(labels: np.ndarray, pixels: np.ndarray, width: int, data: np.ndarray, channel: int) -> np.ndarray:
    """A row for each pixel side between two basins: both labels, its weight, and that times a channel's value."""
    cuts, count = np.empty((2 * len(pixels), 4)), 0
    for pixel in pixels:
        for step, sideways in ((1, width), (width, 1)):
            near = pixel + step
            if labels[near] > 0 and labels[near] != labels[pixel]:
                weight = 1.0
                for reach in range(-OUTER_BAND, OUTER_BAND + 1):
                    if labels[pixel + reach * sideways] == GROUND or labels[near + reach * sideways] == GROUND:
                        weight = 0.1
                cuts[count, 0], cuts[count, 1], cuts[count, 2] = labels[pixel], labels[near], weight
                cuts[count, 3] = weight * max(data[pixel, channel], data[near, channel])
                count += 1
    return cuts[:count]


@helper
def _pool_cuts(cuts: np.ndarray, parents: np.ndarray) -> np.ndarray:
    """One row for each pair of regions that touch."""
    lower, higher = np.empty(len(cuts), np.int64), np.empty(len(cuts))
    for cut in range(len(cuts)):
        a, b = root_of(parents, int(cuts[cut, 0])), root_of(parents, int(cuts[cut, 1]))
        lower[cut], higher[cut] = min(a, b), max(a, b)
    pooled, count = np.zeros((len(cuts), 4)), 0
    for cut in order_by(lower, higher, len(cuts)):
        if lower[cut] != higher[cut]:
            count += count == 0 or pooled[count - 1, 0] != lower[cut] or pooled[count - 1, 1] != higher[cut]
            pooled[count - 1, 0], pooled[count - 1, 1] = lower[cut], higher[cut]
            pooled[count - 1, 2] += cuts[cut, 2]
            pooled[count - 1, 3] += cuts[cut, 3]
    return pooled[:count]


@helper
def _merge_basins(
    labels: np.ndarray, pixels: np.ndarray, width: int, data: np.ndarray, basins: int, wall_edge: float
) -> None:
    """Undo the cuts that are too faint for a wall, and then those that leave a scrap."""
    parents, areas = np.arange(basins + 2), np.zeros(basins + 2, np.int64)
    for pixel in pixels:
        areas[labels[pixel]] += 1
    cuts = _cuts(labels, pixels, width, data, EDGE)
    for step in range(1, MERGING_STEPS + 2):
        limit = wall_edge * min(step / MERGING_STEPS, 1)
        min_area = MIN_PART if step > MERGING_STEPS else 0
        merged = True
        while merged:
            merged = False
            cuts = _pool_cuts(cuts, parents)
            # Scraps go to the neighbour that they share most wall with.
            rank = np.empty(len(cuts))
            for cut in range(len(cuts)):
                rank[cut] = -cuts[cut, 2] if min_area else cuts[cut, 3] / cuts[cut, 2]
            grown = np.zeros(basins + 2, np.int64)
            for cut in order_by(np.zeros(len(cuts), np.int64), rank, len(cuts)):
                small, large = root_of(parents, int(cuts[cut, 0])), root_of(parents, int(cuts[cut, 1]))
                if areas[small] > areas[large]:
                    small, large = large, small
                faint = cuts[cut, 3] < limit * cuts[cut, 2]
                # The cuts of a region that has just grown are stale until they are pooled again.
                if small != large and not grown[small] and (faint or areas[small] < min_area):
                    parents[small], grown[large], merged = large, 1, True
                    areas[large] += areas[small]
    for pixel in pixels:
        labels[pixel] = root_of(parents, int(labels[pixel]))


@helper
def _open_alleys(
    labels: np.ndarray, pixels: np.ndarray, width: int, data: np.ndarray, basins: int, alley: float
) -> None:
    """Part two faces where the interior sags all along their wall: that is an alley too narrow to resolve."""
    cuts = _pool_cuts(_cuts(labels, pixels, width, data, INTERIOR), np.arange(basins + 2))
    first_cut = np.full(basins + 2, len(cuts))
    for cut in range(len(cuts) - 1, -1, -1):
        first_cut[int(cuts[cut, 0])] = cut
    opened, count = np.empty(2 * len(pixels), np.int64), 0
    for pixel in pixels:
        for near in (pixel + 1, pixel + width):
            lower, higher = min(labels[pixel], labels[near]), max(labels[pixel], labels[near])
            if 0 < lower < higher:
                cut = first_cut[lower]
                while cuts[cut, 1] != higher:
                    cut += 1
                if cuts[cut, 3] < alley * cuts[cut, 2]:
                    opened[count] = pixel if data[pixel, INTERIOR] <= data[near, INTERIOR] else near
                    count += 1
    for pixel in opened[:count]:
        labels[pixel], data[pixel, INTERIOR] = GROUND, 0


@helper
def _part_diagonals(labels: np.ndarray, pixels: np.ndarray, width: int) -> None:
    """Remove corners at which a ring would touch itself. Labels only fall, so this ends."""
    changed = True
    while changed:
        changed = False
        for pixel in pixels:
            for step in (-1, 1):
                own, opposite = labels[pixel], labels[pixel + width + step]
                if own <= 0 or labels[pixel + step] == own:
                    continue
                beside, below = labels[pixel + step], labels[pixel + width]
                pinched = opposite == own and below != own and not (beside == GROUND and below == GROUND)
                if pinched and beside > own:
                    labels[pixel + step], changed = own, True
                elif pinched or (opposite > 0 and beside == NO_DATA and below == NO_DATA):
                    labels[pixel], changed = max(beside, GROUND), True


@helper
def _renumber(labels: np.ndarray, pixels: np.ndarray, width: int) -> int:
    """Number the connected parts from 1, drop the scraps, and return how many are left."""
    seen, queue = np.zeros(len(labels), np.uint8), np.empty(len(pixels), np.int32)
    faces = 0
    for pixel in pixels:
        if seen[pixel] or labels[pixel] <= 0:
            continue
        queue[0], seen[pixel] = pixel, 1
        size, done, label = 1, 0, labels[pixel]
        while done < size:
            for step in (-width, -1, 1, width):
                near = queue[done] + step
                if labels[near] == label and not seen[near]:
                    queue[size], seen[near] = near, 1
                    size += 1
            done += 1
        faces += size >= MIN_FACE
        for index in range(size):
            labels[queue[index]] = faces if size >= MIN_FACE else GROUND
    return faces
