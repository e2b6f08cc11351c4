from typing import Annotated

from typer import Argument, Context, Option

import footprint_cli
from footprint_cli.cli.command import SolidsOutput, command, ignoring_variables
from footprint_cli.cli.console import Console
from footprint_cli.cli.results import counted
from footprint_cli.core import settings


@command(
    settings.RoofSettings,
    settings.EncodingSetting,
    settings.OutputSettings,
    settings.UnscaledImagerySettings,
    settings.HeightSettings,
    settings.DeviceSettings,
    settings.ThreadsSetting,
    example="footprint roofs --buildings register.gpkg --height lidar/ -o city.city.json",
)
def roofs(
    console: Console,
    context: Context,
    output: SolidsOutput,
    images: Annotated[
        list[str] | None, Argument(help="Imagery for --model; or, without --buildings, pictures of one roof.")
    ] = None,
    model: Annotated[
        str | None,
        Option(help="For imagery: a roof model, such as the repository's models/roofs.safetensors (non-commercial)."),
    ] = None,
    **options: object,
) -> None:
    """Split roofs into their faces, from heights, imagery or both; or write their solids as CityJSON."""
    if not images:
        options = ignoring_variables(context, options, settings.UnscaledImagerySettings)
    summary = footprint_cli.roofs(images, output, model=model, progress=console.progress, **options)
    found = f"{summary.faces:,} faces on {counted(summary.roofs, 'roof')}"
    if summary.without_faces:
        found += f", of which {summary.without_faces:,} got none"
    if summary.fallbacks:
        found += f"; {summary.fallbacks:,} could not be modelled (see the field fallback)"
    if summary.heights:
        found += f"; {summary.heights}"
    console.report(summary, f"Wrote {summary.output}: {found} ({summary.seconds:.1f} s on {summary.device}).")
