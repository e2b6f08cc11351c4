"""Proof that GDAL wrote a draft to its end. It reports no error that it meets while it closes a file."""

import sqlite3
import struct
from contextlib import closing
from pathlib import Path

import fiona
import msgspec
from pyproj import CRS

from footprint_cli.vector.geopackage import quoted
from footprint_cli.vector.shapefile import DBF_SIZES


def check_whole(draft: Path, layer: str, count: int, has_crs: bool) -> None:
    """Raise OSError unless the draft holds all of its `count` features. It takes little time and no memory."""
    try:
        match draft.suffix:
            case ".gpkg":
                is_whole = _is_whole_geopackage(draft, layer, count)
            case ".shp":
                is_whole = _is_whole_shapefile(draft, count, has_crs)
            case ".geojson":
                is_whole = _is_whole_geojson(draft, count)
            case _:
                is_whole = _is_whole_flatgeobuf(draft, count)
    except (sqlite3.Error, struct.error, ValueError, RuntimeError, msgspec.DecodeError):
        is_whole = False
    if not is_whole:
        raise OSError("Only a part of the file was written.")


def _is_whole_geopackage(draft: Path, layer: str, count: int) -> bool:
    with closing(sqlite3.connect(draft)) as database:

        def ask(query: str, *values: str) -> object:
            return (database.execute(query, values).fetchone() or [None])[0]

        column = ask("SELECT column_name FROM gpkg_geometry_columns WHERE table_name = ?", layer)
        # Bit 4 of a geometry's fourth byte marks it as empty.
        is_indexed = f"substr(hex(substr({quoted(str(column))}, 4, 1)), 1, 1) IN ('0', '2')"
        indexed = ask(f"SELECT count(*) FROM {quoted(layer)} WHERE {is_indexed}")
        triggers = {name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'trigger'")}
        return (
            ask(f"SELECT count(*) FROM {quoted(layer)}") == count
            and ask("SELECT total(feature_count) FROM gpkg_ogr_contents WHERE table_name = ?", layer) == count
            and ask(f"SELECT count(*) FROM {quoted(f'rtree_{layer}_{column}_rowid')}") == indexed
            and {f"rtree_{layer}_{column}_delete", f"trigger_delete_feature_count_{layer}"} <= triggers
            and ask("PRAGMA quick_check") == "ok"
        )


def _is_whole_shapefile(draft: Path, count: int, has_crs: bool) -> bool:
    def header(suffix: str, layout: str) -> tuple[int, ...]:
        """The file's size, and the values in its header."""
        with draft.with_suffix(suffix).open("rb") as file:
            values = struct.unpack_from(layout, file.read(100))
        return draft.with_suffix(suffix).stat().st_size, *values

    if has_crs:
        CRS(draft.with_suffix(".prj").read_text("utf-8"))
    shapes_size, shapes_words = header(".shp", ">24xI")
    index_size, index_words = header(".shx", ">24xI")
    table_size, rows, header_size, row_size = header(".dbf", DBF_SIZES.format)
    return (
        shapes_size == 2 * shapes_words
        and index_size == 2 * index_words == 100 + 8 * count
        and rows == count
        and table_size == header_size + rows * row_size + 1
        and draft.with_suffix(".cpg").read_bytes() == b"UTF-8"
    )


def _is_whole_geojson(draft: Path, count: int) -> bool:
    """Count and parse the features, of which GDAL writes one a line, and check the file's end."""
    found, last = 0, b""
    with draft.open("rb") as file:
        for last in file:
            if last.startswith(b"{") and last.strip() != b"{":
                msgspec.json.decode(last.rstrip(b",\r\n"), type=msgspec.Raw)
                found += 1
    return found == count and last.endswith(b"\n") and last.strip() == b"}"


def _is_whole_flatgeobuf(draft: Path, count: int) -> bool:
    with fiona.open(draft.absolute(), ignore_geometry=True, include_fields=[]) as layer:
        return sum(1 for _ in layer) == count
