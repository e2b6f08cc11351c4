"""A block's fields, stitched from the predictions for its tiles."""

import hashlib
from collections.abc import Callable, Sequence
from functools import partial
from typing import Protocol

import numpy as np
from pyproj import CRS

from footprint_cli.core.fields import Fields
from footprint_cli.core.grid import Grid
from footprint_cli.core.tile import Tile
from footprint_cli.core.window import Window
from footprint_cli.pipeline.tile_layout import TileLayout
from footprint_cli.polygonizer.groups import HALO


class Imagery(Protocol):
    @property
    def grid(self) -> Grid: ...

    @property
    def crs(self) -> CRS | None: ...

    def read(self, window: Window) -> Tile:
        """Several threads call this at once."""


class Predictor(Protocol):
    resolution: float
    size_multiple: int

    @property
    def batch_size(self) -> int: ...

    def __call__(self, tiles: Sequence[Tile]) -> list[Fields]:
        """The tiles are of one shape. Several threads call this at once."""


class PredictedFields:
    """Each pixel comes from the one tile whose core holds it, so it is the same whatever the block size."""

    def __init__(
        self,
        image: Imagery,
        predictor: Predictor,
        tile_size: int,
        tiles_a_side: int = 1,
        resolution: float | None = None,
        outlines: np.ndarray | None = None,
    ) -> None:
        """`outlines` are the sheets', in the grid's pixels. Blocks that meet none are never looked at."""
        self.image, self.predictor, self.grid, self.crs = image, predictor, image.grid, image.crs
        self.resolution = resolution or (self.grid.resolution if self.grid.crs else predictor.resolution)
        self.layout = TileLayout.covering(self.grid.shape, tile_size, tiles_a_side, predictor.size_multiple)
        self.blocks = set(range(self.layout.block_count)) if outlines is None else self.layout.blocks_under(outlines)

    def read(self, block: int) -> tuple[bytes, Callable[[], Fields]]:
        digest, tiles = hashlib.sha256(), []
        for window, core in self.layout.tiles(block):
            tile = self.image.read(window)
            tiles.append((tile, window, core))
            digest.update(np.ascontiguousarray(tile.pixels).data)
            digest.update(np.packbits(tile.valid).data)
        return digest.digest(), partial(self._stitched, self.layout.window(block).grown(HALO), tiles)

    def _stitched(self, outer: Window, tiles: list[tuple[Tile, Window, Window]]) -> Fields:
        stitched, imaged = Fields.blank(outer.shape), []
        for tile, window, core in tiles:
            known = core.grown(HALO) & window
            stitched.valid[known.within(outer)] = tile.valid[known.within(window)]
            if tile.valid[core.within(window)].any() and tile.pixels.any():
                imaged.append((tile, window, core))
        for first in range(0, len(imaged), self.predictor.batch_size):
            batch = imaged[first : first + self.predictor.batch_size]
            for (_, window, core), predicted in zip(batch, self.predictor([tile for tile, *_ in batch]), strict=True):
                stitched.data[core.within(outer)] = predicted.data[core.within(window)]
        return stitched
