"""RoofOpt (Ren et al. 2021): images of one house each, with its roof's faces as lists of shared vertices."""

import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np
import shapely
from affine import Affine

from footprint_cli.core.grid import Grid
from footprint_cli.core.tile import Tile
from footprint_cli.datasets.benchmarks import note_unlabelled
from footprint_cli.datasets.example import Entry, Example, identify
from footprint_cli.datasets.folder import Split, find
from footprint_cli.errors import FootprintError
from footprint_cli.raster.drawing import decode_picture
from footprint_cli.util.files import parsing
from footprint_cli.vector.read import polygon_parts

VALIDATION_EVERY = 10

Coordinate = Annotated[float, msgspec.Meta(ge=-1e6, le=1e6)]


class _Roof(msgspec.Struct):
    vertices: list[tuple[Coordinate, Coordinate]]
    faces: list[list[Annotated[int, msgspec.Meta(ge=0)]]]


class _Listing(msgspec.Struct):
    faces: list[msgspec.Raw] = []


def roofopt(root: Path, split: Split, resolution: float) -> list[Entry]:
    """The labelled entries of a split. The original layout has no split, so about one name in ten validates."""
    listed = find(root, f"{split}.json")
    entries = _from_json(listed[0], split) if listed else _from_original(root, split)
    note_unlabelled([name for name, entry in entries.items() if not entry], split)
    return list(filter(None, entries.values()))


def _from_json(file: Path, split: Split) -> dict[str, Entry | None]:
    with parsing(file):
        text = file.read_text("utf-8-sig")
        roofs = msgspec.json.decode(text, type=dict[str, msgspec.Raw])
        listings = msgspec.json.decode(text, type=dict[str, _Listing | None])
    entries: dict[str, Entry | None] = dict.fromkeys(roofs)
    for name, listing in listings.items():
        if listing and listing.faces:
            read = partial(msgspec.json.decode, roofs[name], type=_Roof, strict=False)
            entries[name] = _entry(file.parent / split / name, [file], read)
    return entries


def _from_original(root: Path, split: Split) -> dict[str, Entry | None]:
    entries = {}
    for image in find(root, "dt_roof_image/[!.]*.jpg"):
        if (zlib.crc32(image.stem.encode()) % VALIDATION_EVERY == 0) == (split == "val"):
            labels = [image.parent.with_name("dt_roof_label") / f"{image.stem}.{kind}" for kind in ("verts", "faces")]
            is_labelled = all(file.is_file() and file.read_bytes().strip() for file in labels)
            entries[str(image)] = _entry(image, labels, partial(_read_original, *labels)) if is_labelled else None
    return entries


def _read_original(vertices: Path, faces: Path) -> _Roof:
    rows = {
        name: [row for line in file.read_text("utf-8-sig").splitlines() if (row := re.findall(r'[^,;"\s]+', line))]
        for name, file in (("vertices", vertices), ("faces", faces))
    }
    return msgspec.convert(rows, _Roof, strict=False)


def _entry(image: Path, labels: list[Path], read: Callable[[], _Roof]) -> Entry:
    source = " and ".join(map(str, labels))

    def faces() -> np.ndarray:
        try:
            roof = read()
            rings = {frozenset(face): [roof.vertices[index] for index in face] for face in roof.faces}
            polygons = [shapely.Polygon(ring) for corners, ring in rings.items() if len(corners) > 2]
        except (ValueError, IndexError, msgspec.DecodeError) as error:
            cause = "a face names a vertex that is not listed" if isinstance(error, IndexError) else error
            raise FootprintError(f"Cannot read the roof of {image.name} in {source}: {cause}.") from error
        if not len(parts := polygon_parts(np.array(polygons, dtype=object))[0]):
            raise FootprintError(f"The roof of {image.name} in {source} has no faces.")
        return parts

    @contextmanager
    def opened() -> Iterator[Example]:
        tile = Tile.all_valid(decode_picture(image))
        yield Example(Grid(Affine.identity(), tile.valid.shape, None), tile.crop, faces)

    return Entry(image.name, identify(image, *labels), opened)
