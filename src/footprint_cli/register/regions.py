"""Two layers cut into regions that fit in memory, each with all the buildings that can bear on its own."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import shapely

from footprint_cli.evaluation.alignment.overlay import widened

MAX_OUTLINES = 40_000
"""A region's own ground plans and roofs."""
MAX_SIDE = 1000
"""Metres. A larger outline, such as one with a stray vertex, brings its neighbours into its own region only."""


class Region(NamedTuple):
    """Sorted numbers of buildings. Each building is the own of exactly one region."""

    ground_plans: np.ndarray
    roofs: np.ndarray
    owns_ground_plan: np.ndarray
    owns_roof: np.ndarray


def meet(bounds: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Whether each of (N, 4) bounds meets the box around some others."""
    west, south = others[:, :2].min(axis=0, initial=np.inf)
    east, north = others[:, 2:].max(axis=0, initial=-np.inf)
    return (bounds[:, 0] <= east) & (bounds[:, 1] <= north) & (bounds[:, 2] >= west) & (bounds[:, 3] >= south)


class Regions:
    """There is at least one, which may be empty."""

    def __init__(self, plan_bounds: np.ndarray, roof_bounds: np.ndarray, takes_part: np.ndarray, reach: float) -> None:
        """Divide the buildings of both layers into regions.

        `takes_part` picks among the ground plans. Buildings within `reach` of each other are neighbours.
        """
        self._bounds = np.concatenate([plan_bounds, roof_bounds])
        self._first_roof = len(plan_bounds)
        self._bounds[: self._first_roof][~takes_part] = np.nan
        self._reach = reach
        self._owns = list(self._halved(np.flatnonzero(~np.isnan(self._bounds[:, 0])).astype(np.int32)))

    def __len__(self) -> int:
        return len(self._owns)

    def _halved(self, members: np.ndarray) -> Iterator[np.ndarray]:
        if len(members) <= MAX_OUTLINES:
            yield members
            return
        corners = self._bounds[members, :2]
        along = corners[:, np.ptp(corners, axis=0).argmax()]
        for half in np.array_split(members[np.argsort(along)], 2):
            yield from self._halved(half)

    def with_neighbours(self, rings: int) -> Iterator[Region]:
        """Each region with its buildings' neighbours, with theirs, and so on, `rings` times in all."""
        for own in self._owns:
            is_in = np.zeros(len(self._bounds), bool)
            is_in[own] = True
            # The box around the own buildings stands in for them, which saves testing each.
            ring = np.flatnonzero(~is_in & meet(self._bounds, widened(self._bounds[own], self._reach)))
            for _ in range(rings - 1):
                is_in[ring] = True
                reaches = self._reaches(ring)
                near = np.flatnonzero(~is_in & meet(self._bounds, reaches))
                tree = shapely.STRtree(shapely.box(*self._bounds[near].T))
                ring = near[np.unique(tree.query(shapely.box(*reaches.T))[1])]
            is_in[ring] = True
            numbers = np.flatnonzero(is_in).astype(np.int32)
            is_own, is_roof = np.isin(numbers, own), numbers >= self._first_roof
            yield Region(numbers[~is_roof], numbers[is_roof] - self._first_roof, is_own[~is_roof], is_own[is_roof])

    def _reaches(self, members: np.ndarray) -> np.ndarray:
        bounds = self._bounds[members]
        return widened(bounds[(bounds[:, 2:] - bounds[:, :2]).max(axis=1) <= MAX_SIDE], self._reach)
