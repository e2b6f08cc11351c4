from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import footprint_cli
from footprint_cli.cli.command import command
from footprint_cli.cli.console import Console
from footprint_cli.core import settings, training_settings


@command(
    training_settings.LabelledDataSettings,
    settings.OverwriteSetting,
    settings.FileImagerySettings,
    settings.HeightSettings,
    settings.QualitySettings,
    example="footprint calibrate default --image city.tif --labels checked.gpkg -o local.safetensors",
)
def calibrate(
    console: Console,
    model: Annotated[str, Argument(help="A model file, or 'default' for the bundled one.")],
    output: Annotated[Path, Option("--output", "-o", help="The model file to write.")],
    recipe: Annotated[
        list[Path] | None, Option(help="A TOML file as for train, of which the validation sources are used.")
    ] = None,
    **options: object,
) -> None:
    """Fit a model's confidence to reference buildings, without training."""
    summary = footprint_cli.calibrate(model, output, recipe, progress=console.progress, **options)
    line = f"Wrote {output}, with confidence fitted on {summary.outlines:,} outlines."
    if (auc := summary.metrics["confidence_auc"]) is not None:
        line += f" Cross-validated: AUC {auc:.3f}, calibration error {summary.metrics['confidence_calibration']:.3f}."
    console.report(summary, line)
