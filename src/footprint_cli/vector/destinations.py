"""Where a command's buildings go: to a file, a database or standard output, or without those to a GeoDataFrame."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from footprint_cli.core.database import DatabaseTable
from footprint_cli.core.footprints import LAYER, Footprints
from footprint_cli.core.grid import Grid
from footprint_cli.core.inputs import STANDARD_OUTPUT, AnyOutput
from footprint_cli.errors import require
from footprint_cli.util.workspace import workspace
from footprint_cli.vector.base_destination import AnyDestination, RunLayer
from footprint_cli.vector.coverage import as_text
from footprint_cli.vector.ogr import Append
from footprint_cli.vector.stream import StreamDestination
from footprint_cli.vector.write import Destination

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

    from footprint_cli.vector.database import DatabaseDestination

NUMPY_TYPES = {"float": float, "bool": bool, "int": np.int64, "str": object}


class MemoryDestination(AnyDestination):
    """A GeoDataFrame as a command's output."""

    name = ""
    skipped_name = "the result's attrs['skipped']"

    def __init__(self) -> None:
        self._parts: list[Footprints] = []
        self._attrs: dict[str, object] = {}
        self._integers: list[str] = []

    @contextmanager
    def writer(self, layer: RunLayer) -> Iterator[Append]:
        columns = {name: np.empty(0, NUMPY_TYPES[kind]) for name, kind in layer.types.items()}
        self._parts = [Footprints(np.empty(0, object), columns, layer.crs)]
        self._integers = [name for name, kind in layer.types.items() if kind == "int"]
        yield self._parts.append
        self._attrs = {"made_with": layer.made_with}
        if layer.coverage and layer.crs:
            self._attrs["coverage"] = as_text(layer.coverage(), layer.crs)
        if skipped := layer.skipped_as_text():
            self._attrs["skipped"] = skipped

    def result(self, summary: Any) -> "GeoDataFrame":
        """The buildings, with the summary among their `attrs`."""
        import geopandas

        from footprint_cli.vector.geodataframes import with_summary

        found = Footprints.joined(self._parts)
        frame = geopandas.GeoDataFrame(found.columns, geometry=found.polygons, crs=found.crs)
        # Beside a null, pandas would make floats of integers, which rounds long ids.
        frame = frame.astype({name: "Int64" for name in self._integers if frame[name].hasnans}).infer_objects()
        frame.attrs = self._attrs
        return with_summary(frame, summary)


def destination_at(
    output: AnyOutput, layer: str | None = None, image: tuple[str, Grid] | None = None, usual_layer: str = LAYER
) -> "Destination | DatabaseDestination | StreamDestination":
    """The destination for any kind of output. Each also takes whole layers, with `check_tables` and `write_tables`."""
    if isinstance(output, DatabaseTable):
        from footprint_cli.vector.database import DatabaseDestination

        return DatabaseDestination(output.with_layer(layer), usual_layer)
    if output == STANDARD_OUTPUT:
        return StreamDestination(layer or usual_layer)
    return Destination(output, layer, image, usual_layer=usual_layer)


def destination_for(
    output: AnyOutput | None, layer: str | None, image: tuple[str, Grid] | None = None, usual_layer: str = LAYER
) -> AnyDestination:
    if output:
        return destination_at(output, layer, image, usual_layer)
    require(not layer, "A layer's name needs an output file.")
    return MemoryDestination()


def work_folder_for(destination: AnyDestination | None) -> AbstractContextManager[Path | None]:
    """Lock and yield the folder in which a run keeps its finished work, or None if it cannot be resumed."""
    if destination and (place := destination.work_place()):
        return workspace(place, destination.name)
    return nullcontext()
