"""Imagery as red, green and blue bytes."""

from pathlib import Path

import numpy as np

from footprint_cli.imagery.bands import find_colours
from footprint_cli.imagery.raster import Raster, reading
from footprint_cli.tile import Tile
from footprint_cli.window import Window


class Image(Raster):
    def __init__(self, path: str | Path, resolution: float | None = None) -> None:
        super().__init__(path, resolution)
        with reading(self.path):
            self.colours = find_colours(self.dataset)

    def read(self, window: Window) -> Tile:
        """Any window of the grid. What lies outside the file is not valid."""
        tile = Tile(np.zeros((*window.shape, 3), np.uint8), np.zeros(window.shape, bool))
        inside = window & self.grid.window
        if inside.area:
            bands, valid = self.read_bands(self.colours.indexes, inside, blend=self.colours.palette is None)
            pixels = self.colours.to_bytes(bands)
            if not valid.all():
                pixels[~valid] = 0
            tile.pixels[inside.within(window)] = pixels
            tile.valid[inside.within(window)] = valid
        return tile
