"""Typical and worst cases, as crops with every entry's outlines."""

from typing import NamedTuple

import numpy as np
import shapely

from footprint_cli.evaluation.comparison import Comparison
from footprint_cli.evaluation.matching import AT_50
from footprint_cli.evaluation.reports.html import jpeg_base64, svg_path, view_of
from footprint_cli.evaluation.scoring import Score

SIDE = 260
CASES_PER_SECTION = 4
MIN_PIXELS = 80


class Case(NamedTuple):
    caption: str
    image: str | None
    """A JPEG in base 64."""
    truth: str
    entries: list[str]
    """SVG paths."""


def _chosen(score: Score, unit: str) -> dict[str, list[tuple[str, shapely.Geometry]]]:
    """Pick the typical and worst buildings of one entry, with a caption for each, by section title."""
    ranked = score.matched[np.argsort(score.pairs.iou[score.matched], kind="stable")]

    def matches(pairs: np.ndarray) -> list[tuple[str, shapely.Geometry]]:
        return [(f"IoU {score.pairs.iou[pair]:.2f}", score.truth[score.pairs.second[pair]]) for pair in pairs]

    def largest(polygons: np.ndarray) -> list[tuple[str, shapely.Geometry]]:
        ranked = polygons[np.argsort(-shapely.area(polygons), kind="stable")[:CASES_PER_SECTION]]
        return [(f"{polygon.area:,.0f} {unit}\N{SUPERSCRIPT TWO}", polygon) for polygon in ranked if polygon.area]

    return {
        "Typical: matches of median IoU": matches(
            ranked[max(len(ranked) - CASES_PER_SECTION, 0) // 2 :][:CASES_PER_SECTION]
        ),
        "Worst: the poorest matches": matches(ranked[:CASES_PER_SECTION]),
        "Worst: the largest missed buildings": largest(score.truth[score.missed]),
        "Worst: the largest false buildings": largest(score.predicted[score.chosen[AT_50] < 0]),
    }


def cases(comparison: Comparison) -> dict[str, list[Case]]:
    """The report's crops, by section title. The first entry decides where they are, and each shows every entry."""
    reference = comparison.reference
    layers = [reference.scored.polygons, *(score.predicted for score in comparison.scores)]
    trees = [shapely.STRtree(polygons) for polygons in layers]
    plane = reference.truth.buildings.crs

    def case(caption: str, building: shapely.Geometry) -> Case:
        grid = view_of(building, MIN_PIXELS * reference.pixel, SIDE, plane)
        imagery = reference.backdrop(grid)
        paths = [
            svg_path(grid.to_pixels(polygons[tree.query(grid.outline())]), SIDE)
            for polygons, tree in zip(layers, trees, strict=True)
        ]
        return Case(caption, None if imagery is None else jpeg_base64(imagery), paths[0], paths[1:])

    chosen = _chosen(comparison.scores[0], comparison.unit)
    return {title: [case(*one) for one in found] for title, found in chosen.items() if found}
