"""A model's run over a scene: its checks, its plan, and the work folder that lets it resume."""

import logging
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from pathlib import Path

from footprint_cli import __version__
from footprint_cli.core.footprints import Footprints
from footprint_cli.core.settings import AreaSettings, OutlineSettings, OutputSettings, RunSettings
from footprint_cli.elevation.meter import HeightMeter
from footprint_cli.model.predictor import NetworkPredictor
from footprint_cli.model.tta import VIEWS
from footprint_cli.pipeline.area import area_of_interest
from footprint_cli.pipeline.checkpoints import BlockCheckpoints
from footprint_cli.pipeline.job import Summary, write_buildings
from footprint_cli.pipeline.plan import describe_plan, predicted_fields
from footprint_cli.pipeline.polygonizer import start_loading_kernels
from footprint_cli.pipeline.scene import Scene
from footprint_cli.pipeline.stream import Pipeline
from footprint_cli.raster.saved_fields import check_fields_folder, fields_writer
from footprint_cli.util.allocator import reuse_freed_tiles
from footprint_cli.util.progress import Reporter
from footprint_cli.util.workspace import DRAFTS
from footprint_cli.vector.base_destination import AnyDestination
from footprint_cli.vector.destinations import work_folder_for

log = logging.getLogger(__name__)


class Inference:
    """Making one checks the arguments and gives the `plan`. Nothing is written until `run`."""

    def __init__(
        self,
        scene: Scene,
        predictor: NetworkPredictor,
        destination: AnyDestination,
        writing: OutputSettings,
        area: AreaSettings,
        outlines: OutlineSettings,
        running: RunSettings,
        keeps_interior: bool = False,
    ) -> None:
        self.scene = scene
        self.predictor = predictor
        self.destination = destination
        self.writing = writing
        self.running = running
        crs = destination.check(writing.overwrite, scene.crs, writing.dst_crs, reads=[(area.aoi, None)])
        wanted = area_of_interest(area, scene.grid, scene.crs)
        if running.save_rasters:
            check_fields_folder(running.save_rasters, writing.overwrite, scene.paths)
        source = predicted_fields(scene, predictor, on_cluster=bool(running.scheduler))
        self.pipeline = Pipeline(
            source,
            outlines,
            wanted,
            crs,
            confidence=predictor.confidence,
            keeps_fields=bool(running.save_rasters),
            skips_errors=running.skip_errors,
            keeps_interior=keeps_interior,
        )
        self.plan = describe_plan(scene, len(self.pipeline.planned), f"{self._device}, {self._precision}")

    @property
    def _device(self) -> str:
        return "a cluster" if self.running.scheduler else self.predictor.device

    @property
    def _precision(self) -> str:
        return self.predictor.settings.precision if self.running.scheduler else self.predictor.precision

    def run(self, started: float, progress: Reporter, meter: HeightMeter | None = None) -> Summary:
        """Find and write the buildings. A run into a file or a table keeps its finished blocks, to resume from."""
        scene, destination = self.scene, self.destination
        with ExitStack() as stack:
            if folder := stack.enter_context(work_folder_for(destination)):
                destination = destination.drafting_in(folder / DRAFTS)
                # Another run may have finished since the first check.
                destination.check(self.writing.overwrite, scene.crs, self.writing.dst_crs)
            if not self.predictor.confidence:
                log.info(
                    "%s has no fitted confidence, so that field is empty. See footprint calibrate.", self.predictor.name
                )
            results = stack.enter_context(self.results(folder, progress))
            unopened = scene.image.unopened if scene.image else {}
            return write_buildings(self.pipeline, results, destination, started, self._made_with(), unopened, meter)

    @contextmanager
    def results(self, folder: Path | None, progress: Reporter) -> Iterator[Generator[Footprints, None, None]]:
        """Yield the buildings, block by block. The work folder keeps finished blocks until this ends without error."""
        scene, pipeline = self.scene, self.pipeline
        if scene.image and (scene.image.stretches or self.plan.bands != "1,2,3"):
            log.info("Bands %s; stretch: %s.", self.plan.bands, self.plan.stretch)
        with ExitStack() as stack:
            checkpoints = workers = sink = None
            drafts = folder / DRAFTS if folder else None
            reuse_freed_tiles()
            start_loading_kernels(self.predictor.workers)
            if pipeline.planned and not self.running.scheduler:
                views = len(VIEWS) if self.predictor.settings.tta else 1
                self.predictor.start(min(self.predictor.workers, views * len(pipeline.planned)))
            if folder:
                checkpoints = stack.enter_context(
                    BlockCheckpoints(folder, self.writing.layer or "", self._checkpoint_key(), scene.stamp())
                )
            if self.running.scheduler:
                from footprint_cli.pipeline.cluster import ClusterWorkers

                workers = stack.enter_context(ClusterWorkers(self.running.scheduler, pipeline.work, self.predictor))
            if self.running.save_rasters:
                sink = stack.enter_context(
                    fields_writer(
                        self.running.save_rasters,
                        scene.grid,
                        scene.crs,
                        scene.resolution,
                        drafts,
                        self.predictor.confidence,
                    )
                )
            yield pipeline.run(self.predictor.workers, progress, sink, checkpoints, workers)

    def _made_with(self) -> dict[str, object]:
        """The model and its settings, as the output records them."""
        return asdict(self.predictor.settings) | {
            "model": self.predictor.name,
            "model_sha256": self.predictor.digest,
            "device": self._device,
            "precision": self._precision,
            "bands": self.plan.bands,
            "stretch": self.plan.stretch,
        }

    def _checkpoint_key(self) -> list[object]:
        """All that a finished block depends on, apart from its pixels."""
        pipeline, image = self.pipeline, self.scene.image
        grid, area = pipeline.source.grid, pipeline.polygonizer.area
        systems = [crs and crs.to_wkt() for crs in (grid.crs, pipeline.crs, area and area.crs)]
        return [
            [
                __version__,
                self.predictor.digest,
                self.predictor.settings.tta,
                self.predictor.settings.quality,
                self.predictor.settings.first_look,
                self._precision,
            ],
            [grid.transform.to_gdal(), grid.shape, systems, area and area.shape.wkb],
            [pipeline.source.layout, pipeline.settings, image and image.settings, pipeline.work.keeps_fields],
            pipeline.work.keeps_interior,
        ]
