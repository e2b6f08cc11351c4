"""A layer on standard output, as one GeoJSON FeatureCollection with a feature on each line.

Unlike a sequence of features, a collection that is cut short is an error to the program that reads it. And ogr2ogr
reads one of any length from a pipe.
"""

import json
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import shapely
from pyproj import CRS

from footprint_cli.core.footprints import Footprints
from footprint_cli.core.grid import is_wgs_84
from footprint_cli.core.inputs import STANDARD_OUTPUT
from footprint_cli.errors import FootprintError, require
from footprint_cli.vector.base_destination import AnyDestination, LayerRead, RunLayer
from footprint_cli.vector.ogr import Append
from footprint_cli.vector.styles import Style
from footprint_cli.vector.write import Destination

if TYPE_CHECKING:
    from footprint_cli.vector.batches import Layer


@dataclass(frozen=True)
class StreamDestination(AnyDestination):
    layer: str

    name = str(STANDARD_OUTPUT)
    skipped_name = "the collection's member 'skipped'"

    def check(
        self, overwrite: bool, source_crs: CRS | None, dst_crs: str | None, reads: Iterable[LayerRead] = ()
    ) -> CRS | None:
        crs = super().check(overwrite, source_crs, dst_crs or "EPSG:4326")
        assert crs
        require(is_wgs_84(crs) or crs.to_authority(), "GeoJSON can name only a CRS with a code. Change --dst-crs.")
        return crs

    @contextmanager
    def writer(self, layer: RunLayer) -> Iterator[Append]:
        """Yield a function that writes buildings at once."""
        head: dict[str, object] = {"type": "FeatureCollection", "name": self.layer}
        head["description"] = json.dumps(layer.made_with)
        if layer.crs and not is_wgs_84(layer.crs):
            urn = "urn:ogc:def:crs:{}::{}".format(*layer.crs.to_authority())
            head["crs"] = {"type": "name", "properties": {"name": urn}}
        separator = "\n"

        def append(buildings: Footprints) -> None:
            nonlocal separator
            if len(buildings):
                _send(separator + ",\n".join(_features(buildings)))
                separator = ",\n"

        _send(json.dumps(head).removesuffix("}") + ', "features": [')
        yield append
        skipped = layer.skipped_as_text()
        _send(f'\n], "skipped": {json.dumps(skipped)}}}\n' if skipped else "\n]}\n")

    def check_tables(
        self, layers: Sequence[str], overwrite: bool, reads: Iterable[LayerRead] = (), suffixes: tuple[str, ...] = ()
    ) -> None:
        """Nothing is replaced, so nothing is refused."""

    def write_tables(self, tables: Sequence["Layer"], overwrite: bool, styles: Mapping[str, Style] = {}) -> None:
        """Write the first layer, once it has been proved to fit a GeoJSON file."""
        from footprint_cli.vector.batches import Batches

        if not Batches.of(tables[0]).head.crs:
            raise FootprintError("The layer has no CRS, so it cannot be written as GeoJSON.")
        with tempfile.TemporaryDirectory() as folder:
            draft = Path(folder, "standard-output.geojson")
            Destination(draft).write_tables(tables[:1], overwrite)
            sys.stdout.flush()
            with draft.open("rb") as file:
                shutil.copyfileobj(file, sys.stdout.buffer)
            sys.stdout.flush()


def _features(buildings: Footprints) -> Iterator[str]:
    for geometry, row in zip(shapely.to_geojson(buildings.polygons), buildings.records(), strict=True):
        yield f'{{"type": "Feature", "properties": {json.dumps(row)}, "geometry": {geometry or "null"}}}'


def _send(text: str) -> None:
    print(text, end="", flush=True)
