"""Groups of buildings that reach past their block. Their raster pieces wait here until they are whole."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

from footprint_cli.pipeline.lattice import Lattice
from footprint_cli.polygonizer.groups import Group

Cell = tuple[int, int]


@dataclass(eq=False)
class Piece:
    parts: list[Group]
    rim: list[Cell]
    """Its cells that touch another block."""
    needs: set[int]
    """The blocks that could add to it."""


def _around(row: int, column: int) -> Iterator[Cell]:
    return product((row - 1, row, row + 1), (column - 1, column, column + 1))


def sort_by_seams(groups: list[Group], lattice: Lattice, block: int, size: int) -> tuple[list[Group], list[Piece]]:
    """A block's groups that are whole, and those that may go on in a neighbour."""
    top, left, bottom, right = (side // size for side in lattice.window(block))
    whole, pieces = [], []
    for group in groups:
        on_rim = ((group.cells == (top, left)) | (group.cells == (bottom - 1, right - 1))).any(axis=1)
        rim = [(row, column) for row, column in group.cells[on_rim].tolist()]
        near = {lattice.block_at(row * size, column * size) for cell in rim for row, column in _around(*cell)}
        if others := {other for other in near if other is not None and other != block}:
            pieces.append(Piece([group], rim, others))
        else:
            whole.append(group)
    return whole, pieces


class Seams:
    def __init__(self, blocks: set[int]) -> None:
        self._unseen = set(blocks)
        self._owners: dict[Cell, Piece] = {}
        self.waiting: dict[Piece, None] = {}

    def add(self, block: int, pieces: list[Piece]) -> list[Group]:
        """Take each block's pieces, in any order. Returns the groups that are now whole."""
        for piece in pieces:
            touching = dict.fromkeys(
                self._owners[near] for cell in piece.rim for near in _around(*cell) if near in self._owners
            )
            largest = max([*touching, piece], key=lambda candidate: len(candidate.rim))
            self.waiting[largest] = None
            for other in [*touching, piece]:
                if other is not largest:
                    self.waiting.pop(other, None)
                    largest.parts += other.parts
                    largest.rim += other.rim
                    largest.needs |= other.needs
                if other is not largest or other is piece:
                    self._owners.update(dict.fromkeys(other.rim, largest))
        self._unseen.discard(block)
        for piece in self.waiting:
            piece.needs &= self._unseen
        whole = [piece for piece in self.waiting if not piece.needs]
        for piece in whole:
            del self.waiting[piece]
            for cell in piece.rim:
                del self._owners[cell]
        return [Group.joined(piece.parts) for piece in whole]
