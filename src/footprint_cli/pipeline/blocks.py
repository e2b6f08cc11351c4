"""The one pipeline: fields in, block by block, and buildings out, in a fixed order."""

from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np
import shapely
from pyproj import CRS

from footprint_cli.fields import Fields
from footprint_cli.footprints import Footprints
from footprint_cli.grid import Grid
from footprint_cli.pipeline.lattice import Lattice
from footprint_cli.pipeline.seams import Piece, Seams, sort_by_seams
from footprint_cli.pipeline.threads import in_order
from footprint_cli.polygonizer.groups import APRON, Group, find_groups
from footprint_cli.polygonizer.outline import outline_groups
from footprint_cli.polygonizer.rules import cell_size, pixel_rules
from footprint_cli.settings import OutlineSettings
from footprint_cli.window import Window

COLUMNS = {"score": "float", "area_m2": "float", "cut": "bool"}


class FieldSource(Protocol):
    grid: Grid
    crs: CRS | None
    """The CRS that buildings are wanted in."""
    resolution: float
    """Ground metres a pixel. For a grid without a CRS it is assumed."""
    lattice: Lattice

    def fields(self, block: int) -> Fields:
        """Over the block's window and its apron. Several threads call this at once."""


@dataclass(frozen=True)
class BlockResult:
    buildings: list[Footprints]
    valid_pixels: int


@dataclass(frozen=True)
class _Block:
    buildings: Footprints
    pieces: list[Piece]
    valid_pixels: int
    fields: Fields | None


FieldSink = Callable[[Window, Fields], None]


class Pipeline:
    def __init__(self, source: FieldSource, settings: OutlineSettings, sink: FieldSink | None = None) -> None:
        """`sink` is given each block's fields, without their apron."""
        self.source, self.settings, self.sink = source, settings, sink
        self.rules = pixel_rules(settings, source.resolution)

    def run(self, workers: int) -> Generator[BlockResult, None, None]:
        """One result a block. Each holds the buildings that are complete once that block is known."""
        pool = ThreadPoolExecutor(workers)
        try:
            yield from in_order(pool, self._finishing_tasks(pool, 2 * workers), 2 * workers)
        finally:
            pool.shutdown(cancel_futures=True)

    def _finishing_tasks(self, pool: ThreadPoolExecutor, ahead: int) -> Iterator[Callable[[], BlockResult]]:
        lattice, seams = self.source.lattice, Seams()
        tasks = (partial(self._process, index) for index in range(lattice.block_count))
        for index, block in enumerate(in_order(pool, tasks, ahead)):
            if self.sink and block.fields:
                self.sink(lattice.window(index), block.fields)
            yield partial(self._finish, block.buildings, seams.add(index, block.pieces), block.valid_pixels)

    def _process(self, index: int) -> _Block:
        window, size = self.source.lattice.window(index), cell_size(self.rules)
        fields = self.source.fields(index)
        groups = find_groups(fields, window, self.settings.threshold, size)
        whole, pieces = sort_by_seams(groups, self.source.lattice, index, size)
        inner = window.within(window.grown(APRON))
        kept = Fields(fields.data[inner], fields.valid[inner])
        return _Block(self._buildings(whole), pieces, int(np.count_nonzero(kept.valid)), kept if self.sink else None)

    def _finish(self, inner: Footprints, joined: list[Group], valid_pixels: int) -> BlockResult:
        return BlockResult([inner, self._buildings(joined)], valid_pixels)

    def _buildings(self, groups: list[Group]) -> Footprints:
        grid = self.source.grid
        found = outline_groups(groups, self.rules, grid.shape)
        area = shapely.area(grid.to_map(found.polygons, grid.local_crs)) * (
            1 if grid.crs else self.source.resolution**2
        )
        columns = {"score": found.columns["score"].round(3), "area_m2": area.round(2), "cut": found.columns["cut"]}
        on_map = shapely.orient_polygons(grid.to_map(found.polygons, self.source.crs))
        kept = (area >= self.settings.min_area) & (columns["score"] >= self.settings.lowest_score)
        return Footprints(on_map, columns, self.source.crs)[kept]
