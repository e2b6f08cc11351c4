"""How sure it is that a piece of built-up area came or went. The register is right until this says otherwise."""

from dataclasses import dataclass

import numpy as np
import shapely

from footprint_cli.evaluation.alignment.differences import Pieces
from footprint_cli.evaluation.alignment.shifts import MIN_TWINS, Alignment
from footprint_cli.register import examined
from footprint_cli.register.inputs import RoofSurvey
from footprint_cli.register.visibility import look_at

USUAL_SCORE = 0.95
"""Of a sure building, where too few match the register to tell."""
DOUBT_POWER = 1.5
FAINT_SCORE, CLEAR_SCORE = 0.6, 0.85
"""However unsure the model is of everything, a roof between these is doubted too."""
MODEL_MARGIN = 1.5
"""How many times the smallest change a piece must be, if a model drew it."""
CUT_CERTAINTY = 0.5
TRACE_OF_A_ROOF = 0.12
"""A mean probability from which the model has seen something, though too little to outline."""
UNSEEN_BUILDING, UNSEEN_PART = 0.5, 0.2
"""The certainty that what a model's layer lacks is gone, when its probabilities are not at hand."""
SMALL_SHARE = 0.15
"""A part under this share of its building is more often a fault of the outline."""
MIN_OPEN_SHARE, FULL_OPEN_SHARE = 0.25, 0.6
MIN_CERTAINTY = 0.2
HALF_PRIORITY_AREA = 25
"""Square metres of a certain change whose priority is 50."""


@dataclass(frozen=True)
class Verdicts:
    """For each of some pieces."""

    certainty: np.ndarray
    is_change: np.ndarray
    is_hidden: np.ndarray
    is_white: np.ndarray
    is_cut: np.ndarray
    """By the edge of the examined ground."""


def priority(certainty: np.ndarray, areas: np.ndarray) -> np.ndarray:
    """From 1 to 100."""
    return np.ceil(100 * certainty * areas / (areas + HALF_PRIORITY_AREA)).clip(1, 100).astype(int)


def _probabilities(pieces: Pieces, survey: RoofSurvey) -> np.ndarray:
    assert survey.interior
    return survey.interior.mean_within(survey.interior.grid.to_pixels(pieces.polygons, survey.plane))


def _by_share(pieces: Pieces, building_areas: np.ndarray) -> np.ndarray:
    return np.minimum(shapely.area(pieces.polygons) / building_areas / SMALL_SHARE, 1)


def _is_change(pieces: Pieces, certainty: np.ndarray, survey: RoofSurvey, min_change: float) -> np.ndarray:
    """Doubt counts against a piece's area. A whole building of any size counts if its layer is taken at its word."""
    evidence = certainty * shapely.area(pieces.polygons)
    if survey.scores is None:
        return pieces.is_whole | (evidence >= min_change)
    return (certainty >= MIN_CERTAINTY) & (evidence >= MODEL_MARGIN * min_change)


def judge_added(
    pieces: Pieces, alignment: Alignment, survey: RoofSurvey, min_change: float, extended: np.ndarray
) -> Verdicts:
    """A roof is as certain as its probability comes near that of the roofs which the register confirms.

    `extended` is the plan that each piece extends, or -1. A hall's roof may be outlined in several parts.
    """
    certainty, nothing = np.ones(len(pieces)), np.zeros(len(pieces), bool)
    if survey.scores is not None:
        confirmed = survey.scores[alignment.twins.second]
        usual = max(np.median(confirmed), 0.6) if len(confirmed) >= MIN_TWINS else USUAL_SCORE
        scores = survey.scores[pieces.source]
        if survey.interior:
            scores[~pieces.is_whole] = np.nan_to_num(_probabilities(pieces[~pieces.is_whole], survey))
        certainty = ((scores - 0.5) / (usual - 0.5)).clip(0, 1) ** DOUBT_POWER
        certainty *= ((scores - FAINT_SCORE) / (CLEAR_SCORE - FAINT_SCORE)).clip(0, 1)
        plan_areas = np.append(alignment.plans.areas, 0)[extended]
        certainty *= _by_share(pieces, np.maximum(alignment.roofs.areas[pieces.source], plan_areas))
    is_cut = examined.on_border(pieces.polygons, survey.examined)
    certainty[is_cut] *= CUT_CERTAINTY
    return Verdicts(certainty, _is_change(pieces, certainty, survey, min_change), nothing, nothing, is_cut)


def judge_removed(pieces: Pieces, alignment: Alignment, survey: RoofSurvey, min_change: float) -> Verdicts:
    """A piece is gone when the model sees no trace of a roof there, and the imagery shows the ground."""
    certainty = np.ones(len(pieces))
    if survey.interior:
        certainty = np.nan_to_num(1 - _probabilities(pieces, survey) / TRACE_OF_A_ROOF).clip(0, 1) ** 2
    elif survey.scores is not None:
        certainty = np.where(pieces.is_whole, UNSEEN_BUILDING, UNSEEN_PART)
    if survey.scores is not None:
        certainty *= _by_share(pieces, alignment.plans.areas[pieces.source])
    is_change = _is_change(pieces, certainty, survey, min_change)
    is_hidden, is_white, is_cut = np.zeros((3, len(pieces)), bool)
    if survey.imagery:
        views = look_at(pieces.polygons[is_change], survey.plane, survey.imagery)
        is_white[is_change] = views.white > 0.5
        is_hidden[is_change] = (views.open_ground < MIN_OPEN_SHARE) & (views.white <= 0.5)
        certainty[is_change] *= np.minimum(views.open_ground / FULL_OPEN_SHARE, 1)
    return Verdicts(certainty, is_change & ~is_hidden & ~is_white, is_hidden, is_white, is_cut)
