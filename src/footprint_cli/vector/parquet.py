"""GeoParquet 1.1. The GDAL in the wheels has no Parquet driver."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pyarrow
import pyarrow.parquet
import shapely
from pyproj import CRS

from footprint_cli.core.footprints import Footprints
from footprint_cli.core.grid import Grid
from footprint_cli.errors import FootprintError
from footprint_cli.vector.batches import BATCH_ROWS
from footprint_cli.vector.table import TIME_TEXT, Table, check_comparable

TYPES = {"float": pyarrow.float64(), "bool": pyarrow.bool_(), "int": pyarrow.int64(), "str": pyarrow.string()}
ROW_GROUP = 50_000


def read_parquet(path: str | Path, fields: tuple[str, ...] | None, within: Grid | None) -> Iterator[Table]:
    if "://" not in str(path):
        # pyarrow's own error for a missing file is just its name.
        Path(path).stat()
    dataset = pyarrow.parquet.ParquetDataset(path)
    if b"geo" not in (dataset.schema.metadata or {}):
        raise FootprintError(f"{path} is not GeoParquet: it names no geometry.")
    geo = json.loads(dataset.schema.metadata[b"geo"])
    primary = geo["primary_column"]
    about = geo["columns"][primary]
    boxes = {place[0] for place in about.get("covering", {}).get("bbox", {}).values() if len(place) > 1}
    names = [name for name in dataset.schema.names if name not in {primary, *boxes}]
    names = [name for name in names if fields is None or name.lower() in fields]
    definition = about.get("crs", "OGC:CRS84")
    crs = CRS(definition) if definition else None
    check_comparable(path, crs, within)
    count = 0
    for rows in _read_rows(path, dataset, [*names, primary], is_wkb=about["encoding"] == "WKB"):
        columns = {name: rows[name].combine_chunks() for name in names}
        ids = count + np.arange(len(rows))
        table = Table(rows[primary].to_numpy(), columns, crs, ids, geometry_column=primary)
        count += len(rows)
        yield table.within(within) if within else table


def _read_rows(
    path: str | Path, dataset: pyarrow.parquet.ParquetDataset, names: list[str], is_wkb: bool
) -> Iterator[pyarrow.Table]:
    """Read these columns, of which the last is the geometry, as WKB. One local file of WKB comes in batches."""
    if not is_wkb:
        # geopandas takes 0.4 s to load.
        import geopandas

        geometries = geopandas.read_parquet(path, columns=names[-1:]).geometry.to_numpy()
        wkb = pyarrow.array(shapely.to_wkb(geometries, flavor="iso"), pyarrow.binary())
        yield dataset.read(names).set_column(len(names) - 1, names[-1], wkb)
    elif os.path.isfile(path) and dataset.fragments[0].metadata.num_rows:
        # By default all of the row groups would be loaded ahead.
        with pyarrow.parquet.ParquetFile(path, pre_buffer=False) as file:
            yield from map(pyarrow.table, file.iter_batches(BATCH_ROWS, columns=names))
    else:
        yield dataset.read(names)


def write_parquet(table: Table, geometry_column: str, path: Path) -> None:
    columns = {
        name: as_timestamps(values) if table.is_marked(name, TIME_TEXT) else values
        for name, values in table.columns.items()
    }
    columns[geometry_column] = pyarrow.array(table.wkb, pyarrow.binary())
    geo = _geo_metadata(geometry_column, table.crs, geometry_types=[])
    with path.open("wb") as file:
        pyarrow.parquet.write_table(pyarrow.table(columns, metadata=geo), file)


def as_timestamps(texts: pyarrow.Array) -> pyarrow.Array:
    """Parse ISO text as timestamps. A column in which only some times have a zone stays text."""
    for zone in (None, "UTC"):
        with suppress(pyarrow.ArrowInvalid):
            return texts.cast(pyarrow.timestamp("ms", zone))
    return texts


def copy_with_fields(source: Path, draft: Path, fields: dict[str, np.ndarray]) -> None:
    """Copy a file with more columns, and with its metadata, compression and size of row group."""
    with pyarrow.parquet.ParquetFile(source) as file:
        rows = file.read()
        first = file.metadata.row_group(0) if file.num_row_groups else None
    rows = rows.drop_columns([other for other in rows.column_names if other.lower() in fields])
    compression = first.column(0).compression.replace("UNCOMPRESSED", "NONE").removesuffix("_RAW") if first else "NONE"
    for name, values in fields.items():
        rows = rows.append_column(name, pyarrow.array(values, from_pandas=True))
    with draft.open("wb") as file:
        pyarrow.parquet.write_table(rows, file, (first and first.num_rows) or None, compression=compression)


def _geo_metadata(name: str, crs: CRS | None, **about: object) -> dict[str, str]:
    """GeoParquet's file metadata, for a table whose column of this name holds WKB."""
    column = {"encoding": "WKB", "crs": crs and crs.to_json_dict(), **about}
    return {"geo": json.dumps({"version": "1.1.0", "primary_column": name, "columns": {name: column}})}


@contextmanager
def parquet_writer(
    path: Path, crs: CRS | None, types: dict[str, str], description: str
) -> Iterator[Callable[[Footprints], None]]:
    """Yield a function that appends buildings, which are written a row group at a time."""
    geo = _geo_metadata("geometry", crs, geometry_types=["Polygon"], orientation="counterclockwise")
    fields = [*((name, TYPES[kind]) for name, kind in types.items()), ("geometry", pyarrow.binary())]
    schema = pyarrow.schema(fields, geo | {"footprint": description})
    waiting: list[Footprints] = []

    def flush() -> None:
        rows = Footprints.joined(waiting)
        columns = {name: pyarrow.array(values, from_pandas=True) for name, values in rows.columns.items()}
        file.write_table(pyarrow.table(columns | {"geometry": shapely.to_wkb(rows.polygons)}, schema))
        waiting.clear()

    def append(buildings: Footprints) -> None:
        if len(buildings):
            waiting.append(buildings)
            if sum(map(len, waiting)) >= ROW_GROUP:
                flush()

    # pyarrow leaves a file of its own open when a write fails.
    with path.open("wb") as sink, pyarrow.parquet.ParquetWriter(sink, schema, compression="zstd") as file:
        yield append
        if waiting:
            flush()
