"""`footprint heights`."""

import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from footprint_cli.elevation.files import layer_place
from footprint_cli.elevation.heights import Heights
from footprint_cli.elevation.meter import HeightMeter, HeightReport
from footprint_cli.imagery.raster import bounded_gdal_cache
from footprint_cli.progress import Reporter, silent
from footprint_cli.settings import HeightSettings, HeightUnit, Inputs
from footprint_cli.vector.tables import SUFFIXES, read_table, write_table
from footprint_cli.vector.write import check_layer_output


@dataclass(frozen=True)
class HeightSummary:
    output: str
    buildings: int
    with_height: int
    seconds: float
    heights: HeightReport


def heights(
    buildings: str | Path,
    output: str | Path,
    *,
    height: Inputs,
    terrain: Inputs | None = None,
    height_crs: str | None = None,
    height_unit: HeightUnit | None = None,
    layer: str | None = None,
    overwrite: bool = False,
    progress: Reporter = silent,
) -> HeightSummary:
    """Copy a layer of buildings, with each one's metres above the ground as `height_m`."""
    started, settings = time.monotonic(), HeightSettings.of(height, terrain, height_crs, height_unit)
    check_layer_output(Path(output), overwrite, SUFFIXES)
    table = read_table(buildings, layer)
    with bounded_gdal_cache():
        source = Heights(settings, layer_place(str(buildings), table.geometries, table.crs))
        meter = HeightMeter(source)
        found = meter.measure(table.geometries, table.crs, progress)
        report = meter.finish()
    write_table(table.with_column("height_m", found), Path(output))
    known = int(np.isfinite(found).sum())
    return HeightSummary(str(output), len(found), known, round(time.monotonic() - started, 2), report)
