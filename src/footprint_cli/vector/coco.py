"""Buildings as a COCO annotation file, in the pixels of their image."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import numpy as np
import shapely

from footprint_cli.core.footprints import Footprints
from footprint_cli.core.grid import Grid


def _one_ring(polygon: shapely.Polygon) -> list[float]:
    """A polygon as one flat ring. COCO has no holes, so each is reached from the outer ring by a cut of no width."""
    ring = shapely.get_coordinates(polygon.exterior)[:-1]
    for hole in map(shapely.get_coordinates, polygon.interiors):
        outer, inner = np.unravel_index(
            np.linalg.norm(ring[:, None] - hole[:-1], axis=2).argmin(), (len(ring), len(hole) - 1)
        )
        ring = np.concatenate([ring[: outer + 1], hole[inner:-1], hole[: inner + 1], ring[outer:]])
    return ring.round(3).ravel().tolist()


@contextmanager
def coco_writer(
    path: Path, name: str, grid: Grid, made_with: dict[str, object]
) -> Iterator[Callable[[Footprints], None]]:
    image = {"id": 1, "file_name": name, "width": grid.shape[1], "height": grid.shape[0]}
    head = {"info": {"footprint": made_with}, "images": [image], "categories": [{"id": 1, "name": "building"}]}
    ids = count(1)

    def append(buildings: Footprints) -> None:
        rows = buildings.records()
        for polygon, row, number in zip(grid.to_pixels(buildings.polygons, buildings.crs), rows, ids, strict=False):
            left, top, right, bottom = polygon.bounds
            box = np.round([left, top, right - left, bottom - top], 3).tolist()
            entry = {
                "id": number,
                "image_id": 1,
                "category_id": 1,
                "iscrowd": 0,
                "area": round(polygon.area, 2),
                "bbox": box,
            }
            entry |= {"segmentation": [_one_ring(polygon)]} | row
            file.write(("," if number > 1 else "") + "\n" + json.dumps(entry))

    with path.open("w", encoding="utf-8") as file:
        file.write(json.dumps(head).removesuffix("}") + ', "annotations": [')
        yield append
        file.write("\n]}\n")
