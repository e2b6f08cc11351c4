"""`footprint polygonize`."""

import time
from contextlib import ExitStack
from typing import TYPE_CHECKING

from footprint_cli.commands.arguments import takes_options
from footprint_cli.core.inputs import AnyOutput, AnyRaster
from footprint_cli.core.settings import (
    OutlineSettings,
    OutputSettings,
    PlacementSettings,
    ProbabilitySettings,
    ThreadsSetting,
)
from footprint_cli.pipeline.job import Summary, write_buildings
from footprint_cli.pipeline.stored import StoredFields, open_stored
from footprint_cli.pipeline.stream import Pipeline
from footprint_cli.raster.file import bounded_gdal_cache
from footprint_cli.util.allocator import reuse_freed_tiles
from footprint_cli.util.progress import Reporter, silent
from footprint_cli.util.threads import core_count
from footprint_cli.util.workspace import DRAFTS
from footprint_cli.vector.destinations import destination_for, work_folder_for

if TYPE_CHECKING:
    from geopandas import GeoDataFrame


@takes_options
def polygonize(
    rasters: AnyRaster,
    output: AnyOutput | None = None,
    *,
    writing: OutputSettings,
    outlines: OutlineSettings,
    values: ProbabilitySettings,
    reading: PlacementSettings,
    running: ThreadsSetting,
    progress: Reporter = silent,
) -> "GeoDataFrame | Summary":
    """Outline the buildings in rasters that `infer` saved, or in any model's probabilities or mask.

    Without an output it returns them as a GeoDataFrame, and with one a summary.

    Example:
        >>> import numpy
        >>> mask = numpy.zeros((100, 100), bool)
        >>> mask[20:60, 30:80] = True
        >>> footprint_cli.polygonize(mask, res=0.3).area_m2.round(-1).tolist()
        [180.0]

    Args:
        rasters: A folder from `infer(save_rasters=...)`, or one raster of probabilities or a mask.
        output: A .gpkg, .shp, .geojson, .fgb, .parquet or COCO .json file, or a PostGIS table's URL.
        progress: Called with the stage's name, the units done and the units in all.
    """
    started = time.monotonic()
    with (
        bounded_gdal_cache(),
        open_stored(rasters, reading, values, outlines.tolerance) as raster,
        ExitStack() as stack,
    ):
        source = StoredFields(raster)
        destination = destination_for(output, writing.layer, source.only_image)
        crs = destination.check(writing.overwrite, source.crs, writing.dst_crs)
        pipeline = Pipeline(source, outlines, crs=crs, confidence=source.confidence)
        if folder := stack.enter_context(work_folder_for(destination)):
            destination = destination.drafting_in(folder / DRAFTS)
        reuse_freed_tiles()
        results = pipeline.run(core_count(running.threads), progress)
        return destination.result(write_buildings(pipeline, results, destination, started))
