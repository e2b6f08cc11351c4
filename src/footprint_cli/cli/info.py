from typing import Annotated

from typer import Argument

import footprint_cli
from footprint_cli.cli.command import command
from footprint_cli.cli.console import Console
from footprint_cli.cli.results import describe_record
from footprint_cli.core import settings


@command(
    settings.AreaSettings,
    settings.ImagerySettings,
    settings.HeightSettings,
    settings.NetworkSettings,
    example="footprint info sheets/",
)
def info(
    console: Console,
    inputs: Annotated[list[str], Argument(help="Images or folders; or a model, as a .safetensors file or 'default'.")],
    **options: object,
) -> None:
    """Say what a run would assume about imagery, or print a model's card."""
    record = footprint_cli.info(inputs, **options)
    console.report(record, describe_record(record))
