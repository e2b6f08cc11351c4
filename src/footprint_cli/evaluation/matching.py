"""Greedy one-to-one matching of predictions to reference buildings, at each IoU threshold."""

import numpy as np

from footprint_cli.evaluation.geometry import Pairs
from footprint_cli.util.jit import kernel

THRESHOLDS = np.linspace(0.5, 0.95, 10)
AT_50, AT_75 = 0, 5


def match(pairs: Pairs, scores: np.ndarray, truth_count: int) -> np.ndarray:
    """(thresholds, predictions): the pair in which each prediction is matched, or -1.

    As in COCO, predictions take turns from the highest score down, and each takes its best free reference.
    """
    order = np.lexsort((-pairs.second, -pairs.iou, pairs.first, -scores[pairs.first]))
    first, second = pairs.first.astype(np.int64), pairs.second.astype(np.int64)
    return _match_greedily(order, first, second, pairs.iou, len(scores), truth_count)


@kernel
def _match_greedily(
    order: np.ndarray, first: np.ndarray, second: np.ndarray, iou: np.ndarray, count: int, truth_count: int
) -> np.ndarray:
    chosen = np.full((len(THRESHOLDS), count), -1, np.int32)
    for level in range(len(THRESHOLDS)):
        taken = np.zeros(truth_count, np.uint8)
        for pair in order:
            if iou[pair] >= THRESHOLDS[level] and chosen[level, first[pair]] < 0 and not taken[second[pair]]:
                chosen[level, first[pair]], taken[second[pair]] = pair, 1
    return chosen
