"""Rectangles of pixels."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import shapely
from affine import Affine


class Window(NamedTuple):
    """Rows `top` to `bottom` and columns `left` to `right`, the ends excluded."""

    top: int
    left: int
    bottom: int
    right: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.bottom - self.top, self.right - self.left

    @property
    def area(self) -> int:
        return max(self.bottom - self.top, 0) * max(self.right - self.left, 0)

    @property
    def ranges(self) -> tuple[tuple[int, int], tuple[int, int]]:
        """The form that rasterio takes as a window."""
        return (self.top, self.bottom), (self.left, self.right)

    @property
    def box(self) -> shapely.Polygon:
        return shapely.box(self.left, self.top, self.right, self.bottom)

    @property
    def transform(self) -> Affine:
        """From the window's own pixel coordinates to those that it is given in."""
        return Affine.translation(self.left, self.top)

    def grown(self, margin: int) -> "Window":
        return Window(self.top - margin, self.left - margin, self.bottom + margin, self.right + margin)

    def snapped(self, step: int) -> "Window":
        """The smallest window around this one whose edges lie on multiples of `step`."""
        return Window(*(side - side % step for side in self[:2]), *(side + -side % step for side in self[2:]))

    def shifted(self, down: int, across: int) -> "Window":
        return Window(self.top + down, self.left + across, self.bottom + down, self.right + across)

    def __and__(self, other: "Window") -> "Window":
        return Window(*map(max, self[:2], other[:2]), *map(min, self[2:], other[2:]))

    def __or__(self, other: "Window") -> "Window":
        return Window(*map(min, self[:2], other[:2]), *map(max, self[2:], other[2:]))

    def meets(self, others: np.ndarray) -> np.ndarray:
        """Whether it overlaps each of (N, 4) windows."""
        return np.all((others[:, :2] < self[2:]) & (others[:, 2:] > self[:2]), axis=1)

    def within(self, outer: "Window") -> tuple[slice, slice]:
        """The slices that select this window in an array that holds `outer`."""
        rows = slice(self.top - outer.top, self.bottom - outer.top)
        return rows, slice(self.left - outer.left, self.right - outer.left)

    def split(self, height: int, width: int) -> Iterator["Window"]:
        """Cut into windows of at most this shape, row by row."""
        for top in range(self.top, self.bottom, height):
            for left in range(self.left, self.right, width):
                yield Window(top, left, top + height, left + width) & self
