"""`footprint infer`."""

import hashlib
import logging
import time
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path

from footprint_cli.imagery.image import Image
from footprint_cli.imagery.raster import Inputs, bounded_gdal_cache
from footprint_cli.imagery.saved_fields import check_fields_folder, fields_writer
from footprint_cli.networks.headers import model_path, read_card
from footprint_cli.pipeline.area import area_of_interest
from footprint_cli.pipeline.blocks import Pipeline
from footprint_cli.pipeline.job import Summary, write_buildings
from footprint_cli.pipeline.plan import Plan, describe_plan
from footprint_cli.pipeline.stitching import PredictedFields
from footprint_cli.pipeline.threads import core_count
from footprint_cli.progress import Reporter, silent
from footprint_cli.settings import Bounds, ImagerySettings, Method, NetworkSettings, OutlineSettings
from footprint_cli.vector.write import Destination

log = logging.getLogger(__name__)

MAX_CPU_WORKERS = 8
"""Each holds one batch's activations, so further cores go to torch's own threads."""


def infer(
    images: Inputs,
    output: str | Path,
    *,
    src_crs: str | None = None,
    res: float | None = None,
    bands: tuple[int, ...] | None = None,
    stretch: tuple[float, float] | None = None,
    aoi: str | Path | None = None,
    bounds: Bounds | None = None,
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
    layer: str | None = None,
    dst_crs: str | None = None,
    save_rasters: str | Path | None = None,
    threads: int | None = None,
    overwrite: bool = False,
    dry_run: bool = False,
    progress: Reporter = silent,
) -> Summary | Plan:
    """Find the buildings in one image, several or a folder, and write them to a layer. A dry run returns the plan."""
    started, cores = time.monotonic(), core_count(threads)
    network = NetworkSettings(str(model), device, tile_size, batch_size, tta)
    outlines = OutlineSettings(method, threshold, edge_threshold, tolerance, min_area, min_score)
    reading = ImagerySettings(src_crs, res, bands, stretch)
    with bounded_gdal_cache(), Image(images, read_card(model).resolution, reading) as image, ExitStack() as stack:
        only = (Path(image.sheets[0].path).name, image.source_grid) if len(image.sheets) == 1 else None
        destination = Destination(Path(output), layer, only)
        crs = destination.check(overwrite, image.crs, dst_crs)
        area = area_of_interest(aoi, bounds, image.grid, image.crs)
        if save_rasters:
            check_fields_folder(Path(save_rasters), overwrite)

        # torch takes a second to load, which a mistake in the arguments should not cost.
        from footprint_cli.networks.devices import torch_threads
        from footprint_cli.networks.predictor import NetworkPredictor

        predictor = NetworkPredictor.load(network)
        source = PredictedFields(
            image, predictor, tile_size, resolution=image.resolution, outlines=image.sheet_outlines()
        )
        pipeline = Pipeline(source, outlines, area, crs)
        plan = describe_plan(image, len(pipeline.planned), predictor.description)
        if dry_run:
            return plan
        if image.stretches or plan.bands != "1,2,3":
            log.info("Bands %s; stretch: %s.", plan.bands, plan.stretch)

        sink = (
            stack.enter_context(fields_writer(Path(save_rasters), image.grid, image.crs, image.resolution))
            if save_rasters
            else None
        )
        workers = max(
            min(cores, len(pipeline.planned), MAX_CPU_WORKERS if predictor.device.type == "cpu" else cores), 1
        )
        stack.enter_context(torch_threads(cores // workers))
        digest = hashlib.sha256(model_path(model).read_bytes()).hexdigest()
        made_with = asdict(network) | {
            "model": model_path(model).name,
            "model_sha256": digest,
            "device": str(predictor.device),
        }
        return write_buildings(
            pipeline,
            destination,
            workers,
            progress,
            started,
            made_with | {"bands": plan.bands, "stretch": plan.stretch},
            sink,
        )
