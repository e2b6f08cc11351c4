"""Training the shallow models, on a bounded sample of pixels."""

import math
from pathlib import Path

import cv2
import numpy as np
from msgspec.structs import replace

from footprint_cli.core.settings import NetworkSettings
from footprint_cli.errors import FootprintError
from footprint_cli.evaluation.runners import ModelRunner
from footprint_cli.model.card import ModelCard
from footprint_cli.model.predictor import NetworkPredictor
from footprint_cli.model.trees.engine import TreeEngine
from footprint_cli.model.trees.features import feature_names, features
from footprint_cli.model.trees.fitting import Classifier
from footprint_cli.model.trees.forest import save_forest
from footprint_cli.training.crops import Samples
from footprint_cli.training.validation import MetricsBySource, Validation
from footprint_cli.util.progress import Reporter

PIXELS_PER_CROP = 500
RIM = np.ones((7, 7), np.uint8)
CALIBRATING_SHARE = 0.1


def sample_pixels(crops: Samples, card: ModelCard, count: int, progress: Reporter) -> tuple[np.ndarray, np.ndarray]:
    """About `count` rows of features, and for each whether it is a building and whether it is on one's rim."""
    rng = np.random.default_rng(crops.recipe.seed)
    total = math.ceil(count / PIXELS_PER_CROP)
    rows = []
    labels = []
    for index in range(total):
        sample = crops.drawn(index)
        building = sample.interior > 0.5
        valid = np.flatnonzero(sample.valid)
        rim = building & (cv2.erode(building.view(np.uint8), RIM) == 0)
        chosen = rng.choice(valid, min(PIXELS_PER_CROP, len(valid)), replace=False)
        rows.append(features(sample.pixels, card).reshape(building.size, -1)[chosen])
        labels.append(np.column_stack([building.flat[chosen], rim.flat[chosen]]))
        progress("Sampling pixels", index + 1, total)
    return np.concatenate(rows), np.concatenate(labels)


def train_trees(
    learner: Classifier, crops: Samples, validation: Validation, card: ModelCard, output: Path, progress: Reporter
) -> MetricsBySource:
    config = learner.config
    rows, labels = sample_pixels(crops, card, config.pixels, progress)
    held_out = np.arange(len(rows)) % round(1 / CALIBRATING_SHARE) == 0
    if not all(0 < labels[part, 0].mean() < 1 for part in (held_out, ~held_out)):
        raise FootprintError("The sampled pixels are all of one class. Check the labels, and the picture of samples.")
    passes = 1 + config.boundary_mask
    fitted, gains = learner.fit(np.tile(rows[~held_out], (passes, 1)), labels[~held_out, :passes].T.ravel())
    forest = fitted.calibrated(rows[held_out], labels[held_out, 0])
    shares = dict(zip(feature_names(card), (gains / (gains.sum() or 1)).round(4).tolist(), strict=True))
    validated = validation.of(ModelRunner("model", NetworkPredictor(NetworkSettings(), card, TreeEngine(forest, card))))
    importances = dict(sorted(shares.items(), key=lambda share: -share[1]))
    card = replace(card, figures=validated.metrics, importances=importances, confidence=validated.confidence)
    save_forest(output, forest, card)
    return validated.metrics
