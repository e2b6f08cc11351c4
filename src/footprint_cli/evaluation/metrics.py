"""Every metric: its name, which way is better, and how it follows from sums over the bootstrap blocks."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from footprint_cli.evaluation.confidence import ERROR_PERCENTS
from footprint_cli.evaluation.matching import AT_50, AT_75

SIZES = ("small", "medium", "large")
SIZE_LIMITS = {"m": (100, 1000), "px": (32**2, 96**2)}
LEVELS = {"50": AT_50, "75": AT_75}
RECALL_STEPS = np.linspace(0, 1, 101)

Sums = dict[str, np.ndarray]


@dataclass(frozen=True)
class Metric:
    key: str
    label: str
    best: Literal["high", "low", "one"] | None = "high"
    style: Literal["share", "count", "degrees", "length", "per mille", "number"] = "share"

    def rounded(self, value: float | np.ndarray) -> float | None:
        """A value as it is reported: a whole number for a count, and None for NaN."""
        if np.isnan(value):
            return None
        return int(value) if self.style == "count" else round(float(value), 5)


def _detection(size: str = "") -> list[Metric]:
    key_suffix = f"_{size}" if size else ""
    label_suffix = f", {size}" if size else ""
    return [
        Metric(f"{key}_{level}{key_suffix}", f"{label} at 0.{level.rstrip('0')}{label_suffix}")
        for level in LEVELS
        for key, label in (("precision", "Precision"), ("recall", "Recall"), ("f1", "F1"))
    ]


def _acceptance(percent: int) -> list[Metric]:
    return [
        Metric(f"accepted_{percent}", f"Accepted with {percent}% wrong"),
        Metric(f"accept_from_{percent}", f"Lowest confidence for {percent}%", None),
    ]


GROUPS = {
    "Roofs": [
        Metric("point_rmse", "Point position RMSE", "low", "length"),
        Metric("point_f1", "Point F1"),
        Metric("building_f1", "Building F1"),
        Metric("segment_f1", "Roof segment F1"),
        Metric("reconstruction", "Reconstruction score"),
    ],
    "Buildings": [
        Metric("predicted", "Predicted", None, "count"),
        Metric("truth", "In the reference", None, "count"),
        *_detection(),
    ],
    "Area": [Metric("iou", "IoU"), Metric("boundary_iou", "Boundary IoU")],
    "MapAI's form": [Metric("mapai_iou", "IoU of both classes"), Metric("mapai_boundary_iou", "Boundary IoU of both")],
    "COCO": [Metric(f"{key}{level}", f"{key.upper()}{level}") for key in ("ap", "ar") for level in ("", "50", "75")],
    "Shape": [
        Metric("mta", "Max tangent angle", "low", "degrees"),
        Metric("polis", "PoLiS", "low", "length"),
        Metric("corner_rmse", "Corner RMSE", "low", "length"),
        Metric("line_distance", "Line distance", "low", "length"),
        Metric("c_iou", "C-IoU"),
        Metric("vertex_ratio", "Vertex ratio", "one", "number"),
        Metric("right_angles", "Right angles", None),
        Metric("edge_smoothness", "Edge smoothness", "low", "degrees"),
        Metric("invalid_ratio", "Invalid polygons", "low", "per mille"),
        Metric("abnormal_hull_ratio", "Abnormal convex hulls", "low", "per mille"),
    ],
    "Offset": [
        Metric("offset", "Systematic offset", None, "length"),
        Metric("offset_x", "Along x", None, "length"),
        Metric("offset_y", "Along y", None, "length"),
    ],
    "Confidence": [
        Metric("confidence_auc", "AUC"),
        Metric("confidence_best_third", "Right in the best third"),
        Metric("confidence_calibration", "Calibration error", "low"),
        *(metric for percent in ERROR_PERCENTS for metric in _acceptance(percent)),
    ],
    "By size": [metric for size in SIZES for metric in _detection(size)],
    "Cost": [
        Metric("parameters", "Parameters", "low", "count"),
        Metric("gflops_per_megapixel", "GFLOP a megapixel", "low", "number"),
        Metric("seconds", "Seconds", "low", "number"),
    ],
}
OPTIONAL_GROUPS = ("Roofs", "MapAI's form", "Offset", "Confidence", "By size", "Cost")
METRICS = {metric.key: metric for group in GROUPS.values() for metric in group}


def from_sums(sums: Sums) -> Sums:
    """Every metric except COCO's AP, the invalid ratio, those of confidence and the costs.

    An undefined metric is NaN. The sums may have any shape.
    Most metrics are a ratio: the sum under `key` over the sum under `key/`.
    """
    with np.errstate(invalid="ignore", divide="ignore"):
        metrics = {key: sums[key] / sums[f"{key}/"] for key in METRICS if f"{key}/" in sums}
        metrics |= {key: np.sqrt(value) for key, value in metrics.items() if key.endswith("_rmse")}
        for size in ("", *(f"_{size}" for size in SIZES)):
            for level in LEVELS:
                correct, predicted = sums[f"right_{level}{size}"], sums[f"predicted_{level}{size}"]
                found = sums[f"found_{level}{size}"]
                true = sums[f"truth{size}"]
                metrics[f"precision_{level}{size}"] = correct / predicted
                metrics[f"recall_{level}{size}"] = found / true
                harmonic = 2 * correct * found / (correct * true + found * predicted)
                metrics[f"f1_{level}{size}"] = np.where((correct * found == 0) & (true + predicted > 0), 0, harmonic)
    return metrics | {"predicted": sums["predicted"], "truth": sums["truth"]}


def precision_curve(hits: np.ndarray, detections: np.ndarray, truth_count: float) -> np.ndarray:
    """COCO's best precision at each of RECALL_STEPS, from the counts at each score, highest first."""
    if not truth_count:
        return np.full(len(RECALL_STEPS), np.nan)
    found = hits.cumsum()
    precision = np.maximum.accumulate((found / np.maximum(detections.cumsum(), 1e-9))[::-1])[::-1]
    return np.append(precision, 0)[np.searchsorted(found / truth_count, RECALL_STEPS)]


def average_precisions(curves: np.ndarray) -> Sums:
    """COCO's AP, AP50 and AP75, from precision curves of shape (..., thresholds, recall steps)."""
    means = curves.mean(axis=-1)
    return {"ap": means.mean(axis=-1), "ap50": means[..., AT_50], "ap75": means[..., AT_75]}
