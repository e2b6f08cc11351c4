"""The one reader of layers, and the polygons that their geometries hold."""

import struct
import warnings
from collections import Counter
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import shapely
from pyproj import CRS

from footprint_cli.core.database import DatabaseTable
from footprint_cli.core.grid import Grid
from footprint_cli.core.inputs import GivenLayer, MemoryLayer
from footprint_cli.errors import FootprintError, ReadError
from footprint_cli.util.files import check_name

if TYPE_CHECKING:
    from footprint_cli.vector.table import Table

LayerSource = GivenLayer | Path

MAX_AREA_VERTICES = 500_000
FAULTS = {
    "null": "without geometry (skipped)",
    "invalid": "invalid (repaired)",
    "3D": "3D (flattened)",
    "multipart": "multipart (split)",
}


def polygon_parts(geometries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The valid, flat, single polygons that the geometries hold, and the index of the geometry that each is from."""
    parts, source = geometries.copy(), np.arange(len(geometries))
    raised = shapely.has_z(parts)
    parts[raised] = shapely.force_2d(parts[raised])
    broken = ~shapely.is_valid(parts)
    parts[broken] = shapely.make_valid(parts[broken], method="structure", keep_collapsed=False)
    # Only collections are taken apart, because get_parts copies what it is given.
    while (several := shapely.get_type_id(parts) > shapely.GeometryType.POLYGON).any():
        pieces, whole = shapely.get_parts(parts[several], return_index=True)
        parts, source = np.append(parts[~several], pieces), np.append(source[~several], source[several][whole])
    kept = np.flatnonzero((shapely.get_type_id(parts) == shapely.GeometryType.POLYGON) & ~shapely.is_empty(parts))
    kept = kept[np.argsort(source[kept], kind="stable")]
    return parts[kept], source[kept]


def count_faults(geometries: np.ndarray) -> Counter[str]:
    """How many `features` there are, and how many have each of the FAULTS."""
    null = shapely.is_missing(geometries) | shapely.is_empty(geometries)
    flags = {
        "null": null,
        "invalid": ~null & (~shapely.is_valid(geometries) | (shapely.get_dimensions(geometries) < 2)),
        "3D": shapely.has_z(geometries),
        "multipart": shapely.get_num_geometries(geometries) > 1,
    }
    return Counter({fault: int(flag.sum()) for fault, flag in flags.items()} | {"features": len(geometries)})


def describe_faults(counts: Counter[str]) -> str:
    return ", ".join(f"{counts[fault]:,} {text}" for fault, text in FAULTS.items() if counts[fault])


def whole_polygons(geometries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The valid, flat ground that each geometry covers, and the indices of the geometries that cover any."""
    parts, source = polygon_parts(geometries)
    rows, starts, counts = np.unique(source, return_index=True, return_counts=True)
    wholes = parts[starts]
    for index in np.flatnonzero(counts > 1):
        wholes[index] = shapely.union_all(parts[starts[index] : starts[index] + counts[index]])
    return wholes, rows


def polygonal(geometries: np.ndarray) -> np.ndarray:
    """The valid, flat ground that each geometry covers, or None. Lines and points, as overlays leave, are dropped."""
    kept = np.full(len(geometries), None, object)
    wholes, rows = whole_polygons(geometries)
    kept[rows] = wholes
    return kept


def read_table(
    path: LayerSource,
    layer: str | None = None,
    fields: tuple[str, ...] | None = None,
    within: Grid | None = None,
    encoding: str | None = None,
) -> "Table":
    """Read a layer of any format, a table in a database, or one in memory.

    `fields` are lower-case names, of which the layer need not have all; None is every field. `within` picks features
    by their bounds. `encoding` is that of a Shapefile's text.
    """
    from footprint_cli.vector.table import Table

    with reading(path):
        table = Table.joined(list(_read_parts(path, layer, fields, within, encoding)))
    return _checked(table, path)


def read_batches(
    path: LayerSource, layer: str | None = None, fields: tuple[str, ...] | None = None, encoding: str | None = None
) -> Generator["Table", None, None]:
    """What `read_table` gives, as one or more consecutive tables of at most BATCH_ROWS rows."""
    from footprint_cli.vector.batches import rebatched

    batches = rebatched(_read_parts(path, layer, fields, None, encoding))
    while True:
        with reading(path):
            batch = next(batches, None)
        if batch is None:
            return
        yield _checked(batch, path)


def _read_parts(
    path: LayerSource, layer: str | None, fields: tuple[str, ...] | None, within: Grid | None, encoding: str | None
) -> Iterator["Table"]:
    """A layer as one or more tables. Every kind of source is told apart here, and nowhere else."""
    # pyarrow and pyogrio take a fifth of a second to load.
    from footprint_cli.vector.coverage import recorded_coverage
    from footprint_cli.vector.encodings import known_encoding
    from footprint_cli.vector.geodataframes import read_in_memory
    from footprint_cli.vector.ogr_reader import read_ogr
    from footprint_cli.vector.parquet import read_parquet

    encoding = encoding and known_encoding(encoding)
    parts: Iterable[Table]
    if isinstance(path, DatabaseTable):
        from footprint_cli.vector.postgis.reader import read_postgis

        parts = read_postgis(path.with_layer(layer), fields, within)
    elif isinstance(path, MemoryLayer):
        parts = [read_in_memory(path, layer, fields, within)]
    elif Path(path).suffix.lower() == ".parquet":
        parts = read_parquet(path, fields, within)
    else:
        parts = read_ogr(path, layer, fields, within, encoding)
    coverage = recorded_coverage(path)
    for part in parts:
        yield replace(part, metadata=part.metadata | coverage)


def _checked(table: "Table", path: LayerSource) -> "Table":
    import pyarrow

    from footprint_cli.vector.encodings import REMEDY

    with reading(path):
        # Parsed now, so that a damaged geometry is reported with its file.
        _ = table.geometries
    for name, values in table.columns.items():
        try:
            values.validate(full=True)
        except pyarrow.ArrowInvalid as error:
            remedy = REMEDY if Path(path).suffix.lower() in (".shp", ".zip") else "Save it as UTF-8."
            raise FootprintError(f"The field '{name}' of {path} holds text that is not UTF-8. {remedy}") from error
    return table


@contextmanager
def reading(path: LayerSource) -> Iterator[None]:
    """Turn the libraries' failures into one line that names the file."""
    check_name(str(path))
    try:
        # They warn of open rings, which are closed, and of M values, which are kept.
        with warnings.catch_warnings(action="ignore"):
            yield
    except FootprintError:
        raise
    except (
        RuntimeError,
        OSError,
        ValueError,
        TypeError,
        LookupError,
        struct.error,
        shapely.errors.ShapelyError,
    ) as error:
        cause = str(error).removeprefix(f"{path}: ").split("; ")[0].partition("\n")[0].rstrip(".")
        raise ReadError(f"Cannot read {path}: {cause}.") from error


def require_crs(path: LayerSource, crs: CRS | None) -> None:
    if crs is None:
        remedy = "Give a GeoDataFrame with one." if isinstance(path, MemoryLayer) else "Assign one with ogr2ogr -a_srs."
        raise FootprintError(f"{path} has no CRS. {remedy}")


def read_area(path: LayerSource, usual_crs: CRS | None) -> tuple[np.ndarray, CRS | None]:
    """The polygons of an area of interest. A shapely geometry, which cannot have a CRS, is in `usual_crs`."""
    table = read_table(path, fields=())
    if (count := shapely.get_num_coordinates(table.geometries).sum()) > MAX_AREA_VERTICES:
        raise FootprintError(
            f"{path} has {count:,} vertices, and an area may have {MAX_AREA_VERTICES:,}. Use ogr2ogr -simplify."
        )
    is_bare = isinstance(path, MemoryLayer) and isinstance(path.data, shapely.Geometry)
    return polygon_parts(table.geometries)[0], usual_crs if is_bare else table.crs


def read_polygons(path: LayerSource, layer: str | None = None) -> tuple[np.ndarray, CRS | None]:
    table = read_table(path, layer, fields=())
    return polygon_parts(table.geometries)[0], table.crs
