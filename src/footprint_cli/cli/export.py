from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import footprint_cli
from footprint_cli.cli import options
from footprint_cli.cli.console import job


def export(
    model: Annotated[str, Argument(help="A model file, or 'default' for the bundled one.")],
    output: Annotated[Path, Option("--output", "-o", help="The .onnx file to write.")],
    overwrite: options.Overwrite = False,
) -> None:
    """Write a model as ONNX, for other tools."""
    with job(quiet=False):
        print(f"Wrote {footprint_cli.export(model, output, overwrite=overwrite)}.")
