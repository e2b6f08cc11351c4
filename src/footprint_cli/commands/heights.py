"""`footprint heights`."""

import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from footprint_cli.core.settings import HeightSettings, HeightUnit, Inputs
from footprint_cli.elevation.files import layer_place
from footprint_cli.elevation.heights import Heights
from footprint_cli.elevation.meter import HeightMeter, HeightReport
from footprint_cli.raster.file import bounded_gdal_cache
from footprint_cli.util.progress import Reporter, silent
from footprint_cli.vector.editing import LayerEdit
from footprint_cli.vector.read import whole_polygons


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
    encoding: str | None = None,
    overwrite: bool = False,
    progress: Reporter = silent,
) -> HeightSummary:
    """Copy a layer of buildings, with each one's metres above the ground as `height_m`."""
    started, settings = time.monotonic(), HeightSettings.of(height, terrain, height_crs, height_unit)
    edit = LayerEdit(buildings, layer, encoding, Path(output), overwrite)
    outlines, crs = np.full(len(edit.table), None), edit.table.crs
    # The faces of a solid overlap when seen from above.
    wholes, rows = whole_polygons(edit.table.geometries)
    outlines[rows] = wholes
    with bounded_gdal_cache():
        source = Heights(settings, layer_place(str(buildings), outlines, crs))
        meter = HeightMeter(source)
        found = meter.measure(outlines, crs, progress)
        report = meter.finish()
    edit.write("height_m", found)
    known = int(np.isfinite(found).sum())
    return HeightSummary(str(output), len(found), known, round(time.monotonic() - started, 2), report)
