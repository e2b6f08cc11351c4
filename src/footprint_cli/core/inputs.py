"""The kinds of argument that may be given in several forms.

Each alias is the one form that the code sees. `commands/arguments.py` brings the others to it.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from footprint_cli.core.database import DatabaseTable

STANDARD_OUTPUT = Path("-")


@dataclass(frozen=True, eq=False)
class MemoryLayer:
    """A GeoDataFrame, a GeoSeries or a shapely geometry in the place of a layer's path. `read_table` reads it."""

    name: str
    """Such as `<aoi>`, for messages. As a path it names no file, so the checks that guard input files pass it."""
    data: Any

    def __str__(self) -> str:
        return self.name

    def __fspath__(self) -> str:
        return self.name


@dataclass(frozen=True, eq=False)
class LoadedModel:
    """A model that stays in memory between calls. `footprint_cli.load_model` makes one."""

    name: str
    """`default`, or an absolute path."""
    card: Any = field(repr=False)
    digest: str = field(repr=False)
    engines: dict[object, Any] = field(default_factory=dict, repr=False)
    """The network, made ready for each device and precision that it has run with."""

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        """Another process makes its own engines."""
        return LoadedModel, (self.name, self.card, self.digest)

    def __str__(self) -> str:
        return self.name


GivenLayer = str | MemoryLayer | DatabaseTable
ScoredEntry = GivenLayer | LoadedModel
"""What `compare` scores: a layer, a model, or the name of a polygonization method."""

AnyPath = Annotated[str, "a path"]
AnyPaths = Annotated[tuple[str, ...], "a path, or a list of paths"]
AnyRaster = Annotated[str, "a path, an open rasterio data set, an array, or (array, transform, crs)"]
AnyRasters = Annotated[tuple[str, ...], "a path, an open rasterio data set, (array, transform, crs), or a list of them"]
AnyOutput = Annotated[Path | DatabaseTable, "a path or a URL"]
AnyLayer = Annotated[GivenLayer, "a path, a URL, a GeoDataFrame, a GeoSeries or a shapely geometry"]
AnyLayers = Annotated[tuple[GivenLayer, ...], "a path, a URL, a GeoDataFrame, a GeoSeries, or a list of them"]
AnyCrs = Annotated[str, "a code, WKT, a file that holds one, or a pyproj or rasterio CRS"]
AnyModel = Annotated[str | LoadedModel, "a path, 'default', or a model from load_model"]
AnyEntries = Annotated[tuple[ScoredEntry, ...], "a list of paths, GeoDataFrames, models or methods"]
BandNumbers = Annotated[tuple[int, ...], "numbers, such as 3,2,1"]
Names = Annotated[tuple[str, ...], "a name, or a list of names"]
Words = Annotated[tuple[str, ...], "a list of names"]
