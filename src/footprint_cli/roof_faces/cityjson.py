"""CityJSON 2.0 and its streamed form, CityJSONSeq, written a building at a time."""

import logging
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import IO, Any

import msgspec
import numpy as np
from pyproj import CRS

from footprint_cli.core.footprints import Footprints
from footprint_cli.core.grid import parse_crs
from footprint_cli.elevation.heights import Heights
from footprint_cli.errors import WriteError, require
from footprint_cli.roof_faces.metric_crs import is_metric, metric_crs
from footprint_cli.roof_faces.partition import MILLIMETRE
from footprint_cli.roof_faces.reconstruction import Block, Reconstruction, Solid, reconstruct_building
from footprint_cli.roof_faces.shell import Vertex
from footprint_cli.util.files import check_output
from footprint_cli.vector.base_destination import LayerRead
from footprint_cli.vector.ogr import Append
from footprint_cli.vector.write import Destination, check_spares_layers

log = logging.getLogger(__name__)

MODEL_COLUMN = "\0reconstruction"
"""No field of a user's can have this name."""
_encode = msgspec.json.Encoder(enc_hook=str, decimal_format="number").encode


def _geometry(solid: Solid, number_of: Callable[[Vertex], int], translate: np.ndarray) -> dict[str, Any]:
    east, north = np.rint((solid.origin - translate) / MILLIMETRE).astype(int).tolist()
    shell = [
        [[number_of((x + east, y + north, z)) for x, y, z in ring] for ring in surface.rings] for surface in solid.shell
    ]
    faces = solid.faces.records() if solid.lod == "2.2" else [{}]
    shared = {"WallSurface": 0, "GroundSurface": 1}
    meanings = [{"type": kind} for kind in shared] + [{"type": "RoofSurface"} | face for face in faces]
    values = [shared.get(surface.kind, len(shared) + number) for number, surface in enumerate(solid.shell)]
    semantics = {"surfaces": meanings, "values": [values]}
    return {"type": "Solid", "lod": solid.lod, "boundaries": [shell], "semantics": semantics}


def _city_objects(
    name: str, record: dict[str, Any], first_vertex: int, translate: np.ndarray
) -> tuple[dict[str, Any], list[Vertex]]:
    """A building, with a child for each part if it has several, and its vertices."""
    model: Reconstruction = record.pop(MODEL_COLUMN)
    numbers: dict[Vertex, int] = {}

    def number_of(vertex: Vertex) -> int:
        return numbers.setdefault(vertex, first_vertex + len(numbers))

    solids = [_geometry(solid, number_of, translate) for solid in model.solids]
    building = {"type": "Building", "attributes": record | {"rmse_m": model.rmse, "fallback": model.fallback}}
    if len(solids) < 2:
        return {name: building | {"geometry": solids}}, list(numbers)
    parts = {
        f"{name}-{number}": {"type": "BuildingPart", "parents": [name], "geometry": [solid]}
        for number, solid in enumerate(solids, 1)
    }
    return {name: building | {"children": list(parts)}, **parts}, list(numbers)


Add = Callable[[str, dict[str, Any]], None]
"""Writes a building with this name and this record."""


@contextmanager
def _sequence(file: IO[bytes], header: dict[str, Any], translate: np.ndarray) -> Iterator[Add]:
    def add(name: str, record: dict[str, Any]) -> None:
        objects, vertices = _city_objects(name, record, 0, translate)
        file.write(_encode({"type": "CityJSONFeature", "id": name, "CityObjects": objects, "vertices": vertices}))
        file.write(b"\n")

    file.write(_encode(header | {"CityObjects": {}, "vertices": []}) + b"\n")
    yield add


@contextmanager
def _document(file: IO[bytes], header: dict[str, Any], translate: np.ndarray) -> Iterator[Add]:
    """The vertices come last in the document, so they wait in a temporary file."""
    vertex_count = 0
    separator = b""

    def add(name: str, record: dict[str, Any]) -> None:
        nonlocal vertex_count, separator
        objects, vertices = _city_objects(name, record, vertex_count, translate)
        file.writelines([separator, _encode(objects)[1:-1]])
        separator = b",\n"
        if vertices:
            waiting.writelines([separator if vertex_count else b"", _encode(vertices)[1:-1]])
            vertex_count += len(vertices)

    with tempfile.TemporaryFile(dir=Path(file.name).parent) as waiting:
        file.write(_encode(header)[:-1] + b',"CityObjects":{\n')
        yield add
        file.write(b'\n},"vertices":[\n')
        waiting.seek(0)
        shutil.copyfileobj(waiting, file)
        file.write(b"\n]}\n")


@dataclass(frozen=True)
class CityDestination(Destination):
    """Takes buildings with a `Reconstruction` in MODEL_COLUMN, or else makes blocks from their height fields."""

    heights: Heights = field(kw_only=True)
    crs: CRS = field(kw_only=True)

    @classmethod
    def of(cls, path: Path, heights: Heights | None, layer: str | None, dst_crs: str | None) -> "CityDestination":
        require(heights, "CityJSON needs heights. Give a surface model or LiDAR points with --height.")
        require(not layer, "A CityJSON file has no layer name.")
        assert heights
        heights.surface.keep_points()
        if crs := parse_crs(dst_crs):
            require(is_metric(crs, heights), "CityJSON needs a --dst-crs in ground metres, with one EPSG code.")
        else:
            crs = metric_crs(heights)
            if heights.place and crs != heights.place.crs:
                log.info("CityJSON needs an EPSG code and ground metres, so %s is in %s.", path, crs.name)
        return cls(path, heights=heights, crs=crs)

    def check(
        self, overwrite: bool, source_crs: CRS | None, dst_crs: str | None, reads: Iterable[LayerRead] = ()
    ) -> CRS:
        check_spares_layers(self.path, [], reads)
        check_output(self.path, overwrite)
        return self.crs

    def _with_blocks(self, buildings: Footprints) -> Footprints:
        blocks = map(Block, *(buildings.columns[name] for name in ("ground_m", "height_m", "roof_cover")))
        models = [
            reconstruct_building(self.heights, outline, self.crs, block, hints=None)
            for outline, block in zip(buildings.polygons, blocks, strict=True)
        ]
        return Footprints(buildings.polygons, buildings.columns | {MODEL_COLUMN: np.array(models, object)})

    @contextmanager
    def _appender(
        self, draft: Path, crs: CRS | None, types: dict[str, str], made_with: dict[str, object]
    ) -> Iterator[Append]:
        translate = np.floor(self.heights.files[0].grid.outline(self.crs).bounds[:2])
        header = {
            "type": "CityJSON",
            "version": "2.0",
            "transform": {"scale": [MILLIMETRE] * 3, "translate": [*translate.tolist(), 0.0]},
        }
        if code := self.crs.to_epsg():
            header["metadata"] = {"referenceSystem": f"https://www.opengis.net/def/crs/EPSG/0/{code}"}
        form = _sequence if self.path.suffix.lower() == ".jsonl" else _document
        numbers = count(1)

        def append(buildings: Footprints) -> None:
            for record in (buildings if MODEL_COLUMN in buildings.columns else self._with_blocks(buildings)).records():
                add(f"building-{next(numbers)}", record)

        try:
            with draft.open("wb") as file, form(file, header, translate) as add:
                yield append
        except OSError as error:
            raise WriteError(f"Cannot write {self.path}: {error.strerror}.") from error
