"""Fields from rasters instead of a network: those that `infer` saved, or another model's probabilities."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from footprint_cli.core.fields import Fields
from footprint_cli.core.settings import ImagerySettings, ProbabilitySettings
from footprint_cli.errors import require
from footprint_cli.pipeline.tile_layout import TileLayout
from footprint_cli.polygonizer.groups import HALO
from footprint_cli.raster.probabilities import ProbabilityRaster
from footprint_cli.raster.saved_fields import SavedFields

BLOCK_SIZE = 2048


class StoredFields:
    """A `FieldSource` that reads its fields."""

    def __init__(self, raster: SavedFields | ProbabilityRaster) -> None:
        self.raster = raster
        self.grid, self.crs, self.resolution = raster.grid, raster.crs, raster.resolution
        self.layout = TileLayout.covering(self.grid.shape, BLOCK_SIZE, 1)
        self.blocks = self.layout.blocks_under(raster.sheet_outlines())
        self.confidence = raster.confidence if isinstance(raster, SavedFields) else None
        self.only_image = raster.only_image if isinstance(raster, ProbabilityRaster) else None

    def read(self, block: int) -> tuple[bytes, Callable[[], Fields]]:
        fields = self.raster.fields(self.layout.window(block).grown(HALO))
        return b"", lambda: fields


def open_stored(
    name: str, reading: ImagerySettings, values: ProbabilitySettings, tolerance: float | None
) -> SavedFields | ProbabilityRaster:
    """A folder as saved rasters, and a file as probabilities or a mask."""
    if values.band is not None:
        reading = replace(reading, bands=(values.band,))
    if not os.path.isdir(name):
        return ProbabilityRaster(name, reading, values.full_value, tolerance)
    require(
        not reading and values.full_value is None,
        "--src-crs, --res, --band and --full-value are for one raster file. Saved rasters carry all of that.",
    )
    return SavedFields(Path(name))
