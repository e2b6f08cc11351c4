"""Drafts in the formats that GDAL writes, a few buildings at a time."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any

import fiona
import numpy as np
import shapely
from fiona._err import CPLE_BaseError
from fiona.errors import FionaError
from pyproj import CRS

from footprint_cli.core.footprints import Footprints
from footprint_cli.errors import WriteError
from footprint_cli.vector.proof import check_whole

DRIVERS = {".gpkg": "GPKG", ".shp": "ESRI Shapefile", ".geojson": "GeoJSON", ".fgb": "FlatGeobuf"}
LAYER_OPTIONS = {".shp": {"2GB_LIMIT": "YES"}, ".geojson": {"RFC7946": "YES"}}
INDEX_MEMORY = {"OGR_GPKG_MAX_RAM_USAGE_RTREE": "32000000"}
"""Beyond these bytes a GeoPackage's spatial index is built on disk. GDAL would allow it a tenth of the memory."""

Append = Callable[[Footprints], None]


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn the libraries' failures into one line that names the output."""
    try:
        yield
    except (FionaError, CPLE_BaseError, RuntimeError, OSError) as error:
        cause = " ".join(str(getattr(error, "strerror", None) or error).split())[:200]
        raise WriteError(f"Cannot write {path}. Is the disk full? {cause}") from error


@contextmanager
def layer_writer(
    draft: Path, path: Path, name: str, crs: CRS | None, types: dict[str, str], description: str = ""
) -> Iterator[Append]:
    """Yield a function that appends buildings to the draft of `path`. Afterwards the draft is proved whole."""
    suffix = draft.suffix
    count = 0
    options = {"encoding": "UTF-8"} if suffix == ".shp" else {"layer": name, "DESCRIPTION": description}
    options |= LAYER_OPTIONS.get(suffix, {})
    schema = {"geometry": "Polygon", "properties": types}

    def append(buildings: Footprints) -> None:
        nonlocal count
        with writing(path):
            layer.writerecords(_features(buildings))
        count += len(buildings)

    with fiona.Env(**INDEX_MEMORY):
        with writing(path):
            layer = fiona.open(draft.absolute(), "w", DRIVERS[suffix], schema, crs_wkt=crs and crs.to_wkt(), **options)
        try:
            yield append
        finally:
            with writing(path):
                close_written(layer)
        with writing(path):
            check_whole(draft, name, count, has_crs=bool(crs))


def close_written(layer: fiona.Collection) -> None:
    """Close a layer that is open for writing, also if its last write fails."""
    try:
        layer.close()
    finally:
        # When its last write fails, fiona leaves the files open, and Windows could not remove them.
        if not layer.closed:
            layer.session.stop()


def _geometries(polygons: np.ndarray) -> list[Any]:
    plain = (shapely.get_type_id(polygons) == shapely.GeometryType.POLYGON) & ~shapely.is_empty(polygons)
    if not (len(polygons) and plain.all()):
        return [
            None if geometry is None or geometry.is_empty else fiona.Geometry.from_dict(geometry)
            for geometry in polygons
        ]
    # Several times faster than asking each polygon for its mapping.
    _, coordinates, (ring_ends, polygon_ends) = shapely.to_ragged_array(polygons)
    # The garbage collector stops following tuples of numbers, but would search lists again and again.
    points = list(zip(*coordinates.T.tolist(), strict=True))
    rings = [points[start:end] for start, end in pairwise(ring_ends.tolist())]
    return [fiona.Geometry(rings[start:end], "Polygon") for start, end in pairwise(polygon_ends.tolist())]


def _features(buildings: Footprints) -> Iterator[fiona.Feature]:
    for geometry, row in zip(_geometries(buildings.polygons), buildings.records(), strict=True):
        # fiona.Properties copies itself for each field that is read, which takes a quarter of the writing.
        yield fiona.Feature(geometry, properties=row)
