"""A register against a survey: which built-up area came and went, and what that makes of each building."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import shapely

from footprint_cli.core.footprints import Footprints
from footprint_cli.core.settings import ChangeSettings
from footprint_cli.evaluation.alignment.differences import Pieces, added_and_removed, grown, overlapping
from footprint_cli.evaluation.alignment.shifts import PlaneLayer, align, first_of_each, ious_of, shared_areas
from footprint_cli.evaluation.geometry import anchors, shared_area, shifted
from footprint_cli.register import examined
from footprint_cli.register.evidence import judge_added, judge_removed, priority
from footprint_cli.register.fitting import without_eaves
from footprint_cli.register.inputs import RoofSurvey

NOT_EXAMINED = "not examined"
HIDDEN = "hidden by trees or shadow"
UNCLEAR = "not found, but not clearly gone"
WHITE = "burnt-out white, taken for its roof"
CUT = "cut by the edge of the imagery"


@dataclass(frozen=True)
class Links:
    """Plans and roofs that overlap once they are aligned, the best first."""

    plans: np.ndarray
    roofs: np.ndarray
    shared: np.ndarray
    ious: np.ndarray


class RegisterComparison:
    """`plans` are those of the register's outlines, on the survey's plane, that are near the examined ground.

    `added` and `removed` are in the register's frame. Their columns give the `plan` and the `roof` that a piece
    belongs to, or -1, whether it `is_whole`, its `area` and its `priority`. The most urgent come first.
    """

    def __init__(
        self, plans: np.ndarray, survey: RoofSurvey, wanted: shapely.Geometry | None, settings: ChangeSettings
    ) -> None:
        self.survey = survey
        self.settings = settings
        self.alignment = align(PlaneLayer(plans), PlaneLayer(survey.roofs), settings.shift)
        is_examined = examined.within(plans, self.alignment.local, survey.examined)
        self.is_checked = is_examined & examined.belonging(plans, wanted)
        self.remarks = np.full(len(plans), None, object)
        added, removed = added_and_removed(self.alignment, settings.min_change)
        if survey.interior is None:
            is_cut_off = examined.joined_to_unexamined(removed, is_examined)
            self.is_checked[removed.source[is_cut_off & removed.is_whole]] = False
            removed = removed[~is_cut_off]
        self.remarks[~self.is_checked] = NOT_EXAMINED
        self.removed = self._removed(removed[self.is_checked[removed.source]])
        self.added = self._added(added, wanted)

    def _removed(self, pieces: Pieces) -> Footprints:
        verdicts = judge_removed(pieces, self.alignment, self.survey, self.settings.min_change)
        for remark, applies in (
            (UNCLEAR, ~verdicts.is_change),
            (HIDDEN, verdicts.is_hidden),
            (WHITE, verdicts.is_white),
        ):
            self.remarks[pieces.source[pieces.is_whole & applies]] = remark
        self.is_checked[pieces.source[pieces.is_whole & verdicts.is_hidden]] = False
        gone = pieces[verdicts.is_change]
        polygons = shifted(gone.polygons, -self.alignment.plan_shifts[gone.source])
        polygons[gone.is_whole] = self.alignment.plans.polygons[gone.source[gone.is_whole]]
        columns = {"plan": gone.source, "roof": np.full(len(gone), -1), "is_whole": gone.is_whole}
        return _ranked(polygons, verdicts.certainty[verdicts.is_change], columns)

    def _added(self, pieces: Pieces, wanted: shapely.Geometry | None) -> Footprints:
        alignment = self.alignment
        extended = self._extended_plans(pieces)
        verdicts = judge_added(pieces, alignment, self.survey, self.settings.min_change, extended)
        built, certainty = pieces[verdicts.is_change], verdicts.certainty[verdicts.is_change]
        plans = extended[verdicts.is_change]
        is_new = plans < 0
        shifts = np.zeros((len(built), 2))
        shifts[is_new] = (
            alignment.shifts_at(anchors(built.polygons[is_new])) + alignment.roof_steps[built.source[is_new]]
        )
        shifts[~is_new] = alignment.plan_shifts[plans[~is_new]]
        polygons = shifted(built.polygons, -shifts)

        is_wanted = examined.belonging(polygons, wanted)
        is_wanted[~is_new] = self.is_checked[plans[~is_new]]
        is_cut = verdicts.is_cut[verdicts.is_change]
        columns = {"plan": plans, "roof": built.source, "is_whole": is_new, "is_cut": is_cut}
        columns = {name: values[is_wanted] for name, values in columns.items()}
        return _ranked(without_eaves(polygons[is_wanted], alignment.eaves), certainty[is_wanted], columns)

    def _extended_plans(self, built: Pieces) -> np.ndarray:
        """The plan that each piece extends, or -1: the one under the same roof that it has the longest wall with."""
        alignment, parts = self.alignment, np.flatnonzero(~built.is_whole)
        roofs = shifted(alignment.roofs.polygons[built.source[parts]], alignment.roof_steps[built.source[parts]])
        margins = shapely.intersection(grown(built.polygons[parts], examined.TOUCHING), roofs)
        owners, outlines, plans = overlapping(margins, alignment.plans, alignment.plan_shifts)
        contact = shared_area(margins[owners], outlines)
        contact[np.isin(plans, self.removed.columns["plan"][self.removed.columns["is_whole"]])] = 0
        ranked = np.argsort(-contact, kind="stable")
        best = first_of_each(owners, ranked[contact[ranked] > 0])
        extended = np.full(len(built), -1)
        extended[parts[owners[best]]] = plans[best]
        return extended

    @cached_property
    def links(self) -> Links:
        plans, roofs = self.alignment.plans, self.alignment.roofs
        shifts, steps = self.alignment.plan_shifts, self.alignment.roof_steps
        near = roofs.near(plans.shapes.bounds + np.tile(shifts, 2), 0)
        first, second = np.repeat(np.arange(len(plans)), np.diff(near.starts)), near.members
        shared = shared_areas(plans, roofs, first, second, shifts[first] - steps[second])
        ious = ious_of(plans, roofs, first, second, shared)
        ranked = np.argsort(-ious, kind="stable")
        ranked = ranked[ious[ranked] > 0]
        return Links(first[ranked], second[ranked], shared[ranked], ious[ranked])


def _ranked(polygons: np.ndarray, certainty: np.ndarray, columns: dict[str, np.ndarray]) -> Footprints:
    areas = shapely.area(polygons)
    pieces = Footprints(polygons, columns | {"area": areas, "priority": priority(certainty, areas)})
    return pieces[np.argsort(-pieces.columns["priority"], kind="stable")]
