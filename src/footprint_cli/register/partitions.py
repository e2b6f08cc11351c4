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
"""Of the smaller of a plan and a roof that lies on the other."""
OVERSHOOT = 2.0
"""Metres by which a part's roof is widened to reach the plan's outer walls."""


def _families(heads: np.ndarray, members: np.ndarray) -> dict[int, np.ndarray]:
    """The members of each head that has several, in the order given."""
    several = np.flatnonzero(np.bincount(heads)[heads] > 1)
    several = several[np.argsort(heads[several], kind="stable")]
    keys, starts = np.unique(heads[several], return_index=True)
    return dict(zip(keys.tolist(), np.split(members[several], starts[1:]), strict=False))


def partition_changes(comparison: RegisterComparison, frame: Frame, is_free: np.ndarray) -> list[Footprints]:
    """The splits and merges among the plans that have no other change."""
    links, plans, roofs = comparison.links, comparison.alignment.plans, comparison.alignment.roofs
    is_free = is_free.copy()
    found = []
    is_under = (links.shared >= RELATED_SHARE * plans.areas[links.plans]) & is_free[links.plans]
    for roof, members in _families(links.roofs[is_under], links.plans[is_under]).items():
        if is_free[members].all():
            is_free[members] = False
            found.append(_merged(roof, members, frame))
    is_on = (links.shared >= RELATED_SHARE * roofs.areas[links.roofs]) & is_free[links.plans]
    is_on &= links.shared >= comparison.settings.min_change
    for plan, members in _families(links.plans[is_on], links.roofs[is_on]).items():
        if len(parts := _split(plan, members, comparison, frame)) > 1:
            found.append(parts)
    return found


def _merged(roof: int, plans: np.ndarray, frame: Frame) -> Footprints:
    """The best match, which is the first, carries the outline."""
    outlines = np.full(len(plans), None)
    outlines[0] = shapely.union_all(frame.standing.geometries[plans])
    return proposals(outlines, MERGED, plans, roof, current=np.arange(len(plans)) == 0)


def _split(plan: int, roofs: np.ndarray, comparison: RegisterComparison, frame: Frame) -> Footprints:
    """Each roof but the best takes its piece of the plan, and the best has the rest."""
    alignment = comparison.alignment
    moved = shifted(alignment.roofs.polygons[roofs], alignment.roof_steps[roofs] - alignment.plan_shifts[plan])
    rest = frame.standing.geometries[[plan]]
    outlines = np.full(len(roofs), None)
    for index in range(1, len(roofs)):
        widened = grown(moved[index], OVERSHOOT) - shapely.union_all(np.delete(moved, index))
        cutter = grown(grown(widened & alignment.plans.polygons[plan], -GAP), GAP + HAIR)
        (outlines[index],) = largest_parts(shapely.intersection(rest, frame.from_plane(np.array([cutter]))))
        if outlines[index] is not None:
            rest = without_spikes(shapely.difference(rest, outlines[index]))
    outlines[0] = rest[0]
    return proposals(outlines, SPLIT, plan, roofs)[~shapely.is_missing(outlines)]
