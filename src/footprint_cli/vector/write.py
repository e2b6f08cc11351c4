"""Buildings into a file that appears only when it is complete."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import fiona
import shapely
from fiona._err import CPLE_BaseError
from fiona.errors import FionaError
from pyproj import CRS

from footprint_cli.errors import FootprintError, require
from footprint_cli.files import check_output, staged
from footprint_cli.footprints import LAYER, Footprints

FORMATS: dict[str, dict[str, str]] = {
    ".gpkg": {"driver": "GPKG", "layer": LAYER},
    ".shp": {"driver": "ESRI Shapefile", "encoding": "UTF-8", "2GB_LIMIT": "YES"},
}
SHAPEFILE_INDEXES = (".qix", ".sbn", ".sbx")


def check_layer_output(path: Path, overwrite: bool) -> None:
    require(path.suffix.lower() in FORMATS, f"Cannot tell the format of {path}. End it in {' or '.join(FORMATS)}.")
    check_output(path, overwrite)


@contextmanager
def layer_writer(path: Path, crs: CRS | None, columns: dict[str, str]) -> Iterator[Callable[[Footprints], None]]:
    """Yield a function that appends buildings. The other layers of an existing GeoPackage are kept."""
    suffix = path.suffix.lower()
    options = FORMATS[suffix] | {
        "schema": {"geometry": "Polygon", "properties": columns},
        "crs_wkt": crs and crs.to_wkt(),
    }
    with staged(path) as draft:
        with _writing(path):
            layer = fiona.open(draft, "w", **options)

        def append(buildings: Footprints) -> None:
            with _writing(path):
                layer.writerecords(_features(buildings))

        try:
            yield append
        finally:
            with _writing(path):
                layer.close()
        if suffix == ".shp":
            for index in SHAPEFILE_INDEXES:
                path.with_suffix(index).unlink(missing_ok=True)
        elif _is_database(path):
            with _writing(path):
                _move_layer(draft, path, options)


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except (FionaError, CPLE_BaseError, RuntimeError, sqlite3.Error) as error:
        raise FootprintError(
            f"Cannot write {path}: {str(error)[:200]}. Is the disk full, or the file in use?"
        ) from error


def _features(buildings: Footprints) -> Iterator[fiona.Feature]:
    if not len(buildings):
        return
    _, coordinates, (ring_ends, polygon_ends) = shapely.to_ragged_array(buildings.polygons)
    points = coordinates.tolist()
    rows = zip(*(values.tolist() for values in buildings.columns.values()), strict=True)
    for first, last, row in zip(polygon_ends[:-1], polygon_ends[1:], rows, strict=True):
        rings = [points[ring_ends[ring] : ring_ends[ring + 1]] for ring in range(first, last)]
        properties = fiona.Properties(**dict(zip(buildings.columns, row, strict=True)))
        yield fiona.Feature(fiona.Geometry(rings, "Polygon"), properties=properties)


def _is_database(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(6) == b"SQLite"


def _move_layer(draft: Path, path: Path, options: dict) -> None:
    """Swap the layer in a copy of the user's file, and write that back in one SQLite transaction."""
    merged = draft.with_name(f"merged-{draft.name}")
    _copy_database(path, merged)
    with fiona.open(draft) as new, fiona.open(merged, "w", **options) as layer:
        layer.writerecords(new)
    _copy_database(merged, path)
    merged.unlink()
    draft.unlink()


def _copy_database(source: Path, target: Path) -> None:
    def stop_if_locked(status: int, *_: int) -> None:
        if status in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
            raise sqlite3.OperationalError("another program has locked it")

    with closing(sqlite3.connect(source, timeout=30)) as old, closing(sqlite3.connect(target, timeout=30)) as new:
        old.backup(new, progress=stop_if_locked)
