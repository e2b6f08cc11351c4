"""The one pipeline: fields in, block by block, and buildings out, in a fixed order."""

import logging
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Protocol

import shapely
from pyproj import CRS

from footprint_cli.core.confidence import ConfidenceModel
from footprint_cli.core.fields import Fields
from footprint_cli.core.footprints import Footprints
from footprint_cli.core.grid import transformer
from footprint_cli.core.settings import OutlineSettings
from footprint_cli.core.window import Window
from footprint_cli.pipeline.area import Area
from footprint_cli.pipeline.blocks import Block, BlockWork, FieldSource
from footprint_cli.pipeline.checkpoints import BlockCheckpoints
from footprint_cli.pipeline.coverage import examined_area
from footprint_cli.pipeline.interior import InteriorStore
from footprint_cli.pipeline.polygonizer import Polygonizer, start_loading_kernels
from footprint_cli.pipeline.seams import MAX_GROUP_PIXELS, SQUARE, PendingGroup, Seams, joined_group
from footprint_cli.util.packing import unpack
from footprint_cli.util.progress import Reporter, silent
from footprint_cli.util.threads import finished, results_in_order
from footprint_cli.util.timing import stage

log = logging.getLogger(__name__)

FieldSink = Callable[[Window, Fields], None]

LARGE_GROUP_PIXELS = 1 << 21
"""Groups with larger bounds are outlined one at a time, which bounds the memory whatever the number of cores."""


class Workers(Protocol):
    def submit(self, index: int, known: bytes | None) -> Future[Block | None]: ...

    def capacity(self) -> int:
        """How many blocks to have under way."""


@dataclass(frozen=True)
class Threads:
    pool: Executor
    work: BlockWork
    count: int

    def submit(self, index: int, known: bytes | None) -> Future[Block | None]:
        return self.pool.submit(self.work, index, known)

    def capacity(self) -> int:
        return 2 * self.count


@dataclass
class RunStats:
    blocks: int = 0
    resumed: int = 0
    valid_pixels: int = 0
    cut_groups: int = 0
    skipped: list[tuple[str, shapely.Geometry]] = field(default_factory=list)
    """Why an area could not be read, and its polygon in the grid's pixels."""
    imaged: list[bytes] = field(default_factory=list)
    """Where each block has imagery, as WKB in the grid's pixels."""


def planned_blocks(source: FieldSource, area: Area | None) -> list[int]:
    return sorted(source.blocks & source.layout.blocks_under([area.surroundings]) if area else source.blocks)


class Pipeline:
    def __init__(
        self,
        source: FieldSource,
        settings: OutlineSettings,
        area: Area | None = None,
        crs: CRS | None = None,
        *,
        confidence: ConfidenceModel | None = None,
        keeps_features: bool = False,
        keeps_fields: bool = False,
        skips_errors: bool = False,
        keeps_interior: bool = False,
    ) -> None:
        """Buildings come out in `crs`, which defaults to the source's."""
        self.source, self.settings, self.crs = source, settings, crs or source.crs
        if source.grid.crs and self.crs and self.crs is not source.grid.crs:
            # It refuses an impossible conversion before the work starts.
            transformer(source.grid.crs, self.crs)
        # A confidence model knows nothing of the outlines that the methods for comparison make.
        confidence = confidence if settings.method == "asm" else None
        self.polygonizer = Polygonizer(
            source.grid, source.resolution, settings, area, self.crs, confidence, keeps_features
        )
        self.work = BlockWork(source, self.polygonizer, keeps_fields, skips_errors, keeps_interior)
        self.stats = RunStats()
        self.interior = InteriorStore(source.grid, source.layout) if keeps_interior else None
        self.planned = planned_blocks(source, area)
        """It grows when buildings in the area of interest turn out to reach into further blocks."""

    def run(
        self,
        threads: int,
        progress: Reporter = silent,
        sink: FieldSink | None = None,
        checkpoints: BlockCheckpoints | None = None,
        workers: Workers | None = None,
    ) -> Generator[Footprints, None, None]:
        """Blocks go to `workers`, or else to the threads, which also outline the groups on seams."""
        start_loading_kernels(threads)
        pool, seams = ThreadPoolExecutor(threads), Seams(self.source.blocks)
        own = Threads(pool, self.work, threads)

        def outlining() -> Iterator[Future[Footprints]]:
            wave = list(self.planned)
            while wave:
                for index, block in zip(wave, self._blocks(wave, workers or own, checkpoints), strict=True):
                    self._account(index, block, sink)
                    progress("Finding buildings", self.stats.blocks, len(self.planned))
                    if not block.failure:
                        yield finished(block.buildings(self.crs))
                    yield from self._outline(seams, seams.add(index, block.pieces, bool(block.failure)), pool)
                wave = seams.needed()
                self.planned += wave

        try:
            progress("Finding buildings", 0, len(self.planned))
            yield from results_in_order(outlining(), lambda: 2 * own.capacity())
        finally:
            pool.shutdown(cancel_futures=True)

    def all_buildings(self, threads: int, progress: Reporter = silent) -> Footprints:
        """A whole run's result, in memory."""
        return Footprints.joined([self.polygonizer.nothing, *self.run(threads, progress)])

    def coverage(self) -> shapely.Geometry:
        """The ground that the run has examined, in the buildings' CRS."""
        return examined_area(self.stats.imaged, self.source.grid, self.polygonizer.area, self.crs)

    def _blocks(self, wave: list[int], workers: Workers, checkpoints: BlockCheckpoints | None) -> Iterator[Block]:
        def started(index: int) -> Future[Block | None]:
            known, trusted = checkpoints.find(index) if checkpoints else (None, False)
            return finished(None) if trusted else workers.submit(index, known)

        for index, block in zip(wave, results_in_order(map(started, wave), workers.capacity), strict=True):
            if block is None:
                assert checkpoints
                block = checkpoints.load(index)
                self.stats.resumed += 1
            elif checkpoints and not (block.failure or block.losses):
                checkpoints.store(index, block)
            yield block

    def _account(self, index: int, block: Block, sink: FieldSink | None) -> None:
        self.stats.blocks += 1
        self.stats.valid_pixels += block.valid_pixels
        if block.imaged:
            self.stats.imaged.append(block.imaged)
        if self.interior and block.interior:
            self.interior.add(index, block.interior)
        for reason, lost in block.losses:
            self.stats.skipped += [(reason, part) for part in shapely.get_parts(shapely.from_wkb(lost)) if part.area]
        if block.failure:
            self.stats.skipped.append((block.failure, (self.source.layout.window(index) & self.source.grid.window).box))
        elif sink:
            sink(self.source.layout.window(index), Fields(*unpack(block.fields)))

    def _outline(self, seams: Seams, waiting: list[PendingGroup], pool: Executor) -> Iterator[Future[Footprints]]:
        def packed(keys: list[int] | dict[int, Window]) -> list[bytes]:
            return [seams.store.get(key) for key in keys]

        small = []
        for pending in waiting:
            if pending.bounds.area > MAX_GROUP_PIXELS:
                self._report_cut(pending.bounds)
                for square, keys in pending.squares().items():
                    yield finished(self._buildings([(packed(keys), pending.gaps)], square))
            elif pending.bounds.area > LARGE_GROUP_PIXELS:
                yield finished(self._buildings([(packed(pending.parts), pending.gaps)]))
            else:
                small.append((packed(pending.parts), pending.gaps))
            for key in pending.parts:
                seams.store.remove(key)
        if small:
            yield pool.submit(self._buildings, small)

    def _buildings(self, waiting: list[tuple[list[bytes], set[int]]], square: Window | None = None) -> Footprints:
        with stage("polygonizing"):
            groups = []
            for parts, gaps in waiting:
                group = joined_group(parts).within(square) if square else joined_group(parts)
                for block in gaps:
                    group = group.without(self.source.layout.window(block))
                groups.append(group)
            return self.polygonizer.buildings([group for group in groups if len(group.cells)], square)

    def _report_cut(self, bounds: Window) -> None:
        self.stats.cut_groups += 1
        x, y = self.source.grid.cropped(bounds).outline(self.crs).centroid.coords[0]
        height, width, side = (pixels * self.source.resolution for pixels in (*bounds.shape, SQUARE))
        log.warning(
            "A connected group of %.0f by %.0f m around (%.8g, %.8g) is too large to outline whole. "
            "It is cut into squares of %.0f m, and the buildings on the cuts are marked `cut`.",
            *(width, height, x, y, side),
        )
