import json
from typing import Annotated

from typer import Argument, Option

import footprint_cli
from footprint_cli.cli.command import Truth, command
from footprint_cli.cli.console import Console
from footprint_cli.cli.results import describe_comparison
from footprint_cli.core import settings


@command(
    settings.ReportSettings,
    settings.OverwriteSetting,
    settings.ReferenceSettings,
    settings.ScoringSettings,
    settings.ImagerySettings,
    settings.HeightSettings,
    settings.NetworkSettingsWithoutModel,
    example="footprint evaluate buildings.gpkg --truth reference.gpkg",
)
def evaluate(
    console: Console,
    predicted: Annotated[str | None, Argument(help="A vector file, a mask raster or COCO results.")] = None,
    truth: Truth = None,
    model: Annotated[str | None, Option(help="Score this model, or 'default', on --dataset or --image.")] = None,
    **options: object,
) -> None:
    """Score buildings, or a model, against a reference."""
    result = footprint_cli.evaluate(predicted, truth, model=model, progress=console.progress, **options)
    console.print(json.dumps(result.summary(), allow_nan=False) if console.as_json else describe_comparison(result))
