from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import footprint_cli
from footprint_cli.cli import options
from footprint_cli.cli.console import job, print_result
from footprint_cli.core.settings import NetworkSettings


def roofs(
    images: Annotated[list[str], Argument(help="Imagery as for infer; or, without --buildings, pictures of one roof.")],
    output: Annotated[Path, Option("--output", "-o", help="A .gpkg, .shp, .geojson, .fgb or .parquet file.")],
    model: Annotated[
        str, Option(help="A roof model, such as the repository's models/roofs.safetensors (non-commercial).")
    ],
    buildings: Annotated[str | None, Option(help="A layer of building polygons.")] = None,
    buildings_layer: options.Layer = None,
    id_field: Annotated[
        str | None, Option(help="The buildings' field for building_id. [default: the feature id]")
    ] = None,
    encoding: options.Encoding = None,
    src_crs: options.SourceCrs = None,
    bands: options.Bands = None,
    stretch: options.Stretch = None,
    height: options.Height = None,
    height_crs: options.HeightCrs = None,
    height_unit: options.VerticalUnit = None,
    device: options.Device = NetworkSettings.device,
    layer: Annotated[str | None, Option(help="The layer to write. [default: roofs]")] = None,
    dst_crs: options.OutputCrs = None,
    threads: options.Threads = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
    quiet: options.Quiet = False,
) -> None:
    """Split roofs into their faces, with slope and aspect if there are heights."""
    with job(quiet) as progress:
        summary = footprint_cli.roofs(
            images,
            output,
            model=model,
            buildings=buildings,
            buildings_layer=buildings_layer,
            id_field=id_field,
            encoding=encoding,
            src_crs=src_crs,
            bands=options.band_numbers(bands),
            stretch=stretch,
            height=height,
            height_crs=height_crs,
            height_unit=height_unit,
            device=device,
            layer=layer,
            dst_crs=dst_crs,
            threads=threads,
            overwrite=overwrite,
            progress=progress,
        )
    bare = f", of which {summary.without_faces:,} got none" if summary.without_faces else ""
    noun = "roof" if summary.roofs == 1 else "roofs"
    found = f"{summary.faces:,} faces on {summary.roofs:,} {noun}{bare}"
    if summary.heights:
        found += f"; {summary.heights}"
    print_result(summary, f"Wrote {summary.output}: {found} ({summary.seconds:.1f} s on {summary.device}).", as_json)
