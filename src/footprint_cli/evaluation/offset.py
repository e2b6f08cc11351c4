"""A systematic offset between predictions and their reference, as a register's ground plans have from the roofs."""

from dataclasses import replace

import numpy as np
import shapely

from footprint_cli.core.footprints import Footprints
from footprint_cli.evaluation.geometry import Pairs, centroids, shifted
from footprint_cli.evaluation.layer import ScoredLayer

MIN_PAIRS = 10
MIN_IOU = 0.3
MAX_AREA_RATIO = 1.5
REACH = 20
"""In the papers' pixels: 6 metres."""


def median_offset(predicted: np.ndarray, truth: np.ndarray, pairs: Pairs) -> np.ndarray:
    """From the reference's buildings to the predictions of about their size that overlap them. NaN with too few."""
    ratios = shapely.area(predicted)[pairs.first] / shapely.area(truth)[pairs.second]
    alike = (pairs.iou >= MIN_IOU) & (abs(np.log(ratios)) < np.log(MAX_AREA_RATIO))
    if alike.sum() < MIN_PAIRS:
        return np.full(2, np.nan)
    return np.median(centroids(predicted[pairs.first[alike]]) - centroids(truth[pairs.second[alike]]), axis=0)


def aligned(layer: ScoredLayer, truth: np.ndarray, pixel: float) -> ScoredLayer:
    """Each prediction moved by the shift that the buildings around it agree on, and never by a fit of its own."""
    # numba and scipy take a second to load.
    from footprint_cli.evaluation.alignment.matches import Consensus, PlaneLayer, find_matches

    predictions = PlaneLayer(layer.polygons)
    matches = find_matches(PlaneLayer(truth), predictions, REACH * pixel)
    if len(matches) < MIN_PAIRS:
        return layer
    shifts = Consensus(matches).shifts_at(predictions.centres)
    moved = Footprints(shifted(layer.polygons, -shifts), layer.buildings.columns, layer.buildings.crs)
    return replace(layer, buildings=moved, removed_offset=np.median(shifts, axis=0))
