from typing import Annotated

from typer import Argument, Context

import footprint_cli
from footprint_cli.cli.command import command, ignoring_variables, layer_output
from footprint_cli.cli.console import Console
from footprint_cli.cli.results import describe_counts
from footprint_cli.core import settings
from footprint_cli.core.options import Only

FOR_THE_MODEL = (
    settings.OutlineSettings,
    settings.HeightSettings,
    settings.NetworkSettings,
    Annotated[settings.RunSettings, Only("skip_errors", "scheduler")],
)


@command(
    settings.OverwriteSetting,
    settings.ChangeInputSettings,
    settings.ChangeSettings,
    settings.UnscaledImagerySettings,
    settings.OutlineSettings,
    settings.HeightSettings,
    settings.NetworkSettings,
    settings.ChangeRunSettings,
    example="footprint changes register.gpkg --image ortho.tif -o changes.gpkg --report changes.html",
)
def changes(
    console: Console,
    context: Context,
    old: Annotated[str, Argument(help="The register, whose attributes are kept.")],
    output: Annotated[str, layer_output("A GeoPackage")],
    new: Annotated[str | None, Argument(help="Newer buildings. Without them, the model runs on --image.")] = None,
    **options: object,
) -> None:
    """List what was built, extended and demolished since a register was drawn."""
    if new:
        options = ignoring_variables(context, options, *FOR_THE_MODEL)
    if not options["image"]:
        options = ignoring_variables(context, options, settings.UnscaledImagerySettings)
    summary = footprint_cli.changes(old, new, output, progress=console.progress, **options)
    console.report(summary, f"Wrote {summary.output}: {describe_counts(summary)}.")
