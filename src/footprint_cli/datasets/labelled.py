"""An image file with its labels: a mask raster or a vector layer."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import rasterio.features
import shapely

from footprint_cli.datasets.example import Entry, Example, identify
from footprint_cli.errors import FootprintError
from footprint_cli.imagery.image import Image
from footprint_cli.imagery.raster import Raster, grid_of, open_dataset
from footprint_cli.tile import Tile
from footprint_cli.vector.read import polygon_parts, read_polygons

RASTER_SUFFIXES = (".tif", ".tiff", ".png", ".jpg", ".jpeg", ".jp2", ".vrt")
VECTOR_SUFFIXES = (".gpkg", ".geojson", ".json", ".shp", ".fgb")
STAIRCASE = 1.3
"""Simplifying by this many pixels leaves a traced wall with its true direction."""
OVERHANG = 4
BLACK = 6
"""JPEG noise lifts black padding to about this value."""


def labelled_image(image: Path, labels: Path, resolution: float, merged: bool = False) -> Entry:
    for file in (image, labels):
        if not file.exists():
            raise FootprintError(f"{file} does not exist.")
    opener = _with_mask if labels.suffix.lower() in RASTER_SUFFIXES else partial(_with_polygons, merged=merged)
    return Entry(f"{identify(image, labels)} {resolution} {merged}", partial(opener, image, labels, resolution))


@contextmanager
def _with_polygons(path: Path, labels: Path, resolution: float, merged: bool) -> Iterator[Example]:
    with Image(path, resolution) as image:
        polygons, crs = read_polygons(labels)
        if crs is None:
            raise FootprintError(f"{labels} has no CRS. Assign one with ogr2ogr -a_srs.")
        inside = shapely.intersects(
            in_pixels := image.grid.to_pixels(polygons, crs), shapely.box(0, 0, *image.grid.shape[::-1])
        )
        if len(polygons) and not inside.any():
            raise FootprintError(f"No building of {labels} lies on {path}. Check the CRS of both.")
        yield Example(image.grid.window, image.read, in_pixels[inside], merged)


@contextmanager
def _with_mask(path: Path, labels: Path, resolution: float) -> Iterator[Example]:
    with open_dataset(str(path)) as dataset:
        georeferenced = grid_of(dataset).crs is not None
    with Image(path, resolution if georeferenced else None) as image, Raster(labels) as raster:
        if raster.grid.shape != image.source_grid.shape:
            raise FootprintError(f"The mask {labels} is not the size of {path}.")
        values = raster.read_bands((1,), raster.grid.window)[0][0]
        mask = values > values.max() / 2
        if georeferenced:
            on_map = image.source_grid.to_map(_trace(mask, np.ones_like(mask)), image.grid.crs)
            yield Example(image.grid.window, image.read, image.grid.to_pixels(on_map), merged=True)
            return
        whole = image.grid.window
        tile = image.read(whole)
        valid = tile.valid & ~_padding(tile.pixels)
        pixels = tile.pixels * valid[..., None]
        yield Example(
            whole,
            lambda part: Tile(pixels[part.within(whole)], valid[part.within(whole)]),
            _trace(mask, valid),
            merged=True,
        )


def _padding(pixels: np.ndarray) -> np.ndarray:
    """Solid black that reaches the border: how plain image files fill a tile that the imagery does not."""
    black = cv2.morphologyEx(
        cv2.inRange(pixels, np.zeros(3, np.uint8), np.full(3, BLACK, np.uint8)),
        cv2.MORPH_OPEN,
        np.ones((7, 7), np.uint8),
    )
    regions = cv2.connectedComponents(np.pad(black, 1, constant_values=255))[1]
    return regions[1:-1, 1:-1] == regions[0, 0]


def _trace(mask: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """A mask's polygons. Cut buildings run on past the imagery's edge, so that no wall is taught along it."""
    mask, valid = np.pad(mask & valid, OVERHANG).astype(np.uint8), np.pad(valid, OVERHANG)
    overhanging = np.where(valid, mask, cv2.dilate(mask, np.ones((2 * OVERHANG + 1,) * 2, np.uint8)))
    traced = [shapely.geometry.shape(shape) for shape, _ in rasterio.features.shapes(overhanging, overhanging > 0)]
    polygons = shapely.simplify(np.array(traced, dtype=object), STAIRCASE)
    return polygon_parts(shapely.transform(polygons, lambda points: points - OVERHANG))
