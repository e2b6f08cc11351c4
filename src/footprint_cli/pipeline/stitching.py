"""A block's fields, stitched from the predictions for its tiles."""

import hashlib
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np
from pyproj import CRS

from footprint_cli.core.fields import Fields
from footprint_cli.core.grid import Grid
from footprint_cli.core.tile import Tile
from footprint_cli.core.window import Window
from footprint_cli.model.false_colour import is_false_colour, to_natural_colour
from footprint_cli.pipeline.cropping import Cropper
from footprint_cli.pipeline.refinement import Refiner
from footprint_cli.pipeline.tile_layout import TileLayout
from footprint_cli.polygonizer.groups import HALO
from footprint_cli.raster.masks import bounds_of


class Imagery(Protocol):
    @property
    def grid(self) -> Grid: ...

    @property
    def crs(self) -> CRS | None: ...

    def read(self, window: Window) -> Tile:
        """A window's imagery. Several threads call this at once."""


class Predictor(Protocol):
    resolution: float
    size_multiple: int
    expects_natural_colour: bool

    @property
    def batch_size(self) -> int: ...

    def __call__(self, tiles: Sequence[Tile]) -> list[Fields]:
        """The tiles are of one shape. Several threads call this at once."""


class TileInput(NamedTuple):
    tile: Tile
    fine: Tile | None
    """The same ground in finer pixels, for a refiner."""
    window: Window
    core: Window

    @property
    def own_core(self) -> Window:
        """The core, counted from the tile's corner."""
        return self.core.shifted(-self.window.top, -self.window.left)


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
        refiner: Refiner | None = None,
        cropper: Cropper | None = None,
    ) -> None:
        """Lay out the tiles and the blocks.

        `outlines` are the sheets', in the grid's pixels. Blocks that meet none are never looked at.
        """
        self.image, self.predictor, self.grid, self.crs = image, predictor, image.grid, image.crs
        self.refiner, self.cropper = refiner, cropper
        self.resolution = resolution or (self.grid.resolution if self.grid.crs else predictor.resolution)
        self.layout = TileLayout.covering(
            self.grid.shape, tile_size, tiles_a_side, predictor.size_multiple, self.grid.anchor
        )
        self.blocks = set(range(self.layout.block_count)) if outlines is None else self.layout.blocks_under(outlines)

    def read(self, block: int) -> tuple[bytes, Callable[[], Fields]]:
        digest = hashlib.sha256()
        inputs = []
        for window, core in self.layout.tiles(block):
            tile = self.image.read(window)
            fine = self.refiner.read(window) if self.refiner and tile.valid.any() else None
            if self.predictor.expects_natural_colour and is_false_colour(tile):
                tile, fine = to_natural_colour(tile), fine and to_natural_colour(fine)
            inputs.append(TileInput(tile, fine, window, core))
            for part in filter(None, (tile, fine)):
                # The rest is black, and most of a tile that holds one small sheet.
                imaged = bounds_of(part.valid)
                place = imaged.within(Window(0, 0, *part.valid.shape))
                digest.update(np.array(imaged).data)
                digest.update(np.ascontiguousarray(part.pixels[place]).ravel().data)
                digest.update(np.packbits(part.valid[place]).data)
        return digest.digest(), partial(self._stitched, self.layout.window(block).grown(HALO), inputs)

    def _stitched(self, outer: Window, inputs: list[TileInput]) -> Fields:
        stitched = Fields.blank(outer.shape)
        whole = []
        for one in inputs:
            known = one.core.grown(HALO) & one.window
            stitched.valid[known.within(outer)] = one.tile.valid[known.within(one.window)]
            if not (one.tile.valid[one.core.within(one.window)].any() and one.tile.pixels.any()):
                continue
            if self.cropper and (predicted := self.cropper.fields(one.tile, one.own_core)):
                stitched.data[one.core.within(outer)] = self._core_bytes(one, predicted)
            else:
                whole.append(one)
        for first in range(0, len(whole), self.predictor.batch_size):
            batch = whole[first : first + self.predictor.batch_size]
            for one, predicted in zip(batch, self.predictor([one.tile for one in batch]), strict=True):
                stitched.data[one.core.within(outer)] = self._core_bytes(one, predicted)
        return stitched

    def _core_bytes(self, one: TileInput, predicted: Fields) -> np.ndarray:
        if not self.refiner:
            return predicted.data[one.core.within(one.window)]
        return self.refiner.refined(predicted, one.tile, one.fine, one.own_core)
