"""Fitting the confidence model to the outlines that a model gives on validation data."""

from dataclasses import dataclass

import numpy as np

from footprint_cli.core.confidence import FEATURES, ConfidenceModel, logistic
from footprint_cli.evaluation.matching import AT_75
from footprint_cli.evaluation.scoring import Score

MIN_OUTLINES = 100
MIN_OF_A_KIND = 10
"""Of right outlines, and of wrong ones."""
MIN_TO_ADJUST = 30
"""This many outlines suffice to adjust an earlier confidence model."""
RIDGE = 10.0
"""The penalty on the square of a standardised feature's weight, or of its change from an earlier model's."""
INTERCEPT_RIDGE = 0.1
MIN_DEVIATION = 0.05
NEWTON_STEPS = 50
FOLDS = 5


@dataclass(frozen=True)
class JudgedOutlines:
    features: np.ndarray
    right: np.ndarray
    by_mask: np.ndarray
    """Whether each was judged by a reference that merges touching buildings. Those are rougher too."""

    @classmethod
    def of(cls, score: Score) -> "JudgedOutlines":
        """A score's outlines, each with its features and whether it is right.

        A mask cannot judge an outline that touches another, so those are left out.
        """
        features = score.layer.buildings.columns["features"]
        by_mask = np.full(len(features), score.reference.truth.merged)
        judged = cls(features, score.chosen[AT_75] >= 0, by_mask)
        is_unjudged = by_mask & (features[:, FEATURES.index("shared_share")] > 0)
        return judged[~is_unjudged]

    @classmethod
    def joined(cls, parts: list["JudgedOutlines"]) -> "JudgedOutlines":
        return cls(*(np.concatenate([vars(part)[name] for part in parts]) for name in vars(parts[0])))

    def __getitem__(self, chosen: np.ndarray) -> "JudgedOutlines":
        return JudgedOutlines(self.features[chosen], self.right[chosen], self.by_mask[chosen])

    @property
    def careful(self) -> np.ndarray:
        """Which outlines set the level of confidence: those judged by polygons, if there are enough, and else all."""
        if np.count_nonzero(~self.by_mask) >= MIN_TO_ADJUST:
            return ~self.by_mask
        return np.ones(len(self.right), bool)


def fit_confidence(outlines: JudgedOutlines, earlier: ConfidenceModel | None = None) -> ConfidenceModel | None:
    """A confidence model for these outlines, or None if they are too few.

    The fewer they are, the nearer the result stays to the `earlier` model.
    """
    count, right = len(outlines.right), int(outlines.right.sum())
    if earlier:
        is_enough = count >= MIN_TO_ADJUST
    else:
        is_enough = count >= MIN_OUTLINES and min(right, count - right) >= MIN_OF_A_KIND
    return _fit(outlines, earlier) if is_enough else None


def cross_validated(outlines: JudgedOutlines, earlier: ConfidenceModel | None) -> np.ndarray:
    """Each outline's confidence by a model that was fitted without it and its neighbours in the list."""
    confidence = np.empty(len(outlines.right))
    fold = np.empty(len(confidence), int)
    for kind in (outlines.careful, ~outlines.careful):
        fold[kind] = np.linspace(0, FOLDS, np.count_nonzero(kind), endpoint=False)
    for number in range(FOLDS):
        confidence[fold == number] = _fit(outlines[fold != number], earlier).predict(outlines.features[fold == number])
    return confidence


def _fit(outlines: JudgedOutlines, earlier: ConfidenceModel | None) -> ConfidenceModel:
    """Ridge logistic regression by Newton's method.

    Outlines that are not `careful` share the weights, but have an intercept of their own, which is then dropped.
    """
    start = earlier or ConfidenceModel(0.0, {})
    mean = outlines.features.mean(axis=0)
    deviation = np.maximum(outlines.features.std(axis=0), MIN_DEVIATION)
    design = np.column_stack([(outlines.features - mean) / deviation, ~outlines.careful, np.ones(len(outlines.right))])
    ridge = np.append(np.full(len(FEATURES), RIDGE), [INTERCEPT_RIDGE] * 2)
    offset = start.intercept + outlines.features @ start.coefficients
    change = np.zeros(len(ridge))
    for _ in range(NEWTON_STEPS):
        probability = logistic(offset + design @ change)
        gradient = design.T @ (probability - outlines.right) + ridge * change
        hessian = (design.T * (probability * (1 - probability))) @ design + np.diag(ridge)
        step = np.linalg.solve(hessian, gradient)
        # A full step overshoots from a start that is confidently wrong.
        change -= step / max(abs(step).max(), 1)
    added = change[: len(FEATURES)] / deviation
    intercept = start.intercept + change[-1] - added @ mean
    weights = dict(zip(FEATURES, (start.coefficients + added).round(5).tolist(), strict=True))
    return ConfidenceModel(round(float(intercept), 5), weights, len(outlines.right))
