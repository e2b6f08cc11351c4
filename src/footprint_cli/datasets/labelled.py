"""An image file with its labels: a mask raster or a vector layer."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import shapely
from affine import Affine

from footprint_cli.core.grid import Grid
from footprint_cli.core.settings import AS_SAVED, ImagerySettings
from footprint_cli.core.window import Window
from footprint_cli.datasets.example import Entry, Example, identify, labels_on
from footprint_cli.errors import FootprintError
from footprint_cli.raster.file import RASTER_SUFFIXES, Raster
from footprint_cli.raster.masks import STAIRCASE, building_pixels, trace_windows
from footprint_cli.raster.mosaic import Mosaic
from footprint_cli.vector.read import polygon_parts, read_polygons, require_crs

VECTOR_SUFFIXES = (".gpkg", ".geojson", ".json", ".shp", ".fgb")
OVERHANG = 4


def labelled_image(
    image: Path,
    labels: Path,
    resolution: float,
    reading: ImagerySettings = AS_SAVED,
    merged: bool = False,
    as_pixels: bool = False,
) -> Entry:
    """The entry of an image with a mask or a layer as its labels, at `resolution` metres a pixel."""
    identity = f"{identify(image, labels)} {resolution} {reading} {merged} {as_pixels}"
    if labels.suffix.lower() in RASTER_SUFFIXES:
        return Entry(image.name, identity, partial(_with_mask, image, labels, resolution, reading, as_pixels), image)
    return Entry(image.name, identity, partial(_with_polygons, image, labels, resolution, reading, merged), image)


@contextmanager
def _with_polygons(
    path: Path, labels: Path, resolution: float, reading: ImagerySettings, merged: bool
) -> Iterator[Example]:
    def on_image() -> np.ndarray:
        polygons, crs = read_polygons(labels)
        if len(polygons) and image.crs:
            require_crs(labels, crs)
        inside = labels_on(image.grid, polygons, crs)
        if len(polygons) and not len(inside):
            raise FootprintError(f"No building of {labels} lies on {path}. Check the CRS of both.")
        return polygon_parts(inside)[0]

    with Mosaic(path, resolution, reading) as image:
        yield Example(image.grid, image.read, on_image, merged)


@contextmanager
def _with_mask(
    path: Path, labels: Path, resolution: float, reading: ImagerySettings, as_pixels: bool
) -> Iterator[Example]:
    """Open an image and its mask. Without a CRS or `reading.res`, it is taken to have the model's resolution."""
    with Mosaic(path, None, reading) as image, Raster(labels) as mask:
        whole = image.grid.window
        if mask.grid.shape != image.grid.shape:
            raise FootprintError(f"The mask {labels} is not the size of {path}.")
        if fitted := bool(reading.res or (image.crs and not as_pixels)):
            image.fit_to(resolution)
            grid, read = image.grid, image.read
        else:
            tile = image.read(whole)
            grid = Grid(Affine.identity(), whole.shape, None)
            read = tile.crop

        def on_grid(polygons: np.ndarray) -> np.ndarray:
            return grid.to_pixels(image.source_grid.to_map(polygons, grid.crs)) if fitted else polygons

        def overhanging(buildings: Callable[[Window], np.ndarray], window: Window) -> np.ndarray:
            """Cut buildings run on past the imagery's edge, so that no wall is taught along it."""
            outer = window.grown(OVERHANG)
            inside = outer & whole
            pixels, imaged = np.zeros((2, *outer.shape), np.uint8)
            imaged[inside.within(outer)] = True if fitted else tile.valid[inside.within(whole)]
            pixels[inside.within(outer)] = buildings(inside) & imaged[inside.within(outer)]
            grown = cv2.dilate(pixels, np.ones((2 * OVERHANG + 1,) * 2, np.uint8))
            return np.where(imaged, pixels, grown)[window.within(outer)]

        def straightened() -> np.ndarray:
            traced = trace_windows(whole.grown(OVERHANG), partial(overhanging, building_pixels(mask)))
            return on_grid(polygon_parts(shapely.simplify(traced, STAIRCASE))[0])

        yield Example(grid, read, lambda: on_grid(trace_windows(whole, building_pixels(mask))), True, straightened)
