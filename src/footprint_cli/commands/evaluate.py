"""`footprint evaluate`."""

from pathlib import Path
from typing import Any

from footprint_cli.commands.compare import compare
from footprint_cli.core.settings import (
    NetworkSettings,
)
from footprint_cli.errors import require
from footprint_cli.evaluation.comparison import Comparison
from footprint_cli.evaluation.error_layers import LAYERS, write_errors
from footprint_cli.vector.write import check_layer_output, check_spares_layers


def evaluate(
    predicted: str | Path | None = None,
    truth: str | Path | None = None,
    *,
    model: str | Path | None = None,
    errors: str | Path | None = None,
    overwrite: bool = False,
    **options: Any,
) -> Comparison:
    """Score one layer, or one model. It takes the options of `compare`; `.summary()` of the result has the figures."""
    require((predicted is None) != (model is None), "Give either a file of predictions or --model.")
    if errors:
        reads = [(predicted, options.get("layer")), (truth, options.get("truth_layer")), (options.get("aoi"), None)]
        check_spares_layers(Path(errors), LAYERS, reads)
        report = options.get("report")
        require(not report or Path(report).resolve() != Path(errors).resolve(), "Give --errors and --report two files.")
        check_layer_output(Path(errors), overwrite, suffixes=(".gpkg",))
    comparison = compare(
        [str(predicted or model)], truth, model=model or NetworkSettings.model, overwrite=overwrite, **options
    )
    if errors:
        write_errors(comparison.scores[0], Path(errors), overwrite)
    return comparison
