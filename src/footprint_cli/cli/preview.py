from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import footprint_cli
from footprint_cli.cli.command import command
from footprint_cli.cli.console import Console
from footprint_cli.core import settings


@command(
    settings.OverwriteSetting,
    settings.PreviewSettings,
    settings.BoundsSetting,
    settings.UnscaledImagerySettings,
    example="footprint preview city.tif buildings.gpkg register.gpkg --colour-by confidence -o preview.png",
)
def preview(
    console: Console,
    image: Annotated[str, Argument(help="An image, or a folder of sheets.")],
    buildings: Annotated[list[str], Argument(help="Vector files of polygons, in any CRS.")],
    output: Annotated[Path, Option("--output", "-o", help="The picture to write: .png or .jpg.")],
    **options: object,
) -> None:
    """Draw outlines over the imagery."""
    summary = footprint_cli.preview(image, buildings, output, **options)
    shown = f"{summary.buildings:,} buildings on {summary.width}x{summary.height} pixels"
    console.report(summary, f"Wrote {output}: {shown}.")
