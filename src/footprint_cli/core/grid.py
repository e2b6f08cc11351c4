"""The one converter between pixels and the map."""

import math
import os
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from affine import Affine
from numpy.typing import ArrayLike
from pyproj import CRS, Geod, Transformer
from pyproj.exceptions import CRSError, ProjError

from footprint_cli.core.window import Window
from footprint_cli.errors import FootprintError, SettingError

WGS_84 = CRS.from_epsg(4326)
_EARTH = Geod(ellps="WGS84")
shared_crs = lru_cache(maxsize=64)(CRS.from_wkt)
"""Files in one CRS get one object, which is quick to compare."""


_SITE_METRES = CRS('LOCAL_CS["Site grid",UNIT["metre",1]]')


def _metres_a_unit(crs: CRS) -> float:
    return crs.axis_info[0].unit_conversion_factor


@lru_cache(maxsize=16)
def transformer(source: CRS, target: CRS) -> Transformer:
    """The transformer of (x, y) coordinates between two CRSs.

    Site grids have no place on Earth, so any two are taken to be one, apart from their units.
    """
    if source.is_engineering and target.is_engineering:
        scale = _metres_a_unit(source) / _metres_a_unit(target)
        return Transformer.from_pipeline(f"+proj=affine +s11={scale!r} +s22={scale!r}")
    if source.is_engineering or target.is_engineering:
        site, other = (source, target) if source.is_engineering else (target, source)
        raise FootprintError(
            f"'{site.name}' is a site grid with no place on Earth, so it cannot be converted to or from {other.name}. "
            "Keep every input and output in that grid, or give the true CRS."
        )
    return Transformer.from_crs(source, target, always_xy=True)


@lru_cache(maxsize=64)
def _horizontal(wkt: str) -> CRS:
    flat = shared_crs(wkt).to_2d()
    # The parts of a compound CRS have lost their codes.
    authority = flat.to_authority(min_confidence=90)
    return CRS.from_authority(*authority) if authority else flat


def horizontal(crs: CRS) -> CRS:
    """The CRS without its vertical axis, which flat polygons have no use for."""
    return _horizontal(crs.to_wkt()) if len(crs.axis_info) > 2 else crs


def is_wgs_84(crs: CRS) -> bool:
    return crs.equals(WGS_84, ignore_axis_order=True)


def describe_bounds(geometries: ArrayLike) -> str:
    """West, south, east and north for a message, as --bounds takes them."""
    return " ".join(f"{round(value, 6):.10g}" for value in shapely.total_bounds(geometries))


def parse_crs(text: str | None) -> CRS | None:
    """From a code, WKT or a PROJ string, or from a file that holds one."""
    try:
        return CRS(Path(text).read_text("utf-8-sig").strip() if os.path.isfile(text) else text) if text else None
    except (CRSError, ValueError) as error:
        raise SettingError(f"'{text}' is not a CRS. Give a code such as EPSG:25832, or a .prj file.") from error


def reproject(geometries: np.ndarray, source: CRS | None, target: CRS | None) -> np.ndarray:
    """The geometries in the target CRS. One across the antimeridian stays in one piece, with longitudes past 180°."""
    if source is None or target is None or source is target or source == target:
        return geometries
    moved = shapely.transform(geometries, transformer(source, target).transform, interleaved=False)
    if target.is_geographic:
        bounds = np.nan_to_num(shapely.bounds(moved), posinf=0, neginf=0)
        torn = bounds[:, 2] - bounds[:, 0] > 180
        moved[torn] = shapely.transform(moved[torn], lambda x, y: (x % 360, y), interleaved=False)
    return moved


def local_crs(centre: ArrayLike, crs: CRS) -> CRS | None:
    """A projection around a point, in which lengths are ground metres and right angles are right."""
    if crs.is_engineering:
        return _SITE_METRES
    try:
        longitude, latitude = transformer(crs, WGS_84).transform(*np.asarray(centre).tolist())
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
    anchor: tuple[int, int] | None = None
    """Where it starts on a tile service's lattice, as a row and a column. The network's tiles then count from there."""

    @property
    def window(self) -> Window:
        return Window(0, 0, *self.shape)

    def scaled(self, zoom: float) -> "Grid":
        """The same ground, from the same corner, with `zoom` times as many pixels a side."""
        height, width = (max(round(side * zoom), 1) for side in self.shape)
        return Grid(self.transform @ Affine.scale(1 / zoom), (height, width), self.crs)

    def cropped(self, window: Window) -> "Grid":
        return Grid(self.transform @ window.transform, window.shape, self.crs)

    def to_map(self, geometries: np.ndarray, crs: CRS | None = None) -> np.ndarray:
        """From pixels to `crs`, which defaults to the grid's own."""
        return reproject(_apply(self.transform, geometries), self.crs, crs)

    def to_pixels(self, geometries: np.ndarray, crs: CRS | None = None) -> np.ndarray:
        inverse = ~self.transform
        on_map = reproject(geometries, crs, self.crs)
        with np.errstate(invalid="ignore"):
            return shapely.transform(on_map, lambda x, y: inverse @ (x + self.turns_to_here(x), y), interleaved=False)

    def turns_to_here(self, x: Any) -> Any:
        """The multiple of 360° that brings a longitude to the grid's side of the antimeridian. 0 in a projection."""
        centre = (self.transform @ (self.shape[1] / 2, self.shape[0] / 2))[0]
        return 360 * np.round((centre - x) / 360) if self._in_degrees else 0

    @cached_property
    def _in_degrees(self) -> bool:
        return bool(self.crs and self.crs.is_geographic)

    @cached_property
    def _equal_area_crs(self) -> CRS:
        assert self.local_crs
        return CRS(self.local_crs.srs.replace("tmerc", "laea"))

    def ground_areas(self, polygons: np.ndarray) -> np.ndarray:
        """Square metres of polygons that are given in pixels."""
        return shapely.area(self.to_map(polygons, self._equal_area_crs))

    def outline(self, crs: CRS | None = None) -> shapely.Polygon:
        """The border on the map, with enough vertices to follow its curve in another projection."""
        border = self.window.box.segmentize(max(self.shape) / 32)
        return self.to_map(np.array([border]), crs)[0]

    @cached_property
    def local_crs(self) -> CRS | None:
        """A projection in ground metres around the grid's centre, or None if the grid has no place on Earth."""
        return self.crs and local_crs(self.transform @ (self.shape[1] / 2, self.shape[0] / 2), self.crs)

    @cached_property
    def ground_steps(self) -> tuple[complex, complex]:
        """One column and one row at the centre, as ground metres east + i north."""
        assert self.crs
        x, y = self.transform @ (np.array([[0, 1, 0], [0, 0, 1]]) + np.array(self.shape[::-1])[:, None] / 2)
        if self.crs.is_engineering:
            metres, step = _metres_a_unit(self.crs), self.transform
            return complex(step.a, step.d) * metres, complex(step.b, step.e) * metres
        longitudes, latitudes = transformer(self.crs, WGS_84).transform(x, y)
        bearings, _, metres = _EARTH.inv(longitudes[[0, 0]], latitudes[[0, 0]], longitudes[1:], latitudes[1:])
        across, down = (1j * metres * np.exp(-1j * np.radians(bearings))).tolist()
        return across, down

    @property
    def resolution(self) -> float:
        """Ground metres a pixel."""
        across, down = self.ground_steps
        return math.sqrt(abs(across) * abs(down))
