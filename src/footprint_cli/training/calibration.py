"""Fitting the confidence model of a model file that exists, without training its network."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from footprint_cli.core.settings import NetworkSettings
from footprint_cli.datasets.source_settings import WeakSource
from footprint_cli.errors import FootprintError, require
from footprint_cli.evaluation.confidence import confidence_metrics
from footprint_cli.evaluation.metrics import METRICS
from footprint_cli.evaluation.runners import ModelRunner
from footprint_cli.model.card import INPUT_BANDS
from footprint_cli.model.model_file import copy_with_card, model_path
from footprint_cli.model.predictor import NetworkPredictor
from footprint_cli.raster.file import bounded_gdal_cache
from footprint_cli.training.confidence import MIN_OF_A_KIND, MIN_OUTLINES, MIN_TO_ADJUST, cross_validated
from footprint_cli.training.data import TrainingData
from footprint_cli.training.recipe import Recipe
from footprint_cli.training.validation import Validation
from footprint_cli.util.files import check_not_input
from footprint_cli.util.progress import Reporter
from footprint_cli.util.threads import core_count


@dataclass(frozen=True)
class CalibrationSummary:
    output: str
    outlines: int
    """How many the confidence model was fitted on."""
    metrics: dict[str, float | None]
    """The confidence metrics of `evaluate`, cross-validated."""


def calibrate_model(
    network: NetworkSettings, recipe: Recipe, root: Path, output: Path, progress: Reporter
) -> CalibrationSummary:
    """Write a copy of the model whose confidence is fitted on the recipe's validation sources."""
    require(recipe.validation, "There is nothing to fit on. Pass --image and --labels, or data with a validation part.")
    require(
        not any(isinstance(source, WeakSource) for source in recipe.validation),
        "Confidence is fitted on outlines, so it takes no empty, boxed or unlabelled imagery.",
    )
    require(
        not any(getattr(source, "align", None) for source in recipe.validation),
        "Confidence is fitted on a reference as it is drawn. Take `align` out of the validation sources.",
    )
    predictor = NetworkPredictor(network, workers=core_count(None))
    predictor.check_for_buildings(True, True)
    card, earlier = predictor.card, predictor.confidence
    inputs = next(name for name, bands in INPUT_BANDS.items() if bands == card.bands)
    with bounded_gdal_cache():
        data = TrainingData(replace(recipe, train=(), inputs=inputs, start_from="", teacher=""), card, root)
        check_not_input(output, data.files)
        validation = Validation(data.held_out, recipe.validation_megapixels, False, earlier)
        result = validation.of(ModelRunner("Finding buildings", predictor), progress)
    outlines = result.outlines
    assert outlines
    if not result.confidence:
        needed = MIN_TO_ADJUST if earlier else f"{MIN_OUTLINES}, with {MIN_OF_A_KIND} right and as many wrong"
        found = f"{len(outlines.right):,} outlines, of which {np.count_nonzero(outlines.right):,} are right"
        raise FootprintError(f"The model found {found}. Fitting confidence needs {needed}. Give a larger area.")
    if network.quality == "best":
        card = replace(card, confidence_of_views=result.confidence)
    else:
        figures = card.figures or result.metrics
        # A fit for views from other ground would otherwise win over this one.
        card = replace(card, figures=figures, confidence=result.confidence, confidence_of_views=None)
    copy_with_card(model_path(str(network.model)), output, card)
    careful = outlines.careful
    metrics = confidence_metrics(cross_validated(outlines, earlier)[careful], outlines.right[careful])
    rounded = {key: METRICS[key].rounded(value) for key, value in metrics.items()}
    return CalibrationSummary(str(output), len(outlines.right), rounded)
