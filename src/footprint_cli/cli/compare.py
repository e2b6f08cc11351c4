from typing import Annotated, Literal

from typer import Argument, Context, Option

import footprint_cli
from footprint_cli.cli.command import Truth, command, source_of
from footprint_cli.cli.console import Console
from footprint_cli.cli.results import describe_comparison
from footprint_cli.core import settings


@command(
    settings.PageSetting,
    settings.OverwriteSetting,
    settings.ReferenceSettings,
    settings.ScoringSettings,
    settings.ImagerySettings,
    settings.HeightSettings,
    settings.NetworkSettings,
    example="footprint compare ours.gpkg vendor.shp --truth reference.gpkg",
)
def compare(
    console: Console,
    context: Context,
    entries: Annotated[
        list[str],
        Argument(
            help="Files of predictions, models (.safetensors or default), or methods for --model (asm, acm, simple)."
        ),
    ],
    truth: Truth = None,
    form: Annotated[Literal["table", "json", "csv", "markdown"], Option("--format", help="What to print.")] = "table",
    **options: object,
) -> None:
    """Put layers, models or methods side by side."""
    result = footprint_cli.compare(entries, truth, progress=console.progress, **options)

    from footprint_cli.evaluation.reports.tables import FORMATS

    format_wins = source_of(context, "form") == "COMMANDLINE" and source_of(context, "as_json") == "ENVIRONMENT"
    if console.as_json and not format_wins:
        form = "json"
    describe = {"table": describe_comparison, **FORMATS}[form]
    console.print(describe(result).removesuffix("\n"))
