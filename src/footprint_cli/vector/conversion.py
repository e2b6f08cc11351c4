"""A whole table as a draft in any format. What the format cannot hold is refused, never changed."""

import json
import re
import shutil
import tempfile
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow
import pyogrio
import shapely
from pyogrio.errors import FieldError, GeometryError
from pyproj import CRS

from footprint_cli.core.grid import WGS_84, transformer
from footprint_cli.errors import FootprintError
from footprint_cli.vector import wkb
from footprint_cli.vector.fidelity import check_same
from footprint_cli.vector.ogr import DRIVERS, LAYER_OPTIONS
from footprint_cli.vector.parquet import write_parquet
from footprint_cli.vector.proof import check_whole
from footprint_cli.vector.table import JSON_TEXT, Table

TYPE_NAMES = {wkb.POLYGON: "Polygon", wkb.MULTI_POLYGON: "MultiPolygon"}
TYPE_FORMS = ("{}", "{} Z", "Measured {}", "Measured 3D {}")
EXACT_GEOJSON = {"COORDINATE_PRECISION": "15", "AUTODETECT_JSON_STRINGS": "NO"}


def write_drafts(tables: list[Table], draft: Path, path: Path) -> None:
    """Write the tables as the draft of `path`. Only a GeoPackage holds several."""
    tables = [_for_format(table, path) for table in tables]
    if draft.suffix == ".parquet":
        write_parquet(tables[0], _free_name(tables[0].geometry_column or "geometry", tables[0]), draft)
        return
    # pyogrio would cut the user's path at a `!`.
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, f"layer{draft.suffix}")
        for table in map(_in_gdals_types, tables):
            _write(table, file, path)
            check_same(table, file, path)
            # FlatGeobuf's index reorders the features, so the copy that was compared has none.
            if file.suffix == ".fgb" and (shapely.get_num_coordinates(table.geometries) > 0).all():
                _write(table, file, path, SPATIAL_INDEX="YES")
        for part in Path(folder).iterdir():
            shutil.copyfile(part, draft.with_suffix(part.suffix))


def _free_name(name: str, table: Table) -> str:
    while table.find(name) is not None:
        name += "_"
    return name


def _for_format(table: Table, path: Path) -> Table:
    suffix = path.suffix.lower()
    if suffix not in (".gpkg", ".fgb"):
        kinds = wkb.kinds_within(table.wkb)
        if kinds & set(wkb.CURVES):
            raise FootprintError(f"{path} cannot hold the layer's curved outlines. Write a .gpkg or a .fgb.")
        if kinds & set(wkb.SURFACES):
            is_surface = wkb.type_codes(table.wkb) % 1000 >= wkb.COLLECTION
            table = replace(table, wkb=np.where(is_surface, shapely.to_wkb(table.geometries, flavor="iso"), table.wkb))
    if suffix == ".geojson" and table.crs and not table.crs.equals(WGS_84, ignore_axis_order=True):
        if shapely.has_m(table.geometries).any():
            raise FootprintError(f"{path} cannot hold the layer's M values. Write a .gpkg.")
        table = replace(table, wkb=shapely.to_wkb(_in_degrees(table.geometries, table.crs), flavor="iso"), crs=WGS_84)
    if suffix == ".fgb" and (wkb.type_codes(table.wkb) > 1000).any():
        # Only a layer of one type can be declared to have Z or M.
        table = replace(table, wkb=wkb.of_one_type(table.wkb))
    if suffix == ".gpkg":
        return _with_primary_key(table)
    if table.id_column:
        ids = {_free_name(table.id_column, table): pyarrow.array(table.ids)}
        return replace(table, columns=ids | table.columns, id_column="")
    return table


def _in_degrees(geometries: np.ndarray, crs: CRS) -> np.ndarray:
    def move(x: np.ndarray, y: np.ndarray, *z: np.ndarray) -> tuple[np.ndarray, ...]:
        return *transformer(crs, WGS_84).transform(x, y), *z

    return shapely.transform(geometries, move, include_z=None, interleaved=False)


def _with_primary_key(table: Table) -> Table:
    """Make a field `fid` the GeoPackage's ids if it can serve, as in a layer that came from one."""
    fid = table.columns.get("fid")
    if not table.id_column and fid is not None and pyarrow.types.is_integer(fid.type) and not fid.null_count:
        ids = fid.to_numpy().astype(np.int64)
        if (np.diff(ids, prepend=0) > 0).all():
            others = {name: values for name, values in table.columns.items() if name != "fid"}
            return replace(table, columns=others, ids=ids, id_column="fid")
    return table.take(np.argsort(table.ids)) if table.id_column else table


def _in_gdals_types(table: Table) -> Table:
    """Nested values become JSON text, and times that are finer than GDAL's milliseconds become ISO text."""
    columns = {}
    metadata = dict(table.field_metadata)
    for name, values in table.columns.items():
        if isinstance(values, pyarrow.DictionaryArray):
            values = values.dictionary_decode()
        if pyarrow.types.is_nested(values.type):
            values = pyarrow.array(map(_as_json, values.to_pylist()), pyarrow.string())
            metadata[name] = JSON_TEXT
        elif pyarrow.types.is_timestamp(values.type):
            moments = values.to_pylist()
            values = pyarrow.array([moment and moment.isoformat() for moment in moments], pyarrow.string())
            if not any(moment and moment.microsecond % 1000 for moment in moments):
                metadata[name] = {b"GDAL:OGR:type": b"DateTime"}
        elif pyarrow.types.is_null(values.type):
            values = values.cast(pyarrow.string())
        columns[name] = values
    return replace(table, columns=columns, field_metadata=metadata)


def _as_json(value: object) -> str | None:
    return None if value is None else json.dumps(value, ensure_ascii=False, default=str)


def _geometry_type(table: Table) -> str:
    codes = set(wkb.type_codes(table.wkb).tolist()) - {0} or {wkb.POLYGON}
    extra, kind = divmod(max(codes), 1000)
    return TYPE_FORMS[extra].format(TYPE_NAMES[kind]) if len(codes) == 1 and kind in TYPE_NAMES else "Unknown"


def _write(table: Table, file: Path, path: Path, **overrides: str) -> None:
    suffix = file.suffix
    geometry = _free_name(table.geometry_column or "geom", table)
    fields = [
        pyarrow.field(name, values.type, metadata=table.field_metadata.get(name))
        for name, values in table.columns.items()
    ]
    fields.append(pyarrow.field(geometry, pyarrow.binary()))
    arrays = [*table.columns.values(), pyarrow.array(table.wkb, pyarrow.binary())]
    described = {"DESCRIPTION": table.metadata.get("DESCRIPTION", "")}
    options = {
        ".gpkg": described | {"FID": _free_name(table.id_column or "fid", table), "GEOMETRY_NAME": geometry},
        ".geojson": described | EXACT_GEOJSON,
        ".fgb": {"SPATIAL_INDEX": "NO"},
    }.get(suffix, {})
    if table.id_column:
        fields.insert(0, pyarrow.field(options["FID"], pyarrow.int64()))
        arrays.insert(0, pyarrow.array(table.ids))
    try:
        # GDAL warns of what it changes, which the comparison then finds.
        with warnings.catch_warnings(action="ignore"):
            pyogrio.write_arrow(
                pyarrow.table(arrays, schema=pyarrow.schema(fields)),
                file,
                layer=None if suffix == ".shp" else table.name,
                driver=DRIVERS[suffix],
                geometry_name=geometry,
                geometry_type=_geometry_type(table),
                crs=table.crs and table.crs.to_wkt(),
                encoding="UTF-8" if suffix == ".shp" else None,
                layer_metadata=table.metadata if suffix == ".fgb" else None,
                # As fiona writes it, and as older GIS programs read without a warning.
                dataset_options={"VERSION": "1.2"} if suffix == ".gpkg" else None,
                layer_options=LAYER_OPTIONS.get(suffix, {}) | options | overrides,
            )
    except RuntimeError as error:
        cause = " ".join(str(error).split())[:200]
        if isinstance(error, FieldError | GeometryError) or re.search(
            "FID column|geometry type|Attempt to write|type.*supported", cause
        ):
            raise FootprintError(f"{path} cannot hold this layer. Try another format. {cause}") from error
        raise
    check_whole(file, table.name, len(table), has_crs=bool(table.crs))
