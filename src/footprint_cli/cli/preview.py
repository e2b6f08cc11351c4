from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import footprint_cli
from footprint_cli.cli import options
from footprint_cli.cli.console import job, print_result
from footprint_cli.core.settings import PREVIEW_SIZE


def preview(
    image: Annotated[str, Argument(help="An image, or a folder of sheets.")],
    buildings: Annotated[str, Argument(help="A vector file of polygons, in any CRS.")],
    output: Annotated[Path, Option("--output", "-o", help="The picture to write: .png or .jpg.")],
    src_crs: options.SourceCrs = None,
    bands: options.Bands = None,
    bounds: options.AreaBounds = None,
    window: Annotated[
        tuple[int, int, int, int] | None,
        Option(metavar="COLUMN ROW WIDTH HEIGHT", help="Show only these pixels of the image."),
    ] = None,
    size: Annotated[int, Option(help="The picture's longer side, in pixels.")] = PREVIEW_SIZE,
    layer: options.Layer = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Draw outlines over the imagery."""
    with job(quiet=False):
        summary = footprint_cli.preview(
            image,
            buildings,
            output,
            src_crs=src_crs,
            bands=options.band_numbers(bands),
            bounds=bounds,
            window=window,
            size=size,
            layer=layer,
            overwrite=overwrite,
        )
    line = f"Wrote {output}: {summary.buildings:,} buildings on {summary.width}x{summary.height} pixels."
    print_result(summary, line, as_json)
