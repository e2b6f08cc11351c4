"""A register as labels: moved onto the roofs, and silent where it and a model clearly disagree."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import shapely
from pyproj import CRS

from footprint_cli.core.settings import ChangeSettings, OutlineSettings
from footprint_cli.core.window import Window
from footprint_cli.datasets.example import Example, labels_on
from footprint_cli.evaluation.alignment.differences import added_and_removed, grown
from footprint_cli.evaluation.alignment.matches import MIN_MATCHES, Consensus, PlaneLayer, find_matches
from footprint_cli.evaluation.alignment.shifts import align
from footprint_cli.evaluation.geometry import shifted
from footprint_cli.evaluation.layer import middle
from footprint_cli.model.predictor import NetworkPredictor
from footprint_cli.pipeline.stitching import PredictedFields
from footprint_cli.pipeline.stream import Pipeline
from footprint_cli.register import examined
from footprint_cli.register.evidence import MIN_CERTAINTY, Evidence, usual_score
from footprint_cli.register.inputs import RoofSurvey
from footprint_cli.util.progress import Reporter, silent
from footprint_cli.util.spill_store import SpillStore
from footprint_cli.vector.read import polygon_parts

SAMPLE_SIDE = 1024
MIN_OFFSET = 0.5
"""Metres. Outlines that were drawn on the imagery lie closer to its roofs than this."""
MARGIN = 0.6
"""Metres around a disputed place that have no loss either."""


def _compared(example: Example, predictor: NetworkPredictor, progress: Reporter) -> Evidence:
    plane = example.grid.local_crs
    fields = PredictedFields(example, predictor, predictor.settings.tile_size)
    pipeline = Pipeline(fields, OutlineSettings(), crs=plane, keeps_interior=True)
    survey = RoofSurvey.of_run(pipeline, pipeline.run(predictor.workers, progress), None, SpillStore())
    numbers = np.arange(len(survey.roofs))
    labels = PlaneLayer(polygon_parts(example.grid.to_map(example.polygons, plane))[0])
    roofs = PlaneLayer(survey.roofs[numbers])
    consensus = Consensus(find_matches(labels, roofs, ChangeSettings.shift))
    alignment = align(labels, roofs, consensus.matches, consensus, ChangeSettings.shift)
    return Evidence(alignment, survey, numbers, usual_score(survey, consensus))


def _typical_length(shifts: np.ndarray) -> float:
    return float(np.median(np.linalg.norm(shifts, axis=1))) if len(shifts) else 0.0


def lies_beside_roofs(example: Example, predictor: NetworkPredictor) -> bool:
    """Whether the labels around a central building have a systematic offset."""
    column, row = middle(example.polygons).astype(int).tolist()
    window = Window(row, column, row, column).grown(SAMPLE_SIDE // 2) & example.grid.window
    alignment = _compared(example.cropped(window), predictor, silent).alignment
    return len(alignment.consensus.matches) >= MIN_MATCHES and _typical_length(alignment.local) >= MIN_OFFSET


@dataclass(frozen=True)
class AlignedLabels:
    plane: CRS | None
    polygons: np.ndarray
    unlabelled: np.ndarray
    """Roofs, and parts of roofs, that the labels lack."""
    unseen: np.ndarray
    """Labels, and parts of labels, under which the model sees no trace of a roof."""
    metres_moved: float

    @classmethod
    def of(cls, example: Example, predictor: NetworkPredictor, progress: Reporter) -> Self:
        evidence = _compared(example, predictor, progress)
        alignment, survey = evidence.alignment, evidence.survey
        added, removed = added_and_removed(alignment, ChangeSettings.min_change)
        is_examined = examined.within(alignment.ground_plans.polygons, alignment.local, survey.examined)
        removed = removed[is_examined[removed.source]]
        is_there = evidence.of_added(added, np.full(len(added), -1), 0).certainty >= MIN_CERTAINTY
        is_gone = evidence.of_removed(removed, 0).certainty >= MIN_CERTAINTY
        polygons = shifted(alignment.ground_plans.polygons, alignment.plan_shifts)
        unlabelled = shifted(added.polygons, -alignment.roof_steps[added.source])[is_there]
        return cls(
            survey.plane, polygons, unlabelled, removed.polygons[is_gone], _typical_length(alignment.plan_shifts)
        )

    def moved(self, example: Example) -> Example:
        """Any part of the example that these are of, with the moved labels."""
        return example.relabelled(polygon_parts(labels_on(example.grid, self.polygons, self.plane))[0])

    def moved_and_masked(self, example: Example) -> Example:
        disputed = grown(np.append(self.unlabelled, self.unseen), MARGIN)
        return self.moved(example).without(labels_on(example.grid, disputed, self.plane))

    def __str__(self) -> str:
        return (
            f"moved {len(self.polygons):,} labels onto the roofs, typically by {self.metres_moved:.1f} m, and left out "
            f"{len(self.unlabelled):,} roofs or parts without a label ({shapely.area(self.unlabelled).sum():,.0f} m2) "
            f"and {len(self.unseen):,} labels or parts without a roof ({shapely.area(self.unseen).sum():,.0f} m2)"
        )
