from typing import Annotated

from typer import Argument

import footprint_cli
from footprint_cli.cli.command import SolidsOutput, command
from footprint_cli.cli.console import Console
from footprint_cli.core import settings


@command(
    settings.HeightSettings,
    settings.MinHeightSetting,
    settings.OverwriteSetting,
    settings.LayerSettings,
    settings.ThreadsSetting,
    example="footprint heights register.gpkg --height dsm.tif -o with-heights.gpkg",
)
def heights(
    console: Console,
    buildings: Annotated[str, Argument(help="A layer of building polygons.")],
    output: SolidsOutput,
    **options: object,
) -> None:
    """Add heights to a layer of buildings, from a surface model or LiDAR; or write its blocks as CityJSON."""
    summary = footprint_cli.heights(buildings, output, progress=console.progress, **options)
    found = f"{summary.with_height:,} of {summary.buildings:,} buildings have a height; {summary.heights}"
    console.report(summary, f"Wrote {summary.output}: {found} ({summary.seconds:.1f} s).")
