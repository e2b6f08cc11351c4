"""`footprint compare`."""

from footprint_cli.commands.arguments import takes_options
from footprint_cli.core.inputs import AnyEntries, AnyLayer
from footprint_cli.core.settings import (
    HeightSettings,
    ImagerySettings,
    NetworkSettings,
    OverwriteSetting,
    PageSetting,
    ReferenceSettings,
    ScoringSettings,
    ThreadsSetting,
)
from footprint_cli.evaluation.comparison import Comparison
from footprint_cli.evaluation.inputs import EvaluationInputs
from footprint_cli.evaluation.job import score_and_report
from footprint_cli.util.progress import Reporter, silent
from footprint_cli.util.threads import thread_limit


@takes_options
def compare(
    entries: AnyEntries,
    truth: AnyLayer | None = None,
    *,
    files: PageSetting,
    writing: OverwriteSetting,
    where: ReferenceSettings,
    scoring: ScoringSettings,
    reading: ImagerySettings,
    elevation: HeightSettings,
    network: NetworkSettings,
    running: ThreadsSetting,
    progress: Reporter = silent,
) -> Comparison:
    """Score layers, models and polygonization methods against one reference.

    The result's `summary(n)` has the metrics of entry n, and `intervals[n]` the intervals of its differences from
    entry 0.

    Example:
        >>> import geopandas
        >>> fewer = geopandas.read_file("reference.gpkg").iloc[1:]
        >>> result = footprint_cli.compare(["reference.gpkg", fewer], "reference.gpkg")
        >>> result.summary(0)["recall_50"] > result.summary(1)["recall_50"]
        True

    Args:
        entries: Layers of predictions, models, or methods (asm, acm, simple), which use `model`.
        truth: The reference: a layer, a mask raster or COCO JSON.
        progress: Called with the stage's name, the units done and the units in all.
    """
    inputs = EvaluationInputs(truth, where, reading, elevation)
    with thread_limit(running.threads):
        return score_and_report(entries, inputs, network, scoring, files, writing.overwrite, progress)
