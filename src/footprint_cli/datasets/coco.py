"""COCO JSON: a data set's annotations, or a tool's list of results."""

import math
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import shapely
from pycocotools import mask as coco_mask

from footprint_cli.errors import FootprintError
from footprint_cli.raster.masks import trace
from footprint_cli.util.files import parsing

MAX_COORDINATE = 1_000_000
MAX_OUTLINE = 10_000_000
MAX_MASK_PIXELS = 16_384**2
MAX_IMAGE_PIXELS = 32_768**2
"""pycocotools checks no size, and crashes when a count overflows or memory runs out."""


class RunLengths(msgspec.Struct):
    size: tuple[int, int]
    counts: str | list[int]


class Annotation(msgspec.Struct):
    image_id: int | str
    segmentation: list[list[float]] | RunLengths
    category_id: int | None = None
    score: float = 1.0
    iscrowd: int | bool = 0


class Picture(msgspec.Struct):
    id: int | str
    width: int
    height: int
    file_name: str = ""


class CocoCategory(msgspec.Struct):
    id: int
    name: str | None = None


class _Document(msgspec.Struct):
    annotations: list[Annotation] | None = None
    images: list[Picture] = []
    categories: list[CocoCategory] = []


@dataclass(frozen=True)
class Coco:
    path: str
    annotations: list[Annotation]
    images: list[Picture]
    """Empty in a list of results."""
    category: int | None


def read_coco(path: str | Path, category: int | None = None) -> Coco | None:
    """Read a COCO file, or return None for other JSON, such as GeoJSON. Of several categories, buildings are kept."""
    if Path(path).suffix.lower() != ".json":
        return None
    with parsing(path):
        document = msgspec.json.decode(
            Path(path).read_text("utf-8-sig"), type=_Document | list[Annotation], strict=False
        )
    if isinstance(document, list):
        document = _Document(document)
    if document.annotations is None:
        return None
    used = {annotation.category_id for annotation in document.annotations}
    if len(used) > 1:
        named = [entry.id for entry in document.categories if str(entry.name).lower() in ("building", "buildings")]
        used &= set(named) or {category}
        if len(used) != 1:
            raise FootprintError(f"{path} has several categories. Name the one to use 'building', or remove the rest.")
    annotations = [annotation for annotation in document.annotations if annotation.category_id in used]
    for annotation in annotations:
        if fault := fault_of(annotation):
            raise FootprintError(f"{path} has {fault}, on the image {annotation.image_id!r}.")
    images = sorted(document.images, key=lambda image: (isinstance(image.id, str), image.id))
    return Coco(str(path), annotations, images, next(iter(used), None))


def fault_of(annotation: Annotation) -> str | None:
    """What would make pycocotools crash or hang, if anything."""
    if isinstance(shape := annotation.segmentation, RunLengths):
        height, width = shape.size
        if min(shape.size) < 1 or height * width > MAX_MASK_PIXELS:
            return f"a mask of {width:,}x{height:,} pixels, where the limit is {MAX_MASK_PIXELS:,} in all"
        runs = _decode_runs(shape.counts) if isinstance(shape.counts, str) else shape.counts
        return None if sum(runs) == height * width and min(runs) >= 0 else "a mask whose runs do not add up to its size"
    for ring in _rings(annotation):
        if not all(-MAX_COORDINATE <= value <= MAX_COORDINATE for value in ring):
            return f"a coordinate beyond the limit of {MAX_COORDINATE:,} pixels"
        if sum(abs(second - first) for first, second in zip(ring, ring[2:], strict=False)) > MAX_OUTLINE:
            return f"an outline longer than the limit of {MAX_OUTLINE:,} pixels"
    return None


def _decode_runs(counts: str) -> list[int]:
    """COCO's compressed runs: five bits a character, and from the fourth run on the change from two runs before."""
    runs: list[int] = []
    value = shift = 0
    for character in counts.encode():
        bits = character - 48
        if not 0 <= bits < 64 or shift > 30:
            return []
        value |= (bits & 31) << shift
        shift += 5
        if not bits & 32:
            signed = value - (1 << shift) if bits & 16 else value
            runs.append(signed + runs[-2] if len(runs) > 2 else signed)
            value = shift = 0
    return [] if shift else runs


def _rings(annotation: Annotation) -> list[list[float]]:
    rings = annotation.segmentation if isinstance(annotation.segmentation, list) else []
    return [ring[: len(ring) // 2 * 2] for ring in rings if len(ring) >= 6]


def run_lengths(annotation: Annotation, height: int, width: int) -> Any:
    """The annotation's pixels, exactly as COCO's own evaluation draws them."""
    shape = annotation.segmentation
    if isinstance(shape, RunLengths):
        encoded: Any = {"size": list(shape.size), "counts": shape.counts}
        return encoded if isinstance(shape.counts, str) else coco_mask.frPyObjects(encoded, *shape.size)
    if min(height, width) < 1 or height * width > MAX_IMAGE_PIXELS:
        raise FootprintError(
            f"The image {annotation.image_id!r} has {width:,}x{height:,} pixels. COCO files are compared on images of "
            f"1 to {MAX_IMAGE_PIXELS:,} pixels: give one side as a layer, with --image."
        )
    return coco_mask.merge(coco_mask.frPyObjects(_rings(annotation) or [[0.0] * 6], height, width))


def geometry(annotation: Annotation) -> tuple[shapely.Geometry, bool]:
    """An annotation's shape in pixel coordinates, and whether it was valid as given. One without area is empty."""
    if isinstance(annotation.segmentation, RunLengths):
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            parts = trace(coco_mask.decode(run_lengths(annotation, 0, 0)) > 0)
    else:
        parts = np.array([shapely.polygons(np.reshape(ring, (-1, 2))) for ring in _rings(annotation)], dtype=object)
    valid = bool(len(parts) and shapely.is_valid(parts).all())
    if valid and len(parts) == 1:
        return parts[0], True
    whole = shapely.union_all(shapely.make_valid(parts, method="structure", keep_collapsed=False))
    # A ring that reaches its holes by cuts of no width is COCO's only way to write them.
    keyhole = len(parts) == 1 and shapely.get_num_interior_rings(whole) > 0 and math.isclose(whole.area, parts[0].area)
    return (shapely.Polygon() if whole.is_empty else whole), bool(valid or keyhole)
