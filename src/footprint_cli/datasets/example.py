"""A labelled image, whatever layout it came from."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from footprint_cli.tile import Tile
from footprint_cli.window import Window


@dataclass(frozen=True)
class Example:
    window: Window
    read: Callable[[Window], Tile]
    polygons: np.ndarray
    """In the window's pixel coordinates."""
    merged: bool
    """Whether touching buildings are one polygon, as they are in a mask."""


@dataclass(frozen=True)
class Entry:
    """An example that is not yet open."""

    identity: str
    """Changes whenever the example would."""
    open: Callable[[], AbstractContextManager[Example]]


def identify(*files: Path) -> str:
    return repr([(str(file.resolve()), file.stat().st_size, file.stat().st_mtime_ns) for file in files])
