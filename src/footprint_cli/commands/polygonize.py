"""`footprint polygonize`."""

import os
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from footprint_cli.core.fields import Fields
from footprint_cli.core.settings import ImagerySettings, Method, OutlineSettings
from footprint_cli.errors import require, without_secrets
from footprint_cli.pipeline.job import Summary, write_buildings
from footprint_cli.pipeline.stream import Pipeline
from footprint_cli.pipeline.tile_layout import TileLayout
from footprint_cli.polygonizer.groups import HALO
from footprint_cli.raster.file import bounded_gdal_cache
from footprint_cli.raster.probabilities import ProbabilityRaster
from footprint_cli.raster.saved_fields import SavedFields
from footprint_cli.util.progress import Reporter, silent
from footprint_cli.util.threads import core_count
from footprint_cli.util.workspace import DRAFTS, workspace
from footprint_cli.vector.write import Destination

BLOCK_SIZE = 2048


class StoredFields:
    def __init__(self, raster: SavedFields | ProbabilityRaster) -> None:
        self.raster, self.grid, self.crs, self.resolution = raster, raster.grid, raster.crs, raster.resolution
        self.layout = TileLayout.covering(self.grid.shape, BLOCK_SIZE, 1)
        self.blocks = self.layout.blocks_under(raster.sheet_outlines())

    def read(self, block: int) -> tuple[bytes, Callable[[], Fields]]:
        fields = self.raster.fields(self.layout.window(block).grown(HALO))
        return b"", lambda: fields


def polygonize(
    rasters: str | Path,
    output: str | Path,
    *,
    method: Method = OutlineSettings.method,
    threshold: float = OutlineSettings.threshold,
    edge_threshold: float = OutlineSettings.edge_threshold,
    tolerance: float | None = OutlineSettings.tolerance,
    min_area: float = OutlineSettings.min_area,
    min_score: float | None = OutlineSettings.min_score,
    layer: str | None = None,
    dst_crs: str | None = None,
    src_crs: str | None = None,
    res: float | None = None,
    band: int | None = None,
    full_value: float | None = None,
    threads: int | None = None,
    overwrite: bool = False,
    progress: Reporter = silent,
) -> Summary:
    """Outline the buildings in a folder that `infer` saved, or in any model's probability raster or mask."""
    started, cores = time.monotonic(), core_count(threads)
    settings = OutlineSettings(method, threshold, edge_threshold, tolerance, min_area, min_score)
    reading = ImagerySettings(src_crs, res, None if band is None else (band,))
    # Path.is_dir raises on a long URL.
    saved = os.path.isdir(rasters)  # noqa: PTH112
    require(
        not (saved and (reading or full_value is not None)),
        "--src-crs, --res, --band and --full-value are for one raster file. Saved rasters carry all of that.",
    )
    with (
        bounded_gdal_cache(),
        SavedFields(Path(rasters)) if saved else ProbabilityRaster(rasters, reading, full_value, tolerance) as raster,
    ):
        name = Path(without_secrets(rasters)).name
        image = (name, raster.source_grid) if isinstance(raster, ProbabilityRaster) else None
        destination = Destination(Path(output), layer, image)
        pipeline = Pipeline(StoredFields(raster), settings, crs=destination.check(overwrite, raster.crs, dst_crs))
        with workspace(destination.path) as folder:
            destination = replace(destination, drafts=folder / DRAFTS)
            return write_buildings(pipeline, pipeline.run(cores, progress), destination, started)
