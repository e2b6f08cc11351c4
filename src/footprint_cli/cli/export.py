from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import footprint_cli
from footprint_cli.cli.command import command
from footprint_cli.cli.console import Console
from footprint_cli.core import settings


@command(settings.OverwriteSetting, example="footprint export default -o model.onnx")
def export(
    console: Console,
    model: Annotated[str, Argument(help="A model file, or 'default' for the bundled one.")],
    output: Annotated[Path, Option("--output", "-o", help="The .onnx file to write.")],
    **options: object,
) -> None:
    """Write a model as ONNX, for other tools."""
    written = footprint_cli.export(model, output, **options)
    console.report({"output": str(written)}, f"Wrote {written}.")
