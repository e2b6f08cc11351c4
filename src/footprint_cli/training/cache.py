"""Examples decoded once onto disk, so that a crop costs a memory-mapped read."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely

from footprint_cli.datasets.example import Entry
from footprint_cli.files import staged
from footprint_cli.training.walls import Walls
from footprint_cli.window import Window

CELL = 64
READ_SIDE = 16 * CELL
BUILT_UP_PREFERENCE = 4.0
"""How many times as often a cell with walls is drawn as an empty one."""


@dataclass(frozen=True)
class CachedScene:
    stem: Path
    merged: bool
    appeal: float
    """The sum of `cells()`."""

    def pixels(self) -> np.ndarray:
        """(H, W, 4) bytes; the last channel is 255 where there is imagery."""
        return np.load(self.stem.with_suffix(".pixels.npy"), mmap_mode="r")

    def cells(self) -> np.ndarray:
        """How likely each square of CELL pixels is to be a crop's centre."""
        return np.load(self.stem.with_suffix(".cells.npy"))

    def walls(self, window: Window) -> Walls:
        """The walls of the buildings whose bounds meet the window."""
        records = np.load(self.stem.with_suffix(".walls.npy"), mmap_mode="r")
        left, top, right, bottom = records["bounds"].T
        near = (left < window.right) & (right > window.left) & (top < window.bottom) & (bottom > window.top)
        return Walls(*(np.array(records[name][near]) for name in Walls._fields))


def cached_scene(entry: Entry, folder: Path) -> CachedScene:
    stem = folder / hashlib.sha256(entry.identity.encode()).hexdigest()[:24]
    if not stem.with_suffix(".merged.npy").exists():
        _store(entry, stem)
    cells = np.load(stem.with_suffix(".cells.npy"))
    return CachedScene(stem, bool(np.load(stem.with_suffix(".merged.npy"))), float(cells.sum()))


def _store(entry: Entry, stem: Path) -> None:
    with entry.open() as example, staged(stem.with_suffix(".merged.npy")) as marker:
        draft = marker.parent / stem.name
        whole = example.grid.window
        pixels = np.lib.format.open_memmap(draft.with_suffix(".pixels.npy"), "w+", np.uint8, (*whole.shape, 4))
        cells = np.zeros([-(-side // CELL) for side in whole.shape])
        for window in whole.split(READ_SIDE, READ_SIDE):
            tile = example.read(window)
            pixels[window.within(whole)] = np.dstack([tile.pixels, tile.valid * np.uint8(255)])
            for cell in window.split(CELL, CELL):
                cells[cell.top // CELL, cell.left // CELL] = tile.valid[cell.within(window)].sum() / CELL**2
        pixels.flush()

        walls = Walls.of(example.polygons)
        built_up = np.zeros(cells.shape, bool)
        rows, columns = walls.start.imag // CELL, walls.start.real // CELL
        built_up[rows.clip(0, len(cells) - 1).astype(int), columns.clip(0, cells.shape[1] - 1).astype(int)] = True
        np.save(draft.with_suffix(".cells.npy"), cells**2 * np.where(built_up, BUILT_UP_PREFERENCE, 1))

        columns_of = walls._asdict() | {"bounds": shapely.bounds(example.polygons).reshape(-1, 4)[walls.building]}
        layout = [(name, values.dtype, values.shape[1:]) for name, values in columns_of.items()]
        np.save(draft.with_suffix(".walls.npy"), np.rec.fromarrays(list(columns_of.values()), dtype=np.dtype(layout)))
        np.save(marker, example.merged)
