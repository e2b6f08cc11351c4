"""`footprint preview`."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely

from footprint_cli.core.grid import Grid
from footprint_cli.core.settings import MAX_PREVIEW_SIZE, PREVIEW_SIZE, Bounds, ImagerySettings
from footprint_cli.core.window import Window
from footprint_cli.errors import FootprintError, require
from footprint_cli.raster.drawing import draw_outlines, encode
from footprint_cli.raster.file import bounded_gdal_cache
from footprint_cli.raster.mosaic import Mosaic
from footprint_cli.util.files import check_not_input, check_output, staged
from footprint_cli.vector.read import read_polygons

PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg")
MAX_ZOOM = 8


@dataclass(frozen=True)
class PreviewSummary:
    output: str
    buildings: int
    width: int
    height: int


def preview(
    image: str | Path,
    buildings: str | Path,
    output: str | Path,
    *,
    src_crs: str | None = None,
    bands: tuple[int, ...] | None = None,
    bounds: Bounds | None = None,
    window: tuple[int, int, int, int] | None = None,
    size: int = PREVIEW_SIZE,
    layer: str | None = None,
    overwrite: bool = False,
) -> PreviewSummary:
    """Draw a layer's outlines over an image.

    `bounds` are west, south, east and north in the image's CRS. `window` is column, row, width and height in its
    pixels. `size` is the picture's longer side.
    """
    output = Path(output)
    require(output.suffix.lower() in PICTURE_SUFFIXES, f"End the name of {output} in .png or .jpg.")
    require(0 < size <= MAX_PREVIEW_SIZE, f"The size must be from 1 to {MAX_PREVIEW_SIZE} pixels.")
    require(not (bounds and window), "Give --bounds or --window, not both.")
    check_output(output, overwrite, [image, buildings])
    with bounded_gdal_cache(), Mosaic(image, None, ImagerySettings(src_crs, None, bands)) as imagery:
        check_not_input(output, (sheet.path for sheet in imagery.sheets))
        wanted = _wanted_window(imagery.grid, bounds, window)
        imagery.grid = view = imagery.grid.cropped(wanted).scaled(min(size / max(wanted.shape), MAX_ZOOM))
        polygons, crs = read_polygons(buildings, layer, within=view)
        picture = imagery.read(view.window).pixels
    draw_outlines(picture, view.to_pixels(polygons, crs))
    with staged(output) as draft:
        draft.write_bytes(encode(picture, output.suffix))
    return PreviewSummary(str(output), len(polygons), *view.shape[::-1])


def _wanted_window(grid: Grid, bounds: Bounds | None, window: tuple[int, int, int, int] | None) -> Window:
    wanted = grid.window
    if bounds:
        require(all(map(math.isfinite, bounds)), "The bounds must be finite numbers.")
        left, top, right, bottom = shapely.total_bounds(grid.to_pixels(np.array([shapely.box(*bounds)]))).round(6)
        wanted = Window(math.floor(top), math.floor(left), math.ceil(bottom), math.ceil(right))
    elif window:
        left, top, width, height = window
        wanted = Window(top, left, top + height, left + width)
    if not (wanted & grid.window).area:
        extent = " ".join(f"{value:.10g}" for value in grid.outline().bounds)
        raise FootprintError(
            f"That area is not on the image, which has {grid.shape[1]}x{grid.shape[0]} pixels and the bounds {extent}."
        )
    return wanted & grid.window
