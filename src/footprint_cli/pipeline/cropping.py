"""Running the network on only those parts of a tile that may hold buildings."""

from dataclasses import dataclass
from typing import Protocol

import cv2
import numpy as np

from footprint_cli.core.fields import FIRST_LOOK_CELL as CELL
from footprint_cli.core.fields import INTERIOR, Fields
from footprint_cli.core.tile import Tile
from footprint_cli.core.window import Window
from footprint_cli.raster.masks import bounds_of

CONTEXT = 48
"""Pixels that the network sees around a part, where buildings may cross its rim."""
OPEN_CONTEXT = 32
"""The same where a part ends in open ground."""
GROWTH = 64
"""Pixels by which a part grows when a building reaches its rim."""
FAINT = 32
"""An interior byte that counts as a building on a rim. The polygonizer reads the slopes down to this."""
SIDES = range(144, 721, 96)
"""Each new shape costs the engine time and memory, so crops come in few."""
MAX_CROP_PIXELS = SIDES[-1] ** 2
"""The engine keeps the memory of its largest crop, beside that of a whole tile."""
STRIP = 192
BUILT_UP_SHARE = 0.08
"""A tile runs whole if the first look suspects this share of a strip of that height."""
CROP_COST = 1.25
"""How much more a pixel costs in a crop than in a whole tile, for whose shape the network is compiled."""


class CropPredictor(Protocol):
    size_multiple: int

    @property
    def runs_on_crops(self) -> bool:
        """Whether the two methods work on this machine. A GPU gains more from batches of one shape."""

    def predict_crop(self, tile: Tile) -> Fields:
        """The fields of a tile of any shape."""

    def first_look(self, tile: Tile) -> np.ndarray | None:
        """Whether each square of `CELL` pixels may hold a building, or None if all may."""


@dataclass(frozen=True)
class Cropper:
    """The result depends on the tile alone, so not on the block size, the area of interest or a resume."""

    predictor: CropPredictor
    looks_first: bool
    is_only_tile: bool = False
    """Whether the image is one tile, for whose shape a compilation would cost more than it saves."""

    def fields(self, tile: Tile, core: Window) -> Fields | None:
        """The tile's fields, blank where its core needs none. None if the network for whole tiles costs no more."""
        if not self.predictor.runs_on_crops:
            return None
        fields = self._in_parts(tile, core)
        return self.predictor.predict_crop(tile) if fields is None and self.is_only_tile else fields

    def _in_parts(self, tile: Tile, core: Window) -> Fields | None:
        imaged = bounds_of(tile.valid).snapped(self.predictor.size_multiple)
        limit = (core & imaged).snapped(CELL)
        parts = self._likely_parts(tile, imaged, limit) if self.looks_first else [limit]
        budget = tile.valid.size / CROP_COST
        areas = [self._with_context(part, imaged, limit).area for part in parts]
        if sum(areas) > budget or max(areas, default=0) > MAX_CROP_PIXELS:
            return None
        fields = Fields(Fields.blank(tile.valid.shape).data, tile.valid)
        while parts:
            part = parts.pop()
            window = self._with_context(part, imaged, limit)
            budget -= window.area
            if budget < 0 or window.area > MAX_CROP_PIXELS:
                return None
            data = self.predictor.predict_crop(tile.crop(window)).data[part.within(window)]
            if _reaches_rim(data[..., INTERIOR] >= FAINT, part, limit):
                parts.append(part.grown(GROWTH) & limit)
            else:
                fields.data[part.within(Window(0, 0, *tile.valid.shape))] = data
        return fields

    def _with_context(self, part: Window, imaged: Window, limit: Window) -> Window:
        """The window to run for a part. Its sides are among `SIDES`, unless they are longer than all."""
        sides = zip(part, limit, part.grown(CONTEXT), part.grown(OPEN_CONTEXT), strict=True)
        least = Window(*(full if side == end else short for side, end, full, short in sides))
        least = least.snapped(self.predictor.size_multiple) & imaged
        shape = (next((side for side in SIDES if side >= length), length) for length in least.shape)
        height, width = Window(0, 0, *shape).snapped(self.predictor.size_multiple).shape
        top = max(min(least.top, imaged.bottom - height), imaged.top)
        left = max(min(least.left, imaged.right - width), imaged.left)
        return Window(top, left, top + height, left + width)

    def _is_built_up(self, tile: Tile, limit: Window) -> bool:
        """Whether a strip across a large limit suspects so much that a look at the rest would not pay."""
        if limit.area <= MAX_CROP_PIXELS:
            return False
        middle = (limit.top + limit.bottom) // 2 // CELL * CELL
        likely = self.predictor.first_look(
            tile.crop(limit._replace(top=middle - STRIP // 2, bottom=middle + STRIP // 2))
        )
        return likely is None or bool(likely.mean() > BUILT_UP_SHARE)

    def _likely_parts(self, tile: Tile, imaged: Window, limit: Window) -> list[Window]:
        """Rectangles within the limit that hold all that the first look suspects, far enough apart to run singly."""
        if self._is_built_up(tile, limit):
            return [limit]
        seen = limit.grown(CONTEXT) & imaged
        likely = self.predictor.first_look(tile.crop(seen))
        if likely is None:
            return [limit]
        reach = CONTEXT // CELL
        covered = cv2.dilate(np.pad(likely, 2 * reach).view(np.uint8), np.ones((2 * reach + 1,) * 2, np.uint8))
        cells = _disjoint_bounds(covered)
        # Each part keeps two of those cells, as a building reaches beyond the cells that show it.
        parts = (Window(*(CELL * (side - 2 * reach) for side in one.grown(2 - reach))) for one in cells)
        return [inside for part in parts if (inside := part.shifted(seen.top, seen.left) & limit).area]


def _disjoint_bounds(mask: np.ndarray) -> list[Window]:
    """Rectangles that do not touch and that cover a mask, which is filled with them."""
    while True:
        boxes = cv2.connectedComponentsWithStats(mask)[2][1:].tolist()
        if all(area == width * height for *_, width, height, area in boxes):
            return [Window(top, left, top + height, left + width) for left, top, width, height, _ in boxes]
        for left, top, width, height, _ in boxes:
            mask[top : top + height, left : left + width] = 1


def _reaches_rim(roofs: np.ndarray, part: Window, limit: Window) -> bool:
    """Whether a part's mask has a pixel on a side beyond which the part could grow."""
    rims = roofs[0], roofs[:, 0], roofs[-1], roofs[:, -1]
    return any(rim.any() for rim, side, end in zip(rims, part, limit, strict=True) if side != end)
