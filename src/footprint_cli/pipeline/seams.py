"""Groups of buildings that reach past their block. Their raster pieces wait on disk until they are whole."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise, product

import msgspec
import numpy as np

from footprint_cli.core.window import Window
from footprint_cli.pipeline.area import Area
from footprint_cli.pipeline.tile_layout import TileLayout
from footprint_cli.polygonizer.groups import Group
from footprint_cli.util.packing import pack, unpack
from footprint_cli.util.spill_store import SpillStore

Cell = tuple[int, int]

SQUARE = 4096
MAX_GROUP_PIXELS = SQUARE**2
"""A group with larger bounds is cut into squares of one grid, because its memory follows its bounds."""


class Piece(msgspec.Struct, frozen=True):
    packed: bytes
    bounds: Window
    contacts: dict[int, list[Cell]]
    """For each other block that it touches, its cells that do."""
    wanted: bool
    """Whether it reaches the area of interest."""


@dataclass(eq=False)
class PendingGroup:
    """Pieces that are known to touch."""

    parts: dict[int, Window]
    """Their keys in the store, and their bounds."""
    bounds: Window
    wanted: bool
    needs: set[int] = field(default_factory=set)
    """The blocks that could add to it."""
    gaps: set[int] = field(default_factory=set)
    """The unreadable blocks that it touches."""
    absorbed_by: "PendingGroup | None" = None

    @property
    def whole(self) -> "PendingGroup":
        return self.absorbed_by.whole if self.absorbed_by else self

    def join(self, other: "PendingGroup") -> None:
        small, large = sorted((self.whole, other.whole), key=lambda group: len(group.parts))
        if small is not large:
            large.parts |= small.parts
            large.bounds |= small.bounds
            large.wanted |= small.wanted
            large.needs |= small.needs
            large.gaps |= small.gaps
            small.absorbed_by, small.parts = large, {}

    def squares(self) -> dict[Window, list[int]]:
        """The keys of the parts in each square that it meets."""
        found = defaultdict(list)
        for key, bounds in self.parts.items():
            for square in bounds.snapped(SQUARE).split(SQUARE, SQUARE):
                found[square].append(key)
        return dict(sorted(found.items()))


def _around(row: int, column: int) -> Iterator[Cell]:
    return product((row - 1, row, row + 1), (column - 1, column, column + 1))


def _packed(group: Group) -> bytes:
    """Fields are smooth, so their differences along both axes compress to half as much."""
    zero = np.uint8(0)
    return pack([group.cells, np.diff(np.diff(group.data, axis=1, prepend=zero), axis=2, prepend=zero), group.valid])


def joined_group(packed: list[bytes]) -> Group:
    group = Group.joined([Group(*unpack(part)) for part in packed])
    # On such short axes, cumsum takes several times as long.
    for lines in (group.data.swapaxes(0, 1), np.moveaxis(group.data, 2, 0)):
        for before, line in pairwise(lines):
            line += before
    return group


def sort_by_seams(
    groups: list[Group], layout: TileLayout, block: int, area: Area | None
) -> tuple[list[Group], list[Piece]]:
    """A block's groups that are whole, and those that may go on in a neighbour or are too large."""
    window, whole, pieces = layout.window(block), [], []
    block_at = cache(layout.block_at)
    for group in groups:
        size, bounds, contacts = group.cell_size, group.bounds, defaultdict(list)
        if any(own == limit for own, limit in zip(bounds, window, strict=True)):
            top, left, bottom, right = (side // size for side in window)
            on_rim = ((group.cells == (top, left)) | (group.cells == (bottom - 1, right - 1))).any(axis=1)
            for row, column in group.cells[on_rim].tolist():
                outside = ((y, x) for y, x in _around(row, column) if not (top <= y < bottom and left <= x < right))
                for other in {block_at(y * size, x * size) for y, x in outside}:
                    if other is not None:
                        contacts[other].append((row, column))
        if contacts or bounds.area > MAX_GROUP_PIXELS:
            wanted = not area or area.is_near((group.cells[:, ::-1] + 0.5) * size)
            pieces.append(Piece(_packed(group), bounds, dict(contacts), wanted))
        else:
            whole.append(group)
    return whole, pieces


class Seams:
    def __init__(self, blocks: set[int]) -> None:
        self.store, self._unseen = SpillStore(), set(blocks)
        self._failed: set[int] = set()
        self._facing: dict[int, dict[Cell, PendingGroup]] = defaultdict(dict)
        """For each unseen block, the cells that touch it."""

    def needed(self) -> list[int]:
        """The unseen blocks into which wanted groups may reach."""
        return sorted(block for block, cells in self._facing.items() if any(c.whole.wanted for c in cells.values()))

    def add(self, block: int, pieces: list[Piece], failed: bool = False) -> list[PendingGroup]:
        """Take each block's pieces, in any order. Returns the groups that are now whole."""
        self._unseen.discard(block)
        facing = self._facing.pop(block, {})
        concerned = list(facing.values())
        for piece in pieces:
            own = PendingGroup({self.store.put(piece.packed): piece.bounds}, piece.bounds, piece.wanted)
            concerned.append(own)
            for other, cells in piece.contacts.items():
                if other in self._unseen:
                    own.whole.needs.add(other)
                    self._facing[other].update(dict.fromkeys(cells, own))
                elif other in self._failed:
                    own.whole.gaps.add(other)
                else:
                    for near in (near for cell in cells for near in _around(*cell) if near in facing):
                        own.join(facing[near])
        groups = dict.fromkeys(group.whole for group in concerned)
        if failed:
            self._failed.add(block)
        for group in groups:
            group.needs.discard(block)
            if failed:
                group.gaps.add(block)
        return [group for group in groups if not group.needs]
