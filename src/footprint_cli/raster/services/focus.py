"""The part of a tile service that a command needs. A service is too large to open whole."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import shapely
from affine import Affine
from pyproj import CRS

from footprint_cli.core.grid import Grid, describe_bounds, reproject
from footprint_cli.errors import FootprintError, require
from footprint_cli.raster.working_grid import USUAL_RESOLUTION

MAX_WHOLE_KM2 = 1000
"""A service up to this size needs no area."""
MAX_SPAN_KM = 1000

GivenArea = tuple[shapely.Geometry, CRS | None]
AreaReader = Callable[[CRS], GivenArea | None]
"""Gives an area, if there is one, and its CRS. It takes the imagery's CRS, which is that of --bounds."""


@dataclass(frozen=True)
class Focus:
    """Where and how sharply a command reads a tile service. Files take no notice of it."""

    area: AreaReader | None = None
    options: str = "--aoi"
    """The options that give the area, for the message when there is none."""
    margin: float = 100
    """Metres around the area that may be read too."""
    resolution: float = USUAL_RESOLUTION
    """The metres a pixel that the zoom should be nearest to."""
    max_side: int | None = None
    """For a picture: the zoom is coarser if the area would be more pixels long than this."""

    def required_area(self, name: str, extent: shapely.Polygon, crs: CRS) -> GivenArea | None:
        """The area that was given, if any. Without one, a service that is too large to read whole is refused."""
        if not (given := self.area and self.area(crs)):
            height, width = _kilometres(extent, crs)
            require(
                height * width <= MAX_WHOLE_KM2,
                f"{name} is a tile service of over {MAX_WHOLE_KM2:,} km². Give an area with {self.options}.",
            )
        return given

    def area_of(self, name: str, extent: shapely.Polygon, crs: CRS) -> shapely.Geometry:
        """The wanted part of a service's extent, in its CRS."""
        if not (given := self.required_area(name, extent, crs)):
            return extent
        shape, own_crs = given
        span = describe_bounds(shape)
        system = ":".join(crs.to_authority() or [crs.name])
        require(
            not (own_crs is crs and crs.is_projected and np.abs(shape.bounds).max() <= 180),
            f"The bounds ({span}) look like degrees, but {name} is in {system}. Give them in that, or use --aoi.",
        )
        (shape,) = reproject(np.array([shape.segmentize(shape.envelope.length / 256)]), own_crs, crs)
        if not np.isfinite(shape.bounds).all() or not (shape := shapely.make_valid(shape) & extent).area:
            raise FootprintError(f"The area ({span}) does not meet {name} ({describe_bounds(extent)} in {system}).")
        require(
            max(_kilometres(shape, crs)) <= MAX_SPAN_KM,
            f"The area is over {MAX_SPAN_KM:,} km long. Run each region by itself.",
        )
        return shape


NO_AREA = Focus()


def _kilometres(shape: shapely.Geometry, crs: CRS) -> tuple[float, float]:
    """The height and the width of a shape's bounds, at the scale of their centre."""
    west, south, east, north = shape.bounds
    pixels = 1_000_000
    grid = Grid(Affine((east - west) / pixels, 0, west, 0, (south - north) / pixels, north), (pixels, pixels), crs)
    across, down = grid.ground_steps
    return abs(down) * pixels / 1000, abs(across) * pixels / 1000
