"""GeoParquet 1.1, a row group at a time. The GDAL in the wheels has no Parquet driver."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow
import pyarrow.parquet
import shapely
from pyproj import CRS

from footprint_cli.footprints import Footprints

TYPES = {"float": pyarrow.float64(), "bool": pyarrow.bool_(), "int": pyarrow.int64(), "str": pyarrow.string()}
ROW_GROUP = 50_000


def geo_metadata(name: str, crs: CRS | None, **about: object) -> dict[str, str]:
    """For a table whose column of this name holds WKB."""
    column = {"encoding": "WKB", "crs": crs and crs.to_json_dict(), **about}
    return {"geo": json.dumps({"version": "1.1.0", "primary_column": name, "columns": {name: column}})}


@contextmanager
def parquet_writer(
    path: Path, crs: CRS | None, types: dict[str, str], description: str
) -> Iterator[Callable[[Footprints], None]]:
    geo = geo_metadata("geometry", crs, geometry_types=["Polygon"], orientation="counterclockwise")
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

    with pyarrow.parquet.ParquetWriter(path, schema, compression="zstd") as file:
        yield append
        if waiting:
            flush()
