"""`footprint preview`."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely

from footprint_cli.commands.arguments import takes_options
from footprint_cli.core.grid import Grid
from footprint_cli.core.inputs import AnyLayer, AnyRasters
from footprint_cli.core.settings import (
    Bounds,
    BoundsSetting,
    LayerSetting,
    OverwriteSetting,
    PreviewSettings,
    UnscaledImagerySettings,
)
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


@takes_options
def preview(
    image: AnyRasters,
    buildings: AnyLayer,
    output: Path,
    *,
    writing: OverwriteSetting,
    picture: PreviewSettings,
    area: BoundsSetting,
    source: LayerSetting,
    reading: UnscaledImagerySettings,
) -> PreviewSummary:
    """Draw a layer's outlines over the imagery.

    Example:
        >>> footprint_cli.preview("city.tif", "reference.gpkg", "preview.png", size=400).width
        400

    Args:
        image: The imagery, as for `infer`.
        buildings: Polygons in any CRS.
        output: The picture to write: .png or .jpg.
    """
    require(output.suffix.lower() in PICTURE_SUFFIXES, f"End the name of {output} in .png or .jpg.")
    require(not (area.bounds and picture.window), "Give --bounds or --window, not both.")
    check_output(output, writing.overwrite, [*image, str(buildings)])
    with bounded_gdal_cache(), Mosaic(image, None, reading) as imagery:
        check_not_input(output, (sheet.path for sheet in imagery.sheets))
        wanted = _wanted_window(imagery.grid, area.bounds, picture.window)
        view = imagery.grid.cropped(wanted).scaled(min(picture.size / max(wanted.shape), MAX_ZOOM))
        polygons, crs = read_polygons(buildings, source.layer, within=view)
        pixels = imagery.on_grid(view).read(view.window).pixels
    draw_outlines(pixels, view.to_pixels(polygons, crs))
    with staged(output) as draft:
        draft.write_bytes(encode(pixels, output.suffix))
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
