"""The changes that a comparison proposes, each with the outline that the register would get."""

from dataclasses import dataclass

import numpy as np
import shapely
from numpy.typing import ArrayLike
from pyproj import CRS

from footprint_cli.core.footprints import Footprints
from footprint_cli.evaluation.alignment.differences import combine, grown
from footprint_cli.evaluation.alignment.shifts import first_of_each
from footprint_cli.evaluation.geometry import chunked, shifted
from footprint_cli.register.comparison import CUT, RegisterComparison
from footprint_cli.register.fitting import (
    cut_to_fit,
    largest_parts,
    polygonal,
    reaching_neighbours,
    without_eaves,
    without_spikes,
)
from footprint_cli.register.inputs import to_crs
from footprint_cli.register.kinds import ADDED, DEMOLISHED, MODIFIED, NEW, REMOVED

HAIR = 0.01
"""Metres by which a removed part is widened, so that rounding leaves no sliver of its wall."""


def proposals(
    outlines: np.ndarray, change: str, plan: np.ndarray | int = -1, roof: np.ndarray | int = -1, **columns: ArrayLike
) -> Footprints:
    """Rows of changes. An outline of None is the plan's own."""
    usual: dict[str, ArrayLike] = {
        "current": change != DEMOLISHED,
        "priority": 1,
        "area": 0.0,
        "remark": np.array(None),
    }
    values = usual | columns | {"change": np.array(change, object), "plan": plan, "roof": roof}
    return Footprints(outlines, {name: np.broadcast_to(value, len(outlines)) for name, value in values.items()})


@dataclass(frozen=True)
class Frame:
    """The register's outlines in its own CRS, where they are cut and joined so that their walls stay exact."""

    standing: shapely.STRtree
    """The comparison's plans."""
    crs: CRS | None
    plane: CRS | None

    def from_plane(self, polygons: np.ndarray) -> np.ndarray:
        return to_crs(polygons, self.plane, self.crs)

    def areas(self, polygons: np.ndarray) -> np.ndarray:
        return shapely.area(to_crs(polygons, self.crs, self.plane))


def built_up_changes(comparison: RegisterComparison, frame: Frame) -> tuple[Footprints, Footprints]:
    """The new, demolished and modified buildings, and the parts that were added and removed."""
    added, removed = _fitted(comparison, frame), comparison.removed
    is_new, is_gone = added.columns["is_whole"], removed.columns["is_whole"]
    new, gone = added[is_new], removed[is_gone]
    rows = [
        proposals(
            new.polygons,
            NEW,
            roof=new.columns["roof"],
            remark=np.where(new.columns["is_cut"], np.array(CUT, object), np.array(None)),
            **_measures(new),
        ),
        proposals(np.full(len(gone), None), DEMOLISHED, gone.columns["plan"], **_measures(gone)),
        _modified(added[~is_new], removed[~is_gone], frame),
    ]
    proposed = Footprints.joined(rows)
    added_parts = added.polygons.copy()
    own_plans = frame.standing.geometries[added.columns["plan"][~is_new]]
    added_parts[~is_new] = without_spikes(chunked(shapely.difference, added_parts[~is_new], own_plans))
    parts = [
        _parts(added_parts, added, ADDED, proposed),
        _parts(frame.from_plane(removed.polygons), removed, REMOVED, proposed),
    ]
    return proposed, Footprints.joined(parts)


def _measures(pieces: Footprints) -> dict[str, np.ndarray]:
    return {name: pieces.columns[name] for name in ("priority", "area")}


def _parts(polygons: np.ndarray, pieces: Footprints, side: str, proposed: Footprints) -> Footprints:
    """With the `proposal` that each belongs to. Those for new buildings are the first, in their pieces' order."""
    plans = pieces.columns["plan"]
    order = np.argsort(proposed.columns["plan"], kind="stable")
    owners = order[np.searchsorted(proposed.columns["plan"][order], plans)]
    owners[plans < 0] = np.arange(np.count_nonzero(plans < 0))
    return Footprints(polygons, _measures(pieces) | {"proposal": owners, "part": np.full(len(pieces), side, object)})


def _fitted(comparison: RegisterComparison, frame: Frame) -> Footprints:
    """The added pieces. They keep clear of every plan, so that any choice among the changes can be applied."""
    added, alignment = comparison.added, comparison.alignment
    reaching = reaching_neighbours(added.polygons, alignment.plans.index, alignment.eaves)
    fitted = largest_parts(cut_to_fit(frame.from_plane(reaching), frame.standing, added.columns["plan"]))
    return Footprints(fitted, added.columns)[~shapely.is_missing(fitted)]


def _modified(wings: Footprints, losses: Footprints, frame: Frame) -> Footprints:
    """The register's own outline, with its added parts and without its removed ones."""
    plans = np.union1d(wings.columns["plan"], losses.columns["plan"])
    outlines = frame.standing.geometries[plans]
    priorities, areas = np.zeros(len(plans), int), np.zeros(len(plans))
    for operation, pieces, polygons in (
        (shapely.difference, losses, frame.from_plane(grown(losses.polygons, HAIR))),
        (shapely.union, wings, wings.polygons),
    ):
        owners = np.searchsorted(plans, pieces.columns["plan"])
        order = np.argsort(owners, kind="stable")
        outlines = combine(operation, outlines, owners[order], polygons[order])
        np.maximum.at(priorities, owners, pieces.columns["priority"])
        np.add.at(areas, owners, pieces.columns["area"])
    return proposals(
        _without_scraps(outlines, frame.standing.geometries[plans]), MODIFIED, plans, priority=priorities, area=areas
    )


def _without_scraps(outlines: np.ndarray, plans: np.ndarray) -> np.ndarray:
    """A plan in one part stays in one, unless what would be dropped is more than a scrap."""
    outlines = polygonal(outlines)
    largest = largest_parts(outlines)
    is_single = (shapely.get_num_geometries(plans) == 1) & (shapely.area(largest) > 0.95 * shapely.area(outlines))
    return np.where(is_single, largest, outlines)


def redrawn(
    comparison: RegisterComparison, frame: Frame, min_iou: float, is_free: np.ndarray, taken: np.ndarray
) -> Footprints:
    """The free plans that differ from their one roof by more than `min_iou` allows, with that roof's outline.

    `taken` are the outlines that other changes propose.
    """
    links, alignment = comparison.links, comparison.alignment
    is_major = links.shared >= np.minimum(alignment.plans.areas[links.plans], alignment.roofs.areas[links.roofs]) / 2
    major = np.flatnonzero(is_major)
    is_alone = np.ones(len(major), bool)
    for side in (links.plans[major], links.roofs[major]):
        is_alone &= np.bincount(side)[side] == 1
    chosen = first_of_each(links.plans, major[is_alone])
    chosen = chosen[is_free[links.plans[chosen]] & (links.ious[chosen] < min_iou)]
    plans, roofs = links.plans[chosen], links.roofs[chosen]
    moved = shifted(alignment.roofs.polygons[roofs], alignment.roof_steps[roofs] - alignment.plan_shifts[plans])
    outlines = frame.from_plane(without_eaves(moved, alignment.eaves))
    obstacles = shapely.STRtree(np.append(frame.standing.geometries, taken))
    outlines = cut_to_fit(outlines, obstacles, plans)
    areas = frame.areas(shapely.symmetric_difference(outlines, frame.standing.geometries[plans]))
    return proposals(outlines, MODIFIED, plans, roofs, area=areas)[~shapely.is_missing(outlines)]
