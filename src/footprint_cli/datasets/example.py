"""A labelled image, whatever layout it came from."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from pyproj import CRS

from footprint_cli.grid import Grid
from footprint_cli.tile import Tile
from footprint_cli.window import Window


@dataclass(frozen=True)
class Example:
    """Polygons are in the grid's pixel coordinates, and are made only when they are asked for."""

    grid: Grid
    read: Callable[[Window], Tile]
    labels: Callable[[], np.ndarray]
    """As the file has them. A mask's follow its pixels."""
    merged: bool = False
    """Whether touching buildings are one polygon, as they are in a mask."""
    straightened: Callable[[], np.ndarray] | None = None

    @property
    def crs(self) -> CRS | None:
        return self.grid.crs

    @cached_property
    def polygons(self) -> np.ndarray:
        """To train on."""
        return (self.straightened or self.labels)()


@dataclass(frozen=True)
class Entry:
    """An example that is not yet open."""

    name: str
    identity: str
    """Changes whenever the example would."""
    open: Callable[[], AbstractContextManager[Example]]


def identify(*files: Path) -> str:
    return repr([(str(file.resolve()), file.stat().st_size, file.stat().st_mtime_ns) for file in files])
