"""A layer's buildings as blocks in CityJSON, with their own fields."""

from pathlib import Path

import numpy as np

from footprint_cli.core.footprints import Footprints
from footprint_cli.core.grid import reproject
from footprint_cli.elevation.measures import HEIGHT_FIELDS
from footprint_cli.elevation.meter import HeightMeter, HeightReport
from footprint_cli.roof_faces.cityjson import CityDestination
from footprint_cli.util.progress import Reporter
from footprint_cli.vector.base_destination import RunLayer
from footprint_cli.vector.table import Table


def write_blocks(
    table: Table, outlines: np.ndarray, meter: HeightMeter, output: Path, overwrite: bool, progress: Reporter
) -> tuple[dict[str, np.ndarray], HeightReport]:
    """Measure the table's outlines and write their blocks. Returns the height fields of all its rows."""
    destination = CityDestination.of(output, meter.heights, None, None)
    crs = destination.check(overwrite, table.crs, None)

    def write_batch(rows: np.ndarray, fields: dict[str, np.ndarray]) -> None:
        own = {
            name: np.fromiter(values.take(rows).to_pylist(), object)
            for name, values in table.columns.items()
            if name.lower() not in HEIGHT_FIELDS
        }
        columns = {"building_id": table.ids[rows], **own, **fields}
        write(Footprints(reproject(outlines[rows], table.crs, crs), columns, crs)[meter.kept(fields)])

    with destination.writer(RunLayer(crs, {}, {})) as write:
        return meter.measure(outlines, table.crs, progress, write_batch), meter.finish()
