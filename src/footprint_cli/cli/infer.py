from typing import Annotated, Any

from typer import Argument

import footprint_cli
from footprint_cli.cli.command import command, layer_output
from footprint_cli.cli.console import Console
from footprint_cli.cli.results import describe_buildings, describe_record
from footprint_cli.core import settings


@command(
    settings.OutputSettings,
    settings.AreaSettings,
    settings.OutlineSettings,
    settings.ImagerySettings,
    settings.HeightSettings,
    settings.MinHeightSetting,
    settings.NetworkSettings,
    settings.RunSettings,
    example="footprint infer city.tif -o buildings.gpkg",
)
def infer(
    console: Console,
    output: Annotated[
        str, layer_output("A .gpkg, .shp, .geojson, .fgb, .parquet, COCO .json or, with heights, .city.json(l) file")
    ],
    images: Annotated[
        list[str] | None, Argument(help="Images, folders, zips, URLs, @LIST or -, as one mosaic; or a tile service.")
    ] = None,
    **options: object,
) -> None:
    """Find the buildings in imagery. The same command resumes a run that was stopped."""
    result: Any = footprint_cli.infer(images, output, progress=console.progress, **options)
    console.report(result, describe_record(result) if options["dry_run"] else describe_buildings(result))
