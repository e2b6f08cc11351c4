"""The formats that GDAL writes. A file appears only when it is complete."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any

import fiona
import numpy as np
import shapely
from fiona._err import CPLE_BaseError
from fiona.errors import FionaError
from pyproj import CRS

from footprint_cli.errors import FootprintError
from footprint_cli.files import staged
from footprint_cli.footprints import Footprints

DRIVERS = {
    ".gpkg": {"driver": "GPKG"},
    ".shp": {"driver": "ESRI Shapefile", "encoding": "UTF-8", "2GB_LIMIT": "YES"},
    ".geojson": {"driver": "GeoJSON", "RFC7946": "YES"},
    ".fgb": {"driver": "FlatGeobuf"},
}
STALE_SIDECARS = (".qix", ".sbn", ".sbx", ".prj")
FIELD_TYPES = {"f": "float", "i": "int", "b": "bool", "O": "str"}
FEATURES_A_WRITE = 10_000
MAX_INDEX_BYTES = "32000000"
"""Beyond this a GeoPackage's spatial index is built on disk. GDAL would allow it a tenth of the memory."""

Append = Callable[[Footprints], None]


def is_layer_name(name: str) -> bool:
    return name[0].isalnum() and not name.lower().startswith("gpkg")


def lacks_layer(path: Path, name: str) -> bool:
    """Whether a GeoPackage is there and has no table of this name. SQLite's names ignore case."""
    if not _is_database(path):
        return False
    with writing(path), closing(sqlite3.connect(path)) as database:
        return not database.execute("SELECT 1 FROM sqlite_master WHERE name = ? COLLATE NOCASE", [name]).fetchall()


def write_layers(path: Path, layers: dict[str, Footprints], types: dict[str, str] | None = None) -> None:
    """Write whole layers to a GeoPackage. Field `types` are fiona's, and by default follow the columns'."""
    with draft_of(path) as draft:
        for name, buildings in layers.items():
            kinds = set(shapely.get_type_id(buildings.polygons).tolist()) - {shapely.GeometryType.MISSING}
            geometry = (
                "Polygon"
                if kinds <= {shapely.GeometryType.POLYGON}
                else "MultiPolygon"
                if kinds <= {3, 6}
                else "Unknown"
            )
            geometry = "Unknown" if shapely.has_z(buildings.polygons).any() else geometry
            if geometry == "MultiPolygon":
                single, polygons = (
                    shapely.get_type_id(buildings.polygons) == shapely.GeometryType.POLYGON,
                    buildings.polygons.copy(),
                )
                polygons[single] = shapely.multipolygons(polygons[single, None])
                buildings = Footprints(polygons, buildings.columns, buildings.crs)
            fields = types or {key: FIELD_TYPES[values.dtype.kind] for key, values in buildings.columns.items()}
            with open_layer(draft, path, name, buildings.crs, {"geometry": geometry, "properties": fields}) as append:
                for start in range(0, len(buildings), FEATURES_A_WRITE):
                    append(buildings[start : start + FEATURES_A_WRITE])


@contextmanager
def draft_of(path: Path, drafts: Path | None = None, outdated: str = "") -> Iterator[Path]:
    """On success the draft's layers replace their namesakes in `path`. A GeoPackage keeps its other layers.

    `outdated` names a layer that goes even if the draft has none of that name.
    """
    with fiona.Env(OGR_GPKG_MAX_RAM_USAGE_RTREE=MAX_INDEX_BYTES), staged(path, drafts) as draft:
        yield draft
        if path.suffix.lower() == ".shp":
            for suffix in STALE_SIDECARS:
                path.with_suffix(suffix).unlink(missing_ok=True)
        elif path.suffix.lower() == ".gpkg" and _is_database(path):
            with writing(path):
                _move_layers(draft, path, outdated)


@contextmanager
def copy_of(path: Path) -> Iterator[Path]:
    """Like `draft_of`, for a writer that can replace a layer by itself. The draft starts as the GeoPackage is."""
    if path.suffix.lower() != ".gpkg" or not _is_database(path):
        with draft_of(path) as draft:
            yield draft
        return
    with staged(path) as draft, writing(path), _edited_as(path, draft):
        yield draft


@contextmanager
def open_layer(
    draft: Path, path: Path, name: str, crs: CRS | None, schema: dict[str, Any], description: str = ""
) -> Iterator[Append]:
    suffix = path.suffix.lower()
    options = DRIVERS[suffix] | ({} if suffix == ".shp" else {"layer": name, "DESCRIPTION": description})
    with writing(path):
        layer = fiona.open(draft, "w", schema=schema, crs_wkt=crs and crs.to_wkt(), **options)

    def append(buildings: Footprints) -> None:
        with writing(path):
            layer.writerecords(_features(buildings))

    try:
        yield append
    finally:
        with writing(path):
            layer.close()


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except (FionaError, CPLE_BaseError, RuntimeError, sqlite3.Error) as error:
        raise FootprintError(
            f"Cannot write {path}. Is the disk full, or the file in use? {str(error)[:200]}"
        ) from error


def _geometries(polygons: np.ndarray) -> list[Any]:
    plain = (shapely.get_type_id(polygons) == shapely.GeometryType.POLYGON) & ~shapely.is_empty(polygons)
    if not (len(polygons) and plain.all()):
        return [
            None if geometry is None or geometry.is_empty else fiona.Geometry.from_dict(geometry)
            for geometry in polygons
        ]
    # Several times faster than asking each polygon for its mapping.
    _, coordinates, (ring_ends, polygon_ends) = shapely.to_ragged_array(polygons)
    points = coordinates.tolist()
    rings = [points[start:end] for start, end in pairwise(ring_ends.tolist())]
    return [fiona.Geometry(rings[start:end], "Polygon") for start, end in pairwise(polygon_ends.tolist())]


def _features(buildings: Footprints) -> Iterator[fiona.Feature]:
    for geometry, row in zip(_geometries(buildings.polygons), buildings.records(), strict=True):
        yield fiona.Feature(geometry, properties=fiona.Properties(**row))


def _is_database(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(6) == b"SQLite"


@contextmanager
def _edited_as(path: Path, copy: Path) -> Iterator[Path]:
    """A copy of the user's file, which is then written back in one SQLite transaction."""
    _copy_database(path, copy)
    yield copy
    _copy_database(copy, path)
    copy.unlink()


def _move_layers(draft: Path, path: Path, outdated: str) -> None:
    with _edited_as(path, draft.with_name(f"merged-{draft.name}")) as merged:
        if outdated and not lacks_layer(merged, outdated):
            fiona.remove(merged, "GPKG", outdated)
        for name in fiona.listlayers(draft):
            with (
                fiona.open(draft, layer=name) as new,
                fiona.open(merged, "w", layer=name, DESCRIPTION=new.tags().get("DESCRIPTION", ""), **new.meta) as layer,
            ):
                layer.writerecords(new)
    draft.unlink()


def _copy_database(source: Path, target: Path) -> None:
    def stop_if_locked(status: int, *_: int) -> None:
        if status in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
            raise sqlite3.OperationalError("Another program has locked it.")

    with closing(sqlite3.connect(source, timeout=30)) as old, closing(sqlite3.connect(target, timeout=30)) as new:
        old.backup(new, progress=stop_if_locked)
