"""Imagery as red, green and blue bytes."""

from functools import cached_property
from pathlib import Path

import cv2
import numpy as np

from footprint_cli.errors import FootprintError
from footprint_cli.imagery.bands import Colours, find_colours
from footprint_cli.imagery.raster import Raster, reading
from footprint_cli.tile import Tile
from footprint_cli.window import Window


class Image(Raster):
    @cached_property
    def colours(self) -> Colours:
        with reading(self.path):
            return find_colours(self.dataset)

    def read(self, window: Window) -> Tile:
        """Any window of the grid. What lies outside the file is not valid."""
        inside = window & self.grid.window
        if not inside.area:
            return Tile(np.zeros((*window.shape, 3), np.uint8), np.zeros(window.shape, bool))
        bands, valid = self.read_bands(self.colours.indexes, inside, blend=self.colours.palette is None)
        pixels = self.colours.to_bytes(bands)
        if not valid.all():
            pixels[~valid] = 0
        return Tile(pixels, valid).crop(window.shifted(-inside.top, -inside.left))


def decode_picture(path: str | Path, shape: tuple[int, int]) -> np.ndarray:
    """A plain picture's RGB bytes, several times sooner than through GDAL."""
    encoded = np.fromfile(path, np.uint8)
    pixels = cv2.imdecode(encoded, cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION) if len(encoded) else None
    if pixels is None or pixels.shape[:2] != shape:
        raise FootprintError(f"{path} is damaged, or is not a picture of {shape[1]}x{shape[0]} pixels.")
    return pixels
