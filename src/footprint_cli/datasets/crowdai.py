"""The CrowdAI Mapping Challenge: small JPEGs, and one COCO file of a gigabyte for all their labels."""

import mmap
from collections import defaultdict
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path

import msgspec
import numpy as np
from affine import Affine

from footprint_cli.core.grid import Grid
from footprint_cli.core.tile import Tile
from footprint_cli.core.window import Window
from footprint_cli.datasets import coco
from footprint_cli.datasets.example import Entry, Example, identify
from footprint_cli.datasets.folder import Split, find
from footprint_cli.errors import FootprintError
from footprint_cli.raster.drawing import decode_picture
from footprint_cli.util.files import parsing
from footprint_cli.vector.read import polygon_parts


class _Label(msgspec.Struct, gc=False):
    image_id: int
    segmentation: msgspec.Raw
    """Left as a view of the file until its image is opened."""


class _Document(msgspec.Struct):
    images: list[coco.Picture]
    annotations: list[_Label]


def crowdai(root: Path, split: Split, resolution: float) -> list[Entry]:
    found = find(root, f"{split}/annotation.json") or find(root, f"{split}/annotation-small.json")
    if not found:
        return []
    with parsing(found[0]), found[0].open("rb") as file:
        document = msgspec.json.decode(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), type=_Document)
    labels = defaultdict(list)
    identity = identify(found[0])
    folder = found[0].with_name("images")
    for label in document.annotations:
        labels[label.image_id].append(label.segmentation)
    return [
        Entry(image.file_name, identity, partial(_example, folder, image, labels[int(image.id)]))
        for image in document.images
    ]


def _example(folder: Path, image: coco.Picture, labels: list[msgspec.Raw]) -> AbstractContextManager[Example]:
    path = folder / image.file_name
    shape = (image.height, image.width)

    def polygons() -> np.ndarray:
        with parsing(f"the labels of {path}"):
            rows = [{"image_id": image.id, "segmentation": msgspec.json.decode(label)} for label in labels]
            annotations = msgspec.convert(rows, list[coco.Annotation])
        if fault := next(filter(None, map(coco.fault_of, annotations)), None):
            raise FootprintError(f"The labels of {path} have {fault}.")
        shapes = [coco.geometry(annotation)[0] for annotation in annotations]
        return polygon_parts(np.array(shapes, dtype=object))[0]

    def read(window: Window) -> Tile:
        return Tile.all_valid(decode_picture(path, shape)).crop(window)

    return nullcontext(Example(Grid(Affine.identity(), shape, None), read, polygons, plain_file=path))
