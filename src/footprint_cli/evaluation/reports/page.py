"""A comparison as one self-contained HTML page."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely

from footprint_cli.evaluation.comparison import Comparison
from footprint_cli.evaluation.metrics import LEVELS, RECALL_STEPS
from footprint_cli.evaluation.reports.cases import SIDE, cases
from footprint_cli.evaluation.reports.html import render
from footprint_cli.evaluation.reports.tables import footnotes, sections
from footprint_cli.util.files import staged

COLOURS = ("#e69f00", "#0072b2", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#8c6d31", "#7f7f7f")


class Chart(NamedTuple):
    """A plot with one series of points for each entry, as shares of the axes. The y axis runs from 0 to 1."""

    title: str
    x_label: str
    y_label: str
    x_end: float
    series: list[list[tuple[float, float]]]


def _charts(comparison: Comparison) -> list[Chart]:
    charts = []
    scores = comparison.scores
    for name, level in LEVELS.items():
        curves = [[(x, y) for x, y in zip(RECALL_STEPS, score.curves[level], strict=True) if y > 0] for score in scores]
        charts.append(Chart(f"Precision and recall at IoU 0.{name.rstrip('0')}", "Recall", "Precision", 1, curves))
    costs = {
        "Seconds": [score.metrics.get("seconds") for score in scores],
        "GFLOP a megapixel": [score.metrics.get("gflops_per_megapixel") for score in scores],
        "Vertices a building": [
            np.mean(shapely.get_num_coordinates(score.predicted)) - 1 if len(score.predicted) else None
            for score in scores
        ],
    }
    for label, values in costs.items():
        if any(values):
            largest = 1.05 * max(value or 0 for value in values)
            magnitude = 10 ** math.floor(math.log10(largest))
            end = next(step * magnitude for step in (2, 4, 6, 8, 10) if step * magnitude >= largest)
            points = [
                [(value / end, score.metrics["f1_50"] or 0)] if value else []
                for value, score in zip(values, scores, strict=True)
            ]
            charts.append(Chart("Accuracy against cost", label, "F1 at 0.5", end, points))
    return charts


def write_page(comparison: Comparison, path: Path) -> None:
    tables = sections(comparison)
    page = render(
        __package__,
        "page.html",
        truth=comparison.truth_name,
        names=comparison.names,
        colours=[COLOURS[entry % len(COLOURS)] for entry in range(len(comparison.names))],
        sections=tables,
        folded=[title for title in tables if title.startswith("By size")],
        notes=footnotes(comparison),
        charts=_charts(comparison),
        cases=cases(comparison),
        side=SIDE,
    )
    with staged(path) as draft:
        draft.write_text(page, "utf-8", "replace")
