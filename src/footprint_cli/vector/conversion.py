"""A layer as a draft in any format. What the format cannot hold is refused, never changed."""

import re
import shutil
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow
import pyogrio
import shapely
from pyogrio.errors import FieldError, GeometryError
from pyproj import CRS

from footprint_cli.core.grid import WGS_84, is_wgs_84, transformer
from footprint_cli.errors import FootprintError
from footprint_cli.vector import wkb
from footprint_cli.vector.batches import Batches
from footprint_cli.vector.fidelity import check_same
from footprint_cli.vector.ogr import DRIVERS, LAYER_OPTIONS
from footprint_cli.vector.parquet import write_parquet
from footprint_cli.vector.proof import check_whole
from footprint_cli.vector.table import TIME_TEXT, Table, nested_as_json

TYPE_FORMS = ("{}", "{} Z", "Measured {}", "Measured 3D {}")
MAX_DECIMAL_DIGITS = 19
EXACT_GEOJSON = {"COORDINATE_PRECISION": "15", "AUTODETECT_JSON_STRINGS": "NO"}


def write_drafts(layers: Sequence[Batches], draft: Path, path: Path) -> None:
    """Write the layers as the draft of `path`. Only a GeoPackage holds several, and is written a batch at a time."""
    if draft.suffix == ".gpkg":
        layers = list(map(_with_primary_key, layers))
    else:
        table = _for_format(layers[0].joined(), path)
        if draft.suffix == ".parquet":
            write_parquet(table, table.free_name(table.geometry_column or "geometry"), draft)
            return
        layers = [Batches.of(table)]
    # pyogrio would cut the user's path at a `!`.
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, f"layer{draft.suffix}")
        for layer in map(_in_gdals_types, layers):
            _write(layer, file, path)
            check_same(layer, file, path)
            # FlatGeobuf's index reorders the features, so the copy that was compared has none.
            if file.suffix == ".fgb" and (shapely.get_num_coordinates(table.geometries) > 0).all():
                _write(layer, file, path, SPATIAL_INDEX="YES")
        for part in Path(folder).iterdir():
            shutil.copyfile(part, draft.with_suffix(part.suffix))


def _for_format(table: Table, path: Path) -> Table:
    """The table as a format other than GeoPackage can hold it."""
    suffix = path.suffix.lower()
    if suffix != ".fgb":
        kinds = wkb.kinds_within(table.wkb)
        if kinds & set(wkb.CURVES):
            raise FootprintError(f"{path} cannot hold the layer's curved outlines. Write a .gpkg or a .fgb.")
        if kinds & set(wkb.SURFACES):
            is_surface = wkb.type_codes(table.wkb) % 1000 >= wkb.COLLECTION
            table = replace(table, wkb=np.where(is_surface, shapely.to_wkb(table.geometries, flavor="iso"), table.wkb))
    if suffix == ".geojson" and table.crs and not is_wgs_84(table.crs):
        if shapely.has_m(table.geometries).any():
            raise FootprintError(f"{path} cannot hold the layer's M values. Write a .gpkg.")
        table = replace(table, wkb=shapely.to_wkb(_in_degrees(table.geometries, table.crs), flavor="iso"), crs=WGS_84)
    if suffix == ".fgb" and (wkb.type_codes(table.wkb) > 1000).any():
        # Only a layer of one type can be declared to have Z or M.
        table = replace(table, wkb=wkb.of_one_type(table.wkb))
    if table.id_column:
        ids = {table.free_name(table.id_column): pyarrow.array(table.ids)}
        return replace(table, columns=ids | table.columns, id_column="")
    return table


def _in_degrees(geometries: np.ndarray, crs: CRS) -> np.ndarray:
    def move(x: np.ndarray, y: np.ndarray, *z: np.ndarray) -> tuple[np.ndarray, ...]:
        return *transformer(crs, WGS_84).transform(x, y), *z

    return shapely.transform(geometries, move, include_z=None, interleaved=False)


def _with_primary_key(layer: Batches) -> Batches:
    """A GeoPackage keeps its rows in the order of their ids."""
    layer = layer.with_fid_as_ids()
    if not layer.head.id_column or layer.ascends(lambda batch: batch.ids + 1):
        return layer
    table = layer.joined()
    return Batches.of(table.take(np.argsort(table.ids)))


def _in_gdals_types(layer: Batches) -> Batches:
    """Nested values become JSON text, and times that are finer than GDAL's milliseconds become ISO text.

    Fractions with more digits than GDAL takes become floats, as it would store them.
    """
    layer = layer.map(nested_as_json)
    kinds = {name: values.type for name, values in layer.head.columns.items()}
    times = [name for name, kind in kinds.items() if pyarrow.types.is_timestamp(kind)]
    fractions = [name for name, kind in kinds.items() if pyarrow.types.is_decimal(kind) and kind.scale > 0]
    fractions = [name for name in fractions if kinds[name].precision > MAX_DECIMAL_DIGITS]
    fine = {name for name in times if any(_has_microseconds(batch.columns[name]) for batch in layer)}
    marks = {name: TIME_TEXT for name in times if name not in fine}

    def converted(batch: Table) -> Table:
        columns = batch.columns | {name: _iso_texts(batch.columns[name]) for name in times}
        columns |= {name: batch.columns[name].cast(pyarrow.float64()) for name in fractions}
        return replace(batch, columns=columns, field_metadata=batch.field_metadata | marks)

    return layer.map(converted)


def _has_microseconds(times: pyarrow.Array) -> bool:
    return any(moment and moment.microsecond % 1000 for moment in times.to_pylist())


def _iso_texts(times: pyarrow.Array) -> pyarrow.Array:
    return pyarrow.array([moment and moment.isoformat() for moment in times.to_pylist()], pyarrow.string())


def _geometry_type(layer: Batches) -> str:
    codes = layer.type_codes() or {wkb.POLYGON}
    extra, kind = divmod(max(codes), 1000)
    name = wkb.POLYGON_NAMES.get(kind)
    return TYPE_FORMS[extra].format(name) if name and len(codes) == 1 else "Unknown"


@contextmanager
def _as_arrow(layer: Batches, key: str, geometry: str) -> Iterator[pyarrow.RecordBatchReader]:
    """Yield the layer's rows: first the ids as `key`, if they are its own, and last the geometries."""
    head = layer.head
    fields = [pyarrow.field(key, pyarrow.int64())] if head.id_column else []
    for name, values in head.columns.items():
        fields.append(pyarrow.field(name, values.type, metadata=head.field_metadata.get(name)))
    schema = pyarrow.schema([*fields, pyarrow.field(geometry, pyarrow.binary())])

    failures = []

    def record_batches() -> Iterator[pyarrow.RecordBatch]:
        try:
            for batch in layer:
                ids = [batch.ids] if head.id_column else []
                yield pyarrow.record_batch([*ids, *batch.columns.values(), batch.wkb], schema=schema)
        # On its way through GDAL any exception, Ctrl-C's too, would turn into a failure to write.
        except BaseException as failure:
            failures.append(failure)

    yield pyarrow.RecordBatchReader.from_batches(schema, record_batches())
    if failures:
        raise failures[0]


def _write(layer: Batches, file: Path, path: Path, **overrides: str) -> None:
    suffix, table = file.suffix, layer.head
    key, geometry = table.free_name(table.id_column or "fid"), table.free_name(table.geometry_column or "geom")
    described = {"DESCRIPTION": table.metadata.get("DESCRIPTION", "")}
    options = {
        ".gpkg": described | {"FID": key, "GEOMETRY_NAME": geometry},
        ".geojson": described | EXACT_GEOJSON,
        ".fgb": {"SPATIAL_INDEX": "NO"},
    }.get(suffix, {})
    try:
        # GDAL warns of what it changes, which the comparison then finds.
        with warnings.catch_warnings(action="ignore"), _as_arrow(layer, key, geometry) as rows:
            pyogrio.write_arrow(
                rows,
                file,
                layer=None if suffix == ".shp" else table.name,
                driver=DRIVERS[suffix],
                geometry_name=geometry,
                geometry_type=_geometry_type(layer),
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
    check_whole(file, table.name, sum(map(len, layer)), has_crs=bool(table.crs))
