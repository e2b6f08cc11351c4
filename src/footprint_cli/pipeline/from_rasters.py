"""`footprint polygonize`."""

import time
from functools import partial
from pathlib import Path

from footprint_cli.fields import Fields
from footprint_cli.imagery.probabilities import ProbabilityRaster, describe_probabilities
from footprint_cli.imagery.raster import bounded_gdal_cache
from footprint_cli.imagery.saved_fields import SavedFields
from footprint_cli.pipeline.blocks import Pipeline
from footprint_cli.pipeline.job import Summary, write_buildings
from footprint_cli.pipeline.lattice import Lattice
from footprint_cli.pipeline.threads import Handles, core_count
from footprint_cli.polygonizer.groups import APRON
from footprint_cli.progress import Reporter, silent
from footprint_cli.settings import Method, OutlineSettings
from footprint_cli.vector.write import check_layer_output

BLOCK_SIZE = 2048


class StoredFields:
    def __init__(self, rasters: Handles[SavedFields | ProbabilityRaster]) -> None:
        self.rasters = rasters
        with rasters.borrowed() as raster:
            self.grid, self.crs = raster.grid, raster.crs
        self.resolution = self.grid.resolution
        self.lattice = Lattice.covering(self.grid.shape, BLOCK_SIZE, 1)

    def fields(self, block: int) -> Fields:
        with self.rasters.borrowed() as raster:
            return raster.read(self.lattice.window(block).grown(APRON))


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
    band: int | None = None,
    full_value: float | None = None,
    threads: int | None = None,
    overwrite: bool = False,
    progress: Reporter = silent,
) -> Summary:
    """Outline the buildings in a folder that `infer` saved, or in any model's probability raster or mask."""
    started, output, cores = time.monotonic(), Path(output), core_count(threads)
    settings = OutlineSettings(method, threshold, edge_threshold, tolerance, min_area, min_score)
    check_layer_output(output, overwrite)
    with bounded_gdal_cache():
        handles: Handles[SavedFields | ProbabilityRaster] = Handles(
            partial(SavedFields, Path(rasters))
            if Path(rasters).is_dir()
            else partial(ProbabilityRaster, describe_probabilities(rasters, band, full_value, tolerance))
        )
        with handles:
            return write_buildings(Pipeline(StoredFields(handles), settings), output, cores, progress, started)
