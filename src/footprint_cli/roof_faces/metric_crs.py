"""The CRS in which solids are built: one whose units are metres on the ground, as their heights are."""

import math

import numpy as np
from affine import Affine
from pyproj import CRS

from footprint_cli.core.grid import WGS_84, Grid, horizontal
from footprint_cli.elevation.heights import Heights

MAX_SCALE_ERROR = 0.01
UTM_NORTH, UTM_SOUTH = 32600, 32700


def _position(heights: Heights, crs: CRS) -> tuple[float, float]:
    return heights.files[0].grid.outline(crs).exterior.coords[0]


def is_metric(crs: CRS, heights: Heights) -> bool:
    """Whether CityJSON can name the CRS, and it is neither stretched nor mirrored where the heights lie."""
    in_metres = all(axis.unit_conversion_factor == 1 for axis in crs.axis_info)
    if not (in_metres and (crs.is_engineering or (crs.is_projected and crs.to_epsg()))):
        return False
    if not np.isfinite(position := _position(heights, crs)).all():
        return False
    x, y = Grid(Affine.translation(*position), (1, 1), crs).ground_steps
    return abs(abs(x) - 1) < MAX_SCALE_ERROR and abs(y - 1j * x) < 2 * MAX_SCALE_ERROR


def metric_crs(heights: Heights) -> CRS:
    """The CRS to build solids in.

    It is that of the buildings or the imagery if it will do, else that of the heights, and else their UTM zone.
    """
    own = heights.files[0].grid
    assert own.crs and own.local_crs
    given = (heights.place and heights.place.crs) or own.crs
    for crs in given, horizontal(given), own.crs, own.local_crs:
        if is_metric(crs, heights):
            return crs
    longitude, latitude = _position(heights, WGS_84)
    return CRS.from_epsg((UTM_NORTH if latitude >= 0 else UTM_SOUTH) + math.floor(longitude / 6 + 30) % 60 + 1)
