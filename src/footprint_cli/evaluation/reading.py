"""Vector layers, mask rasters and COCO files as layers."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import shapely

from footprint_cli.datasets import coco
from footprint_cli.datasets.coco import Coco, Picture
from footprint_cli.errors import FootprintError
from footprint_cli.evaluation.layer import Layer, in_parts, unscored
from footprint_cli.footprints import Footprints
from footprint_cli.imagery.image import Image
from footprint_cli.imagery.masks import STAIRCASE, building_pixels, trace_windows, valid_area
from footprint_cli.imagery.raster import RASTER_SUFFIXES, Raster
from footprint_cli.settings import ImagerySettings
from footprint_cli.vector.read import count_faults, read_frame

SCORE_FIELDS = ("score", "confidence")


def read_layer(path: str | Path, layer: str | None = None) -> Layer:
    return _read_mask(path) if Path(path).suffix.lower() in RASTER_SUFFIXES else _read_vector(path, layer)


def _read_vector(path: str | Path, layer: str | None) -> Layer:
    frame = read_frame(path, layer, fields=SCORE_FIELDS)
    geometries, scores = frame.geometry.to_numpy(), frame.drop(columns=frame.geometry.name)
    repairs = count_faults(geometries)
    if len(frame) and not (shapely.get_dimensions(geometries) == 2).any():
        raise FootprintError(f"{path} has features, but none with a readable polygon.")
    try:
        score = scores.iloc[:, 0].astype(float).fillna(0).to_numpy() if scores.shape[1] else np.ones(len(frame))
    except ValueError as error:
        raise FootprintError(f"The field '{scores.columns[0]}' of {path} must hold numbers: {error}.") from error
    buildings = in_parts(Footprints(geometries, {"score": score}, frame.crs), geometries)
    return Layer(str(path), buildings, repairs)


def _read_mask(path: str | Path) -> Layer:
    with Raster(path) as raster:
        grid = raster.grid
        polygons = grid.to_map(trace_windows(grid.window, building_pixels(raster)))
        extent = grid.to_map(np.array([valid_area(raster)]))[0]
    pixel = grid.resolution if grid.crs else abs(grid.transform.determinant) ** 0.5
    return Layer(
        str(path),
        unscored(polygons, grid.crs),
        Counter(features=len(polygons)),
        merged=True,
        staircase=STAIRCASE * pixel,
        extent=extent,
    )


def coco_layer(file: Coco, images: list[Picture]) -> Layer:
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
        polygons[row], valid[row] = coco.geometry(entry)
        masks[row] = coco.run_lengths(entry, images[index].height, images[index].width)
        if masks[row]["size"] != [images[index].height, images[index].width]:
            raise FootprintError(f"A mask in {file.path} is not the size of its image {entry.image_id!r}.")
    columns = {
        "score": np.array([entry.score for entry in annotations], float),
        "tile": tile,
        "mask": masks,
        "crowd": np.array([entry.iscrowd for entry in annotations], bool),
    }
    traced = any(isinstance(entry.segmentation, coco.RunLengths) and not entry.iscrowd for entry in annotations)
    repairs = Counter(invalid=int((~valid).sum()), features=len(tile))
    return Layer(file.path, Footprints(polygons, columns), repairs, staircase=STAIRCASE * traced)


def coco_on_map(file: Coco, rasters: list[str], reading: ImagerySettings) -> Layer:
    """Place COCO pixels by the rasters: the only one, or the one whose name is the image's file name or id."""
    names = {str(image.id): Path(image.file_name).stem for image in file.images}
    names = {str(entry.image_id): str(entry.image_id) for entry in file.annotations} | names
    by_stem, grids = {Path(raster).stem: raster for raster in rasters}, []
    for name in names.values():
        if not (len(names) == len(rasters) == 1 or name in by_stem):
            raise FootprintError(f"{file.path} is in pixels. Give the raster of its image '{name}' with --image.")
        grids.append(Image(by_stem.get(name, rasters[0]), None, reading).grid)
    layer = coco_layer(file, [Picture(key, *grid.shape[::-1]) for key, grid in zip(names, grids, strict=True)])
    polygons, columns = layer.polygons.copy(), dict(layer.buildings.columns)
    tile, crs = columns.pop("tile"), grids[0].crs if grids else None
    for index, grid in enumerate(grids):
        rows = slice(*np.searchsorted(tile, [index, index + 1]))
        polygons[rows] = grid.to_map(polygons[rows], crs)
    staircase = layer.staircase * (grids[0].resolution if crs else 1)
    return replace(layer, buildings=in_parts(Footprints(polygons, columns, crs), polygons), staircase=staircase)


def read_by_image(path: str | Path, layer: str | None, names: list[str]) -> Layer:
    """A layer in pixel coordinates, as `footprint roofs` writes for plain images. It may name only these images."""
    frame, tiles = read_frame(path, layer, ("image", "score")), {name: tile for tile, name in enumerate(names)}
    if "image" not in frame:
        raise FootprintError(f"{path} has no `image` field, so it cannot be scored on a data set.")
    if unknown := set(frame["image"]) - set(tiles):
        raise FootprintError(f"{path} names images that the validation split lacks, such as {min(map(str, unknown))}.")
    geometries = frame.geometry.to_numpy()
    columns = {
        "score": frame["score"].fillna(1).to_numpy(float) if "score" in frame else np.ones(len(frame)),
        "tile": frame["image"].map(tiles).to_numpy(int),
    }
    return Layer(str(path), in_parts(Footprints(geometries, columns), geometries), count_faults(geometries))
