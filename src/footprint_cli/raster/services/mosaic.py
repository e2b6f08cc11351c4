"""A tile service around an area, as a mosaic of one sheet.

Jobs whose areas adjoin must see the same pixels. So nothing here follows the area smoothly: the zoom and the
working grid's pixels come in steps, and every grid is cut from a lattice that starts at the service's corner.
"""

import hashlib
import logging
import math
from dataclasses import replace
from urllib.parse import urlsplit

import cv2
import numpy as np
import shapely
from affine import Affine
from pyproj import CRS

from footprint_cli.core.grid import Grid
from footprint_cli.core.settings import ImagerySettings
from footprint_cli.core.tile import Tile
from footprint_cli.core.window import Window
from footprint_cli.errors import FootprintError, ReadError, SettingError, require
from footprint_cli.raster import fill
from footprint_cli.raster.listing import Inputs
from footprint_cli.raster.masks import SCAN_SIDE, trace_windows
from footprint_cli.raster.mosaic import Mosaic
from footprint_cli.raster.remote import service_kind
from footprint_cli.raster.services.client import Client
from footprint_cli.raster.services.focus import Focus
from footprint_cli.raster.services.pyramid import EQUATOR, WEB_MERCATOR, Pyramid, public_name, xyz_pyramid
from footprint_cli.raster.services.tiles import TileReader
from footprint_cli.raster.services.wms import wms_pyramid
from footprint_cli.raster.services.wmts import wmts_pyramid
from footprint_cli.raster.source import RasterSource
from footprint_cli.raster.stretch import to_bytes
from footprint_cli.raster.working_grid import MAX_DISTORTION, RESOLUTION_SLACK, window_holding

log = logging.getLogger(__name__)

CELL_STEP = 240
"""The sheet starts on a multiple of this, so that pixels are averaged in the same cells of 2 to 6 a side."""
LATTICE_STEP = 4096
"""The working grid starts on a multiple of this, and so of the squares in which it is warped and cut."""
GIVEN_ZOOM_SLACK = 1.5
"""With --zoom, pixels are used as they are over a range that is wide enough for a country."""
PROBES_A_SIDE = 32


def _url_in(address: str) -> str:
    """The address without GDAL's WMS: or WMTS: before it."""
    url = address[address.lower().index("http") :]
    try:
        _ = urlsplit(url).port
    except ValueError:
        # What seems to be its host may be half a password.
        raise SettingError("The tile service's URL is malformed. Percent-encode any / ? # in its password.") from None
    return url


def _describe(url: str, kind: str | None, client: Client) -> Pyramid:
    if kind == "XYZ":
        return xyz_pyramid(url)
    try:
        return wmts_pyramid(url, client) if kind == "WMTS" else wms_pyramid(url, client)
    except FootprintError:
        raise
    except (LookupError, ValueError):
        raise ReadError(f"The {kind} capabilities of {public_name(url)}, or its BBOX, are malformed.") from None


def _pixel_at(grid: Grid, point: shapely.Point, crs: CRS) -> Grid:
    (there,) = grid.to_pixels(np.array([point]), crs)
    return Grid(grid.transform @ Affine.translation(there.x - 0.5, there.y - 0.5), (1, 1), grid.crs)


def _nearest_step(factor: float) -> float:
    """The nearest power of the square root of 2."""
    return 2 ** (round(2 * math.log2(factor)) / 2)


def _cut(lattice: Grid, area: shapely.Geometry, extent: shapely.Geometry, crs: CRS, step: int) -> tuple[Window, Window]:
    """The windows of an extent, and of a part of it that holds the area and starts a multiple of `step` into it."""
    outlines = (shape.segmentize(shape.envelope.length / 256) for shape in (extent, area))
    whole, wanted = (window_holding(lattice.to_pixels(np.array([outline]), crs)) for outline in outlines)
    return whole, wanted.shifted(-whole.top, -whole.left).snapped(step).shifted(whole.top, whole.left) & whole


class ServiceMosaic(Mosaic):
    def __init__(self, address: str, resolution: float | None, settings: ImagerySettings, focus: Focus) -> None:
        require(not (settings.src_crs or settings.res), "A tile service takes neither --src-crs nor --res.")
        require(max(settings.bands or [1]) <= 3, "A tile service has three bands.")
        self._focus = replace(focus, resolution=resolution or focus.resolution)
        super().__init__(address, resolution, settings)

    def _open_sheets(self, inputs: Inputs, zero_is_data: bool, skips_errors: bool) -> list[RasterSource]:
        address = str(inputs)
        url = _url_in(address)
        focus = self._focus
        client = Client(url)
        self._pyramid = pyramid = _describe(url, service_kind(address), client)
        self._area = focus.area_of(pyramid.name, pyramid.extent, pyramid.crs)
        # A cluster's workers get a copy of this mosaic, and need no way into the area's file or database.
        self._focus = replace(focus, area=None)
        self._zoom = self._zoom_at(self._area.envelope.centroid)
        level = pyramid.levels[self._zoom]
        metres = _pixel_at(level.grid, self._area.envelope.centroid, pyramid.crs).resolution
        margin = focus.margin / metres * level.grid.transform.a
        self._surroundings = self._area.simplify(margin / 4).buffer(margin, quad_segs=2) & pyramid.extent
        self._window = _cut(level.grid, self._surroundings, pyramid.extent, pyramid.crs, CELL_STEP)[1]
        self._tiles = TileReader(pyramid.name, level, client)
        self._stamp = self._prove_imagery()
        log.info("Reading %s at zoom %g: %.2f m a pixel, in %s.", pyramid.name, self._zoom, metres, pyramid.crs.name)
        grid = level.grid.cropped(self._window)
        return [RasterSource(pyramid.name, grid, self.settings.bands or (1, 2, 3), covered=[grid.window])]

    def _prove_imagery(self) -> str:
        """Refuse an area without imagery. Returns a digest of the level's URL and of one tile."""
        probes, pyramid, level = self._probes(), self._pyramid, self._tiles.level
        if not (digest := self._tiles.find_imagery(probes)):
            raise ReadError(
                f"{pyramid.name} has no imagery in the area at zoom {self._zoom:g}: of {len(probes):,} tiles tried, "
                "all are missing, blank or one picture. Check the URL and the area, or give a lower --zoom."
            )
        # Without the login, which a digest would not hide if it is easy to guess.
        source = urlsplit(level.template)._replace(netloc=pyramid.name).geturl()
        return hashlib.sha256(digest + source.encode()).hexdigest()

    def _zoom_at(self, place: shapely.Point) -> float:
        levels, given = self._pyramid.levels, self.settings.zoom
        if given is not None:
            require(given in levels, f"{self._pyramid.name} has zooms from {min(levels):g} to {max(levels):g}.")
            return given
        finest = levels[max(levels)].grid
        metres_a_unit = _pixel_at(finest, place, self._pyramid.crs).resolution / finest.transform.a
        wanted = self._focus.resolution / metres_a_unit
        if self._focus.max_side:
            wanted = max(wanted, np.ptp(np.reshape(self._area.bounds, (2, 2)), axis=0).max() / self._focus.max_side)
        return min(levels, key=lambda zoom: abs(math.log(levels[zoom].grid.transform.a / wanted)))

    def _probes(self) -> list[Window]:
        """Tiles all over the area, in an order that leaves no part for last."""
        level = self._tiles.level
        (area,) = level.grid.to_pixels(np.array([self._area]))
        left, top, right, bottom = area.bounds
        shares = (np.arange(PROBES_A_SIDE) + 0.5) / PROBES_A_SIDE
        x, y = np.reshape(np.meshgrid(left + shares * (right - left), top + shares * (bottom - top)), (2, -1))
        parts = shapely.get_coordinates(shapely.point_on_surface(shapely.get_parts(area)[: PROBES_A_SIDE**2]))
        points = np.vstack([np.column_stack([x, y])[shapely.intersects_xy(area, x, y)], parts])
        pixels = np.floor(np.random.default_rng(0).permutation(points)).astype(int).tolist()
        return list(dict.fromkeys(tile for x, y in pixels for tile in level.tiles_under(Window(y, x, y + 1, x + 1))))

    def _lattice_at(self, place: shapely.Point, resolution: float) -> Grid:
        """The level's own pixels where they are square on the ground, and else Web Mercator's."""
        lattice, crs = self._pyramid.levels[self._zoom_at(place)].grid, self._pyramid.crs
        across, down = _pixel_at(lattice, place, crs).ground_steps
        slack = RESOLUTION_SLACK if self.settings.zoom is None else GIVEN_ZOOM_SLACK
        if crs.is_geographic or abs(down / across + 1j) >= MAX_DISTORTION:
            lattice, slack = Grid(Affine(1, 0, -EQUATOR / 2, 0, -1, EQUATOR / 2), (1, 1), WEB_MERCATOR), 1
        factor = resolution / _pixel_at(lattice, place, crs).resolution
        return lattice if 1 / slack < factor < slack else lattice.scaled(1 / _nearest_step(factor))

    def _working_grid(self, resolution: float) -> Grid:
        crs, extent = self._pyramid.crs, self._pyramid.extent
        lattice = self._lattice_at(self._area.envelope.centroid, resolution)
        corners = shapely.points(self._area.envelope.exterior.coords)
        if len({(self._zoom_at(corner), self._lattice_at(corner, resolution).transform) for corner in corners}) > 1:
            log.warning(
                "The best scale for this service changes within the area. "
                "For adjoining jobs to agree along their borders, give them all one --zoom, such as %g.",
                self._zoom,
            )
        whole, window = _cut(lattice, self._surroundings, extent, crs, LATTICE_STEP)
        return replace(lattice.cropped(window), anchor=(window.top - whole.top, window.left - whole.left))

    def __exit__(self, failure: object = None, *_: object) -> None:
        if failure:
            self._tiles.cancel()

    @property
    def only_image(self) -> None:
        """A service is no image that COCO could refer to."""
        return None

    def sheet_outlines(self) -> np.ndarray:
        outline = self._surroundings.segmentize(SCAN_SIDE * self.source_grid.transform.a)
        return self.grid.to_pixels(np.array([outline]), self.crs)

    def stamp(self) -> str:
        """A digest of the URL and of one tile, so that a resumed run need not fetch its finished blocks again."""
        return self._stamp

    def _read_sheet(self, sheet: RasterSource, window: Window, shape: tuple[int, int]) -> Tile:
        tile = self._tiles.read(window.shifted(self._window.top, self._window.left))
        bands, valid = np.moveaxis(tile.pixels, -1, 0), tile.valid
        if valid.any() and (black := fill.zero_fill(bands)) is not None:
            valid &= ~black
        pixels = to_bytes(bands[np.subtract(sheet.bands, 1)] * valid, self.stretches.get(sheet.dtype))
        if shape == window.shape:
            return Tile(pixels, valid)
        pixels, share = (
            cv2.resize(values, shape[::-1], interpolation=cv2.INTER_AREA) for values in (pixels, np.uint8(255) * valid)
        )
        return Tile(pixels, share == 255)

    def _imaged_parts(self, sheet: RasterSource) -> np.ndarray:
        (near,) = sheet.grid.to_pixels(np.array([self._surroundings]))

        def valid(window: Window) -> np.ndarray:
            return self._valid_in(sheet, window) if near.intersects(window.box) else np.zeros(window.shape, bool)

        return trace_windows(window_holding(np.array([near])) & sheet.grid.window, valid)
