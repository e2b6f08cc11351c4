"""Which cuts between the watershed's basins are party walls. The others are undone, weakest first.

A cut's strength is -log(1 - mean edge probability), which sets a certain wall well apart from a likely one. It must
exceed the threshold's, by more where the two parts would make one small, rectangular house, or a house and its annex.
"""

import numpy as np

from footprint_cli.core.fields import EDGE, INTERIOR
from footprint_cli.polygonizer.geometry import order_by, root_of
from footprint_cli.polygonizer.moments import add_pixel, rectangularity, width_of
from footprint_cli.polygonizer.records import CUT, GROUND, REGION
from footprint_cli.util.jit import helper

OUTER_BAND = 2
"""The outer wall's own edge reaches this many pixels in, and says nothing about a party wall."""
CERTAINTY = 1.02
"""It stands for 1 in a cut's strength, which is then finite."""

AREA_WEIGHT = 0.85
"""Of the log of the two parts' area over the rules' `pair_area`."""
SMALL_PART_WEIGHT = 0.4
"""Of the log of the smaller part's area over the rules' `small_part`, where it is under that."""
RECTANGLE_WEIGHT = 6.0
USUAL_RECTANGULARITY = 0.9
MAX_BONUS = 0.25
"""No size or shape makes up for more strength than this, or every ridge of a hall would cut it."""
ANNEX_WEIGHT = 0.8
"""The weight of the log of the smaller part's area over that of the largest annex, where it is under that."""
ANNEX_SHARE = 0.25
"""An annex has at most this share of the two parts' area, and at most the rules' `max_annex`."""

FAINT_STAGES, SHAPE_STAGES = 3, 4
"""Shapes mean nothing until the faint cuts have gone. Each kind of stage then raises its bar in steps."""
SHAPE_STEP = 0.3
DOUBT_SLOPE = 1.5
"""Turns a cut's margin into the log-odds that it is a wall."""


@helper
def find_cuts(labels: np.ndarray, pixels: np.ndarray, width: int, data: np.ndarray, channel: int) -> np.ndarray:
    """A CUT record for each pixel side between two regions, with the values of one channel."""
    cuts = np.empty(2 * len(pixels), CUT)
    count = 0
    for pixel in pixels:
        for step, sideways in ((1, width), (width, 1)):
            near = pixel + step
            if labels[near] > 0 and labels[near] != labels[pixel]:
                cut = cuts[count]
                cut.first, cut.second = labels[pixel], labels[near]
                cut.weight = 1.0
                for reach in range(-OUTER_BAND, OUTER_BAND + 1):
                    if labels[pixel + reach * sideways] == GROUND or labels[near + reach * sideways] == GROUND:
                        cut.weight = 0.1
                cut.total = cut.weight * max(data[pixel, channel], data[near, channel])
                count += 1
    return cuts[:count]


@helper
def pool_cuts(cuts: np.ndarray, parents: np.ndarray) -> np.ndarray:
    """One CUT record for each pair of regions that touch, in the order of their labels, the lower one first."""
    lower, higher = np.empty(len(cuts), np.int64), np.empty(len(cuts))
    for index in range(len(cuts)):
        a, b = root_of(parents, cuts[index].first), root_of(parents, cuts[index].second)
        lower[index], higher[index] = min(a, b), max(a, b)
    pooled = np.zeros(len(cuts), CUT)
    count = 0
    for index in order_by(lower, higher, len(cuts)):
        if lower[index] == higher[index]:
            continue
        if count == 0 or pooled[count - 1].first != lower[index] or pooled[count - 1].second != higher[index]:
            pooled[count].first, pooled[count].second = lower[index], int(higher[index])
            count += 1
        pooled[count - 1].weight += cuts[index].weight
        pooled[count - 1].total += cuts[index].total
    return pooled[:count]


@helper
def merge_basins(
    labels: np.ndarray, pixels: np.ndarray, width: int, data: np.ndarray, basins: int, rules: np.record
) -> np.ndarray:
    """Undo the cuts that do not earn their place or leave a scrap, and clear the spill. Returns a REGION a label."""
    parents = np.arange(basins + 2)
    # The last record is scratch space.
    regions = np.zeros(basins + 3, REGION)
    for pixel in pixels:
        add_pixel(regions[labels[pixel]], pixel, width)
        regions[labels[pixel]].interior += data[pixel, INTERIOR]
    cuts = find_cuts(labels, pixels, width, data, EDGE)
    cuts = pool_cuts(cuts, parents)
    for stage in range(FAINT_STAGES + SHAPE_STAGES + 1):
        while _merge_round(cuts, regions, parents, stage, rules):
            cuts = pool_cuts(cuts, parents)
    for cut in cuts:
        doubt = 1 - _wall_probability(_margin(cut, regions, rules))
        for own, other in ((cut.first, cut.second), (cut.second, cut.first)):
            stake = _stake(regions[other].pixels, regions[own].pixels + regions[other].pixels)
            regions[own].cut_doubt = max(regions[own].cut_doubt, doubt * stake)
    for pixel in pixels:
        labels[pixel] = root_of(parents, int(labels[pixel]))
        if rules.clears_spill and _is_spill(regions[labels[pixel]], rules):
            labels[pixel], data[pixel, INTERIOR] = GROUND, 0
    return regions


@helper
def _merge_round(cuts: np.ndarray, regions: np.ndarray, parents: np.ndarray, stage: int, rules: np.record) -> bool:
    """Undo the cuts that fail a stage, as far as each was judged on the regions as they still are."""
    merits = np.empty(len(cuts))
    for index in range(len(cuts)):
        merits[index] = _merit(cuts[index], regions, stage, rules)
    needs_shapes = FAINT_STAGES <= stage < FAINT_STAGES + SHAPE_STAGES
    grown = np.zeros(len(parents), np.uint8)
    merged = False
    for index in order_by(np.zeros(len(cuts), np.int64), merits, len(cuts)):
        if merits[index] >= 0:
            break
        small, large = _by_size(cuts[index], regions)
        if parents[small] != small or parents[large] != large or grown[small] or (grown[large] and needs_shapes):
            continue
        probability = _wall_probability(_margin(cuts[index], regions, rules))
        _absorb(regions[large], regions[small], probability)
        parents[small] = large
        grown[large] = 1
        merged = True
    return merged


@helper
def _merit(cut: np.record, regions: np.ndarray, stage: int, rules: np.record) -> float:
    """A cut's merit, which is negative if this stage undoes it. The lowest goes first."""
    if stage < FAINT_STAGES:
        least = _strength(rules.wall_edge) - (MAX_BONUS if rules.weighs_shapes else 0.0)
        return _strength(cut.total / cut.weight) - least * (stage + 1) / FAINT_STAGES
    stages_left = FAINT_STAGES + SHAPE_STAGES - 1 - stage
    if stages_left >= 0:
        if _is_spill(regions[cut.first], rules) != _is_spill(regions[cut.second], rules):
            return 0.0
        return _margin(cut, regions, rules) + stages_left * SHAPE_STEP
    small = regions[_by_size(cut, regions)[0]]
    is_scrap = small.pixels < rules.min_part or width_of(small) < rules.min_width
    # A scrap goes to the neighbour that it shares most wall with.
    return -cut.weight if is_scrap else 0.0


@helper
def _is_spill(region: np.record, rules: np.record) -> bool:
    """Whether a region barely passes the threshold. Beyond a wall, that is a yard or a shadow, and no annex."""
    return region.interior < rules.spill * region.pixels


@helper
def _by_size(cut: np.record, regions: np.ndarray) -> tuple[int, int]:
    if regions[cut.first].pixels > regions[cut.second].pixels:
        return cut.second, cut.first
    return cut.first, cut.second


@helper
def _strength(edge_byte: float) -> float:
    return -np.log(CERTAINTY - edge_byte / 255)


@helper
def _margin(cut: np.record, regions: np.ndarray, rules: np.record) -> float:
    """How much stronger a cut is than its two regions require."""
    margin = _strength(cut.total / cut.weight) - _strength(rules.wall_edge)
    if not rules.weighs_shapes:
        return margin
    small, large = _by_size(cut, regions)
    regions[-1] = regions[large]
    union = regions[-1]
    _absorb(union, regions[small], 0.0)
    bonus = AREA_WEIGHT * np.log(union.pixels / rules.pair_area)
    bonus += SMALL_PART_WEIGHT * min(np.log(regions[small].pixels / rules.small_part), 0.0)
    bonus -= RECTANGLE_WEIGHT * (min(rectangularity(union), 1.0) - USUAL_RECTANGULARITY)
    largest_annex = min(ANNEX_SHARE * union.pixels, rules.max_annex)
    return margin + min(bonus, MAX_BONUS) + ANNEX_WEIGHT * min(np.log(regions[small].pixels / largest_annex), 0.0)


@helper
def _wall_probability(margin: float) -> float:
    return 1 / (1 + np.exp(-DOUBT_SLOPE * margin))


@helper
def _stake(part: float, whole: float) -> float:
    """How much it matters whether a part belongs to a whole: fully from a quarter up, where the IoU falls to 0.75."""
    return min(4 * part / whole, 1.0)


@helper
def _absorb(large: np.record, small: np.record, wall_probability: float) -> None:
    whole = large.pixels + small.pixels
    earlier = max(large.merge_doubt * _stake(large.pixels / 2, whole), small.merge_doubt * small.pixels / whole)
    large.merge_doubt = max(earlier, wall_probability * _stake(small.pixels, whole))
    large.pixels = whole
    large.interior += small.interior
    large.moment += small.moment
    large.inertia += small.inertia
    large.spread += small.spread
