"""`--quality best`: further views of a tile, some at finer pixels, where its plain prediction shows buildings."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from footprint_cli.core.fields import CHANNELS, EDGE, INTERIOR, Fields
from footprint_cli.core.tile import Tile
from footprint_cli.core.window import Window
from footprint_cli.model.tta import VIEWS, View

FINE_ZOOM = 2
"""The finer imagery is read on a grid with this many pixels a side for each of the working grid's."""
MIN_DETAIL = 1.25
"""Imagery whose pixels are not this many times finer than the working grid's is never enlarged."""
MIN_SHARPNESS = 0.8
"""Blurred imagery gains more from further turns than from enlargement. Sharp orthophotos have over 1."""
MIN_PATCH, USUAL_PATCH, MAX_PATCH = 256, 576, 640
"""The network gets square patches of one side for all of a run's tiles, so that an engine compiles once."""
PATCH_MULTIPLE = 64
MARGIN = 48
"""The context that a patch has around its core, in its own pixels."""
LIKELY = 64
"""The plain prediction's interior byte above which a pixel is worth the further views."""
REACH = np.ones((9, 9), np.uint8)

NATIVE_VIEWS = {1.0: VIEWS[:-1]}
FINE_VIEWS = {1.0: (VIEWS[0], VIEWS[2], VIEWS[5]), 1.5: (VIEWS[1], VIEWS[4])}
"""By zoom. The plain view comes on top of these."""


@dataclass(frozen=True)
class Refiner:
    """The result depends on the tile alone, so not on the block size."""

    predict: Callable[[list[Tile], View], list[np.ndarray]]
    batch_size: int
    read_fine: Callable[[Window], Tile] | None = None
    """Reads the imagery on the finer grid, if it has finer pixels."""

    def read(self, window: Window) -> Tile | None:
        """The finer imagery of a window of the working grid."""
        return self.read_fine(_on_fine_grid(window)) if self.read_fine else None

    def refined(self, plain: Fields, tile: Tile, fine: Tile | None, core: Window) -> np.ndarray:
        """The fields' bytes in a tile's core, as the mean of the plain prediction and the further views."""
        inner = core.within(Window(0, 0, *tile.valid.shape))
        likely = (plain.data[..., INTERIOR] > LIKELY) & plain.valid
        wanted = np.zeros_like(likely)
        wanted[inner] = cv2.dilate(likely.view(np.uint8), REACH)[inner]
        if not wanted.any():
            return plain.data[inner]
        patch_side = _patch_side(max(wanted.shape))
        if fine and not _is_sharp(tile, wanted):
            fine = None
        mean = _RunningMean(plain.data[inner])
        for zoom, views in (FINE_VIEWS if fine else NATIVE_VIEWS).items():
            side = round(patch_side / zoom)
            patches = _cover(wanted, side, round(MARGIN / zoom))
            for first in range(0, len(patches), self.batch_size):
                batch = patches[first : first + self.batch_size]
                pictures = [
                    _enlarged(fine, window, patch_side) if fine and zoom > 1 else tile.crop(window)
                    for window, _ in batch
                ]
                for view in views:
                    for (window, part), data in zip(batch, self.predict(pictures, view), strict=True):
                        mean.add(part.within(core), _resized(data, side)[part.within(window)])
        return mean.as_bytes()


def _patch_side(tile_side: int) -> int:
    """A small tile's own side. Over a large tile two patches should reach across, as a third would double the cost."""
    side = max(min(tile_side, USUAL_PATCH), tile_side // 2 + MARGIN)
    return int(np.clip(PATCH_MULTIPLE * math.ceil(side / PATCH_MULTIPLE), MIN_PATCH, MAX_PATCH))


class _RunningMean:
    """The mean of fields' bytes. The edge's is quadratic: views place a wall a little apart, which would dim it."""

    def __init__(self, first: np.ndarray) -> None:
        self._totals = np.zeros(first.shape, np.uint16)
        self._edge_squares = np.zeros(first.shape[:2], np.float32)
        self._counts = np.zeros(first.shape[:2], np.uint16)
        self.add(np.s_[:, :], first)

    def add(self, place: tuple[slice, slice], data: np.ndarray) -> None:
        self._totals[place] += data
        self._edge_squares[place] += np.square(data[..., EDGE], dtype=np.float32)
        self._counts[place] += 1

    def as_bytes(self) -> np.ndarray:
        counts = self._counts[..., None]
        mean = ((self._totals + counts // 2) // counts).astype(np.uint8)
        mean[..., EDGE] = np.sqrt(self._edge_squares / self._counts).round()
        return mean


def _is_sharp(tile: Tile, wanted: np.ndarray) -> bool:
    """Whether the wanted pixels have nearly as much contrast at the scale of one pixel as at that of two."""
    grey = cv2.cvtColor(tile.pixels, cv2.COLOR_RGB2GRAY).astype(np.float32)
    soft, softer = (cv2.GaussianBlur(grey, (0, 0), sigma) for sigma in (1, 2))
    counted = wanted & cv2.erode(tile.valid.view(np.uint8), REACH).view(bool)
    return bool(abs(grey - soft)[counted].sum() > MIN_SHARPNESS * abs(soft - softer)[counted].sum())


def _spans(wanted: np.ndarray, extent: int, side: int, margin: int) -> Iterator[tuple[int, int, int]]:
    """Cover the wanted indices of one axis: where each patch starts, and where its part starts and ends."""
    left = wanted
    while len(left):
        reach = max(left[0] - margin, 0) + side
        taken = left if reach >= extent else left[left < reach - margin]
        low, high = int(taken[0]), int(taken[-1]) + 1
        centred = (low + high - side) // 2
        yield max(min(centred, extent - side), 0), low, high
        left = left[len(taken) :]


def _cover(wanted: np.ndarray, side: int, margin: int) -> list[tuple[Window, Window]]:
    """Square patches, each with its part. The parts do not overlap, and hold all the wanted pixels of a tile."""
    height, width = wanted.shape
    return [
        (Window(row, column, row + side, column + side), Window(top, left, bottom, right))
        for row, top, bottom in _spans(np.flatnonzero(wanted.any(axis=1)), height, side, margin)
        for column, left, right in _spans(np.flatnonzero(wanted[top:bottom].any(axis=0)), width, side, margin)
    ]


def _enlarged(fine: Tile, window: Window, side: int) -> Tile:
    pixels = fine.crop(_on_fine_grid(window)).pixels
    return Tile.all_valid(cv2.resize(pixels, (side, side), interpolation=cv2.INTER_AREA))


def _on_fine_grid(window: Window) -> Window:
    return Window(*(FINE_ZOOM * side for side in window))


def _resized(data: np.ndarray, side: int) -> np.ndarray:
    if len(data) == side:
        return data
    # OpenCV averages areas of at most four channels.
    halves = np.split(data, [CHANNELS // 2], axis=2)
    return np.dstack([cv2.resize(half, (side, side), interpolation=cv2.INTER_AREA) for half in halves])
