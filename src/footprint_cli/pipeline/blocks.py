"""A block: the one unit of work, of resume and of distribution."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import msgspec
import numpy as np
import rasterio.features
import shapely
from pyproj import CRS

from footprint_cli.core.fields import Fields
from footprint_cli.core.footprints import Footprints
from footprint_cli.core.grid import Grid
from footprint_cli.core.window import Window
from footprint_cli.errors import ReadError
from footprint_cli.pipeline.coverage import valid_outline
from footprint_cli.pipeline.interior import coarse_interior
from footprint_cli.pipeline.polygonizer import Polygonizer
from footprint_cli.pipeline.seams import Piece, sort_by_seams
from footprint_cli.pipeline.tile_layout import TileLayout
from footprint_cli.polygonizer.groups import HALO, find_groups
from footprint_cli.polygonizer.rules import cell_size
from footprint_cli.raster.salvage import Loss, salvaging
from footprint_cli.util.packing import pack, unpack
from footprint_cli.util.timing import stage


class FieldSource(Protocol):
    grid: Grid
    crs: CRS | None
    """The imagery's own."""
    resolution: float
    """Ground metres a pixel. For a grid without a CRS it is given or assumed."""
    layout: TileLayout
    blocks: set[int]
    """Those that may have any data."""

    def read(self, block: int) -> tuple[bytes, Callable[[], Fields]]:
        """A digest of the block's input, and what makes its fields, halo included. Several threads call this."""


class Block(msgspec.Struct, frozen=True):
    digest: bytes = b""
    valid_pixels: int = 0
    """Within the area of interest."""
    outlines: list[bytes] = []
    columns: dict[str, bytes] = {}
    pieces: list[Piece] = []
    fields: bytes = b""
    failure: str = ""
    """Why none of it could be read."""
    losses: list[tuple[str, bytes]] = []
    """For each file that it could not read in full: why, and what of the block is lost, in the grid's pixels."""
    imaged: bytes = b""
    """Where it has imagery, in the grid's pixels."""
    interior: bytes = b""

    def buildings(self, crs: CRS | None) -> Footprints:
        """The buildings that no other block has a part of."""
        columns = {name: unpack(packed)[0] for name, packed in self.columns.items()}
        return Footprints(shapely.from_wkb(np.array(self.outlines, object)), columns, crs)


@dataclass(frozen=True)
class BlockWork:
    source: FieldSource
    polygonizer: Polygonizer
    keeps_fields: bool = False
    skips_errors: bool = False
    keeps_interior: bool = False

    def __call__(self, index: int, known: bytes | None = None) -> Block | None:
        """Read, predict and outline a block. Returns None if its input has the `known` digest."""
        losses: list[Loss] = []
        try:
            with stage("reading"), salvaging(losses if self.skips_errors else None):
                digest, predict = self.source.read(index)
        except ReadError as error:
            if not self.skips_errors:
                raise
            return Block(failure=str(error))
        if digest == known and not losses:
            return None
        with stage("network"):
            fields = predict()
        with stage("polygonizing"):
            return self._outlined(index, digest, fields, losses)

    def _lost(self, window: Window, losses: list[Loss]) -> list[tuple[str, bytes]]:
        by_file, grid = defaultdict(list), self.source.grid
        for loss in losses:
            by_file[loss.path].append(loss)
        lost = []
        for own in by_file.values():
            places = grid.to_pixels(np.array([loss.place.outline() for loss in own]), own[0].place.crs)
            area = shapely.union_all(places, grid_size=1 / 64) & (window & grid.window).box
            lost.append((own[0].reason, area.simplify(0.1).wkb))
        return lost

    def _count_valid(self, window: Window, valid: np.ndarray) -> int:
        if area := self.polygonizer.area:
            grid = self.source.grid
            outline = grid.cropped(window.grown(1)).outline(area.crs)
            part = shapely.clip_by_rect(area.shape, *outline.bounds).segmentize(outline.length / 64)
            if not part.area:
                return 0
            shapes = grid.to_pixels(np.array([part]), area.crs)
            valid = valid & rasterio.features.geometry_mask(shapes, window.shape, window.transform, invert=True)
        return int(np.count_nonzero(valid))

    def _outlined(self, index: int, digest: bytes, fields: Fields, losses: list[Loss]) -> Block:
        layout, polygonizer = self.source.layout, self.polygonizer
        window = layout.window(index)
        groups = find_groups(fields, window, polygonizer.settings.threshold, cell_size(polygonizer.rules))
        whole, pieces = sort_by_seams(groups, layout, index, polygonizer.area)
        found, inner = polygonizer.buildings(whole), window.within(window.grown(HALO))
        return Block(
            digest,
            self._count_valid(window, fields.valid[inner]),
            shapely.to_wkb(found.polygons).tolist(),
            {name: pack([values]) for name, values in found.columns.items()},
            pieces,
            pack([fields.data[inner], fields.valid[inner]]) if self.keeps_fields else b"",
            losses=self._lost(window, losses),
            imaged=valid_outline(fields.valid[inner], window, self.source.grid.window),
            interior=coarse_interior(fields, inner) if self.keeps_interior else b"",
        )
