"""`footprint evaluate`."""

from dataclasses import replace

from footprint_cli.commands.arguments import takes_options
from footprint_cli.core.inputs import AnyLayer, AnyModel
from footprint_cli.core.settings import (
    HeightSettings,
    ImagerySettings,
    NetworkSettingsWithoutModel,
    OverwriteSetting,
    ReferenceSettings,
    ReportSettings,
    ScoringSettings,
    ThreadsSetting,
)
from footprint_cli.errors import require
from footprint_cli.evaluation.comparison import Comparison
from footprint_cli.evaluation.inputs import EvaluationInputs
from footprint_cli.evaluation.job import score_and_report
from footprint_cli.util.progress import Reporter, silent
from footprint_cli.util.threads import thread_limit


@takes_options
def evaluate(
    predicted: AnyLayer | None = None,
    truth: AnyLayer | None = None,
    *,
    model: AnyModel | None = None,
    files: ReportSettings,
    writing: OverwriteSetting,
    where: ReferenceSettings,
    scoring: ScoringSettings,
    reading: ImagerySettings,
    elevation: HeightSettings,
    network: NetworkSettingsWithoutModel,
    running: ThreadsSetting,
    progress: Reporter = silent,
) -> Comparison:
    """Score one layer, or one model, against a reference. The result's `summary()` has the metrics.

    Example:
        >>> footprint_cli.evaluate("reference.gpkg", "reference.gpkg").summary()["f1_50"]
        1.0

    Args:
        predicted: A layer, a mask raster or COCO results.
        truth: The reference: a layer, a mask raster or COCO JSON.
        model: Instead of `predicted`, score this model, or 'default', on `dataset` or `image`.
        progress: Called with the stage's name, the units done and the units in all.
    """
    entries = [entry for entry in (predicted, model) if entry]
    require(len(entries) == 1, "Give either a file of predictions or --model.")
    inputs = EvaluationInputs(truth, where, reading, elevation)
    network = replace(network, model=model or network.model)
    with thread_limit(running.threads):
        return score_and_report(entries, inputs, network, scoring, files, writing.overwrite, progress)
