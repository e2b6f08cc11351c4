"""`footprint heights`."""

import time
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from footprint_cli.commands.arguments import takes_options
from footprint_cli.core.inputs import AnyLayer, AnyOutput, MemoryLayer
from footprint_cli.core.settings import HeightSettings, LayerSettings, OverwriteSetting
from footprint_cli.elevation.files import layer_place
from footprint_cli.elevation.heights import Heights
from footprint_cli.elevation.meter import HeightMeter, HeightReport
from footprint_cli.errors import require
from footprint_cli.raster.file import bounded_gdal_cache
from footprint_cli.util.progress import Reporter, silent
from footprint_cli.vector.editing import open_edit
from footprint_cli.vector.geodataframes import with_fields, with_summary
from footprint_cli.vector.read import read_table, whole_polygons

if TYPE_CHECKING:
    from geopandas import GeoDataFrame


@dataclass(frozen=True)
class HeightSummary:
    output: str
    buildings: int
    with_height: int
    seconds: float
    heights: HeightReport


@takes_options
def heights(
    buildings: AnyLayer,
    output: AnyOutput | None = None,
    *,
    elevation: HeightSettings,
    writing: OverwriteSetting,
    source: LayerSettings,
    progress: Reporter = silent,
) -> "GeoDataFrame | HeightSummary":
    """Copy a layer of buildings, with each one's metres above the ground as `height_m`.

    Without an output it returns the copy as a GeoDataFrame, and with one a summary.

    Example:
        >>> measured = footprint_cli.heights("reference.gpkg", height="dsm.tif")
        >>> bool(measured.height_m.between(2, 16).all())
        True

    Args:
        buildings: A layer of building polygons.
        output: A .gpkg, .shp, .geojson, .fgb or .parquet file, or a table's URL. It may be the buildings' own.
        progress: Called with the stage's name, the units done and the units in all.
    """
    started = time.monotonic()
    require(elevation, "Give a surface model or LiDAR points with --height.")
    edit = open_edit(buildings, source.layer, source.encoding, output, writing.overwrite) if output else None
    # A GeoDataFrame is copied as it is, whatever its columns hold.
    fields = () if isinstance(buildings, MemoryLayer) else None
    table = edit.table if edit else read_table(buildings, source.layer, fields, encoding=source.encoding)
    outlines = np.full(len(table), None)
    # The faces of a solid overlap when seen from above.
    wholes, rows = whole_polygons(table.geometries)
    outlines[rows] = wholes
    with bounded_gdal_cache():
        meter = HeightMeter(Heights(elevation, layer_place(str(buildings), outlines, table.crs)))
        metres = meter.measure(outlines, table.crs, progress)
        report = meter.finish()
    if edit:
        edit.write({"height_m": metres})
    known = int(np.isfinite(metres).sum())
    summary = HeightSummary(str(output or ""), len(metres), known, round(time.monotonic() - started, 2), report)
    return summary if edit else with_summary(with_fields(buildings, table, {"height_m": metres}), summary)
