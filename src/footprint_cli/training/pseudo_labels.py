"""A teacher's fields for a piece of imagery, and what boxes correct in them."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from scipy.special import expit, logit

from footprint_cli.core.fields import EDGE, FRAME, INTERIOR, OFFSETS, SCALES
from footprint_cli.core.settings import NetworkSettings
from footprint_cli.core.tile import Tile
from footprint_cli.core.window import Window
from footprint_cli.model.false_colour import is_false_colour, to_natural_colour
from footprint_cli.model.predictor import NetworkPredictor
from footprint_cli.model.tta import VIEWS, View
from footprint_cli.training.targets import SMALL_AREA, Sample

SIZE_STEP = 64
"""Inputs are padded to multiples of this, so that the engine compiles few shapes."""
BOX_MARGIN = 3
"""Pixels by which a roof may overhang its box."""
THRESHOLDS = (0.5, 0.35, 0.2, 0.1)
MIN_SPAN, MIN_FILL = 0.7, 0.2
"""A building is found when it reaches this share of its box's rows and columns, and covers this share of the box."""
FAINT = 0.04
RIDGE_DAMPING = 0.4
GAP_DAMPING = 0.3
WALL_REACH = np.ones((7, 7), np.uint8)


class PseudoLabels(NamedTuple):
    """A teacher's targets for some imagery, as (H, W) arrays."""

    interior: np.ndarray
    edge: np.ndarray
    tangent: np.ndarray
    """The square of the nearest wall's direction, as a complex number."""
    weight: np.ndarray


class Ensemble:
    """A model's mean prediction over several views. Each has its own scale, and its own turn or flip."""

    def __init__(self, model: str, scales: Sequence[float], device: str, workers: int) -> None:
        self.scales = scales
        # An engine keeps only a few shapes compiled, so each scale has its own.
        settings = NetworkSettings(model, device)
        self.predictors = {scale: NetworkPredictor(settings, workers=workers) for scale in scales}
        self.digest = self.predictors[scales[0]].digest

    def views(self, tile: Tile) -> list[np.ndarray]:
        """For each scale, the (H, W, 6) bytes of the fields on the tile's own pixels."""
        if self.predictors[self.scales[0]].expects_natural_colour and is_false_colour(tile):
            tile = to_natural_colour(tile)
        return [self._view(tile, scale, VIEWS[3 * index % len(VIEWS)]) for index, scale in enumerate(self.scales)]

    def _view(self, tile: Tile, scale: float, view: View) -> np.ndarray:
        def padded_fields(pictures: Sequence[np.ndarray]) -> list[np.ndarray]:
            own = Window(0, 0, *pictures[0].shape[:2])
            padded = [Tile.all_valid(picture).crop(own.snapped(SIZE_STEP)) for picture in pictures]
            return [fields.data[own.within(own)] for fields in self.predictors[scale](padded)]

        height, width = tile.valid.shape
        size = max(round(width * scale), 1), max(round(height * scale), 1)
        pixels = cv2.resize(tile.pixels, size, interpolation=cv2.INTER_CUBIC if scale > 1 else cv2.INTER_AREA)
        (data,) = view.predict(padded_fields, [pixels])
        return cv2.resize(data, (width, height))


def mean_of_views(views: list[np.ndarray]) -> PseudoLabels:
    """The labels that the views of an `Ensemble` give together, all of weight 1."""
    mean = np.multiply(np.sum(views, axis=0, dtype=np.uint16), 1 / len(views), dtype=np.float32)
    interior, edge = (mean[..., channel] / np.float32(SCALES[channel]) for channel in (INTERIOR, EDGE))
    frame = ((mean[..., FRAME:] - np.float32(OFFSETS[FRAME])) / np.float32(SCALES[FRAME])).view(np.complex64)
    return PseudoLabels(interior, edge, _wall_tangents(edge, frame), np.ones_like(interior))


def _wall_tangents(edge: np.ndarray, frame: np.ndarray) -> np.ndarray:
    """The square of whichever of the frame's two directions runs along the edge map's ridge."""
    across, down = cv2.Sobel(edge, -1, 1, 0), cv2.Sobel(edge, -1, 0, 1)
    near = cv2.dilate((edge > 0.02).view(np.uint8), np.ones((3, 3), np.uint8)).view(bool)
    ridge = cv2.blur(down**2 - across**2, (5, 5))[near] - 2j * cv2.blur(across * down, (5, 5))[near]
    c0, c2 = frame[near].T
    root = np.sqrt(c2**2 - 4 * c0)
    root = np.where((root * ridge.conj()).real < 0, -root, root)
    tangent = np.zeros(edge.shape, np.complex64)
    tangent[near] = np.exp(1j * np.angle(root - c2))
    return tangent


def corrected_by_boxes(labels: PseudoLabels, boxes: list[Window]) -> PseudoLabels:
    """Ground outside the boxes, a surer building in each where one shows, and no weight in the others."""
    whole = Window(0, 0, *labels.interior.shape)
    claims = np.zeros(whole.shape, np.int32)
    lift, weight = np.zeros(whole.shape, np.float32), labels.weight.copy()
    boxed, unfound = np.zeros((2, *whole.shape), bool)
    for box in boxes:
        if not (box & whole).area:
            continue
        inside, around = (box & whole).within(whole), (box.grown(BOX_MARGIN) & whole).within(whole)
        boxed[inside] = True
        claims[around] += 1
        threshold = _threshold_that_fills(labels.interior[inside])
        if threshold is None:
            unfound[around] = True
        else:
            lift[inside] = np.maximum(lift[inside], -logit(threshold))
            weight[around] = np.maximum(weight[around], 1 + SMALL_AREA / (SMALL_AREA + box.area))
    interior = expit(logit(labels.interior.clip(0, 1)) + lift) * (claims > 0)
    edge = labels.edge * (claims > 0)
    between_boxes = (claims > 1) & ~boxed
    interior[between_boxes] *= GAP_DAMPING
    roof = (interior > 0.5).view(np.uint8)
    weight[unfound & (roof == 0)] = 0
    # A box holds one building, so a wall deep inside it is a ridge or a step.
    edge[(claims == 1) & (cv2.erode(roof, WALL_REACH) > 0)] *= RIDGE_DAMPING
    return PseudoLabels(interior, edge, labels.tangent, weight)


def _threshold_that_fills(interior: np.ndarray) -> float | None:
    """The highest threshold at which the probabilities within a box show a building of about its size."""
    for threshold in THRESHOLDS:
        roof = interior > threshold
        if min(roof.any(axis=0).mean(), roof.any(axis=1).mean()) >= MIN_SPAN and roof.mean() >= MIN_FILL:
            return threshold
    return None


def with_pseudo_labels(sample: Sample[np.ndarray], labels: PseudoLabels, share: float) -> Sample[np.ndarray]:
    """The sample with that share of its targets taken from a teacher.

    Cross-entropy is linear in its target, so one mixed target teaches what the two would.
    """
    taught = share * labels.weight * sample.valid
    if share == 1:
        # A faint answer away from any wall may be a roof that the teacher missed, and nothing else would correct it.
        near_roofs = cv2.dilate((labels.interior > 0.5).view(np.uint8), WALL_REACH)
        taught[(labels.interior > FAINT) & (near_roofs == 0)] = 0

    def mixed(own: np.ndarray, weight: np.ndarray, theirs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        total = (1 - share) * weight + taught
        return own + (theirs - own) * (taught / np.maximum(total, 1e-6)), total

    interior, interior_weight = mixed(sample.interior, sample.interior_weight, labels.interior)
    edge, edge_weight = mixed(sample.edge, sample.edge_weight, labels.edge)
    # Where two walls meet, the interpolated tangent is short.
    length = np.abs(labels.tangent)
    tangent = labels.tangent / np.maximum(length, 1e-6)
    on_own_wall = sample.edge > 0
    return sample._replace(
        interior=interior,
        edge=edge,
        vertex=np.where(on_own_wall, sample.vertex, (1 - length).clip(0, 1)),
        tangent=np.where(on_own_wall, sample.tangent, np.stack([tangent.real, tangent.imag])),
        interior_weight=interior_weight,
        edge_weight=edge_weight,
    )
