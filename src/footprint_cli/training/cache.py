"""A source's examples decoded once onto disk, so that a crop costs a memory-mapped read."""

import hashlib
import threading
from bisect import bisect
from contextlib import ExitStack, closing
from functools import cached_property, partial
from pathlib import Path
from typing import BinaryIO, get_args

import cv2
import numpy as np
import shapely

from footprint_cli.core.window import Window
from footprint_cli.datasets.example import Entry, Example, Supervision
from footprint_cli.raster.drawing import decode_picture
from footprint_cli.training.pseudo_labels import PseudoLabels
from footprint_cli.training.walls import Walls
from footprint_cli.util.files import staged
from footprint_cli.util.progress import Reporter
from footprint_cli.util.threads import core_count, in_threads

CELL = 64
STRIP_PIXELS = 1 << 22
BUILT_UP_PREFERENCE = 4.0
"""How many times as often a cell with walls is drawn as an empty one."""

WALL = np.dtype([("start", "c16"), ("end", "c16"), ("building", "i8"), ("area", "f8"), ("bounds", "f4", 4)])
PARTS: dict[str, np.dtype] = {
    "pixels": np.dtype("u1"),
    "height": np.dtype("u1"),
    "file": np.dtype("u1"),
    "cells": np.dtype("f8"),
    "walls": WALL,
}
SCENE = np.dtype(
    [
        *((name, "i8", 2) for name in ("shape", *PARTS)),
        ("merged", "?"),
        ("supervision", "u1"),
        ("sampling_weight", "f8"),
        ("imaged", "f8"),
        ("tallest", "f8"),
    ]
)
"""Each part is a range in that part's file. `cells` are running sums of how likely a cell is to be a crop's centre."""


class DatasetCache:
    """Decoded scenes in memory-mapped files. It pickles as its folder, so each loader process maps its own."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def __reduce__(self) -> tuple[type["DatasetCache"], tuple[Path, ...]]:
        return DatasetCache, (self.folder,)

    def close(self) -> None:
        """Unmap the files. They are mapped again if more is read."""
        for name in list(vars(self)):
            if isinstance(getattr(type(self), name, None), cached_property):
                delattr(self, name)

    @cached_property
    def scenes(self) -> np.ndarray:
        return np.asarray(np.load(self.folder / "scenes.npy", mmap_mode="r"))

    @cached_property
    def _parts(self) -> dict[str, np.ndarray]:
        sizes = {name: (self.folder / name).stat().st_size for name in PARTS}
        return {
            name: np.asarray(np.memmap(self.folder / name, kind, "r")) if sizes[name] else np.empty(0, kind)
            for name, kind in PARTS.items()
        }

    def part(self, name: str, scene: int) -> np.ndarray:
        return self._parts[name][slice(*self.scenes[name][scene])]

    def pixels(self, scene: int) -> np.ndarray:
        """(H, W, 4) bytes; the last channel is 255 where there is imagery."""
        height, width = self.scenes["shape"][scene].tolist()
        if file := self.part("file", scene).tobytes():
            return cv2.cvtColor(decode_picture(file.decode(), (height, width)), cv2.COLOR_RGB2RGBA)
        return self.part("pixels", scene).reshape(height, width, 4)

    def height(self, scene: int) -> np.ndarray:
        return self.part("height", scene).reshape(self.scenes["shape"][scene])

    def supervision(self, scene: int) -> Supervision:
        return get_args(Supervision)[self.scenes["supervision"][scene]]

    def scene_weights(self) -> np.ndarray:
        """How likely each scene is to give a crop, relative to the others."""
        return self.scenes["sampling_weight"]

    def cells(self, scene: int) -> np.ndarray:
        """The running sum of how likely each cell of the scene, row by row, is to be a crop's centre."""
        return self.part("cells", scene)

    def pseudo_labels(self, scene: int, window: Window, view: np.ndarray, size: int) -> PseudoLabels | None:
        """A teacher's labels, if the scene has any, for the crop that the 2x3 `view` makes of a window."""
        return None

    def walls(self, scene: int, window: Window) -> Walls:
        """The walls of the buildings whose bounds meet the window."""
        near = self._wall_records(scene, window)
        return Walls(*(np.ascontiguousarray(near[name]) for name in Walls._fields))

    def boxes(self, scene: int, window: Window) -> list[Window]:
        """The bounds of the buildings that meet the window."""
        bounds = np.unique(self._wall_records(scene, window)["bounds"].round().astype(int), axis=0)
        return [Window(top, left, bottom, right) for left, top, right, bottom in bounds.tolist()]

    def _wall_records(self, scene: int, window: Window) -> np.ndarray:
        records = self.part("walls", scene)
        reach = window.top - self.scenes["tallest"][scene], window.bottom
        records = records[slice(*(bisect(records["bounds"][:, 1], row) for row in reach))]
        left, _, right, bottom = records["bounds"].T
        return records[(left < window.right) & (right > window.left) & (bottom > window.top)]


def cached(entries: list[Entry], folder: Path, progress: Reporter) -> DatasetCache:
    """The cache of these entries under `folder`, which is built unless it exists."""
    digest = hashlib.sha256(str(SCENE).encode())
    for entry in entries:
        digest.update(repr((entry.name, entry.identity)).encode())
    store = DatasetCache(folder / digest.hexdigest()[:24])
    if not (store.folder / "scenes.npy").exists():
        store.folder.mkdir(parents=True, exist_ok=True)
        with staged(store.folder / "scenes.npy") as index, _Writer(index.parent) as writer:
            scenes = np.zeros(len(entries), SCENE)
            tasks = (partial(writer.add, entry) for entry in entries)
            with closing(in_threads(tasks, core_count(None))) as results:
                for number, scene in enumerate(results):
                    scenes[number] = scene
                    progress("Preparing", number + 1, len(entries))
            np.save(index, scenes)
    return store


class _Writer(ExitStack):
    def __init__(self, folder: Path) -> None:
        super().__init__()
        self._files: dict[str, BinaryIO] = {name: self.enter_context((folder / name).open("wb")) for name in PARTS}
        self._lengths = dict.fromkeys(PARTS, 0)
        self._lock = threading.Lock()

    def _reserve(self, name: str, count: int) -> tuple[int, int]:
        with self._lock:
            self._lengths[name] += count
            return self._lengths[name] - count, self._lengths[name]

    def _write(self, name: str, start: int, values: np.ndarray) -> None:
        with self._lock:
            self._files[name].seek(start * PARTS[name].itemsize)
            self._files[name].write(values.tobytes())

    def _append(self, name: str, values: np.ndarray) -> tuple[int, int]:
        span = self._reserve(name, values.size)
        self._write(name, span[0], values)
        return span

    def add(self, entry: Entry) -> np.ndarray:
        scene = np.zeros((), SCENE)
        with entry.open() as example:
            scene["shape"] = example.grid.shape
            scene["merged"] = example.merged
            scene["supervision"] = get_args(Supervision).index(example.supervision)
            imaged = self._add_pixels(example, scene)
            polygons = example.polygons
        walls = Walls.of(polygons)
        records = np.zeros(len(walls.start), WALL)
        for name, values in walls._asdict().items():
            records[name] = values
        records["bounds"] = shapely.bounds(polygons).reshape(-1, 4)[walls.building]
        scene["walls"] = self._append("walls", records[np.argsort(records["bounds"][:, 1], kind="stable")])
        scene["tallest"] = (records["bounds"][:, 3] - records["bounds"][:, 1]).max(initial=0) + 1

        weights = imaged**2
        cells = np.clip([walls.start.imag // CELL, walls.start.real // CELL], 0, np.array(weights.shape)[:, None] - 1)
        weights[tuple(cells.astype(int))] *= BUILT_UP_PREFERENCE
        scene["cells"] = self._append("cells", weights.cumsum())
        scene["sampling_weight"] = weights.sum()
        scene["imaged"] = imaged.sum() * CELL**2
        return scene

    def _add_pixels(self, example: Example, scene: np.ndarray) -> np.ndarray:
        """Store an example's pixels and heights. Returns the share of each cell that has imagery."""
        whole = example.grid.window
        if example.plain_file:
            scene["file"] = self._append("file", np.frombuffer(str(example.plain_file.resolve()).encode(), np.uint8))
            return cell_shares(np.ones(whole.shape, bool))
        scene["pixels"] = self._reserve("pixels", 4 * whole.area)
        shares = []
        for strip in whole.split(max(STRIP_PIXELS // whole.right // CELL, 1) * CELL, whole.right):
            tile = example.read(strip)
            with_validity = np.dstack([tile.pixels[..., :3], tile.valid * np.uint8(255)])
            self._write("pixels", scene["pixels"][0] + 4 * strip.top * whole.right, with_validity)
            if tile.pixels.shape[2] > 3:
                if strip.top == 0:
                    scene["height"] = self._reserve("height", whole.area)
                self._write("height", scene["height"][0] + strip.top * whole.right, tile.pixels[..., 3])
            shares.append(cell_shares(tile.valid))
        return np.concatenate(shares)


def cell_shares(mask: np.ndarray) -> np.ndarray:
    """The share of each cell's pixels that are set in the mask."""
    padded = np.pad(mask, [(0, -side % CELL) for side in mask.shape])
    return padded.reshape(-1, CELL, padded.shape[1] // CELL, CELL).sum(axis=(1, 3)) / CELL**2
