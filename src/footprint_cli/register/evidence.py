"""How sure it is that a piece of built-up area came or went. The register is right until this says otherwise."""

from dataclasses import dataclass

import numpy as np
import shapely

from footprint_cli.evaluation.alignment.differences import Pieces
from footprint_cli.evaluation.alignment.matches import Consensus
from footprint_cli.evaluation.alignment.shifts import Alignment
from footprint_cli.register import examined
from footprint_cli.register.inputs import RoofSurvey
from footprint_cli.register.visibility import look_at

USUAL_SCORE = 0.95
"""The score of a sure building, where too few match the register to tell."""
DOUBT_POWER = 1.5
FAINT_SCORE, CLEAR_SCORE = 0.6, 0.85
"""However unsure the model is of everything, a roof between these is doubted too."""
MODEL_MARGIN, WING_MARGIN = 2, 1.2
"""How many times the smallest change a piece must be, if a model drew it. A wing has a known building beside it."""
FAINT_CERTAINTY, FAINT_MARGIN = 0.1, 3.5
"""A roof in deep shade is still listed, near the end, if it is that many times the smallest change."""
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
    """What the evidence says of each of some pieces."""

    certainty: np.ndarray
    is_change: np.ndarray
    is_hidden: np.ndarray
    is_white: np.ndarray
    is_cut: np.ndarray
    """Whether the edge of the examined ground cuts it."""


def priority(certainty: np.ndarray, areas: np.ndarray) -> np.ndarray:
    """How urgent changes are, from 1 to 100."""
    return np.ceil(100 * certainty * areas / (areas + HALF_PRIORITY_AREA)).clip(1, 100).astype(int)


def usual_score(survey: RoofSurvey, consensus: Consensus) -> float:
    """The median score of the roofs that the register confirms."""
    if survey.scores is None:
        return USUAL_SCORE
    return max(consensus.typical(survey.scores[consensus.matches.roofs], USUAL_SCORE), FAINT_SCORE)


def _by_share(pieces: Pieces, building_areas: np.ndarray) -> np.ndarray:
    return np.minimum(shapely.area(pieces.polygons) / building_areas / SMALL_SHARE, 1)


@dataclass(frozen=True)
class Evidence:
    """What a survey shows of the pieces in which two aligned layers differ."""

    alignment: Alignment
    survey: RoofSurvey
    roofs: np.ndarray
    """The numbers that the alignment's roofs have in the survey."""
    usual_score: float

    def of_added(self, pieces: Pieces, extended: np.ndarray, min_change: float) -> Verdicts:
        """Judge the pieces that the register lacks.

        A roof is as certain as its probability comes near that of the roofs which the register confirms.
        `extended` is the ground plan that each piece extends, or -1. A hall's roof may be outlined in several parts.
        """
        alignment, survey = self.alignment, self.survey
        certainty, nothing = np.ones(len(pieces)), np.zeros(len(pieces), bool)
        if survey.scores is not None:
            scores = survey.scores[self.roofs[pieces.source]]
            if survey.interior:
                scores[~pieces.is_whole] = np.nan_to_num(self._probabilities(pieces[~pieces.is_whole]))
            certainty = ((scores - 0.5) / (self.usual_score - 0.5)).clip(0, 1) ** DOUBT_POWER
            certainty *= ((scores - FAINT_SCORE) / (CLEAR_SCORE - FAINT_SCORE)).clip(0, 1)
            extended_areas = np.append(alignment.ground_plans.areas, 0)[extended]
            certainty *= _by_share(pieces, np.maximum(alignment.roofs.areas[pieces.source], extended_areas))
        is_cut = examined.on_border(pieces.polygons, survey.examined)
        certainty[is_cut] *= CUT_CERTAINTY
        is_change = self._is_change(pieces, certainty, min_change, np.where(extended < 0, MODEL_MARGIN, WING_MARGIN))
        is_large = shapely.area(pieces.polygons) >= FAINT_MARGIN * min_change
        is_change |= is_large & (certainty >= FAINT_CERTAINTY) & ~is_cut
        return Verdicts(certainty, is_change, nothing, nothing, is_cut)

    def of_removed(self, pieces: Pieces, min_change: float) -> Verdicts:
        """Judge the pieces that only the register has.

        A piece is gone when the model sees no trace of a roof there, and the imagery shows the ground.
        """
        survey, certainty = self.survey, np.ones(len(pieces))
        if survey.interior:
            certainty = np.nan_to_num(1 - self._probabilities(pieces) / TRACE_OF_A_ROOF).clip(0, 1) ** 2
        elif survey.scores is not None:
            certainty = np.where(pieces.is_whole, UNSEEN_BUILDING, UNSEEN_PART)
        if survey.scores is not None:
            certainty *= _by_share(pieces, self.alignment.ground_plans.areas[pieces.source])
        is_change = self._is_change(pieces, certainty, min_change, MODEL_MARGIN)
        is_hidden, is_white, is_cut = np.zeros((3, len(pieces)), bool)
        if survey.imagery:
            views = look_at(pieces.polygons[is_change], survey.plane, survey.imagery)
            is_white[is_change] = views.white > 0.5
            is_hidden[is_change] = (views.open_ground < MIN_OPEN_SHARE) & (views.white <= 0.5)
            certainty[is_change] *= np.minimum(views.open_ground / FULL_OPEN_SHARE, 1)
        return Verdicts(certainty, is_change & ~is_hidden & ~is_white, is_hidden, is_white, is_cut)

    def _probabilities(self, pieces: Pieces) -> np.ndarray:
        interior = self.survey.interior
        assert interior
        return interior.mean_within(interior.grid.to_pixels(pieces.polygons, self.survey.plane))

    def _is_change(
        self, pieces: Pieces, certainty: np.ndarray, min_change: float, margin: np.ndarray | float
    ) -> np.ndarray:
        """Doubt counts against a piece's area. A layer that is taken at its word adds buildings of any size."""
        sure_area = certainty * shapely.area(pieces.polygons)
        if self.survey.scores is None:
            return pieces.is_whole | (sure_area >= min_change)
        return (certainty >= MIN_CERTAINTY) & (sure_area >= margin * min_change)
