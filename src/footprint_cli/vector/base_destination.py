"""What every place for a command's buildings does, be it a file, a database, standard output or memory."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import shapely
from pyproj import CRS

from footprint_cli.core.footprints import Footprints
from footprint_cli.core.grid import parse_crs
from footprint_cli.errors import FootprintError
from footprint_cli.vector.ogr import Append
from footprint_cli.vector.read import LayerSource
from footprint_cli.vector.styles import Style

LayerRead = tuple[LayerSource | None, str | None]
"""A source that a command reads, and the layer that the user chose in it."""


@dataclass(frozen=True)
class RunLayer:
    """The layer that a run writes, apart from its buildings."""

    crs: CRS | None
    types: dict[str, str]
    """The type of each field: `float`, `int`, `bool` or `str`."""
    made_with: dict[str, object]
    skipped: Callable[[], Footprints] = lambda: Footprints(np.empty(0), {})
    """The areas that could not be read, each with its `reason`. It is called after the last building."""
    style: Style | None = None
    coverage: Callable[[], shapely.Geometry] | None = None
    """The ground that was examined. It is called after the last building too."""

    def skipped_as_text(self) -> list[tuple[str, str | None]]:
        """Each skipped area's reason, and its WKT."""
        areas = self.skipped()
        outlines = shapely.to_wkt(areas.polygons.astype(object), rounding_precision=-1)
        return list(zip(areas.columns.get("reason", ()), outlines, strict=True))


class AnyDestination(ABC):
    @property
    @abstractmethod
    def name(self) -> str:
        """The destination's name in messages and summaries."""

    @property
    @abstractmethod
    def skipped_name(self) -> str:
        """Where the areas that could not be read are listed."""

    @abstractmethod
    def writer(self, layer: RunLayer) -> AbstractContextManager[Append]:
        """Yield a function that appends buildings."""

    def check(
        self, overwrite: bool, source_crs: CRS | None, dst_crs: str | None, reads: Iterable[LayerRead] = ()
    ) -> CRS | None:
        """Refuse what cannot be written, before the work starts. Returns the CRS to write in."""
        crs = parse_crs(dst_crs)
        if crs and not source_crs:
            raise FootprintError(f"The input has no CRS, so the buildings cannot be written in {crs.name}.")
        return crs or source_crs

    def result(self, summary: Any) -> Any:
        """What the command's function returns."""
        return summary

    def work_place(self) -> Path | None:
        """The path after which a run's work folder is named, or None if a stopped run starts anew."""
        return None

    def drafting_in(self, folder: Path) -> Self:
        """The same destination, with this folder for its drafts if it makes any."""
        return self
