"""The one pipeline: fields in, block by block, and buildings out, in a fixed order."""

from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np
import shapely
from pyproj import CRS

from footprint_cli.errors import FootprintError
from footprint_cli.fields import Fields
from footprint_cli.footprints import Footprints
from footprint_cli.grid import Grid
from footprint_cli.pipeline.area import Area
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
    """The imagery's own."""
    resolution: float
    """Ground metres a pixel. For a grid without a CRS it is given or assumed."""
    lattice: Lattice
    blocks: set[int]
    """Those that may have any data."""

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
    def __init__(
        self, source: FieldSource, settings: OutlineSettings, area: Area | None = None, crs: CRS | None = None
    ) -> None:
        """Buildings come out in `crs`, which defaults to the source's."""
        self.source, self.settings, self.area, self.crs = source, settings, area, crs or source.crs
        self.rules = pixel_rules(settings, source.resolution)
        wanted = source.blocks & source.lattice.blocks_under(np.array([area.surroundings])) if area else source.blocks
        self.planned = sorted(wanted)
        """It grows when buildings in the area of interest turn out to reach into further blocks."""

    def run(self, workers: int, sink: FieldSink | None = None) -> Generator[BlockResult, None, None]:
        """One result a block, with the buildings that it completes. `sink` is given each block's fields."""
        pool = ThreadPoolExecutor(workers)
        try:
            yield from in_order(pool, self._finishing_tasks(pool, 2 * workers, sink), 2 * workers)
        finally:
            pool.shutdown(cancel_futures=True)

    def _finishing_tasks(
        self, pool: ThreadPoolExecutor, ahead: int, sink: FieldSink | None
    ) -> Iterator[Callable[[], BlockResult]]:
        seams, wave = Seams(self.source.blocks), list(self.planned)
        while wave:
            tasks = (partial(self._process, index, bool(sink)) for index in wave)
            for index, block in zip(wave, in_order(pool, tasks, ahead), strict=True):
                if sink and block.fields:
                    sink(self.source.lattice.window(index), block.fields)
                yield partial(self._finish, block.buildings, seams.add(index, block.pieces), block.valid_pixels)
            wave = sorted({index for piece in seams.waiting if self._reaches_area(piece) for index in piece.needs})
            self.planned += wave

    def _reaches_area(self, piece: Piece) -> bool:
        rows, columns = (np.concatenate([part.cells for part in piece.parts]).T + 0.5) * cell_size(self.rules)
        return not self.area or bool(shapely.intersects_xy(self.area.surroundings, columns, rows).any())

    def _process(self, index: int, keep_fields: bool) -> _Block:
        window, size = self.source.lattice.window(index), cell_size(self.rules)
        fields = self.source.fields(index)
        groups = find_groups(fields, window, self.settings.threshold, size)
        whole, pieces = sort_by_seams(groups, self.source.lattice, index, size)
        inner = window.within(window.grown(APRON))
        kept = Fields(fields.data[inner], fields.valid[inner])
        return _Block(self._buildings(whole), pieces, int(np.count_nonzero(kept.valid)), kept if keep_fields else None)

    def _finish(self, inner: Footprints, joined: list[Group], valid_pixels: int) -> BlockResult:
        return BlockResult([inner, self._buildings(joined)], valid_pixels)

    def _buildings(self, groups: list[Group]) -> Footprints:
        grid = self.source.grid
        found = outline_groups(groups, self.rules, grid.shape)
        if self.area:
            found = found[np.sort(self.area.holds(found.polygons))]
        area = (
            grid.ground_areas(found.polygons) if grid.crs else shapely.area(found.polygons) * self.source.resolution**2
        )
        columns = {"score": found.columns["score"].round(3), "area_m2": area.round(2), "cut": found.columns["cut"]}
        on_map = grid.to_map(found.polygons, self.crs)
        if not np.isfinite(shapely.get_coordinates(on_map)).all():
            raise FootprintError("The buildings lie outside the area that the output's CRS can show.")
        kept = (area >= self.settings.min_area) & (columns["score"] >= self.settings.lowest_score)
        return Footprints(shapely.orient_polygons(on_map), columns, self.crs)[kept]
