"""What a raster of heights or a point cloud says about itself."""

from dataclasses import dataclass

from pyproj import CRS

from footprint_cli.core.grid import Grid

FOOT = 0.3048
SURVEY_FOOT = 1200 / 3937


@dataclass(frozen=True)
class HeightFile:
    path: str
    grid: Grid
    """A raster's own grid, or for points one cell over their bounds."""
    metres: float | None
    """The metres in one unit of its heights, if that is known."""
    points: int | None = None
    """The number of points, or None for a raster."""
    is_unit_assumed: bool = False
    byte_bands: int = 0
    """How many bands it has if they are plain bytes, as those of imagery, hillshades and masks are."""


def vertical_unit(crs: CRS | None) -> float | None:
    """The metres in one unit of a CRS's vertical axis, or None if it has none."""
    return next(
        (axis.unit_conversion_factor for axis in (crs.axis_info if crs else ()) if axis.direction == "up"), None
    )
