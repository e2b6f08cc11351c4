"""A block: the one unit of work, of resume and of distribution."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import msgspec
import numpy as np
import shapely
from pyproj import CRS

from footprint_cli.errors import ReadError
from footprint_cli.fields import Fields
from footprint_cli.footprints import Footprints
from footprint_cli.grid import Grid
from footprint_cli.packing import pack, unpack
from footprint_cli.pipeline.lattice import Lattice
from footprint_cli.pipeline.outliner import COLUMNS, Outliner
from footprint_cli.pipeline.seams import Piece, sort_by_seams
from footprint_cli.polygonizer.groups import APRON, find_groups
from footprint_cli.polygonizer.rules import cell_size
from footprint_cli.stages import stage


class FieldSource(Protocol):
    grid: Grid
    crs: CRS | None
    """The imagery's own."""
    resolution: float
    """Ground metres a pixel. For a grid without a CRS it is given or assumed."""
    lattice: Lattice
    blocks: set[int]
    """Those that may have any data."""

    def read(self, block: int) -> tuple[bytes, Callable[[], Fields]]:
        """A digest of the block's input, and what makes its fields, apron included. Several threads call this."""


class Block(msgspec.Struct, frozen=True):
    digest: bytes = b""
    valid_pixels: int = 0
    outlines: list[bytes] = []
    columns: bytes = b""
    pieces: list[Piece] = []
    fields: bytes = b""
    failure: str = ""
    """Why it could not be read."""

    def buildings(self, crs: CRS | None) -> Footprints:
        """Those that no other block has a part of."""
        columns = dict(zip(COLUMNS, unpack(self.columns), strict=True))
        return Footprints(shapely.from_wkb(np.array(self.outlines, object)), columns, crs)


@dataclass(frozen=True)
class BlockWork:
    source: FieldSource
    outliner: Outliner
    keeps_fields: bool = False
    skips_errors: bool = False

    def __call__(self, index: int, known: bytes | None = None) -> Block | None:
        """None if the block's input has the `known` digest."""
        try:
            with stage("reading"):
                digest, predict = self.source.read(index)
        except ReadError as error:
            if not self.skips_errors:
                raise
            return Block(failure=str(error))
        if digest == known:
            return None
        with stage("network"):
            fields = predict()
        with stage("polygonizing"):
            return self._outlined(index, digest, fields)

    def _outlined(self, index: int, digest: bytes, fields: Fields) -> Block:
        lattice, outliner = self.source.lattice, self.outliner
        window = lattice.window(index)
        groups = find_groups(fields, window, outliner.settings.threshold, cell_size(outliner.rules))
        whole, pieces = sort_by_seams(groups, lattice, index, outliner.area)
        found, inner = outliner.buildings(whole), window.within(window.grown(APRON))
        return Block(
            digest,
            int(np.count_nonzero(fields.valid[inner])),
            shapely.to_wkb(found.polygons).tolist(),
            pack(found.columns[name] for name in COLUMNS),
            pieces,
            pack([fields.data[inner], fields.valid[inner]]) if self.keeps_fields else b"",
        )
