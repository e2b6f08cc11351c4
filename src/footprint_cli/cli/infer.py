from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import footprint_cli
from footprint_cli.cli import options
from footprint_cli.cli.console import job, print_buildings, print_record
from footprint_cli.core.settings import NetworkSettings, OutlineSettings


def infer(
    output: options.Buildings,
    images: Annotated[
        list[str] | None, Argument(help="Images, folders of sheets, VRTs or URLs. Together they are one mosaic.")
    ] = None,
    src_crs: options.SourceCrs = None,
    res: options.Resolution = None,
    bands: options.Bands = None,
    stretch: options.Stretch = None,
    height: options.Height = None,
    terrain: options.Terrain = None,
    height_crs: options.HeightCrs = None,
    height_unit: options.VerticalUnit = None,
    aoi: Annotated[str | None, Option(help="Only the buildings within this file's polygons.")] = None,
    bounds: options.AreaBounds = None,
    model: options.Model = NetworkSettings.model,
    device: options.Devices = NetworkSettings.device,
    tile_size: Annotated[int, Option(help="The largest side of a tile, in pixels.")] = NetworkSettings.tile_size,
    batch_size: Annotated[int | None, Option(help="Tiles a batch on a GPU. [default: 4, if they fit]")] = None,
    tta: Annotated[
        bool, Option("--tta", help="Average eight turned and flipped views, at eight times the cost.")
    ] = False,
    precision: options.NetworkPrecision = NetworkSettings.precision,
    block_size: Annotated[
        int | None, Option(help="The side of a unit of work, in pixels. It is rounded down to whole tiles.")
    ] = None,
    method: options.OutlineMethod = OutlineSettings.method,
    threshold: options.Threshold = OutlineSettings.threshold,
    edge_threshold: options.EdgeThreshold = OutlineSettings.edge_threshold,
    tolerance: options.Tolerance = OutlineSettings.tolerance,
    min_area: options.MinArea = OutlineSettings.min_area,
    min_score: options.MinScore = OutlineSettings.min_score,
    layer: options.OutputLayer = None,
    dst_crs: options.OutputCrs = None,
    save_rasters: Annotated[Path | None, Option(help="A folder for the segmentation and the cross field.")] = None,
    threads: options.Threads = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run on the workers of this Dask scheduler.")
    ] = None,
    skip_errors: Annotated[
        bool, Option("--skip-errors", help="Go on past unreadable imagery, and write its areas as a layer.")
    ] = False,
    overwrite: options.Overwrite = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Check the arguments, print the plan and stop.")] = False,
    as_json: options.Json = False,
    quiet: options.Quiet = False,
    verbose: options.Verbose = False,
) -> None:
    """Find the buildings in imagery. The same command resumes a run that was stopped."""
    with job(quiet, verbose) as progress:
        summary = footprint_cli.infer(
            images,
            output,
            src_crs=src_crs,
            res=res,
            bands=options.band_numbers(bands),
            stretch=stretch,
            height=height,
            terrain=terrain,
            height_crs=height_crs,
            height_unit=height_unit,
            aoi=aoi,
            bounds=bounds,
            model=model,
            device=device,
            tile_size=tile_size,
            batch_size=batch_size,
            tta=tta,
            precision=precision,
            block_size=block_size,
            method=method,
            threshold=threshold,
            edge_threshold=edge_threshold,
            tolerance=tolerance,
            min_area=min_area,
            min_score=min_score,
            layer=layer,
            dst_crs=dst_crs,
            save_rasters=save_rasters,
            threads=threads,
            scheduler=scheduler,
            skip_errors=skip_errors,
            overwrite=overwrite,
            dry_run=dry_run,
            progress=progress,
        )
    (print_record if dry_run else print_buildings)(summary, as_json)
