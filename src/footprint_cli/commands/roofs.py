"""`footprint roofs`."""

import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from footprint_cli.commands.arguments import takes_options
from footprint_cli.core.inputs import AnyModel, AnyOutput, AnyRasters
from footprint_cli.core.settings import (
    DeviceSettings,
    EncodingSetting,
    HeightSettings,
    NetworkSettings,
    OutputSettings,
    RoofSettings,
    ThreadsSetting,
    UnscaledImagerySettings,
)
from footprint_cli.elevation.files import layer_place
from footprint_cli.elevation.heights import Heights
from footprint_cli.errors import require
from footprint_cli.model.predictor import NetworkPredictor
from footprint_cli.raster.file import bounded_gdal_cache
from footprint_cli.raster.imagery import open_imagery
from footprint_cli.raster.listing import raster_paths
from footprint_cli.raster.services.focus import Focus
from footprint_cli.roof_faces.cityjson import CityDestination
from footprint_cli.roof_faces.crops import building_crops, extent_of_buildings, picture_crops, read_buildings
from footprint_cli.roof_faces.finder import RoofFinder
from footprint_cli.roof_faces.job import RoofSummary, write_roofs
from footprint_cli.roof_faces.metric_crs import metric_crs
from footprint_cli.roof_faces.sources import RoofsInImagery, roofs_in_heights
from footprint_cli.util.progress import Reporter, silent
from footprint_cli.util.threads import core_count
from footprint_cli.vector.destinations import destination_for
from footprint_cli.vector.read import polygonal
from footprint_cli.vector.write import is_cityjson

if TYPE_CHECKING:
    from geopandas import GeoDataFrame


@takes_options
def roofs(
    images: AnyRasters = (),
    output: AnyOutput | None = None,
    *,
    model: AnyModel | None = None,
    source: RoofSettings,
    text: EncodingSetting,
    writing: OutputSettings,
    reading: UnscaledImagerySettings,
    elevation: HeightSettings,
    hardware: DeviceSettings,
    running: ThreadsSetting,
    progress: Reporter = silent,
) -> "GeoDataFrame | RoofSummary":
    """Split roofs into their faces, from heights, imagery or both; or write their solids as CityJSON.

    Without an output it returns the faces as a GeoDataFrame, and with one a summary.

    Example:
        >>> faces = footprint_cli.roofs("sharp.tif", buildings="house.gpkg", model="roofs.safetensors")
        >>> list(faces.columns)
        ['building_id', 'score', 'area_m2', 'geometry']
        >>> footprint_cli.roofs(buildings="reference.gpkg", height="dsm.tif", output="city.city.json").without_faces
        0

    Args:
        images: Imagery for `model`, as for `infer`; or, without `buildings`, pictures of one roof each.
        output: A .gpkg, .shp, .geojson, .fgb or .parquet file, or a PostGIS table's URL. With heights, also
            .city.json or .city.jsonl.
        model: For imagery: a roof model, such as the repository's models/roofs.safetensors (non-commercial).
        progress: Called with the stage's name, the units done and the units in all.
    """
    started = time.monotonic()
    require(images or (source.buildings and elevation), "Give --buildings and --height, or imagery and --model.")
    require(model or not images, "Imagery needs a roof model. Give --model, or leave the imagery out.")
    require(images or not (model or reading), "--model and the options about imagery need imagery.")
    require(
        source.buildings or not (source.buildings_layer or source.id_field or text.encoding),
        "--buildings-layer, --id-field and --encoding need --buildings.",
    )
    is_coco = isinstance(output, Path) and output.suffix.lower() == ".json" and not is_cityjson(output)
    require(not is_coco, "Roof faces cannot be written as COCO. For GeoJSON use .geojson, and for CityJSON .city.json.")
    threads = core_count(running.threads)
    predictor = NetworkPredictor(NetworkSettings(model, hardware.device), workers=threads) if model else None
    with bounded_gdal_cache(), ExitStack() as stack:
        if predictor:
            finder = RoofFinder.using(predictor)
            if source.buildings:
                focus = Focus(lambda _: extent_of_buildings(source, text.encoding), resolution=predictor.resolution)
                image = stack.enter_context(open_imagery(images, None, reading, focus))
                crops = building_crops(image, predictor.resolution, source, text.encoding)
            else:
                crops = picture_crops(raster_paths(images), reading)
            place = crops.place
        else:
            buildings, id_type = read_buildings(source, text.encoding)
            buildings = replace(buildings, polygons=polygonal(buildings.polygons))
            place = layer_place(str(source.buildings), buildings.polygons, buildings.crs)
        heights = Heights(elevation, place) if elevation else None
        if heights:
            heights.surface.keep_points()
        destination = destination_for(output, writing.layer, usual_layer="roofs")
        if is_cityjson(output):
            destination = CityDestination.of(output, heights, writing.layer, writing.dst_crs)
        reads = [(source.buildings, source.buildings_layer)]
        crs = destination.check(writing.overwrite, place.crs, writing.dst_crs, reads)
        working_crs = metric_crs(heights) if heights and not is_cityjson(output) else crs
        if predictor:
            found = RoofsInImagery(finder, working_crs, heights, keeps_outlines=is_cityjson(output)).source(crops)
        else:
            assert heights and working_crs
            found = roofs_in_heights(heights, buildings, id_type, working_crs)
        return destination.result(write_roofs(found, predictor, heights, destination, crs, threads, started, progress))
