"""`footprint roofs`."""

import time
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from footprint_cli.commands.arguments import takes_options
from footprint_cli.core.inputs import AnyModel, AnyOutput, AnyRasters
from footprint_cli.core.settings import (
    DeviceSettings,
    EncodingSetting,
    NetworkSettings,
    OutputSettings,
    RoofSettings,
    SurfaceSettings,
    ThreadsSetting,
    UnscaledImagerySettings,
)
from footprint_cli.elevation.heights import Heights
from footprint_cli.errors import require
from footprint_cli.model.predictor import NetworkPredictor
from footprint_cli.raster.file import bounded_gdal_cache
from footprint_cli.raster.listing import raster_paths
from footprint_cli.raster.mosaic import Mosaic
from footprint_cli.roof_faces.crops import building_crops, picture_crops
from footprint_cli.roof_faces.finder import RoofFinder
from footprint_cli.roof_faces.job import RoofSummary, write_faces
from footprint_cli.util.progress import Reporter, silent
from footprint_cli.util.threads import core_count
from footprint_cli.vector.destinations import destination_for

if TYPE_CHECKING:
    from geopandas import GeoDataFrame


@takes_options
def roofs(
    images: AnyRasters,
    output: AnyOutput | None = None,
    *,
    model: AnyModel,
    source: RoofSettings,
    text: EncodingSetting,
    writing: OutputSettings,
    reading: UnscaledImagerySettings,
    elevation: SurfaceSettings,
    hardware: DeviceSettings,
    running: ThreadsSetting,
    progress: Reporter = silent,
) -> "GeoDataFrame | RoofSummary":
    """Split roofs into their faces, with slope and aspect if there are heights.

    Without an output it returns the faces as a GeoDataFrame, and with one a summary.

    Example:
        >>> faces = footprint_cli.roofs("sharp.tif", buildings="house.gpkg", model="roofs.safetensors")
        >>> list(faces.columns)
        ['building_id', 'score', 'area_m2', 'geometry']

    Args:
        images: Imagery, as for `infer`; or, without `buildings`, pictures of one roof each.
        output: A .gpkg, .shp, .geojson, .fgb or .parquet file, or a PostGIS table's URL.
        model: A roof model, such as the repository's models/roofs.safetensors (non-commercial).
        progress: Called with the stage's name, the units done and the units in all.
    """
    started = time.monotonic()
    paths = raster_paths(images)
    require(
        source.buildings or not (source.buildings_layer or source.id_field or text.encoding),
        "--buildings-layer, --id-field and --encoding need --buildings.",
    )
    is_coco = isinstance(output, Path) and output.suffix.lower() == ".json"
    require(not is_coco, "Roof faces cannot be written as COCO. For GeoJSON, use .geojson.")
    predictor = NetworkPredictor(NetworkSettings(model, hardware.device), workers=core_count(running.threads))
    finder = RoofFinder.using(predictor)
    with bounded_gdal_cache(), Mosaic(paths, None, reading) if source.buildings else nullcontext() as image:
        crops = (
            building_crops(image, predictor.resolution, source, text.encoding)
            if image
            else picture_crops(paths, reading)
        )
        destination = destination_for(output, writing.layer, usual_layer="roofs")
        reads = [(source.buildings, source.buildings_layer)]
        crs = destination.check(writing.overwrite, crops.place.crs, writing.dst_crs, reads)
        heights = Heights(elevation, crops.place) if elevation else None
        return destination.result(write_faces(crops, finder, predictor, heights, destination, crs, started, progress))
