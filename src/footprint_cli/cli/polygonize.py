from typing import Annotated

from typer import Argument, Option

import footprint_cli
from footprint_cli.cli import options
from footprint_cli.cli.console import job, print_buildings
from footprint_cli.core.settings import OutlineSettings


def polygonize(
    rasters: Annotated[str, Argument(help="A folder from infer --save-rasters, or a probability raster or mask.")],
    output: options.Buildings,
    method: options.OutlineMethod = OutlineSettings.method,
    threshold: options.Threshold = OutlineSettings.threshold,
    edge_threshold: options.EdgeThreshold = OutlineSettings.edge_threshold,
    tolerance: options.Tolerance = OutlineSettings.tolerance,
    min_area: options.MinArea = OutlineSettings.min_area,
    min_score: options.MinScore = OutlineSettings.min_score,
    layer: options.OutputLayer = None,
    dst_crs: options.OutputCrs = None,
    src_crs: options.SourceCrs = None,
    res: options.Resolution = None,
    band: Annotated[int | None, Option(help="The buildings' band, in a raster that has several.")] = None,
    full_value: Annotated[float | None, Option(help="The raster's value for a certain building.")] = None,
    threads: options.Threads = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
    quiet: options.Quiet = False,
    verbose: options.Verbose = False,
) -> None:
    """Outline buildings from saved rasters, or from another model's."""
    with job(quiet, verbose) as progress:
        summary = footprint_cli.polygonize(
            rasters,
            output,
            method=method,
            threshold=threshold,
            edge_threshold=edge_threshold,
            tolerance=tolerance,
            min_area=min_area,
            min_score=min_score,
            layer=layer,
            dst_crs=dst_crs,
            src_crs=src_crs,
            res=res,
            band=band,
            full_value=full_value,
            threads=threads,
            overwrite=overwrite,
            progress=progress,
        )
    print_buildings(summary, as_json)
