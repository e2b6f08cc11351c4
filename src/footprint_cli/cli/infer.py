from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import footprint_cli
from footprint_cli.cli import options
from footprint_cli.cli.console import job, print_buildings
from footprint_cli.settings import NetworkSettings, OutlineSettings


def infer(
    image: Annotated[str, Argument(help="A georeferenced image that GDAL can open.")],
    output: options.Buildings,
    model: Annotated[str, Option(help="A model file, or 'default' for the bundled one.")] = NetworkSettings.model,
    device: options.Device = NetworkSettings.device,
    tile_size: Annotated[int, Option(help="The largest side of a tile, in pixels.")] = NetworkSettings.tile_size,
    batch_size: Annotated[int | None, Option(help="Tiles a batch. [default: 1 on the CPU, 4 on a GPU]")] = None,
    tta: Annotated[
        bool, Option("--tta", help="Average eight turned and flipped views, at eight times the cost.")
    ] = False,
    method: options.OutlineMethod = OutlineSettings.method,
    threshold: options.Threshold = OutlineSettings.threshold,
    edge_threshold: options.EdgeThreshold = OutlineSettings.edge_threshold,
    tolerance: options.Tolerance = OutlineSettings.tolerance,
    min_area: options.MinArea = OutlineSettings.min_area,
    min_score: options.MinScore = OutlineSettings.min_score,
    save_rasters: Annotated[Path | None, Option(help="A folder for the segmentation and the cross field.")] = None,
    threads: options.Threads = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
    quiet: options.Quiet = False,
) -> None:
    """Find the buildings in an image."""
    with job(quiet) as progress:
        summary = footprint_cli.infer(
            image,
            output,
            model=model,
            device=device,
            tile_size=tile_size,
            batch_size=batch_size,
            tta=tta,
            method=method,
            threshold=threshold,
            edge_threshold=edge_threshold,
            tolerance=tolerance,
            min_area=min_area,
            min_score=min_score,
            save_rasters=save_rasters,
            threads=threads,
            overwrite=overwrite,
            progress=progress,
        )
    print_buildings(summary, as_json)
