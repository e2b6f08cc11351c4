"""What a tile service offers: one layer, as levels of tiles."""

import math
import re
from dataclasses import dataclass
from urllib.parse import urlsplit

import shapely
from affine import Affine
from pyproj import CRS

from footprint_cli.core.grid import Grid
from footprint_cli.core.window import Window
from footprint_cli.errors import require

WEB_MERCATOR = CRS.from_epsg(3857)
EQUATOR = 2 * math.pi * 6_378_137
XYZ_TILE_SIDE = 256
MAX_ZOOM = 24


@dataclass(frozen=True)
class Level:
    grid: Grid
    tile_shape: tuple[int, int]
    template: str
    """A tile's URL, with {x}, {y} or {-y} for its place, or {west}, {south}, {east} and {north}."""

    def tiles_under(self, window: Window) -> list[Window]:
        height, width = self.tile_shape
        top, left, bottom, right = window & self.grid.window
        rows = range(top - top % height, bottom, height)
        columns = range(left - left % width, right, width)
        return [Window(y, x, y + height, x + width) for y in rows for x in columns]

    def url_of(self, tile: Window) -> str:
        height, width = self.tile_shape
        west, north = self.grid.transform @ (tile.left, tile.top)
        east, south = self.grid.transform @ (tile.right, tile.bottom)
        place = {"x": tile.left // width, "y": tile.top // height, "-y": (self.grid.shape[0] - tile.bottom) // height}
        values = {"west": west, "south": south, "east": east, "north": north, **place}
        return re.sub(r"\{([\w-]+)\}", lambda field: str(values.get(field[1], field[0])), self.template)


@dataclass(frozen=True)
class Pyramid:
    name: str
    """For messages. It has no path or query, since a token can stand in either."""
    crs: CRS
    extent: shapely.Polygon
    levels: dict[float, Level]
    """By zoom."""


def public_name(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"


def xyz_pixel_size(zoom: float) -> float:
    """The side of a pixel, in Web Mercator's metres."""
    return EQUATOR / XYZ_TILE_SIDE / 2**zoom


def xyz_pyramid(url: str) -> Pyramid:
    """The pyramid of a URL template as Leaflet, QGIS or GDAL writes it."""
    template = re.sub(r"\$?(?:\{|%7B)(-?\w+)(?:\}|%7D)", lambda field: f"{{{field[1].lower()}}}", url, flags=re.I)
    template = template.replace("{s}", "a").replace("{r}", "")
    fields = set(re.findall(r"\{([^{}]*)\}", template))
    require(
        fields in ({"z", "x", "y"}, {"z", "x", "-y"}),
        f"The URL of {public_name(template)} must hold {{z}}, {{x}} and {{y}} or {{-y}}. Fill in any other field.",
    )
    half, levels = EQUATOR / 2, {}
    for zoom in range(MAX_ZOOM + 1):
        size, side = xyz_pixel_size(zoom), XYZ_TILE_SIDE << zoom
        grid = Grid(Affine(size, 0, -half, 0, -size, half), (side, side), WEB_MERCATOR)
        levels[float(zoom)] = Level(grid, (XYZ_TILE_SIDE, XYZ_TILE_SIDE), template.replace("{z}", str(zoom)))
    return Pyramid(public_name(template), WEB_MERCATOR, shapely.box(-half, -half, half, half), levels)
