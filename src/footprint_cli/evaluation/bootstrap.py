"""Confidence intervals for the difference between two entries, by a paired bootstrap over spatial blocks."""

import warnings
from typing import NamedTuple

import numpy as np

from footprint_cli.evaluation.metrics import METRICS, Sums, average_precisions, from_sums, precision_curve
from footprint_cli.evaluation.reference import BOOTSTRAP_BLOCKS
from footprint_cli.evaluation.scoring import Score

RESAMPLES = 1000
SCORE_BINS = 200
MIN_BLOCKS = 5


class Interval(NamedTuple):
    """An entry's metric minus the first entry's, with its 95% interval."""

    difference: float
    low: float
    high: float

    @property
    def is_noise(self) -> bool:
        """Whether the interval holds zero."""
        return self.low <= 0 <= self.high


def intervals(scores: list[Score]) -> list[dict[str, Interval]]:
    """For each entry, the intervals of its differences from the first, by metric.

    The first entry's dictionary is empty, as are all when the buildings lie in too few blocks.
    """
    used = np.flatnonzero(sum(score.sums["predicted"] + score.sums["truth"] for score in scores))
    if len(scores) < 2 or len(used) < MIN_BLOCKS:
        return [{} for _ in scores]
    # The first row is the sample itself.
    weights = np.zeros((RESAMPLES + 1, BOOTSTRAP_BLOCKS))
    weights[0] = 1
    weights[1:, used] = np.random.default_rng(0).multinomial(len(used), np.full(len(used), 1 / len(used)), RESAMPLES)
    base = _resampled(scores[0], weights)
    results: list[dict[str, Interval]] = [{}]
    for score in scores[1:]:
        results.append({})
        for key, values in _resampled(score, weights).items():
            own = score.metrics[key]
            first = scores[0].metrics[key]
            if own is None or first is None or METRICS[key].style == "count":
                continue
            differences = values - base[key]
            with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
                # Centring on the exact difference removes the small bias of binning the scores.
                ends = np.nanpercentile(differences[1:], [2.5, 97.5]) - differences[0] + (own - first)
            if np.isfinite(ends).all():
                results[-1][key] = Interval(round(own - first, 5), *ends.round(5).tolist())
    return results


def _resampled(score: Score, weights: np.ndarray) -> Sums:
    """Each metric's (resamples,) values, for (resamples, blocks) counts of how often each block was drawn."""
    sums = {key: weights @ values for key, values in score.sums.items()}
    ranking = score.ranking
    cells = ranking.blocks * SCORE_BINS + np.arange(len(ranking.blocks)) * SCORE_BINS // max(len(ranking.blocks), 1)
    curves = []
    for rows in zip(ranking.hits, ranking.counted, strict=True):
        hits, counted = (
            weights @ np.bincount(cells, row, BOOTSTRAP_BLOCKS * SCORE_BINS).reshape(BOOTSTRAP_BLOCKS, -1)
            for row in rows
        )
        curves.append(list(map(precision_curve, hits, counted, sums["truth"])))
    return from_sums(sums) | average_precisions(np.swapaxes(curves, 0, 1))
