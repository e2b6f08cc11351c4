"""Whether the imagery shows open ground where a building was, or only trees, shadow or a burnt-out roof."""

from typing import NamedTuple

import cv2
import numpy as np
import shapely
from pyproj import CRS

from footprint_cli.core.tile import Tile
from footprint_cli.core.window import Window
from footprint_cli.evaluation.geometry import chunked
from footprint_cli.raster.fill import is_white
from footprint_cli.raster.mosaic import Mosaic
from footprint_cli.raster.salvage import salvaging

RESOLUTION = 0.3
"""Metres a pixel for which the sizes below are meant."""
SURROUNDINGS = 48
"""Pixels around a building that tell how dark shadow is there, and how bright sunlit ground."""
HAZIEST_BLACK, DULLEST_SUNLIGHT = 45, 130
"""Bytes that stand in for those two where the surroundings have neither."""
SHADOW_LEVEL = 0.15
"""Of the way from the one to the other."""
MIN_GREENNESS = 0.04
CROWN = (15, 15)
MIN_SHADE_IN_CROWNS = 0.18
"""Crowns shade themselves within a few metres, which grass and crops do not."""


class Views(NamedTuple):
    """Shares of each polygon."""

    open_ground: np.ndarray
    white: np.ndarray


def open_and_white(tile: Tile) -> tuple[np.ndarray, np.ndarray]:
    """Where the ground can be seen, and where the imagery is burnt out."""
    bands = np.ascontiguousarray(np.moveaxis(tile.pixels[..., :3], -1, 0))
    if not tile.valid.any():
        return tile.valid, tile.valid
    red, green, blue = bands.astype(np.float32)
    brightness = (red + green + blue) / 3
    darkest, brightest = np.quantile(brightness[tile.valid][::7], [0.01, 0.95])
    black, sunlight = min(darkest, HAZIEST_BLACK), max(brightest, DULLEST_SUNLIGHT)
    shadow = brightness < black + SHADOW_LEVEL * (sunlight - black)
    is_green = green - brightness > MIN_GREENNESS * brightness
    crowns = is_green & (cv2.blur(shadow.astype(np.float32), CROWN) > MIN_SHADE_IN_CROWNS)
    white = is_white(bands) & tile.valid
    return tile.valid & ~(shadow | crowns | white), white


def look_at(polygons: np.ndarray, crs: CRS | None, imagery: Mosaic) -> Views:
    def shares(polygon: shapely.Geometry) -> list[float]:
        left, top, right, bottom = map(int, polygon.bounds)
        window = Window(top, left, bottom + 1, right + 1)
        rows, columns = np.ogrid[top : bottom + 1, left : right + 1]
        inside, surroundings = shapely.contains_xy(polygon, columns + 0.5, rows + 0.5), window.grown(SURROUNDINGS)
        with salvaging([]):
            masks = open_and_white(imagery.read(surroundings))
        return [mask[window.within(surroundings)][inside].sum() / max(inside.sum(), 1) for mask in masks]

    in_pixels = imagery.grid.to_pixels(polygons, crs)
    return Views(
        *chunked(lambda some: np.reshape([shares(polygon) for polygon in some], (-1, 2)), in_pixels, size=16).T
    )
