"""Ground plans and roofs of about one shape, and the shift that those around a place agree on."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import numpy as np
import shapely
from scipy.spatial import KDTree

from footprint_cli.evaluation.alignment.overlay import Neighbours, Shapes, pair_shares
from footprint_cli.evaluation.geometry import centroids, chunked

MAX_AREA_RATIO = 1.8
MIN_IOU = 0.65
IOU_A_METRE = 0.02
"""What distance costs a match, so that a house does not take its double next door."""
VOTERS = 15
"""The matches around a place that give its shift."""
AGREEMENT = 0.75
"""Metres from their median within which they are averaged."""
USUAL_LEAN_QUANTILE = 0.9
LEAN_SAMPLE = 20_000
MIN_MATCHES = 10
"""Fewer say nothing of what is typical."""
MAX_EAVES = 1.0


class PlaneLayer:
    """Valid polygons on a plane in metres, with what comparing them needs."""

    def __init__(self, polygons: np.ndarray) -> None:
        self.polygons = polygons
        self.shapes = Shapes.of(polygons)
        self.areas = shapely.area(polygons)

    def __len__(self) -> int:
        return len(self.polygons)

    @cached_property
    def centres(self) -> np.ndarray:
        return centroids(self.polygons)

    @cached_property
    def index(self) -> shapely.STRtree:
        return shapely.STRtree(self.polygons)

    def near(self, bounds: np.ndarray, reach: float) -> Neighbours:
        return Neighbours.of(bounds, self.index, reach)


@dataclass(frozen=True)
class Matches:
    """Pairs of a ground plan and a roof, in the order of the ground plans. A county's are all in memory."""

    ground_plans: np.ndarray
    roofs: np.ndarray
    places: np.ndarray
    """The ground plans' centres."""
    offsets: np.ndarray
    """From there to the roofs' centres."""
    ious: np.ndarray
    """Once the two centres coincide."""
    overhangs: np.ndarray
    """Metres by which a roof is larger all round."""
    wall_errors: np.ndarray
    """Mean metres between the two outlines."""

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        order = np.argsort(np.concatenate([part.ground_plans for part in parts]))
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts])[order] for field in fields(cls)))

    def __len__(self) -> int:
        return len(self.roofs)

    def __getitem__(self, chosen: np.ndarray | slice) -> Self:
        return type(self)(*(getattr(self, field.name)[chosen] for field in fields(self)))

    def numbered(self, ground_plans: np.ndarray, roofs: np.ndarray) -> Self:
        """The matches with the numbers that the buildings have in larger layers, given those of each layer's."""
        return replace(self, ground_plans=ground_plans[self.ground_plans], roofs=roofs[self.roofs])

    def among(self, ground_plans: np.ndarray, roofs: np.ndarray) -> Self:
        """The matches between the buildings of these sorted numbers, with their indices among them."""
        kept = self[np.isin(self.ground_plans, ground_plans) & np.isin(self.roofs, roofs)]
        return replace(
            kept, ground_plans=ground_plans.searchsorted(kept.ground_plans), roofs=roofs.searchsorted(kept.roofs)
        )


def overlay_pairs(
    ground_plans: PlaneLayer, roofs: PlaneLayer, first: np.ndarray, second: np.ndarray, offsets: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The shared area and the IoU, to about 2%, of pairs whose ground plan is moved by the pair's offset."""
    shares = chunked(lambda *pairs: pair_shares(ground_plans.shapes, roofs.shapes, *pairs), first, second, offsets)
    shared = np.minimum(shares * ground_plans.areas[first], roofs.areas[second])
    return shared, shared / (ground_plans.areas[first] + roofs.areas[second] - shared)


def first_of_each(keys: np.ndarray, ranked: np.ndarray) -> np.ndarray:
    """The ranked indices that are the first with their key."""
    return ranked[np.sort(np.unique(keys[ranked], return_index=True)[1])]


def find_matches(ground_plans: PlaneLayer, roofs: PlaneLayer, reach: float) -> Matches:
    """Each ground plan chooses the roof within reach that is most like it, and each roof the best that chose it."""
    trees = KDTree(ground_plans.centres), KDTree(roofs.centres)
    pairs = trees[0].sparse_distance_matrix(trees[1], reach + 1e-6, output_type="ndarray")
    pairs = pairs[abs(np.log(ground_plans.areas[pairs["i"]] / roofs.areas[pairs["j"]])) < np.log(MAX_AREA_RATIO)]
    first, second = np.ascontiguousarray(pairs["i"]), np.ascontiguousarray(pairs["j"])
    offsets = roofs.centres[second] - ground_plans.centres[first]
    _, ious = overlay_pairs(ground_plans, roofs, first, second, offsets)
    ranked = np.lexsort((second, first, IOU_A_METRE * pairs["v"] - ious))
    best = first_of_each(second, first_of_each(first, ranked[ious[ranked] >= MIN_IOU]))
    best = best[np.argsort(first[best])]
    first, second, offsets, ious = first[best], second[best], offsets[best], ious[best]
    areas, perimeters = ground_plans.areas[first], shapely.length(ground_plans.polygons[first])
    measures = offsets, ious, (roofs.areas[second] - areas) / perimeters, (1 - ious) * areas / perimeters
    return Matches(first, second, ground_plans.centres[first], *(values.astype(np.float32) for values in measures))


def _weighted_median(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weighted median of each row."""
    order = np.argsort(values, axis=1)
    reached = np.take_along_axis(weights, order, axis=1).cumsum(axis=1)
    middle = (reached < reached[:, -1:] / 2).sum(axis=1, keepdims=True)
    return np.take_along_axis(values, np.take_along_axis(order, middle, axis=1), axis=1)[:, 0]


def _agreed(offsets: np.ndarray, ious: np.ndarray) -> np.ndarray:
    """(N, 2) from (N, voters, 2): the mean of the offsets that agree with their median. Better matches count more."""
    weights = 1 / (1.05 - ious) ** 2
    median = np.column_stack([_weighted_median(offsets[..., axis], weights) for axis in (0, 1)])
    apart = offsets - median[:, None]
    weights = weights * (np.linalg.norm(apart, axis=-1) <= AGREEMENT)
    return median + (weights[..., None] * apart).sum(axis=1) / np.maximum(weights.sum(axis=1), 1e-9)[:, None]


class Consensus:
    """What all the matches of two layers say. Parts of the layers that are aligned with it agree where they meet."""

    def __init__(self, matches: Matches) -> None:
        self.matches = matches
        self._voters = KDTree(matches.places)
        self.eaves = float(np.clip(self.typical(matches.overhangs), -MAX_EAVES, MAX_EAVES))
        """Metres by which a typical roof overhangs its ground plan."""
        self.noise = self.typical(matches.wall_errors)
        """Metres between the walls of a typical match."""

    @staticmethod
    def typical(values: np.ndarray, otherwise: float = 0.0) -> float:
        """The median of a value of each match, if there are enough."""
        return float(np.median(values)) if len(values) >= MIN_MATCHES else otherwise

    @cached_property
    def usual_lean(self) -> float:
        """Metres within which most roofs lie of where the shift around them would put them."""
        sample = self.matches[:: 1 + len(self.matches) // LEAN_SAMPLE]
        leans = np.linalg.norm(sample.offsets - self.shifts_at(sample.places), axis=1)
        return float(np.quantile(leans, USUAL_LEAN_QUANTILE)) if len(leans) else 0.0

    def shifts_at(self, places: np.ndarray) -> np.ndarray:
        """The shift that the nearest matches agree on, at each of (N, 2) places."""
        if not len(self.matches):
            return np.zeros_like(places)
        ranks = np.arange(min(VOTERS, len(self.matches))) + 1

        def vote(some: np.ndarray) -> np.ndarray:
            nearest = self._voters.query(some, ranks)[1]
            return _agreed(self.matches.offsets[nearest], self.matches.ious[nearest])

        return chunked(vote, places).astype(float)
