from typing import Annotated

from typer import Argument

import footprint_cli
from footprint_cli.cli.command import LayerOutput, command
from footprint_cli.cli.console import Console
from footprint_cli.cli.results import describe_counts
from footprint_cli.core import settings


@command(
    settings.OverwriteSetting,
    settings.ApplySettings,
    settings.LayerSettings,
    example="footprint apply register.gpkg changes.gpkg -o updated.gpkg",
)
def apply(
    console: Console,
    register: Annotated[str, Argument(help="The register that was compared.")],
    changes: Annotated[str, Argument(help="The output of `changes`, with `accept` set on the changes to make.")],
    output: LayerOutput,
    **options: object,
) -> None:
    """Write the register with the accepted changes."""
    summary = footprint_cli.apply(register, changes, output, **options)
    console.report(summary, f"Wrote {summary.output}: {describe_counts(summary)}.")
