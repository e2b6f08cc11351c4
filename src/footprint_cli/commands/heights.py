"""`footprint heights`."""

import time
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from footprint_cli.commands.arguments import takes_options
from footprint_cli.core.inputs import AnyLayer, AnyOutput, MemoryLayer
from footprint_cli.core.settings import (
    HeightSettings,
    LayerSettings,
    MinHeightSetting,
    OverwriteSetting,
    ThreadsSetting,
)
from footprint_cli.elevation.files import layer_place
from footprint_cli.elevation.heights import Heights
from footprint_cli.elevation.meter import HeightMeter, HeightReport
from footprint_cli.errors import require
from footprint_cli.raster.file import bounded_gdal_cache
from footprint_cli.util.progress import Reporter, silent
from footprint_cli.vector.destinations import destination_at
from footprint_cli.vector.editing import open_edit
from footprint_cli.vector.geodataframes import with_fields, with_summary
from footprint_cli.vector.read import polygonal, read_table
from footprint_cli.vector.write import is_cityjson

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
    lowest: MinHeightSetting,
    writing: OverwriteSetting,
    source: LayerSettings,
    running: ThreadsSetting,
    progress: Reporter = silent,
) -> "GeoDataFrame | HeightSummary":
    """Copy a layer of buildings, with `height_m`, `ground_m`, `eave_m`, `ridge_m` and `roof_cover`.

    Without an output it returns the copy as a GeoDataFrame, and with one a summary.

    Example:
        >>> measured = footprint_cli.heights("reference.gpkg", height="dsm.tif")
        >>> bool(measured.height_m.between(2, 16).all())
        True

    Args:
        buildings: A layer of building polygons.
        output: A .gpkg, .shp, .geojson, .fgb or .parquet file, or a table's URL, which may be the buildings' own. Or
            .city.json or .city.jsonl, for their blocks.
        progress: Called with the stage's name, the units done and the units in all.
    """
    started = time.monotonic()
    require(elevation, "Give a surface model or LiDAR points with --height.")
    layer_output = None if is_cityjson(output) else output
    edit = destination = None
    if layer_output and not lowest.min_height:
        edit = open_edit(buildings, source.layer, source.encoding, layer_output, writing.overwrite)
    # A GeoDataFrame is copied as it is, whatever its columns hold.
    wanted = () if isinstance(buildings, MemoryLayer) and not output else None
    table = edit.table if edit else read_table(buildings, source.layer, wanted, encoding=source.encoding)
    if layer_output and not edit:
        # Unlike an edit, a copy or a part of the layer may not take the place of the source.
        destination = destination_at(layer_output)
        destination.check_tables([table.name], writing.overwrite, reads=[(buildings, source.layer)])
    # The faces of a solid overlap when seen from above.
    outlines = polygonal(table.geometries)
    with bounded_gdal_cache():
        surface = Heights(elevation, layer_place(str(buildings), outlines, table.crs))
        meter = HeightMeter(surface, running.threads, lowest.min_height or 0)
        if is_cityjson(output):
            # scipy takes a third of a second to load.
            from footprint_cli.roof_faces.blocks import write_blocks

            fields, report = write_blocks(table, outlines, meter, output, writing.overwrite, progress)
        else:
            fields = meter.measure(outlines, table.crs, progress)
            report = meter.finish()
    kept = meter.kept(fields)
    if edit:
        edit.write(fields)
    elif destination:
        destination.write_tables([table.with_columns(fields).take(kept)], writing.overwrite)
    known = int(np.isfinite(fields["height_m"][kept]).sum())
    summary = HeightSummary(str(output or ""), len(kept), known, round(time.monotonic() - started, 2), report)
    return summary if output else with_summary(with_fields(buildings, table, fields).take(kept), summary)
