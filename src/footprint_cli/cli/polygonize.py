from typing import Annotated

from typer import Argument

import footprint_cli
from footprint_cli.cli.command import BuildingsOutput, command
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
    rasters: Annotated[str, Argument(help="A folder from infer --save-rasters, or a probability raster or mask.")],
    output: BuildingsOutput,
    **options: object,
) -> None:
    """Outline buildings from saved rasters, or from another model's."""
    summary = footprint_cli.polygonize(rasters, output, progress=console.progress, **options)
    console.report(summary, describe_buildings(summary))
