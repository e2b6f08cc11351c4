"""GeoDataFrames in the place of layers, as inputs and as results."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow
import shapely

from footprint_cli.core.grid import Grid
from footprint_cli.core.inputs import MemoryLayer
from footprint_cli.errors import FootprintError, require
from footprint_cli.vector.table import Table, check_comparable

if TYPE_CHECKING:
    from geopandas import GeoDataFrame


def read_in_memory(
    source: MemoryLayer, layer: str | None, fields: tuple[str, ...] | None, within: Grid | None
) -> Table:
    """The layer as a table. An index of distinct integers gives the ids, and an index with a name is a field."""
    require(not layer, f"{source} is in memory, so it has no layer '{layer}' to choose.")
    frame = _as_frame(source)
    has_ids = frame.index.dtype.kind in "iu" and frame.index.is_unique
    ids = frame.index.to_numpy("int64") if has_ids else np.arange(len(frame))
    frame = frame.reset_index([name for name in frame.index.names if name and name not in frame.columns])
    wanted = [name for name in frame.columns if fields is None or str(name).lower() in fields]
    columns = {str(name): _column(source, frame, name) for name in wanted if name != frame.geometry.name}
    table = Table(shapely.to_wkb(frame.geometry.to_numpy(), flavor="iso"), columns, frame.crs, ids)
    check_comparable(source, table.crs, within)
    return table.within(within) if within else table


def _as_frame(source: MemoryLayer) -> "GeoDataFrame":
    # geopandas takes 0.4 s to load.
    import geopandas

    data = source.data
    if isinstance(data, shapely.Geometry):
        return geopandas.GeoDataFrame(geometry=[data])
    if isinstance(data, geopandas.GeoSeries):
        return data.to_frame("geometry")
    require(isinstance(data, geopandas.GeoDataFrame), f"{source} must be a GeoDataFrame, a GeoSeries or a geometry.")
    require(data.columns.is_unique, f"{source} has two columns of one name. Rename one.")
    return data


def _column(source: MemoryLayer, frame: "GeoDataFrame", name: object) -> pyarrow.Array:
    try:
        values = pyarrow.array(frame[name], from_pandas=True)
    except (pyarrow.ArrowException, TypeError, OverflowError) as error:
        raise FootprintError(f"The column '{name}' of {source} cannot be a field. Convert it or drop it.") from error
    if isinstance(values, pyarrow.ChunkedArray):
        values = values.combine_chunks()
    if isinstance(values, pyarrow.DictionaryArray):
        values = values.dictionary_decode()
    is_text = pyarrow.types.is_large_string(values.type) or pyarrow.types.is_null(values.type)
    return values.cast(pyarrow.string()) if is_text else values


def table_as_frame(table: Table) -> "GeoDataFrame":
    """A GeoDataFrame whose index is the table's ids. Integers with nulls stay integers."""
    import geopandas

    columns = {name: values.to_pandas(integer_object_nulls=True).array for name, values in table.columns.items()}
    geometry = table.free_name("geometry")
    return geopandas.GeoDataFrame(columns | {geometry: table.geometries}, table.ids, geometry=geometry, crs=table.crs)


def with_fields(source: object, table: Table, fields: dict[str, np.ndarray]) -> "GeoDataFrame":
    """A copy of the layer that was read as `table`, with more columns in the place of any of those names."""
    frame = _as_frame(source) if isinstance(source, MemoryLayer) else table_as_frame(table)
    return frame.drop(columns=[old for old in frame.columns if str(old).lower() in fields]).assign(**fields)


def with_summary(frame: "GeoDataFrame", summary: Any) -> "GeoDataFrame":
    """The frame with the fields that `--json` prints as `attrs["summary"]`."""
    frame.attrs["summary"] = asdict(summary)
    return frame
