"""Which building each pixel belongs to.

A watershed on the edge map cuts the mask wherever a wall might be, also across gaps in a wall. cuts.py then undoes
the cuts that are no walls. Pixels are addressed by their flat index.
"""

import numpy as np

from footprint_cli.core.fields import EDGE, INTERIOR
from footprint_cli.polygonizer.cuts import find_cuts, merge_basins, pool_cuts
from footprint_cli.polygonizer.moments import add_pixel
from footprint_cli.polygonizer.records import FACE, GROUND, NO_DATA, REGION, UNIMAGED
from footprint_cli.util.jit import helper, kernel

BRIDGE = 4
"""Gaps in a wall are found up to about twice this many pixels wide."""
EDGE_STEP = 8
LEVELS = BRIDGE + 256 // EDGE_STEP + 1
OPEN_SHARE = 0.7
"""A pixel with less than this share of a wall's edge value is open roof."""
MIN_HOLE = 40
MIN_FACE = 16
INNER_REACH = 3
"""A pixel this far from its face's outline is clear of that outline's own edge."""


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
    regions = np.zeros(3, REGION)
    if rules.splits:
        basins = _flood(labels, pixels, width, data, rules.wall_edge * OPEN_SHARE)
        if basins > 1:
            regions = merge_basins(labels, pixels, width, data, basins, rules)
            _open_alleys(labels, pixels, width, data, basins, rules.alley)
    _part_diagonals(labels, pixels, width)
    faces = _renumber(labels, pixels, width, regions)
    _measure_faces(labels, pixels, width, data, faces)
    return labels.reshape(height, width), faces


@helper
def _measure_faces(labels: np.ndarray, pixels: np.ndarray, width: int, data: np.ndarray, faces: np.ndarray) -> None:
    for pixel in pixels:
        face = faces[labels[pixel]]
        add_pixel(face, pixel, width)
        face.score += data[pixel, INTERIOR] / 255
        is_inner = True
        for step in (-width - 1, -width + 1, width - 1, width + 1):
            is_inner &= labels[pixel + INNER_REACH * step] == labels[pixel]
        if is_inner:
            face.inner_edge += data[pixel, EDGE] / 255
    for face in faces:
        face.score /= max(face.pixels, 1)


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
def _open_alleys(
    labels: np.ndarray, pixels: np.ndarray, width: int, data: np.ndarray, basins: int, alley: float
) -> None:
    """Part two faces where the interior sags all along their wall: that is an alley too narrow to resolve."""
    cuts = pool_cuts(find_cuts(labels, pixels, width, data, INTERIOR), np.arange(basins + 2))
    first_cut = np.full(basins + 2, len(cuts))
    for cut in range(len(cuts) - 1, -1, -1):
        first_cut[cuts[cut].first] = cut
    opened, count = np.empty(2 * len(pixels), np.int64), 0
    for pixel in pixels:
        for near in (pixel + 1, pixel + width):
            lower, higher = min(labels[pixel], labels[near]), max(labels[pixel], labels[near])
            if 0 < lower < higher:
                cut = first_cut[lower]
                while cuts[cut].second != higher:
                    cut += 1
                if cuts[cut].total < alley * cuts[cut].weight:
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
def _renumber(labels: np.ndarray, pixels: np.ndarray, width: int, regions: np.ndarray) -> np.ndarray:
    """Number the connected parts from 1 and drop the scraps. Returns FACE records with their regions' doubts."""
    seen, queue = np.zeros(len(labels), np.uint8), np.empty(len(pixels), np.int32)
    faces = np.zeros(len(pixels) // MIN_FACE + 1, FACE)
    count = 0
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
        if size >= MIN_FACE:
            count += 1
            faces[count].cut_doubt = regions[label].cut_doubt
            faces[count].merge_doubt = regions[label].merge_doubt
        for index in range(size):
            labels[queue[index]] = count if size >= MIN_FACE else GROUND
    return faces[: count + 1].copy()
