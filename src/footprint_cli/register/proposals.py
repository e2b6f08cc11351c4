"""The changes that a comparison proposes, each with the outline that the register would get."""

from dataclasses import dataclass

import numpy as np
import shapely
from numpy.typing import ArrayLike
from pyproj import CRS

from footprint_cli.core.footprints import Footprints
from footprint_cli.evaluation.alignment.differences import combine, grown
from footprint_cli.evaluation.alignment.matches import first_of_each
from footprint_cli.evaluation.geometry import chunked, shifted
from footprint_cli.evaluation.layer import to_crs
from footprint_cli.register.comparison import CUT, RegisterComparison
from footprint_cli.register.fitting import cut_to_fit, largest_parts, reaching_neighbours, without_eaves, without_spikes
from footprint_cli.register.kinds import ADDED, DEMOLISHED, MODIFIED, NEW, REMOVED
from footprint_cli.vector.read import polygonal

HAIR = 0.01
"""Metres by which a removed part is widened, so that rounding leaves no sliver of its wall."""


def proposals(
    outlines: np.ndarray,
    change: str,
    ground_plan: np.ndarray | int = -1,
    roof: np.ndarray | int = -1,
    **columns: ArrayLike,
) -> Footprints:
    """Rows of changes. An outline of None is the ground plan's own."""
    usual: dict[str, ArrayLike] = {
        "current": change != DEMOLISHED,
        "priority": 1,
        "area": 0.0,
        "remark": np.array(None),
    }
    values = usual | columns | {"change": np.array(change, object), "ground_plan": ground_plan, "roof": roof}
    return Footprints(outlines, {name: np.broadcast_to(value, len(outlines)) for name, value in values.items()})


@dataclass(frozen=True)
class Frame:
    """The register's outlines in its own CRS, where they are cut and joined so that their walls stay exact."""

    standing: shapely.STRtree
    """The comparison's ground plans."""
    crs: CRS | None
    plane: CRS | None

    def from_plane(self, polygons: np.ndarray) -> np.ndarray:
        return to_crs(polygons, self.plane, self.crs)


def built_up_changes(comparison: RegisterComparison, frame: Frame) -> tuple[Footprints, Footprints]:
    """The new, demolished and modified buildings, and the parts that were added and removed."""
    added, removed = _fitted(comparison, frame), comparison.removed
    added_parts, is_wing = added.polygons.copy(), ~added.columns["is_whole"]
    extended = frame.standing.geometries[added.columns["ground_plan"][is_wing]]
    added_parts[is_wing] = without_spikes(chunked(shapely.difference, added_parts[is_wing], extended))
    # The neighbours may leave a wing no ground.
    has_ground = ~shapely.is_missing(added_parts)
    added, added_parts = added[has_ground], added_parts[has_ground]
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
        proposals(np.full(len(gone), None), DEMOLISHED, gone.columns["ground_plan"], **_measures(gone)),
        _modified(added[~is_new], removed[~is_gone], frame),
    ]
    proposed = Footprints.joined(rows)
    parts = [
        _parts(added_parts, added, ADDED, proposed),
        _parts(frame.from_plane(removed.polygons), removed, REMOVED, proposed),
    ]
    return proposed, Footprints.joined(parts)


def _measures(pieces: Footprints) -> dict[str, np.ndarray]:
    return {name: pieces.columns[name] for name in ("priority", "area")}


def _parts(polygons: np.ndarray, pieces: Footprints, side: str, proposed: Footprints) -> Footprints:
    """The changed parts, with the `proposal` that each belongs to.

    Those for new buildings are the first, in their pieces' order.
    """
    ground_plans = pieces.columns["ground_plan"]
    order = np.argsort(proposed.columns["ground_plan"], kind="stable")
    owners = order[np.searchsorted(proposed.columns["ground_plan"][order], ground_plans)]
    owners[ground_plans < 0] = np.arange(np.count_nonzero(ground_plans < 0))
    return Footprints(polygons, _measures(pieces) | {"proposal": owners, "part": np.full(len(pieces), side, object)})


def _fitted(comparison: RegisterComparison, frame: Frame) -> Footprints:
    """The added pieces. They keep clear of every ground plan, so that any choice among the changes can be applied."""
    added, alignment = comparison.added, comparison.alignment
    reaching = reaching_neighbours(added.polygons, alignment.ground_plans.index, alignment.consensus.eaves)
    fitted = largest_parts(cut_to_fit(frame.from_plane(reaching), frame.standing, added.columns["ground_plan"]))
    return Footprints(fitted, added.columns)[~shapely.is_missing(fitted)]


def _modified(wings: Footprints, losses: Footprints, frame: Frame) -> Footprints:
    """The register's own outline, with its added parts and without its removed ones."""
    ground_plans = np.union1d(wings.columns["ground_plan"], losses.columns["ground_plan"])
    outlines = frame.standing.geometries[ground_plans]
    priorities, areas = np.zeros(len(ground_plans), int), np.zeros(len(ground_plans))
    for operation, pieces, polygons in (
        (shapely.difference, losses, frame.from_plane(grown(losses.polygons, HAIR))),
        (shapely.union, wings, wings.polygons),
    ):
        owners = np.searchsorted(ground_plans, pieces.columns["ground_plan"])
        order = np.argsort(owners, kind="stable")
        outlines = combine(operation, outlines, owners[order], polygons[order])
        np.maximum.at(priorities, owners, pieces.columns["priority"])
        np.add.at(areas, owners, pieces.columns["area"])
    return proposals(
        _without_scraps(outlines, frame.standing.geometries[ground_plans]),
        MODIFIED,
        ground_plans,
        priority=priorities,
        area=areas,
    )


def _without_scraps(outlines: np.ndarray, ground_plans: np.ndarray) -> np.ndarray:
    """A ground plan in one part stays in one, unless what would be dropped is more than a scrap."""
    outlines = polygonal(outlines)
    largest = largest_parts(outlines)
    is_single = (shapely.get_num_geometries(ground_plans) == 1) & (
        shapely.area(largest) > 0.95 * shapely.area(outlines)
    )
    return np.where(is_single, largest, outlines)


def redrawn(
    comparison: RegisterComparison, frame: Frame, min_iou: float, is_free: np.ndarray, taken: np.ndarray
) -> Footprints:
    """The free ground plans that differ from their one roof by more than `min_iou` allows, with that roof's outline.

    `taken` are the outlines that other changes propose.
    """
    links, alignment = comparison.links, comparison.alignment
    is_major = (
        links.shared
        >= np.minimum(alignment.ground_plans.areas[links.ground_plans], alignment.roofs.areas[links.roofs]) / 2
    )
    major = np.flatnonzero(is_major)
    is_alone = np.ones(len(major), bool)
    for side in (links.ground_plans[major], links.roofs[major]):
        is_alone &= np.bincount(side)[side] == 1
    chosen = first_of_each(links.ground_plans, major[is_alone])
    chosen = chosen[is_free[links.ground_plans[chosen]] & (links.ious[chosen] < min_iou)]
    ground_plans, roofs = links.ground_plans[chosen], links.roofs[chosen]
    moved = shifted(alignment.roofs.polygons[roofs], alignment.roof_steps[roofs] - alignment.plan_shifts[ground_plans])
    outlines = frame.from_plane(without_eaves(moved, alignment.consensus.eaves))
    obstacles = shapely.STRtree(np.append(frame.standing.geometries, taken))
    outlines = cut_to_fit(outlines, obstacles, ground_plans)
    changed = shapely.symmetric_difference(outlines, frame.standing.geometries[ground_plans])
    areas = shapely.area(to_crs(changed, frame.crs, frame.plane))
    return proposals(outlines, MODIFIED, ground_plans, roofs, area=areas)[~shapely.is_missing(outlines)]
