"""A register against a survey: which built-up area came and went, and what that makes of each building."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import shapely

from footprint_cli.core.footprints import Footprints
from footprint_cli.core.settings import ChangeSettings
from footprint_cli.evaluation.alignment.differences import Pieces, added_and_removed, grown, overlapping
from footprint_cli.evaluation.alignment.matches import first_of_each, overlay_pairs
from footprint_cli.evaluation.geometry import anchors, shared_area, shifted
from footprint_cli.register import examined
from footprint_cli.register.evidence import Evidence, priority
from footprint_cli.register.fitting import without_eaves

NOT_EXAMINED = "not examined"
HIDDEN = "hidden by trees or shadow"
UNCLEAR = "not found, but not clearly gone"
WHITE = "burnt-out white, taken for its roof"
CUT = "cut by the edge of the imagery"
OWN_ROOF_SHARE = 0.75
"""A ground plan with this much of a roof on it still stands in part, however much of it is gone."""


@dataclass(frozen=True)
class Links:
    """Ground plans and roofs that overlap once they are aligned, the best first."""

    ground_plans: np.ndarray
    roofs: np.ndarray
    shared: np.ndarray
    ious: np.ndarray


class RegisterComparison:
    """The differences between a register and newer roofs in one region. `wanted` is the area of interest.

    `added` and `removed` are in the register's frame. Their columns give the `ground_plan` and the `roof` that a piece
    belongs to, or -1, whether it `is_whole`, its `area` and its `priority`. The most urgent come first.
    """

    def __init__(self, evidence: Evidence, wanted: shapely.Geometry | None, settings: ChangeSettings) -> None:
        self.evidence = evidence
        self.settings = settings
        self.alignment = evidence.alignment
        ground_plans, survey = self.alignment.ground_plans.polygons, evidence.survey
        is_examined = examined.within(ground_plans, self.alignment.local, survey.examined)
        self.is_checked = is_examined & examined.belonging(ground_plans, wanted)
        self.remarks = np.full(len(ground_plans), None, object)
        added, removed = added_and_removed(self.alignment, settings.min_change)
        if survey.interior is None:
            is_cut_off = examined.joined_to_unexamined(removed, is_examined)
            self.is_checked[removed.source[is_cut_off & removed.is_whole]] = False
            removed = removed[~is_cut_off]
        self.remarks[~self.is_checked] = NOT_EXAMINED
        self.removed = self._removed(removed[self.is_checked[removed.source]])
        self.added = self._added(added, wanted)

    def _removed(self, pieces: Pieces) -> Footprints:
        verdicts = self.evidence.of_removed(pieces, self.settings.min_change)
        for remark, applies in (
            (UNCLEAR, ~verdicts.is_change),
            (HIDDEN, verdicts.is_hidden),
            (WHITE, verdicts.is_white),
        ):
            self.remarks[pieces.source[pieces.is_whole & applies]] = remark
        self.is_checked[pieces.source[pieces.is_whole & verdicts.is_hidden]] = False
        gone = pieces[verdicts.is_change]
        links, roof_areas = self.links, self.alignment.roofs.areas
        is_own_roof = links.shared >= np.maximum(OWN_ROOF_SHARE * roof_areas[links.roofs], self.settings.min_change)
        is_whole = gone.is_whole & ~np.isin(gone.source, links.ground_plans[is_own_roof])
        polygons = shifted(gone.polygons, -self.alignment.plan_shifts[gone.source])
        polygons[is_whole] = self.alignment.ground_plans.polygons[gone.source[is_whole]]
        columns = {"ground_plan": gone.source, "roof": np.full(len(gone), -1), "is_whole": is_whole}
        return _ranked(polygons, verdicts.certainty[verdicts.is_change], columns)

    def _added(self, pieces: Pieces, wanted: shapely.Geometry | None) -> Footprints:
        alignment = self.alignment
        extended = self._extended_plans(pieces)
        verdicts = self.evidence.of_added(pieces, extended, self.settings.min_change)
        built, certainty = pieces[verdicts.is_change], verdicts.certainty[verdicts.is_change]
        ground_plans = extended[verdicts.is_change]
        is_new = ground_plans < 0
        shifts = np.zeros((len(built), 2))
        shifts[is_new] = (
            alignment.consensus.shifts_at(anchors(built.polygons[is_new])) + alignment.roof_steps[built.source[is_new]]
        )
        shifts[~is_new] = alignment.plan_shifts[ground_plans[~is_new]]
        polygons = shifted(built.polygons, -shifts)

        is_wanted = examined.belonging(polygons, wanted)
        is_wanted[~is_new] = self.is_checked[ground_plans[~is_new]]
        is_cut = verdicts.is_cut[verdicts.is_change]
        columns = {"ground_plan": ground_plans, "roof": built.source, "is_whole": is_new, "is_cut": is_cut}
        columns = {name: values[is_wanted] for name, values in columns.items()}
        return _ranked(without_eaves(polygons[is_wanted], alignment.consensus.eaves), certainty[is_wanted], columns)

    def _extended_plans(self, built: Pieces) -> np.ndarray:
        """The ground plan that each piece extends, or -1. It is under the same roof, and shares the longest wall."""
        alignment, parts = self.alignment, np.flatnonzero(~built.is_whole)
        roofs = shifted(alignment.roofs.polygons[built.source[parts]], alignment.roof_steps[built.source[parts]])
        margins = shapely.intersection(grown(built.polygons[parts], examined.TOUCHING), roofs)
        owners, outlines, ground_plans = overlapping(margins, alignment.ground_plans, alignment.plan_shifts)
        contact = shared_area(margins[owners], outlines)
        contact[np.isin(ground_plans, self.removed.columns["ground_plan"][self.removed.columns["is_whole"]])] = 0
        ranked = np.argsort(-contact, kind="stable")
        best = first_of_each(owners, ranked[contact[ranked] > 0])
        if self.evidence.survey.scores is not None:
            # A model often draws one roof over two houses, so a part that outgrows its building is the second.
            best = best[shapely.area(built.polygons[parts[owners[best]]]) <= shapely.area(outlines[best])]
        extended = np.full(len(built), -1)
        extended[parts[owners[best]]] = ground_plans[best]
        return extended

    def shifts_of(self, ground_plans: np.ndarray, roofs: np.ndarray) -> np.ndarray:
        """Metres from changes to where the imagery shows them. A new building has the ground plan -1."""
        alignment, is_new = self.alignment, ground_plans < 0
        shifts = np.zeros((len(ground_plans), 2))
        shifts[is_new] = alignment.consensus.shifts_at(anchors(alignment.roofs.polygons[roofs[is_new]]))
        shifts[~is_new] = alignment.plan_shifts[ground_plans[~is_new]]
        return shifts

    @cached_property
    def links(self) -> Links:
        ground_plans, roofs = self.alignment.ground_plans, self.alignment.roofs
        shifts, steps = self.alignment.plan_shifts, self.alignment.roof_steps
        near = roofs.near(ground_plans.shapes.bounds + np.tile(shifts, 2), 0)
        first, second = np.repeat(np.arange(len(ground_plans)), np.diff(near.starts)), near.members
        shared, ious = overlay_pairs(ground_plans, roofs, first, second, shifts[first] - steps[second])
        ranked = np.argsort(-ious, kind="stable")
        ranked = ranked[ious[ranked] > 0]
        return Links(first[ranked], second[ranked], shared[ranked], ious[ranked])


def _ranked(polygons: np.ndarray, certainty: np.ndarray, columns: dict[str, np.ndarray]) -> Footprints:
    areas = shapely.area(polygons)
    pieces = Footprints(polygons, columns | {"area": areas, "priority": priority(certainty, areas)})
    return pieces[np.argsort(-pieces.columns["priority"], kind="stable")]
