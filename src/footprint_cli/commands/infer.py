"""`footprint infer`."""

import logging
import time
from contextlib import ExitStack
from dataclasses import asdict, replace
from pathlib import Path

from footprint_cli import __version__
from footprint_cli.core.settings import (
    Bounds,
    HeightSettings,
    HeightUnit,
    ImagerySettings,
    Inputs,
    Method,
    NetworkSettings,
    OutlineSettings,
    Precision,
)
from footprint_cli.errors import without_secrets
from footprint_cli.model.predictor import NetworkPredictor
from footprint_cli.pipeline.area import area_of_interest
from footprint_cli.pipeline.checkpoints import BlockCheckpoints
from footprint_cli.pipeline.job import Summary, write_buildings
from footprint_cli.pipeline.plan import Plan, describe_plan, predicted_fields
from footprint_cli.pipeline.scene import Scene
from footprint_cli.pipeline.stream import Pipeline
from footprint_cli.raster.file import bounded_gdal_cache, raster_paths
from footprint_cli.raster.mosaic import Mosaic
from footprint_cli.raster.saved_fields import check_fields_folder, fields_writer
from footprint_cli.util.files import absolute
from footprint_cli.util.progress import Reporter, silent
from footprint_cli.util.threads import core_count
from footprint_cli.util.workspace import DRAFTS, workspace
from footprint_cli.vector.write import Destination

log = logging.getLogger(__name__)


def infer(
    images: Inputs | None,
    output: str | Path,
    *,
    src_crs: str | None = None,
    res: float | None = None,
    bands: tuple[int, ...] | None = None,
    stretch: tuple[float, float] | None = None,
    height: Inputs | None = None,
    terrain: Inputs | None = None,
    height_crs: str | None = None,
    height_unit: HeightUnit | None = None,
    aoi: str | Path | None = None,
    bounds: Bounds | None = None,
    model: str | Path = NetworkSettings.model,
    device: str = NetworkSettings.device,
    tile_size: int = NetworkSettings.tile_size,
    batch_size: int | None = NetworkSettings.batch_size,
    tta: bool = NetworkSettings.tta,
    precision: Precision = NetworkSettings.precision,
    block_size: int | None = NetworkSettings.block_size,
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
    scheduler: str | None = None,
    skip_errors: bool = False,
    overwrite: bool = False,
    dry_run: bool = False,
    progress: Reporter = silent,
) -> Summary | Plan:
    """Find the buildings in one image, several or a folder, and write them to a layer. A dry run returns the plan.

    The same call resumes a run that was stopped.
    """
    started, cores, paths = time.monotonic(), core_count(threads), raster_paths(images) if images else []
    elevation = HeightSettings.of(height, terrain, height_crs, height_unit)
    if scheduler:
        from footprint_cli.pipeline.cluster import ClusterWorkers

        # Workers have working folders of their own.
        paths, model = list(map(absolute, paths)), model if model == NetworkSettings.model else absolute(model)
        elevation = elevation.with_paths(absolute)
    outlines = OutlineSettings(method, threshold, edge_threshold, tolerance, min_area, min_score)
    reading = ImagerySettings(src_crs, res, bands, stretch)
    predictor = NetworkPredictor(NetworkSettings(str(model), device, tile_size, batch_size, tta, precision, block_size))
    predictor.check_for_buildings(bool(paths), bool(elevation))
    with ExitStack() as stack:
        stack.enter_context(bounded_gdal_cache())
        image = (
            stack.enter_context(Mosaic(paths, predictor.resolution, reading, skips_errors=skip_errors))
            if paths
            else None
        )
        scene = Scene.of(image, elevation, predictor.card)
        only = None
        if image and len(image.sheets) == 1:
            only = Path(without_secrets(image.sheets[0].path)).name, image.source_grid
        destination = Destination(Path(output), layer, only)
        crs = destination.check(overwrite, scene.crs, dst_crs, reads=[(aoi, None)])
        area = area_of_interest(aoi, bounds, scene.grid, scene.crs)
        if save_rasters:
            used = [sheet.path for sheet in image.sheets] if image else []
            check_fields_folder(Path(save_rasters), overwrite, [*used, *elevation.surface, *elevation.terrain])
        source = predicted_fields(scene, predictor, on_cluster=bool(scheduler))
        pipeline = Pipeline(source, outlines, area, crs, keeps_fields=bool(save_rasters), skips_errors=skip_errors)
        arithmetic: str
        ran_on, arithmetic = ("a cluster", precision) if scheduler else (predictor.device, predictor.precision)
        plan = describe_plan(scene, len(pipeline.planned), f"{ran_on}, {arithmetic}")
        if dry_run:
            return plan
        if image and (image.stretches or plan.bands != "1,2,3"):
            log.info("Bands %s; stretch: %s.", plan.bands, plan.stretch)

        folder = stack.enter_context(workspace(destination.path))
        # Another run may have finished since the first check.
        destination.check(overwrite, scene.crs, dst_crs)
        if pipeline.planned and not scheduler:
            predictor.workers = min(cores, len(pipeline.planned))
            predictor.start()
            arithmetic = predictor.precision
        made_with = asdict(predictor.settings) | {"model": predictor.name, "model_sha256": predictor.digest}
        made_with |= {"device": ran_on, "precision": arithmetic, "bands": plan.bands, "stretch": plan.stretch}
        key = _what_blocks_depend_on(pipeline, reading, predictor, arithmetic)
        checkpoints = stack.enter_context(BlockCheckpoints(folder, layer or "", key, scene.stamp()))
        workers = stack.enter_context(ClusterWorkers(scheduler, pipeline.work, predictor)) if scheduler else None
        sink = None
        if save_rasters:
            sink = stack.enter_context(
                fields_writer(Path(save_rasters), scene.grid, scene.crs, scene.resolution, folder / DRAFTS)
            )
        results = pipeline.run(cores, progress, sink, checkpoints, workers)
        destination = replace(destination, drafts=folder / DRAFTS)
        return write_buildings(
            pipeline, results, destination, started, made_with, image.unopened if image else {}, scene.heights
        )


def _what_blocks_depend_on(
    pipeline: Pipeline, reading: ImagerySettings, predictor: NetworkPredictor, precision: str
) -> list[object]:
    """Apart from their pixels."""
    grid, area = pipeline.source.grid, pipeline.polygonizer.area
    systems = [crs and crs.to_wkt() for crs in (grid.crs, pipeline.crs, area and area.crs)]
    return [
        [__version__, predictor.digest, predictor.settings.tta, precision],
        [grid.transform.to_gdal(), grid.shape, systems, area and area.shape.wkb],
        [pipeline.source.layout, pipeline.settings, reading, pipeline.work.keeps_fields],
    ]
