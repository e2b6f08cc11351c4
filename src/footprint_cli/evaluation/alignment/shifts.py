"""How far one layer's buildings lie beside another's, from place to place and one by one."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import shapely
from scipy.spatial import KDTree

from footprint_cli.evaluation.alignment.overlay import Neighbours, Shapes, best_steps, pair_shares, uncovered
from footprint_cli.evaluation.geometry import chunked

MAX_AREA_RATIO = 1.8
MIN_TWIN_IOU = 0.65
IOU_A_METRE = 0.02
"""What distance costs a twin, so that a house does not take its double next door."""
VOTERS = 15
"""The twins around a place that give its shift."""
AGREEMENT = 0.75
"""Metres from their median within which they are averaged."""
USUAL_LEAN_QUANTILE = 0.9
LEAN_A_METRE = 0.2
"""Of a building's width. A small building is seldom tall."""
SURE_TWIN_IOU = 0.8
STEP_COST = 0.2
MIN_SHARE_AFTER_STEP = 0.75
MIN_SHARE_BEFORE_STEP = 0.15
"""A building that hardly touches a roof does not move onto it: it may be gone, and that one new."""
WORTH_A_STEP = 1.5
"""Metres across an uncovered place."""
MIN_TWINS = 10
"""Fewer say nothing of what is typical."""
MAX_EAVES = 1.0


class PlaneLayer:
    """Valid polygons on a plane in metres, with what comparing them needs."""

    def __init__(self, polygons: np.ndarray) -> None:
        self.polygons, self.shapes = polygons, Shapes.of(polygons)
        self.areas = shapely.area(polygons)
        self.centres = chunked(lambda some: shapely.get_coordinates(shapely.centroid(some)), polygons)

    def __len__(self) -> int:
        return len(self.polygons)

    @cached_property
    def index(self) -> shapely.STRtree:
        return shapely.STRtree(self.polygons)

    def near(self, bounds: np.ndarray, reach: float) -> Neighbours:
        return Neighbours.of(bounds, self.index, reach)


@dataclass(frozen=True)
class Twins:
    """Pairs of buildings of about one shape, and the offset from the first to the second."""

    first: np.ndarray
    second: np.ndarray
    offsets: np.ndarray
    ious: np.ndarray


def shared_areas(
    plans: PlaneLayer, roofs: PlaneLayer, first: np.ndarray, second: np.ndarray, offsets: np.ndarray
) -> np.ndarray:
    """Of pairs whose plan is moved by the pair's offset, to about 2%."""
    shares = chunked(lambda *pairs: pair_shares(plans.shapes, roofs.shapes, *pairs), first, second, offsets)
    return np.minimum(shares * plans.areas[first], roofs.areas[second])


def ious_of(
    plans: PlaneLayer, roofs: PlaneLayer, first: np.ndarray, second: np.ndarray, shared: np.ndarray
) -> np.ndarray:
    return shared / (plans.areas[first] + roofs.areas[second] - shared)


def first_of_each(keys: np.ndarray, ranked: np.ndarray) -> np.ndarray:
    """Of some ranked indices, those that are the first with their key."""
    return ranked[np.sort(np.unique(keys[ranked], return_index=True)[1])]


def find_twins(plans: PlaneLayer, roofs: PlaneLayer, reach: float) -> Twins:
    pairs = KDTree(plans.centres).sparse_distance_matrix(KDTree(roofs.centres), reach + 1e-6, output_type="ndarray")
    pairs = pairs[abs(np.log(plans.areas[pairs["i"]] / roofs.areas[pairs["j"]])) < np.log(MAX_AREA_RATIO)]
    first, second = np.ascontiguousarray(pairs["i"]), np.ascontiguousarray(pairs["j"])
    offsets = roofs.centres[second] - plans.centres[first]
    ious = ious_of(plans, roofs, first, second, shared_areas(plans, roofs, first, second, offsets))
    ranked = np.argsort(IOU_A_METRE * pairs["v"] - ious, kind="stable")
    ranked = ranked[ious[ranked] >= MIN_TWIN_IOU]
    ranked = first_of_each(second, first_of_each(first, ranked))
    return Twins(first[ranked], second[ranked], offsets[ranked], ious[ranked])


def _weighted_median(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Of each row."""
    order = np.argsort(values, axis=1)
    reached = np.take_along_axis(weights, order, axis=1).cumsum(axis=1)
    middle = (reached < reached[:, -1:] / 2).sum(axis=1, keepdims=True)
    return np.take_along_axis(values, np.take_along_axis(order, middle, axis=1), axis=1)[:, 0]


def consensus(offsets: np.ndarray, ious: np.ndarray) -> np.ndarray:
    """(N, 2) from (N, voters, 2): the mean of the offsets that agree with their median. Better twins count more."""
    weights = 1 / (1.05 - ious) ** 2
    median = np.column_stack([_weighted_median(offsets[..., axis], weights) for axis in (0, 1)])
    apart = offsets - median[:, None]
    weights = weights * (np.linalg.norm(apart, axis=-1) <= AGREEMENT)
    return median + (weights[..., None] * apart).sum(axis=1) / np.maximum(weights.sum(axis=1), 1e-9)[:, None]


def local_shifts(places: np.ndarray, voters: np.ndarray, twins: Twins) -> np.ndarray:
    """The shift that the twins around each of (N, 2) places agree on. `voters` are the twins' own places."""
    if not len(voters):
        return np.zeros_like(places)
    tree, ranks = KDTree(voters), np.arange(min(VOTERS, len(voters))) + 1

    def agreed(some: np.ndarray) -> np.ndarray:
        nearest = tree.query(some, ranks)[1]
        return consensus(twins.offsets[nearest], twins.ious[nearest])

    return chunked(agreed, places)


def gaps(
    own: PlaneLayer, shifts: np.ndarray, others: PlaneLayer, other_shifts: np.ndarray, chosen: np.ndarray
) -> np.ndarray:
    """(N, 2) for the chosen: the share that the others leave uncovered, and the metres across the widest such place."""
    shapes, other_shapes = own.shapes.moved(shifts), others.shapes.moved(other_shifts)
    reach = abs(other_shifts).max(initial=0)

    def measure(some: np.ndarray) -> np.ndarray:
        near = others.near(shapes.bounds[some] + np.tile(shifts[some], 2), reach)
        return uncovered(shapes, some, other_shapes, near)

    return chunked(measure, chosen)


def own_steps(
    own: PlaneLayer,
    shifts: np.ndarray,
    others: PlaneLayer,
    other_shifts: np.ndarray,
    chosen: np.ndarray,
    reaches: np.ndarray,
) -> np.ndarray:
    """A further shift for each chosen building that then lies on ground which only the others cover. Else zero."""
    shapes, other_shapes = own.shapes.moved(shifts), others.shapes.moved(other_shifts)
    other_reach, peer_reach = (reaches.max(initial=0) + abs(some).max(initial=0) for some in (other_shifts, shifts))

    def search(some: np.ndarray) -> np.ndarray:
        bounds = shapes.bounds[some] + np.tile(shifts[some], 2)
        near, peers = others.near(bounds, other_reach), own.near(bounds, peer_reach)
        return best_steps(shapes, some, other_shapes, near, peers, reaches, STEP_COST)

    found = chunked(search, chosen)
    fits = (found[:, 2] >= MIN_SHARE_BEFORE_STEP) & (found[:, 3] >= MIN_SHARE_AFTER_STEP)
    return found[:, :2] * fits[:, None]


@dataclass(frozen=True)
class Alignment:
    """Shifts in metres that lay ground plans and roofs over each other, in the roofs' frame."""

    plans: PlaneLayer
    roofs: PlaneLayer
    twins: Twins
    local: np.ndarray
    """What the buildings around each plan agree on."""
    plan_shifts: np.ndarray
    """That, and the plan's own step if its roof leans further."""
    roof_steps: np.ndarray
    """The same kind of step, backwards, for a roof that spans several plans."""
    plan_gaps: np.ndarray
    roof_gaps: np.ndarray
    """What is left, as `gaps` gives it."""

    def shifts_at(self, places: np.ndarray) -> np.ndarray:
        return local_shifts(places, self.plans.centres[self.twins.first], self.twins)

    @cached_property
    def _perimeters(self) -> np.ndarray:
        return shapely.length(self.plans.polygons[self.twins.first])

    @cached_property
    def eaves(self) -> float:
        """Metres by which a typical roof overhangs its plan."""
        if len(self.twins.first) < MIN_TWINS:
            return 0.0
        plans, roofs = self.twins.first, self.twins.second
        growth = self.roofs.areas[roofs] - self.plans.areas[plans]
        return float(np.median(growth / self._perimeters).clip(-MAX_EAVES, MAX_EAVES))

    @cached_property
    def noise(self) -> float:
        """Metres between a typical twin's walls and its plan's."""
        if len(self.twins.first) < MIN_TWINS:
            return 0.0
        plans = self.twins.first
        differing = (1 - self.twins.ious) * self.plans.areas[plans]
        return float(np.median(differing / self._perimeters))


def _plausible_leans(layer: PlaneLayer, twinned: np.ndarray, leans: np.ndarray, ious: np.ndarray) -> np.ndarray:
    """How far each building may step: as far as many twins lean, as its size suggests, or as its own sure twin does."""
    usual = np.quantile(leans, USUAL_LEAN_QUANTILE) if len(leans) else 0
    reaches = np.maximum(usual, LEAN_A_METRE * np.sqrt(layer.areas))
    sure = ious >= SURE_TWIN_IOU
    reaches[twinned[sure]] = np.maximum(reaches[twinned[sure]], leans[sure] + AGREEMENT)
    return reaches


def align(plans: PlaneLayer, roofs: PlaneLayer, reach: float) -> Alignment:
    twins = find_twins(plans, roofs, reach)
    local = local_shifts(plans.centres, plans.centres[twins.first], twins)
    leans = np.linalg.norm(twins.offsets - local[twins.first], axis=1)
    plan_reaches = _plausible_leans(plans, twins.first, leans, twins.ious).clip(max=reach)
    roof_reaches = _plausible_leans(roofs, twins.second, leans, twins.ious).clip(max=reach)
    plan_shifts, roof_steps = local.copy(), np.zeros((len(roofs), 2))
    plan_gaps = gaps(plans, plan_shifts, roofs, roof_steps, np.arange(len(plans)))
    open_plans = np.flatnonzero(plan_gaps[:, 1] > WORTH_A_STEP)
    plan_shifts[open_plans] += own_steps(plans, plan_shifts, roofs, roof_steps, open_plans, plan_reaches)
    roof_gaps = gaps(roofs, roof_steps, plans, plan_shifts, np.arange(len(roofs)))
    open_roofs = np.flatnonzero(roof_gaps[:, 1] > WORTH_A_STEP)
    roof_steps[open_roofs] = own_steps(roofs, roof_steps, plans, plan_shifts, open_roofs, roof_reaches)
    plan_gaps[open_plans] = gaps(plans, plan_shifts, roofs, roof_steps, open_plans)
    roof_gaps[open_roofs] = gaps(roofs, roof_steps, plans, plan_shifts, open_roofs)
    return Alignment(plans, roofs, twins, local, plan_shifts, roof_steps, plan_gaps, roof_gaps)
