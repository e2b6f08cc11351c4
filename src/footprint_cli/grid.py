"""The one converter between pixels and the map."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
import shapely
from affine import Affine
from numpy.typing import ArrayLike
from pyproj import CRS, Transformer
from pyproj.exceptions import ProjError

from footprint_cli.window import Window


@lru_cache(maxsize=16)
def _transformer(source: CRS, target: CRS) -> Transformer:
    return Transformer.from_crs(source, target, always_xy=True)


def reproject(geometries: np.ndarray, source: CRS | None, target: CRS | None) -> np.ndarray:
    if source is None or target is None or source == target:
        return geometries
    return shapely.transform(geometries, _transformer(source, target).transform, interleaved=False)


def local_crs(centre: ArrayLike, crs: CRS) -> CRS | None:
    """A projection around a point, in which lengths are ground metres and right angles are right."""
    try:
        longitude, latitude = _transformer(crs, CRS.from_epsg(4326)).transform(*np.asarray(centre).tolist())
    except ProjError:
        return None
    if not (abs(longitude) <= 360 and abs(latitude) <= 90):
        return None
    return CRS.from_dict({"proj": "tmerc", "lon_0": longitude, "lat_0": latitude, "datum": "WGS84"})


def _apply(transform: Affine, geometries: np.ndarray) -> np.ndarray:
    return shapely.transform(geometries, lambda x, y: transform @ (x, y), interleaved=False)


@dataclass(frozen=True)
class Grid:
    """A raster's place on the map. Pixel coordinates are (column, row) from the first pixel's outer corner."""

    transform: Affine
    shape: tuple[int, int]
    crs: CRS | None

    @property
    def window(self) -> Window:
        return Window(0, 0, *self.shape)

    def scaled(self, zoom: float) -> "Grid":
        """The same ground with `zoom` times as many pixels a side, rounded."""
        height, width = (max(round(side * zoom), 1) for side in self.shape)
        return Grid(
            self.transform @ Affine.scale(self.shape[1] / width, self.shape[0] / height), (height, width), self.crs
        )

    def cropped(self, window: Window) -> "Grid":
        return Grid(self.transform @ Affine.translation(window.left, window.top), window.shape, self.crs)

    def to_map(self, geometries: np.ndarray, crs: CRS | None = None) -> np.ndarray:
        """From pixels to `crs`, which defaults to the grid's own."""
        return reproject(_apply(self.transform, geometries), self.crs, crs)

    def to_pixels(self, geometries: np.ndarray, crs: CRS | None = None) -> np.ndarray:
        return _apply(~self.transform, reproject(geometries, crs, self.crs))

    def outline(self, crs: CRS | None = None) -> shapely.Polygon:
        """The border on the map, with enough vertices to follow its curve in another projection."""
        border = shapely.box(0, 0, self.shape[1], self.shape[0]).segmentize(max(self.shape) / 32)
        return self.to_map(np.array([border]), crs)[0]

    @cached_property
    def local_crs(self) -> CRS | None:
        """None without a CRS, or when the grid is no place on Earth."""
        return self.crs and local_crs(self.transform @ (self.shape[1] / 2, self.shape[0] / 2), self.crs)

    @cached_property
    def ground_steps(self) -> tuple[complex, complex]:
        """One column and one row at the centre, as ground metres east + i north."""
        corners = np.array([[0, 0], [1, 0], [0, 1]]) + np.array(self.shape[::-1]) / 2
        origin, across, down = shapely.get_coordinates(self.to_map(shapely.points(corners), self.local_crs)) @ [1, 1j]
        return across - origin, down - origin

    @property
    def resolution(self) -> float:
        """Ground metres a pixel."""
        across, down = self.ground_steps
        return math.sqrt(abs(across) * abs(down))
