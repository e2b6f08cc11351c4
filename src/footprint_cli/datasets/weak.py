"""Imagery without outlines: known to hold no buildings, with a box around each, or with no labels at all."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import msgspec
import numpy as np
import shapely

from footprint_cli.core.settings import ImagerySettings
from footprint_cli.datasets.example import Entry, Example, Supervision, identify
from footprint_cli.datasets.labelled import labelled_image
from footprint_cli.datasets.source_settings import BoxSource, EmptySource, WeakSource
from footprint_cli.errors import FootprintError
from footprint_cli.raster.listing import raster_paths
from footprint_cli.raster.mosaic import Mosaic
from footprint_cli.util.files import parsing

Box = tuple[float, float, float, float]
NO_BOXES = np.empty((0, 4))


class _CocoImage(msgspec.Struct):
    id: int | str
    file_name: str


class _CocoAnnotation(msgspec.Struct):
    image_id: int | str
    bbox: Box


class _Coco(msgspec.Struct):
    images: list[_CocoImage]
    annotations: list[_CocoAnnotation]


def weak_entries(source: WeakSource, root: Path, resolution: float) -> list[Entry]:
    """One entry for each image of the source, whose relative paths start at `root`."""
    named = root / source.image
    matches = [] if named.exists() else list(named.parent.glob(named.name))
    images = [Path(path) for path in raster_paths(matches or named)]
    if not isinstance(source, BoxSource):
        supervision: Supervision = "exact" if isinstance(source, EmptySource) else "none"
        return [_entry(image, NO_BOXES, supervision, resolution, source.reading) for image in images]
    labels = root / source.boxes
    if labels.suffix.lower() != ".json":
        if len(images) > 1:
            raise FootprintError(f"A layer of boxes goes with one image. Join {root / source.image} with gdalbuildvrt.")
        entry = labelled_image(images[0], labels, resolution, source.reading)
        return [entry.changed("boxes", partial(replace, supervision="boxes"))]
    boxes = _read_boxes(labels)
    name, count = Counter(image.name for image in images).most_common(1)[0]
    if count > 1:
        raise FootprintError(f"{count} images are named {name}, so {labels} cannot say which one it means.")
    if missing := [image for image in images if image.name not in boxes]:
        raise FootprintError(
            f"{labels} does not list {missing[0].name} ({len(missing)} such images). "
            "List an image without buildings with no boxes."
        )
    return [_entry(image, boxes[image.name], "boxes", resolution, source.reading) for image in images]


def _read_boxes(path: Path) -> dict[str, np.ndarray]:
    """The left, top, right and bottom of each box, by the file name of its image."""
    with parsing(f"the boxes in {path}"):
        content = msgspec.json.decode(path.read_text("utf-8-sig"), type=dict)
        if "annotations" in content:
            listed = _coco_boxes(msgspec.convert(content, _Coco))
        else:
            listed = msgspec.convert(content, dict[str, list[Box]])
    boxes = {Path(name).name: np.reshape(corners, (-1, 4)) for name, corners in listed.items()}
    for name, corners in boxes.items():
        if (corners[:, 2:] < corners[:, :2]).any():
            raise FootprintError(f"A box of {name} in {path} is not [left, top, right, bottom].")
    return boxes


def _coco_boxes(coco: _Coco) -> dict[str, list[Box]]:
    by_id: dict[int | str, list[Box]] = {image.id: [] for image in coco.images}
    for annotation in coco.annotations:
        left, top, width, height = annotation.bbox
        by_id[annotation.image_id].append((left, top, left + width, top + height))
    return {image.file_name: by_id[image.id] for image in coco.images}


def _entry(
    image: Path, boxes: np.ndarray, supervision: Supervision, resolution: float, reading: ImagerySettings
) -> Entry:
    identity = f"{identify(image)} {resolution} {reading} {supervision} {boxes.tolist()}"
    return Entry(image.name, identity, partial(_open, image, boxes, supervision, resolution, reading), image)


@contextmanager
def _open(
    path: Path, boxes: np.ndarray, supervision: Supervision, resolution: float, reading: ImagerySettings
) -> Iterator[Example]:
    """Open an image with its boxes. Without a CRS or a stated resolution, it is taken to have the model's."""
    polygons = shapely.box(*boxes.T)
    polygons = polygons[shapely.area(polygons) > 0]
    with Mosaic(path, None, reading) as image:
        if reading.res or image.crs:
            image.fit_to(resolution)
            polygons = image.grid.to_pixels(image.source_grid.to_map(polygons, image.grid.crs))
        yield Example(image.grid, image.read, lambda: polygons, supervision=supervision)
