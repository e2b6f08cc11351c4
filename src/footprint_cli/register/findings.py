"""What the regions of a comparison have found, brought together."""

from collections import Counter

import numpy as np

from footprint_cli.core.footprints import Footprints
from footprint_cli.evaluation.alignment.matches import first_of_each
from footprint_cli.register.comparison import NOT_EXAMINED, RegisterComparison
from footprint_cli.register.inputs import Register
from footprint_cli.register.kinds import NOT_CHECKED, UNCHANGED
from footprint_cli.register.regions import Region
from footprint_cli.register.stores import StoredPolygons
from footprint_cli.util.spill_store import SpillStore

NO_OUTLINE = "no outline"


class Findings:
    """What became of each row of a register. The `ground_plan` and the `roof` of a proposal are rows, or -1."""

    def __init__(self, register: Register, spill: SpillStore) -> None:
        count = len(register.table)
        self.is_checked = np.zeros(count, bool)
        self.remarks = np.empty(count, object)
        self.remarks.fill(NOT_EXAMINED)
        self.remarks[np.isnan(register.outlines.bounds[:, 0])] = NO_OUTLINE
        self.best_roofs = np.full(count, -1, np.int32)
        self.ious = np.full(count, np.nan, np.float32)
        self.proposals = StoredPolygons(spill)
        self.parts = StoredPolygons(spill)

    def counts(self) -> Counter[str]:
        """The rows that each kind has in the layer of changes."""
        about = self.proposals.columns
        changed = np.unique(about["ground_plan"][about["ground_plan"] >= 0])
        is_checked = np.delete(self.is_checked, changed)
        standing = {UNCHANGED: int(is_checked.sum()), NOT_CHECKED: int((~is_checked).sum())}
        return Counter(about["change"].tolist()) + Counter(standing)

    def add(self, region: Region, comparison: RegisterComparison, proposed: Footprints, parts: Footprints) -> None:
        """Keep what a region has found about its own buildings."""
        rows, owns, links = region.ground_plans, region.owns_ground_plan, comparison.links
        self.is_checked[rows[owns]] = comparison.is_checked[owns]
        self.remarks[rows[owns]] = comparison.remarks[owns]
        best = first_of_each(links.ground_plans, np.flatnonzero((owns & comparison.is_checked)[links.ground_plans]))
        self.best_roofs[rows[links.ground_plans[best]]] = region.roofs[links.roofs[best]]
        self.ious[rows[links.ground_plans[best]]] = links.ious[best]

        ground_plans, roofs = proposed.columns["ground_plan"], proposed.columns["roof"]
        is_new = ground_plans < 0
        is_own = np.where(is_new, np.append(region.owns_roof, False)[roofs], np.append(owns, False)[ground_plans])
        numbers = len(self.proposals) + is_own.cumsum() - 1
        parts = parts[is_own[parts.columns["proposal"]]]
        self.parts.add(parts.polygons, **parts.columns | {"proposal": numbers[parts.columns["proposal"]]})
        columns = proposed.columns | {
            "ground_plan": np.append(rows, -1)[ground_plans],
            "roof": np.append(region.roofs, -1)[roofs],
            "shift": comparison.shifts_of(ground_plans, roofs),
        }
        own = Footprints(proposed.polygons, columns)[is_own]
        self.proposals.add(own.polygons, **own.columns)
