"""Layers in the formats that GDAL reads."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote, unquote

import numpy as np
import pyarrow
import pyogrio
from pyogrio._geometry import GEOMETRY_TYPES
from pyogrio.util import vsi_path
from pyproj import CRS

from footprint_cli.core.footprints import LAYER
from footprint_cli.core.grid import Grid
from footprint_cli.errors import FootprintError, ReadError
from footprint_cli.util.http_settings import http_settings
from footprint_cli.vector.batches import BATCH_ROWS
from footprint_cli.vector.encodings import RAW, infer_encoding
from footprint_cli.vector.ogr import INDEX_MEMORY
from footprint_cli.vector.shapefile import check_complete
from footprint_cli.vector.table import EXTENSION, JSON_TEXT, Table, check_comparable
from footprint_cli.vector.wkb import EXTENDED_Z, SURFACES

# pyogrio can pass these on as WKB, but opens no file that declares a layer of a type that it has no name for.
GEOMETRY_TYPES.update({kind + extra: "Unknown" for kind in (0, *SURFACES) for extra in (0, 1000, 2000, 3000)})
# A mixed layer with Z. The code is signed on some platforms.
GEOMETRY_TYPES.update(dict.fromkeys((EXTENDED_Z, -EXTENDED_Z), "Unknown"))
# GDAL's own Arrow reader of FlatGeobuf gives a corrupt column after a feature without geometry.
pyogrio.set_gdal_config_options({"OGR_FLATGEOBUF_STREAM_BASE_IMPL": "YES"})
# pyogrio has a GDAL of its own, which rasterio's and fiona's settings do not reach.
pyogrio.set_gdal_config_options(http_settings(pyogrio.get_gdal_config_option) | INDEX_MEMORY)

OPEN_OPTIONS = {
    # Integers of over 18 digits would be read as floats, and text such as 2020/01/02 as a date.
    "ESRI Shapefile": {"ADJUST_TYPE": "YES"},
    "GeoJSON": {"DATE_AS_STRING": "YES"},
}
KEPT_METADATA = re.compile(rb"GDAL:OGR:(type|subtype|width|alternative_name|comment)")
ESCAPED = "/vsicached?file="


def gdal_name(path: str | Path) -> str:
    """The name under which GDAL opens this very file. pyogrio cuts a plain one at a `!` or a `;`."""
    name = str(path)
    if name.startswith(("http://", "https://")) and ".zip" not in name:
        return f"/vsicurl/{name}"
    is_address = re.search(r"^/vsi|://|\.zip!", name) and not os.path.exists(name)
    if is_address or not re.search("[!;]", name):
        return vsi_path(name)
    # Only under its own name does a GeoPackage show the rows that are still in its write-ahead log.
    forms = {".zip": f"/vsizip/{name}", ".gpkg": f'GPKG:"{name}"'}
    return forms.get(Path(name).suffix.lower(), ESCAPED + quote(Path(name).absolute().as_posix()))


def choose_layer(path: str | Path, layer: str | None) -> str:
    """The name of the layer to read: as given, or the file's only one, or else `buildings`."""
    layers = [name for name, geometry in pyogrio.list_layers(gdal_name(path)) if geometry]
    layer = layer or (layers[0] if len(layers) == 1 else LAYER)
    if layer not in layers:
        raise FootprintError(f"{path} has no layer '{layer}'. Choose among: {', '.join(layers) or 'none'}.")
    return layer


def read_ogr(
    path: str | Path, layer: str | None, fields: tuple[str, ...] | None, within: Grid | None, encoding: str | None
) -> Iterator[Table]:
    source = gdal_name(path)
    layer = choose_layer(path, layer)
    info = pyogrio.read_info(source, layer=layer, encoding=RAW if _is_shapefile(source) else None)
    if str(path).lower().endswith(".shp") and os.path.isfile(path):
        check_complete(Path(path))
    crs = CRS(info["crs"]) if info["crs"] else None
    if info["driver"] != "ESRI Shapefile":
        encoding = None
    elif fields == ():
        encoding = RAW
    else:
        encoding = encoding or infer_encoding(path, source, layer, fields)
        info = pyogrio.read_info(source, layer=layer, encoding=encoding)
    check_comparable(path, crs, within)
    name = unquote(layer) if source.startswith(ESCAPED) else layer
    if "://" in source:
        # GDAL names a layer after its file, which in a URL runs on into the query.
        name = name.partition("?")[0]
    with pyogrio.open_arrow(
        source,
        layer=layer,
        encoding=encoding,
        columns=None if fields is None else [name for name in info["fields"] if name.lower() in fields],
        bbox=within.outline(crs).bounds if within else None,
        return_fids=True,
        datetime_as_string=True,
        batch_size=BATCH_ROWS,
        use_pyarrow=True,
        **OPEN_OPTIONS.get(info["driver"], {}),
    ) as (_, reader):
        # By position, because a field may have the name of the ids or of the geometry.
        described = list(reader.schema)[1:-1]
        metadata = {field.name: _kept_metadata(field) for field in described}
        if len(metadata) < len(described):
            raise FootprintError(f"{path} has two fields of one name. Rename one.")

        def as_table(rows: pyarrow.Table) -> Table:
            ids, *attributes, geometry = (column.combine_chunks() for column in rows.columns)
            return Table(
                geometry.to_numpy(zero_copy_only=False),
                dict(zip(metadata, map(_stored_values, attributes), strict=True)),
                crs,
                ids.to_numpy(),
                name,
                _id_column(info, ids.to_numpy()),
                info["geometry_name"],
                metadata,
                info["layer_metadata"] or {},
                encoding,
            )

        count = 0
        # Only all of a GeoJSON's ids tell whether they are its own.
        for rows in [reader.read_all()] if info["driver"] == "GeoJSON" else map(pyarrow.table, reader):
            count += len(rows)
            if len(rows):
                yield as_table(rows)
        if not within and info["driver"] == "FlatGeobuf" and count < info["features"]:
            raise ReadError(f"{path} is cut short: it holds {count:,} of its {info['features']:,} features.")
        if not count:
            yield as_table(pyarrow.Table.from_batches([], reader.schema))


def _is_shapefile(source: str) -> bool:
    return source.lower().endswith((".shp", ".zip", ".shz"))


def _id_column(info: dict, ids: np.ndarray) -> str:
    if info["driver"] == "GPKG":
        return info["fid_column"]
    has_own_ids = info["driver"] == "GeoJSON" and not np.array_equal(ids, np.arange(len(ids)))
    return "id" if has_own_ids and "id" not in map(str.lower, info["fields"]) else ""


def _stored_values(values: pyarrow.Array) -> pyarrow.Array:
    """A column's values as the file stores them. A coded domain comes as a dictionary, whose indices are the codes."""
    if isinstance(values, pyarrow.ExtensionArray):
        return values.storage
    return values.indices if isinstance(values, pyarrow.DictionaryArray) else values


def _kept_metadata(field: pyarrow.Field) -> dict[bytes, bytes]:
    """The field metadata that a copy keeps: not defaults and constraints, because rows may be added to it."""
    kept = {key: value for key, value in (field.metadata or {}).items() if KEPT_METADATA.fullmatch(key)}
    extension = getattr(field.type, "extension_name", "").encode() or (field.metadata or {}).get(EXTENSION)
    return kept | JSON_TEXT if extension == JSON_TEXT[EXTENSION] else kept
