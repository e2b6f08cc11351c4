"""LAS, LAZ and COPC files."""

import math
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from affine import Affine
from pyproj import CRS
from pyproj.exceptions import CRSError

from footprint_cli.core.grid import Grid, shared_crs
from footprint_cli.elevation.height_file import FOOT, SURVEY_FOOT, HeightFile, vertical_unit
from footprint_cli.errors import ReadError, extra

with extra("lidar", "Reading points"):
    import laspy
    import lazrs

POINTS_PER_READ = 1_000_000
POINTS_PER_QUERY = 4_000_000
NOISE = (7, 18)
VERTICAL_CRS_KEY, VERTICAL_UNIT_KEY = 4096, 4099
UNIT_CODES = {9001: 1.0, 9002: FOOT, 9003: SURVEY_FOOT}


class Points(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    z: np.ndarray
    classes: np.ndarray


@contextmanager
def _reading(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ReadError(f"Cannot read {path}: {error.strerror}.") from error
    except (laspy.LaspyException, lazrs.LazrsError, ValueError, EOFError, struct.error) as error:
        raise ReadError(f"Cannot read {path}: it is cut short or damaged, or it is not a LAS file.") from error


def _declared(header: Any) -> tuple[CRS | None, float | None]:
    """The CRS and the metres in a vertical unit that a LAS header declares. A CRS that PROJ does not know is None."""
    keys = {key.id: key.value_offset for record in header.vlrs.get("GeoKeyDirectoryVlr") for key in record.geo_keys}
    crs = None
    unit = UNIT_CODES.get(keys.get(VERTICAL_UNIT_KEY, 0))
    try:
        crs = header.parse_crs()
        if not unit and VERTICAL_CRS_KEY in keys:
            unit = vertical_unit(CRS.from_epsg(keys[VERTICAL_CRS_KEY]))
    except CRSError:
        pass
    if crs and crs.is_geographic and max(abs(header.maxs[0]), abs(header.maxs[1])) > 360:
        # The keys of a user-defined projection give only its datum.
        crs = None
    return crs and shared_crs(crs.to_wkt()), vertical_unit(crs) or unit


def describe_points(path: str) -> HeightFile:
    with _reading(path), laspy.open(path) as file:
        header = file.header
        size = 0 if header.are_points_compressed else header.point_count * header.point_format.size
        if Path(path).stat().st_size < header.offset_to_point_data + size:
            raise EOFError
        if header.are_points_compressed and header.point_count:
            # This reads the table of chunks, which is at the file's end.
            file.seek(0)
        crs, unit = _declared(header)
    width, height = np.maximum(header.maxs - header.mins, header.scales)[:2]
    bounds = Grid(Affine(width, 0, header.mins[0], 0, -height, header.maxs[1]), (1, 1), crs)
    return HeightFile(path, bounds, unit, header.point_count)


def parts_of(file: HeightFile) -> list[Grid]:
    """The areas that can be read by themselves: squares of a large COPC file, and otherwise the whole."""
    assert file.points
    if (per_side := math.ceil(math.sqrt(file.points / POINTS_PER_QUERY))) > 1:
        with _reading(file.path), laspy.open(file.path) as reader:
            per_side = per_side if reader.header.vlrs.get("CopcInfoVlr") else 1
    grid = file.grid.scaled(per_side)
    return [grid.cropped(cell) for cell in grid.window.split(1, 1)]


def _usable(points: Any) -> Points:
    classes = np.asarray(points.classification)
    kept = ~np.isin(classes, NOISE) & (np.asarray(points.withheld) == 0)
    return Points(*(np.asarray(values)[kept] for values in (points.x, points.y, points.z, classes)))


def read_points(file: HeightFile, part: Grid) -> Iterator[Points]:
    """Yield the points of a part of a file in chunks, without noise and withheld points."""
    with _reading(file.path):
        if part == file.grid:
            with laspy.open(file.path) as reader:
                yield from map(_usable, reader.chunk_iterator(POINTS_PER_READ))
        else:
            with laspy.CopcReader.open(file.path) as reader:
                yield _usable(reader.query(laspy.copc.Bounds(*np.reshape(part.outline().bounds, (2, 2)))))
