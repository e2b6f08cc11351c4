"""A labelled image, whatever layout it came from."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Literal

import numpy as np
import rasterio.features
import shapely
from pyproj import CRS

from footprint_cli.core.grid import Grid
from footprint_cli.core.tile import Tile
from footprint_cli.core.window import Window
from footprint_cli.errors import FootprintError

Supervision = Literal["outlines", "exact", "boxes", "none"]
"""What an example's polygons are: drawn outlines, outlines that no teacher could better, boxes, or unknown."""


@dataclass(frozen=True)
class Example:
    """An open image with its labels. Polygons are in the grid's pixel coordinates, and are made on demand."""

    grid: Grid
    read: Callable[[Window], Tile]
    labels: Callable[[], np.ndarray]
    """Makes the polygons as the file has them. A mask's follow its pixels."""
    merged: bool = False
    """Whether touching buildings are one polygon, as they are in a mask."""
    straightened: Callable[[], np.ndarray] | None = None
    plain_file: Path | None = None
    """A small picture that is quicker to decode each time than to keep decoded."""
    supervision: Supervision = "outlines"

    @property
    def crs(self) -> CRS | None:
        return self.grid.crs

    @cached_property
    def polygons(self) -> np.ndarray:
        """The polygons to train on: a mask's are straightened."""
        return (self.straightened or self.labels)()

    def cropped(self, window: Window) -> "Example":
        def read(part: Window) -> Tile:
            return self.read(part.shifted(window.top, window.left) & window).crop(Window(0, 0, *part.shape))

        def moved(polygons: Callable[[], np.ndarray]) -> np.ndarray:
            found = polygons()
            near = shapely.intersects(found, window.box)
            return shapely.transform(found[near], lambda points: points - (window.left, window.top))

        straightened = self.straightened and partial(moved, self.straightened)
        grid = self.grid.cropped(window)
        labels = partial(moved, self.labels)
        return Example(grid, read, labels, self.merged, straightened, supervision=self.supervision)

    def relabelled(self, polygons: np.ndarray) -> "Example":
        return replace(self, labels=lambda: polygons, straightened=None)

    def without(self, polygons: np.ndarray) -> "Example":
        """A copy with no imagery, and so no loss, in these polygons."""
        index = shapely.STRtree(polygons)

        def read(window: Window) -> Tile:
            near = polygons[index.query(window.box)]
            return _masked(self.read(window), window, near, keeps_inside=False) if len(near) else self.read(window)

        return replace(self, read=read)

    def within(self, area: shapely.Geometry) -> "Example":
        """A copy that is cropped to `area`, with no imagery outside it."""

        def read(window: Window) -> Tile:
            return _masked(self.read(window), window, [area], keeps_inside=True)

        left, top, right, bottom = (int(side) for side in area.bounds)
        return replace(self, read=read).cropped(Window(top, left, bottom + 1, right + 1) & self.grid.window)


def _masked(tile: Tile, window: Window, shapes: Iterable[shapely.Geometry], keeps_inside: bool) -> Tile:
    valid = tile.valid & rasterio.features.geometry_mask(shapes, window.shape, window.transform, invert=keeps_inside)
    return Tile(tile.pixels * valid[..., None], valid)


@dataclass(frozen=True)
class Entry:
    """An example that is not yet open."""

    name: str
    identity: str
    """Changes whenever the example would."""
    open: Callable[[], AbstractContextManager[Example]]
    image: Path | None = None

    def changed(self, how: str, change: Callable[[Example], Example]) -> "Entry":
        """An entry that applies `change` to the example when it opens. `how` joins its identity."""

        @contextmanager
        def opened() -> Iterator[Example]:
            with self.open() as example:
                yield change(example)

        return Entry(self.name, f"{self.identity} {how}", opened, self.image)


def labels_on(grid: Grid, polygons: np.ndarray, crs: CRS | None) -> np.ndarray:
    """The polygons that meet a grid, in its pixel coordinates."""
    in_pixels = grid.to_pixels(polygons, crs)
    return in_pixels[shapely.intersects(in_pixels, grid.window.box)]


def identify(*files: Path) -> str:
    """A cache key of the files' paths, sizes and modification times."""
    for file in files:
        if not file.exists():
            raise FootprintError(f"{file} does not exist.")
    return repr([(str(file.resolve()), file.stat().st_size, file.stat().st_mtime_ns) for file in files])
