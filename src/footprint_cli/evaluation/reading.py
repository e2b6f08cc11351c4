"""Vector layers, mask rasters and COCO files as layers."""

from collections import Counter
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import shapely

from footprint_cli.core.footprints import Footprints
from footprint_cli.core.settings import ImagerySettings
from footprint_cli.datasets import coco
from footprint_cli.datasets.coco import Coco, Picture
from footprint_cli.errors import FootprintError
from footprint_cli.evaluation.layer import ScoredLayer, in_parts, unscored
from footprint_cli.raster.file import RASTER_SUFFIXES, Raster
from footprint_cli.raster.masks import STAIRCASE, building_pixels, trace_windows, valid_area
from footprint_cli.raster.mosaic import Mosaic
from footprint_cli.vector.read import LayerSource, count_faults, read_table

if TYPE_CHECKING:
    from footprint_cli.vector.table import Table

SCORE_FIELDS = ("score", "confidence")


def read_layer(path: LayerSource, layer: str | None = None, scored: bool = True) -> ScoredLayer:
    """The buildings of a vector layer or a mask, with their scores.

    A reference is not `scored`, because its field called `score` may mean anything.
    """
    if Path(path).suffix.lower() in RASTER_SUFFIXES:
        return _read_mask(str(path))
    table = read_table(path, layer, SCORE_FIELDS if scored else ())
    geometries = table.geometries
    repairs = count_faults(geometries)
    if len(table) and not (shapely.get_dimensions(geometries) == 2).any():
        raise FootprintError(f"{path} has features, but none with a readable polygon.")
    name = next((name for name in SCORE_FIELDS if table.find(name) is not None), "score")
    columns = {"score": _scores(path, table, name, if_null=0)}
    if table.find("confidence") is not None:
        # Beside a `score`, another program's `confidence` may hold words.
        with suppress(FootprintError):
            columns["confidence"] = _scores(path, table, "confidence", if_null=np.nan)
    buildings = Footprints(geometries, columns, table.crs)
    return ScoredLayer(str(path), in_parts(buildings, geometries), repairs)


def _scores(path: LayerSource, table: "Table", name: str, if_null: float) -> np.ndarray:
    """The numbers in the field of this name, or ones if there is no such field."""
    if (values := table.find(name)) is None:
        return np.ones(len(table))
    try:
        scores = np.array(values.to_pylist(), float)
    except (ValueError, TypeError) as error:
        raise FootprintError(f"The field '{name}' of {path} must hold numbers: {error}.") from error
    return np.where(np.isnan(scores), if_null, scores)


def _read_mask(path: str) -> ScoredLayer:
    with Raster(path) as raster:
        grid = raster.grid
        polygons = grid.to_map(trace_windows(grid.window, building_pixels(raster)))
        extent = grid.to_map(np.array([valid_area(raster)]))[0]
    pixel = grid.resolution if grid.crs else abs(grid.transform.determinant) ** 0.5
    buildings = unscored(polygons, grid.crs)
    repairs = Counter(features=len(polygons))
    return ScoredLayer(path, buildings, repairs, merged=True, staircase=STAIRCASE * pixel, extent=extent)


def coco_layer(file: Coco, images: list[Picture], with_masks: bool = True) -> ScoredLayer:
    """Each building in the pixels of its `tile`, which is an index into `images`."""
    index_of = {str(image.id): index for index, image in enumerate(images)}
    if unknown := [entry.image_id for entry in file.annotations if str(entry.image_id) not in index_of]:
        raise FootprintError(
            f"{file.path} has buildings on the image {unknown[0]!r}, which the reference does not list."
        )
    annotations = sorted(file.annotations, key=lambda entry: index_of[str(entry.image_id)])
    tile = np.array([index_of[str(entry.image_id)] for entry in annotations], int)
    polygons, masks, valid = np.empty(len(tile), object), np.empty(len(tile), object), np.ones(len(tile), bool)
    for row, (entry, index) in enumerate(zip(annotations, tile, strict=True)):
        shape, image = entry.segmentation, images[index]
        if isinstance(shape, coco.RunLengths) and shape.size != (image.height, image.width):
            raise FootprintError(f"A mask in {file.path} is not the size of its image {entry.image_id!r}.")
        polygons[row], valid[row] = coco.geometry(entry)
        if with_masks:
            masks[row] = coco.run_lengths(entry, image.height, image.width)
    columns = {
        "score": np.array([entry.score for entry in annotations], float),
        "tile": tile,
        "mask": masks,
        "crowd": np.array([entry.iscrowd for entry in annotations], bool),
    }
    traced = any(isinstance(entry.segmentation, coco.RunLengths) and not entry.iscrowd for entry in annotations)
    repairs = Counter(invalid=int((~valid).sum()), features=len(tile))
    return ScoredLayer(file.path, Footprints(polygons, columns), repairs, staircase=STAIRCASE * traced)


def coco_on_map(file: Coco, rasters: list[str], reading: ImagerySettings) -> ScoredLayer:
    """Place COCO pixels by the rasters: the only one, or the one whose name is the image's file name or id."""
    names = {str(image.id): Path(image.file_name).stem for image in file.images}
    names = {str(entry.image_id): str(entry.image_id) for entry in file.annotations} | names
    by_stem = {Path(raster).stem: raster for raster in rasters}
    grids = []
    for name in names.values():
        if not (len(names) == len(rasters) == 1 or name in by_stem):
            raise FootprintError(f"{file.path} is in pixels. Give the raster of its image '{name}' with --image.")
        grids.append(Mosaic(by_stem.get(name, rasters[0]), None, reading).grid)
    pictures = [Picture(key, *grid.shape[::-1]) for key, grid in zip(names, grids, strict=True)]
    layer = coco_layer(file, pictures, with_masks=False)
    polygons, columns = layer.polygons.copy(), dict(layer.buildings.columns)
    tile = columns.pop("tile")
    crs = grids[0].crs if grids else None
    for index, grid in enumerate(grids):
        rows = slice(*np.searchsorted(tile, [index, index + 1]))
        polygons[rows] = grid.to_map(polygons[rows], crs)
    staircase = layer.staircase * (grids[0].resolution if crs else 1)
    return replace(layer, buildings=in_parts(Footprints(polygons, columns, crs), polygons), staircase=staircase)


def read_by_image(path: LayerSource, layer: str | None, names: list[str]) -> ScoredLayer:
    """A layer in pixel coordinates, as `footprint roofs` writes for plain images. It may name only these images."""
    table = read_table(path, layer, ("image", "score"))
    tiles = {name: tile for tile, name in enumerate(names)}
    if (field := table.find("image")) is None:
        raise FootprintError(f"{path} has no `image` field, so it cannot be scored on a data set.")
    images, geometries = field.to_pylist(), table.geometries
    if unknown := set(images) - set(tiles):
        raise FootprintError(f"{path} names images that the validation split lacks, such as {min(map(str, unknown))}.")
    columns = {
        "score": _scores(path, table, "score", if_null=1),
        "tile": np.array([tiles[image] for image in images], int),
    }
    return ScoredLayer(str(path), in_parts(Footprints(geometries, columns), geometries), count_faults(geometries))
