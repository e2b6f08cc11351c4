from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import footprint_cli
from footprint_cli.cli import options
from footprint_cli.cli.console import job, print_result


def heights(
    buildings: Annotated[str, Argument(help="A layer of building polygons.")],
    output: Annotated[Path, Option("--output", "-o", help="A .gpkg, .shp, .geojson, .fgb or .parquet file.")],
    height: Annotated[list[str], Option(help=options.HEIGHT_HELP)],
    terrain: options.Terrain = None,
    height_crs: options.HeightCrs = None,
    height_unit: options.VerticalUnit = None,
    layer: options.Layer = None,
    encoding: options.Encoding = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
    quiet: options.Quiet = False,
) -> None:
    """Add height_m to a layer of buildings, from a surface model or LiDAR."""
    with job(quiet) as progress:
        summary = footprint_cli.heights(
            buildings,
            output,
            height=height,
            terrain=terrain,
            height_crs=height_crs,
            height_unit=height_unit,
            layer=layer,
            encoding=encoding,
            overwrite=overwrite,
            progress=progress,
        )
    found = f"{summary.with_height:,} of {summary.buildings:,} buildings have a height; {summary.heights}"
    print_result(summary, f"Wrote {summary.output}: {found} ({summary.seconds:.1f} s).", as_json)
