"""`footprint infer`."""

import time
from typing import TYPE_CHECKING

from footprint_cli.commands.arguments import takes_options
from footprint_cli.core.inputs import AnyOutput, AnyRasters
from footprint_cli.core.settings import (
    MIN_HEIGHT,
    AreaSettings,
    HeightSettings,
    ImagerySettings,
    MinHeightSetting,
    NetworkSettings,
    OutlineSettings,
    OutputSettings,
    RunSettings,
)
from footprint_cli.elevation.meter import HeightMeter
from footprint_cli.errors import require
from footprint_cli.model.predictor import NetworkPredictor
from footprint_cli.pipeline.area import focus_on
from footprint_cli.pipeline.inference import Inference
from footprint_cli.pipeline.job import Summary
from footprint_cli.pipeline.plan import Plan
from footprint_cli.pipeline.scene import open_scene
from footprint_cli.util.progress import Reporter, silent
from footprint_cli.util.threads import core_count
from footprint_cli.vector.destinations import destination_for
from footprint_cli.vector.write import is_cityjson

if TYPE_CHECKING:
    from geopandas import GeoDataFrame


@takes_options
def infer(
    images: AnyRasters = (),
    output: AnyOutput | None = None,
    *,
    writing: OutputSettings,
    area: AreaSettings,
    outlines: OutlineSettings,
    reading: ImagerySettings,
    elevation: HeightSettings,
    lowest: MinHeightSetting,
    network: NetworkSettings,
    running: RunSettings,
    progress: Reporter = silent,
) -> "GeoDataFrame | Summary | Plan":
    """Find the buildings in imagery.

    Without an output it returns them as a GeoDataFrame. With one it returns a summary, and the same call resumes a
    run that was stopped. A dry run returns the plan.

    Example:
        >>> buildings = footprint_cli.infer("city.tif", min_area=10)
        >>> bool((buildings.area_m2 >= 10).all())
        True
        >>> footprint_cli.infer("city.tif", "buildings.gpkg", min_area=10).buildings == len(buildings)
        True

    Args:
        images: Images, folders, zips, URLs, @lists, open data sets or arrays, as one mosaic; or a tile service.
        output: A .gpkg, .shp, .geojson, .fgb, .parquet or COCO .json file, or a PostGIS table's URL. With heights,
            also .city.json or .city.jsonl.
        progress: Called with the stage's name, the units done and the units in all.
    """
    started = time.monotonic()
    require(elevation or not lowest.min_height, "--min-height needs --height.")
    min_height = MIN_HEIGHT if lowest.min_height is None else lowest.min_height
    if running.scheduler:
        from footprint_cli.pipeline.cluster import as_workers_see

        images, elevation, network = as_workers_see(images, elevation, network)
    predictor = NetworkPredictor(network, workers=core_count(running.threads))
    predictor.check_for_buildings(bool(images), bool(elevation))
    with open_scene(images, reading, elevation, predictor.card, running.skip_errors, focus_on(area)) as scene:
        destination = destination_for(output, writing.layer, scene.image.only_image if scene.image else None)
        if is_cityjson(output):
            # scipy takes a third of a second to load.
            from footprint_cli.roof_faces.cityjson import CityDestination

            destination = CityDestination.of(output, scene.heights, writing.layer, writing.dst_crs)
        meter = HeightMeter(scene.heights, running.threads, min_height) if scene.heights else None
        inference = Inference(scene, predictor, destination, writing, area, outlines, running)
        return inference.plan if running.dry_run else destination.result(inference.run(started, progress, meter))
