"""Where a command's buildings go: to a file, or without one to a GeoDataFrame."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import shapely
from pyproj import CRS

from footprint_cli.core.footprints import LAYER, Footprints
from footprint_cli.core.grid import Grid, parse_crs
from footprint_cli.errors import FootprintError, require
from footprint_cli.vector.coverage import as_text
from footprint_cli.vector.ogr import Append
from footprint_cli.vector.styles import Style
from footprint_cli.vector.write import Destination, LayerRead

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

NUMPY_TYPES = {"float": float, "bool": bool, "int": np.int64, "str": object}


class MemoryDestination:
    """Stands in for a `Destination`, and keeps the buildings."""

    name = ""
    skipped_name = "the result's attrs['skipped']"

    def __init__(self) -> None:
        self._parts: list[Footprints] = []
        self._attrs: dict[str, object] = {}

    def check(
        self, overwrite: bool, source_crs: CRS | None, dst_crs: str | None, reads: Iterable[LayerRead] = ()
    ) -> CRS | None:
        """Returns the CRS to give the buildings in."""
        crs = parse_crs(dst_crs)
        if crs and not source_crs:
            raise FootprintError(f"The input has no CRS, so the result cannot be in {crs.name}.")
        return crs or source_crs

    @contextmanager
    def writer(
        self,
        crs: CRS | None,
        types: dict[str, str],
        made_with: dict[str, object],
        skipped: Callable[[], Footprints] = lambda: Footprints(np.empty(0), {}),
        style: Style | None = None,
        coverage: Callable[[], shapely.Geometry] | None = None,
    ) -> Iterator[Append]:
        """Yield a function that appends buildings. A GeoDataFrame holds no style."""
        columns = {name: np.empty(0, NUMPY_TYPES[kind]) for name, kind in types.items()}
        self._parts = [Footprints(np.empty(0, object), columns, crs)]
        yield self._parts.append
        self._attrs = {"made_with": made_with}
        if coverage and crs:
            self._attrs["coverage"] = as_text(coverage(), crs)
        if len(areas := skipped()):
            outlines = shapely.to_wkt(areas.polygons, rounding_precision=-1)
            self._attrs["skipped"] = list(zip(areas.columns["reason"], outlines, strict=True))

    def result(self, summary: Any) -> "GeoDataFrame":
        """What the command's function returns: the buildings, with the summary among their `attrs`."""
        import geopandas

        from footprint_cli.vector.geodataframes import with_summary

        found = Footprints.joined(self._parts)
        frame = geopandas.GeoDataFrame(found.columns, geometry=found.polygons, crs=found.crs).infer_objects()
        frame.attrs = self._attrs
        return with_summary(frame, summary)


AnyDestination = Destination | MemoryDestination


def destination_for(
    output: Path | None, layer: str | None, image: tuple[str, Grid] | None = None, usual_layer: str = LAYER
) -> AnyDestination:
    if output:
        return Destination(output, layer, image, usual_layer=usual_layer)
    require(not layer, "A layer's name needs an output file.")
    return MemoryDestination()
