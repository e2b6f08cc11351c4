"""A user's layer, copied with its features, ids and field types as they are."""

import json
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow
import pyarrow.parquet
import pyogrio
import shapely
from pyproj import CRS

from footprint_cli.errors import FootprintError
from footprint_cli.footprints import LAYER
from footprint_cli.vector import ogr
from footprint_cli.vector.parquet import geo_metadata
from footprint_cli.vector.read import choose_layer, unreadable

SUFFIXES = (*ogr.DRIVERS, ".parquet")


@dataclass(frozen=True)
class Table:
    name: str
    rows: pyarrow.Table
    geometry_column: str
    geometry_type: str
    crs: CRS | None
    id_column: str = ""
    """The column that holds the features' ids, in a format that names one."""

    @cached_property
    def geometries(self) -> np.ndarray:
        return shapely.from_wkb(self.rows[self.geometry_column].to_numpy(zero_copy_only=False), on_invalid="fix")

    def with_column(self, name: str, values: np.ndarray) -> "Table":
        """It replaces one of the same name, in any case. NaN is null."""
        kept = self.rows.drop_columns([other for other in self.rows.column_names if other.lower() == name])
        return replace(self, rows=kept.append_column(name, pyarrow.array(values, from_pandas=True)))


def read_table(path: str | Path, layer: str | None) -> Table:
    try:
        if Path(path).suffix.lower() == ".parquet":
            rows = pyarrow.parquet.read_table(path)
            geo = json.loads((rows.schema.metadata or {})[b"geo"])
            crs = geo["columns"][geo["primary_column"]].get("crs", "OGC:CRS84")
            return Table(LAYER, rows, geo["primary_column"], "Unknown", crs and CRS(crs))
        layer = choose_layer(path, layer)
        info = pyogrio.read_info(path, layer=layer)
        ids = info["fid_column"] if info["driver"] == "GPKG" else ""
        about, rows = pyogrio.read_arrow(path, layer=layer, return_fids=bool(ids))
    except KeyError as error:
        raise FootprintError(f"{path} is not GeoParquet: it names no geometry.") from error
    except (RuntimeError, OSError, ValueError) as error:
        raise unreadable(path, error) from error
    geometry = about["geometry_name"] or "wkb_geometry"
    return Table(layer, rows, geometry, about["geometry_type"], about["crs"] and CRS(about["crs"]), ids)


def write_table(table: Table, path: Path) -> None:
    suffix = path.suffix.lower()
    with ogr.copy_of(path) as draft, ogr.writing(path):
        if suffix == ".parquet":
            geo = geo_metadata(table.geometry_column, table.crs, geometry_types=[])
            pyarrow.parquet.write_table(table.rows.replace_schema_metadata(geo), draft)
            return
        options = {key.upper(): value for key, value in ogr.DRIVERS[suffix].items()}
        if suffix == ".gpkg" and table.id_column:
            options["FID"] = table.id_column
        pyogrio.write_arrow(
            table.rows,
            draft,
            layer=None if suffix == ".shp" else table.name,
            driver=options.pop("DRIVER"),
            geometry_name=table.geometry_column,
            geometry_type=table.geometry_type,
            crs=table.crs and table.crs.to_wkt(),
            encoding=options.pop("ENCODING", None),
            layer_options=options,
        )
