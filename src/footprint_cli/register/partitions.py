"""Walls that came or went inside unchanged built-up area. The register's outer walls stay."""

import numpy as np
import shapely

from footprint_cli.core.footprints import Footprints
from footprint_cli.evaluation.alignment.differences import grown
from footprint_cli.evaluation.geometry import shifted
from footprint_cli.register.comparison import RegisterComparison
from footprint_cli.register.fitting import GAP, largest_parts, without_spikes
from footprint_cli.register.kinds import MERGED, SPLIT
from footprint_cli.register.proposals import HAIR, Frame, proposals

RELATED_SHARE = 0.5
"""Of the smaller of a ground plan and a roof that lies on the other."""
OVERSHOOT = 2.0
"""Metres by which a part's roof is widened to reach the ground plan's outer walls."""


def _families(heads: np.ndarray, members: np.ndarray) -> dict[int, np.ndarray]:
    """The members of each head that has several, in the order given."""
    several = np.flatnonzero(np.bincount(heads)[heads] > 1)
    several = several[np.argsort(heads[several], kind="stable")]
    keys, starts = np.unique(heads[several], return_index=True)
    return dict(zip(keys.tolist(), np.split(members[several], starts[1:]), strict=False))


def partition_changes(comparison: RegisterComparison, frame: Frame, is_free: np.ndarray) -> list[Footprints]:
    """The splits and merges among the ground plans that have no other change."""
    links, ground_plans, roofs = comparison.links, comparison.alignment.ground_plans, comparison.alignment.roofs
    is_free = is_free.copy()
    found = []
    is_under = (links.shared >= RELATED_SHARE * ground_plans.areas[links.ground_plans]) & is_free[links.ground_plans]
    for roof, members in _families(links.roofs[is_under], links.ground_plans[is_under]).items():
        if is_free[members].all():
            is_free[members] = False
            found.append(_merged(roof, members, frame))
    is_on = (links.shared >= RELATED_SHARE * roofs.areas[links.roofs]) & is_free[links.ground_plans]
    is_on &= links.shared >= comparison.settings.min_change
    for ground_plan, members in _families(links.ground_plans[is_on], links.roofs[is_on]).items():
        if len(parts := _split(ground_plan, members, comparison, frame)) > 1:
            found.append(parts)
    return found


def _merged(roof: int, ground_plans: np.ndarray, frame: Frame) -> Footprints:
    """The best match, which is the first, carries the outline."""
    outlines = np.full(len(ground_plans), None)
    outlines[0] = shapely.union_all(frame.standing.geometries[ground_plans])
    return proposals(outlines, MERGED, ground_plans, roof, current=np.arange(len(ground_plans)) == 0)


def _split(ground_plan: int, roofs: np.ndarray, comparison: RegisterComparison, frame: Frame) -> Footprints:
    """Each roof but the best takes its piece of the ground plan, and the best has the rest."""
    alignment = comparison.alignment
    moved = shifted(alignment.roofs.polygons[roofs], alignment.roof_steps[roofs] - alignment.plan_shifts[ground_plan])
    rest = frame.standing.geometries[[ground_plan]]
    outlines = np.full(len(roofs), None)
    for index in range(1, len(roofs)):
        widened = grown(moved[index], OVERSHOOT) - shapely.union_all(np.delete(moved, index))
        cutter = grown(grown(widened & alignment.ground_plans.polygons[ground_plan], -GAP), GAP + HAIR)
        (outlines[index],) = largest_parts(shapely.intersection(rest, frame.from_plane(np.array([cutter]))))
        if outlines[index] is not None:
            rest = without_spikes(shapely.difference(rest, outlines[index]))
    outlines[0] = rest[0]
    return proposals(outlines, SPLIT, ground_plan, roofs)[~shapely.is_missing(outlines)]
