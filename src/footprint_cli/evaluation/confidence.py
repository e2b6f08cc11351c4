"""How well a `confidence` field tells the outlines that are right from the others."""

import numpy as np

BANDS = 5
ERROR_PERCENTS = (5, 10, 20)


def confidence_metrics(confidence: np.ndarray, right: np.ndarray) -> dict[str, float]:
    """Outlines whose confidence is NaN are left out, and without any other there are no metrics."""
    known = np.isfinite(confidence)
    if not known.any():
        return {}
    # Outlines of equal confidence are taken together, so their order in the file does not count.
    negated, group, counts = np.unique(-confidence[known], return_inverse=True, return_counts=True)
    levels = -negated
    hits = np.bincount(group, right[known])
    misses = counts - hits
    ranked_hits = np.repeat(hits / counts, counts)
    pairs = hits.sum() * misses.sum()
    metrics = {
        "confidence_auc": (misses * (hits.cumsum() - hits / 2)).sum() / pairs if pairs else np.nan,
        "confidence_best_third": ranked_hits[: max(len(ranked_hits) // 3, 1)].mean(),
        "confidence_calibration": np.nan,
    }
    if levels[-1] >= 0 and levels[0] <= 1:
        bands = np.array_split(np.repeat(levels, counts) - ranked_hits, min(BANDS, len(ranked_hits)))
        metrics["confidence_calibration"] = np.mean([abs(band.mean()) for band in bands])
    accepted = counts.cumsum()
    for percent in ERROR_PERCENTS:
        within = np.flatnonzero(100 * misses.cumsum() <= percent * accepted)
        metrics[f"accepted_{percent}"] = accepted[within[-1]] / accepted[-1] if len(within) else 0.0
        metrics[f"accept_from_{percent}"] = levels[within[-1]] if len(within) else np.nan
    return metrics
