import os
from typing import Annotated

from typer import Argument, Context

import footprint_cli
from footprint_cli.cli.command import BuildingsOutput, command, ignoring_variables
from footprint_cli.cli.console import Console
from footprint_cli.cli.results import describe_buildings
from footprint_cli.core import settings


@command(
    settings.OutputSettings,
    settings.OutlineSettings,
    settings.ProbabilitySettings,
    settings.PlacementSettings,
    settings.ThreadsSetting,
    example="footprint polygonize city-rasters -o coarser.gpkg --tolerance 0.6",
)
def polygonize(
    console: Console,
    context: Context,
    rasters: Annotated[str, Argument(help="A folder from infer --save-rasters, or a probability raster or mask.")],
    output: BuildingsOutput,
    **options: object,
) -> None:
    """Outline buildings from saved rasters, or from another model's."""
    # Path.is_dir raises on a long URL.
    if os.path.isdir(rasters):  # noqa: PTH112
        options = ignoring_variables(context, options, settings.ProbabilitySettings, settings.PlacementSettings)
    summary = footprint_cli.polygonize(rasters, output, progress=console.progress, **options)
    console.report(summary, describe_buildings(summary))
