"""`footprint infer`."""

import time
from contextlib import ExitStack
from pathlib import Path

from footprint_cli.imagery.image import Image
from footprint_cli.imagery.raster import Raster, bounded_gdal_cache
from footprint_cli.imagery.saved_fields import check_fields_folder, fields_writer
from footprint_cli.pipeline.blocks import Pipeline
from footprint_cli.pipeline.job import Summary, write_buildings
from footprint_cli.pipeline.stitching import PredictedFields
from footprint_cli.pipeline.threads import Handles, core_count
from footprint_cli.progress import Reporter, silent
from footprint_cli.settings import Method, NetworkSettings, OutlineSettings
from footprint_cli.vector.write import check_layer_output

MAX_CPU_WORKERS = 8
"""Each holds one batch's activations, so further cores go to torch's own threads."""


def infer(
    image: str | Path,
    output: str | Path,
    *,
    model: str | Path = NetworkSettings.model,
    device: str = NetworkSettings.device,
    tile_size: int = NetworkSettings.tile_size,
    batch_size: int | None = NetworkSettings.batch_size,
    tta: bool = NetworkSettings.tta,
    method: Method = OutlineSettings.method,
    threshold: float = OutlineSettings.threshold,
    edge_threshold: float = OutlineSettings.edge_threshold,
    tolerance: float | None = OutlineSettings.tolerance,
    min_area: float = OutlineSettings.min_area,
    min_score: float | None = OutlineSettings.min_score,
    save_rasters: str | Path | None = None,
    threads: int | None = None,
    overwrite: bool = False,
    progress: Reporter = silent,
) -> Summary:
    """Find the buildings in a georeferenced image, and write them to a layer in its CRS.

    >>> infer("city.tif", "buildings.gpkg").buildings  # doctest: +SKIP
    """
    started, output, cores = time.monotonic(), Path(output), core_count(threads)
    network = NetworkSettings(str(model), device, tile_size, batch_size, tta)
    outlines = OutlineSettings(method, threshold, edge_threshold, tolerance, min_area, min_score)
    with Raster(image) as raster:
        raster.check_georeferencing()
    check_layer_output(output, overwrite)
    if save_rasters:
        check_fields_folder(Path(save_rasters), overwrite)

    # torch takes a second to load, which a mistake in the arguments should not cost.
    from footprint_cli.networks.devices import torch_threads
    from footprint_cli.networks.predictor import NetworkPredictor

    predictor = NetworkPredictor.load(network)
    with bounded_gdal_cache(), Handles(lambda: Image(image, predictor.resolution)) as images, ExitStack() as stack:
        source = PredictedFields(images, predictor, tile_size)
        sink = stack.enter_context(fields_writer(Path(save_rasters), source.grid, source.crs)) if save_rasters else None
        workers = min(cores, source.lattice.block_count, MAX_CPU_WORKERS if predictor.device.type == "cpu" else cores)
        stack.enter_context(torch_threads(cores // workers))
        pipeline = Pipeline(source, outlines, sink)
        return write_buildings(pipeline, output, workers, progress, started, str(predictor.device))
