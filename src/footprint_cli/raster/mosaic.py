"""Imagery as it is delivered, read as one mosaic of red, green and blue bytes. Every command reads through this."""

import copy
import hashlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Self

import cv2
import numpy as np
import shapely
from pyproj import CRS

from footprint_cli.core.grid import Grid, parse_crs
from footprint_cli.core.settings import AS_SAVED, ImagerySettings
from footprint_cli.core.tile import Tile
from footprint_cli.core.window import Window
from footprint_cli.errors import DamageError, FootprintError, ReadError, require, without_secrets
from footprint_cli.raster.aligned_group import AlignedGroup, aligned_groups
from footprint_cli.raster.delivery import choose_imagery
from footprint_cli.raster.fill import lay_under
from footprint_cli.raster.listing import Inputs, raster_paths
from footprint_cli.raster.masks import SCAN_SIDE, trace_windows
from footprint_cli.raster.remote import service_kind
from footprint_cli.raster.resampling import resample
from footprint_cli.raster.salvage import lose_or_raise
from footprint_cli.raster.sidecars import how_to_give_crs, why_no_position
from footprint_cli.raster.source import RasterSource, SourcePool
from footprint_cli.raster.stretch import PatchSample, Stretch, find_stretch
from footprint_cli.raster.working_grid import covering, rescaled, working_grid

MAX_ENLARGEMENT = 4
"""Pixels this many times the model's hold too little of a house to outline it."""
MIN_RESOLUTION = 1e-4
"""Metres. Smaller pixels are degrees that a CRS calls metres."""
MAX_SCALE_ERROR = 1.15
SAMPLE_WINDOWS = 100
SPECK = np.ones((5, 5), np.uint8)
"""No data that is narrower than this is a pixel that happens to equal the nodata value, or a crack between sheets."""
SHEET_FRINGE = 4
"""Pixels beyond a sheet's outline that rounding may still give its imagery."""
HAIR = 1e-3
ASK_FOR_RES = " Give its metres a pixel with --res, to work in pixels."
TOO_FAR_APART = "The sheets lie too far apart to share one projection. Run each region by itself."


class Mosaic:
    """Raster files as one image, which several threads may read at once.

    `grid` is at first the finest sheets' own, over all the sheets. `fit_to` makes it a model's working grid, and
    `on_grid` gives a view on any other. `zero_is_data` is for rasters of probabilities, whose background is 0.
    """

    def __init__(
        self,
        inputs: Inputs,
        resolution: float | None = None,
        settings: ImagerySettings = AS_SAVED,
        zero_is_data: bool = False,
        skips_errors: bool = False,
    ) -> None:
        self.settings = settings
        self._files = SourcePool()
        self.unopened: dict[str, str] = {}
        """The files that were skipped, and why."""
        self.sheets = self._open_sheets(inputs, zero_is_data, skips_errors)
        self.groups = aligned_groups(self.sheets)
        self._sheet_bounds: np.ndarray | None = None
        """(N, 4): the windows of several sheets on the working grid."""
        if len(self.sheets) > 1:
            self.check_georeferencing()
        if len(self.groups) > 1:
            self.groups.sort(key=lambda group: round(self._pixel_size(group), 3))
        self.source_grid = self.groups[0].grid
        self.crs = self.source_grid.crs
        self.grid = self._over_all_sheets(self.source_grid)
        self.resolution = self.settings.res or 0.0
        """Ground metres a pixel of the working grid."""
        if resolution:
            self.fit_to(resolution)

    def _open_sheets(self, inputs: Inputs, zero_is_data: bool, skips_errors: bool) -> list[RasterSource]:
        bands = self.settings.bands
        crs = parse_crs(self.settings.src_crs)
        sheets = []
        paths = raster_paths(inputs)
        require(not any(map(service_kind, paths)), "A tile service cannot be used here, where no area is given.")
        for path in paths:
            try:
                sheets.append(RasterSource.of(path, bands, crs, zero_is_data))
            except ReadError as error:
                self.unopened[path] = str(error)
                if not skips_errors or len(self.unopened) == len(paths):
                    raise
        if not zero_is_data:
            sheets = choose_imagery(sheets, self._files, bool(bands))
        for sheet in sheets:
            if bands and sheet.bands != tuple(bands):
                raise FootprintError(f"{sheet.path} has no band {max(bands)}: it has {sheet.band_count}.")
        return sheets

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Close the files. They open again if more is read."""
        self._files.close()

    def on_grid(self, grid: Grid) -> Self:
        """The same imagery, read on another grid. The two share their open files and their stretch."""
        view = copy.copy(self)
        view.grid = grid
        view._sheet_bounds = None
        view.stretches = self.stretches
        return view

    @property
    def only_image(self) -> tuple[str, Grid] | None:
        """The file's name and own grid, if there is just one. COCO is written in its pixels."""
        return (Path(without_secrets(self.sheets[0].path)).name, self.source_grid) if len(self.sheets) == 1 else None

    def _pixel_size(self, group: AlignedGroup) -> float:
        """The side of a group's pixels in ground metres."""
        return self.settings.res or group.grid.resolution

    def check_georeferencing(self, remedy: str = "") -> None:
        """Refuse imagery that cannot be placed on the map. The remedy is for an image that has no position."""
        for group in self.groups:
            sheet = group.sheets[0]
            if sheet.needs_warping:
                raise FootprintError(
                    f"{sheet.path} is placed by control points or RPCs alone. Orthorectify it with gdalwarp."
                )
            if sheet.grid.transform.is_identity:
                cause = why_no_position(sheet.path)
                raise FootprintError(f"{sheet.path} has no position on the map.{f' {cause}' if cause else remedy}")
            if not sheet.grid.crs:
                raise FootprintError(f"{sheet.path} has no CRS. {how_to_give_crs(sheet.path)}")
            if not (group.grid.local_crs and MIN_RESOLUTION < group.grid.resolution < np.inf):
                raise FootprintError(
                    f"The coordinates of {sheet.path} are no place on Earth in its CRS ({sheet.grid.crs.name}). "
                    "Give the right one with --src-crs."
                )

    def fit_to(self, resolution: float) -> None:
        if self.settings.res:
            require(not self.crs, f"{self.sheets[0].path} is georeferenced, so it takes no --res.")
        else:
            self.check_georeferencing(ASK_FOR_RES)
        coarsest = self.groups[-1]
        if (size := self._pixel_size(coarsest)) > MAX_ENLARGEMENT * resolution:
            raise FootprintError(
                f"{coarsest.sheets[0].path} has pixels of {size:.3g} m, too coarse to outline buildings. "
                f"This model needs {MAX_ENLARGEMENT * resolution:.3g} m or finer."
            )
        if self.settings.res:
            self.grid = rescaled(self.source_grid, resolution / self.settings.res)
            self.resolution = (
                self.settings.res * abs(self.grid.transform.determinant / self.source_grid.transform.determinant) ** 0.5
            )
            return
        self.grid = self._working_grid(resolution)
        self.resolution = self.grid.resolution
        height, width = self.grid.shape
        corners = (
            [self.grid.cropped(Window(y, x, y + 1, x + 1)) for y in (0, height) for x in (0, width)]
            if max(height, width) * resolution > 1e5
            else []
        )
        if not all(
            corner.local_crs and 1 / MAX_SCALE_ERROR < corner.resolution / self.resolution < MAX_SCALE_ERROR
            for corner in corners
        ):
            raise FootprintError(TOO_FAR_APART)
        if len(self.sheets) > 1:
            self._sheet_bounds = shapely.bounds(self.sheet_outlines())[:, [1, 0, 3, 2]]

    def _working_grid(self, resolution: float) -> Grid:
        return self._over_all_sheets(working_grid(self.source_grid, resolution))

    def _over_all_sheets(self, grid: Grid) -> Grid:
        if len(self.groups) == 1:
            return grid
        outlines = self._group_outlines(grid)
        if not np.isfinite(shapely.bounds(outlines)).all():
            raise FootprintError(TOO_FAR_APART)
        return covering(grid, outlines)

    def _group_outlines(self, grid: Grid) -> np.ndarray:
        return np.concatenate(
            [grid.to_pixels(np.array([group.grid.outline()]), group.grid.crs) for group in self.groups]
        )

    def sheet_outlines(self) -> np.ndarray:
        """Where the sheets are not blank, in the grid's pixels."""
        outlines = []
        for group in self.groups:
            covered = [
                window.shifted(*place[:2])
                for sheet, place in zip(group.sheets, group.places.tolist(), strict=True)
                for window in sheet.covered
            ]
            top, left, bottom, right = np.reshape(covered, (-1, 4)).T
            on_map = group.grid.to_map(shapely.segmentize(shapely.box(left, top, right, bottom), SCAN_SIDE))
            outlines.append(self.grid.to_pixels(on_map, group.grid.crs))
        return np.concatenate(outlines)

    def stamp(self) -> str | None:
        """A digest that changes whenever a file does.

        None if some file is remote, or draws on files that it does not list.
        """
        digest = hashlib.sha256()
        for sheet in self.sheets:
            if not sheet.files or any(name.lower().endswith(".vrt") for name in sheet.files[1:]):
                return None
            for file in map(Path, sheet.files):
                try:
                    status = file.stat()
                except OSError:
                    return None
                digest.update(repr((file.absolute(), status.st_size, status.st_mtime_ns, status.st_ctime_ns)).encode())
        return digest.hexdigest()

    @cached_property
    def stretches(self) -> dict[str, Stretch]:
        """One for all the sheets of each type that is not bytes, from valid pixels spread over them."""
        found = {}
        for dtype in sorted({sheet.dtype for sheet in self.sheets if self.settings.stretch or not sheet.is_bytes}):
            sheets = [sheet for sheet in self.sheets if sheet.dtype == dtype]
            given = self.settings.stretch
            sampled = sheets[:: len(sheets) // SAMPLE_WINDOWS + 1]
            found[dtype] = Stretch((given,)) if given else find_stretch(self._sample(sampled))
        return found

    def _sample(self, sheets: list[RasterSource]) -> list[PatchSample]:
        def patches(sheet: RasterSource, windows: Iterable[Window], step: int = 1) -> Iterator[PatchSample]:
            with self._files.borrowed(sheet) as file:
                for window in windows:
                    # Damage is reported by the blocks that it lies in.
                    with suppress(DamageError):
                        yield PatchSample.of(*file.values(window, window.shape), step)

        a_side = round((SAMPLE_WINDOWS / len(sheets)) ** 0.5)
        found = [patch for sheet in sheets for patch in patches(sheet, sheet.sample_windows(a_side))]
        if any(patch.values.size and (patch.values != patch.values[0, 0]).any() for patch in found):
            return found
        # The imagery lies between the windows, if there is any.
        scans = (patches(sheet, part.split(SCAN_SIDE, SCAN_SIDE), 61) for sheet in sheets for part in sheet.covered)
        return [patch for scan in scans for patch in scan]

    def _read_sheet(self, sheet: RasterSource, window: Window, shape: tuple[int, int]) -> Tile:
        stretch = self.stretches.get(sheet.dtype)
        try:
            with self._files.borrowed(sheet) as file:
                return file.read(window, shape, stretch)
        except ReadError as error:
            lose_or_raise(error, sheet.path, sheet.grid.cropped(window))
            return Tile.blank(shape)

    def read(self, window: Window) -> Tile:
        """Any window of the grid. Where sheets overlap, the finest that has imagery counts."""
        grid = self.grid
        inside = self._near_sheets(window & self.grid.window)
        if not inside.area:
            return Tile.blank(window.shape)
        outer = inside.grown(len(SPECK)) & grid.window
        first, *others = (
            resample(partial(group.read, self._read_sheet), group.grid, grid, outer) for group in self._near(outer)
        )
        for other in others:
            lay_under(first, outer.within(outer), other)
        if not first.valid.all():
            valid = _without_specks(first.valid)
            first = Tile(cv2.bitwise_and(first.pixels, first.pixels, mask=valid.view(np.uint8)), valid)
        return first.crop(window.shifted(-outer.top, -outer.left))

    def _near_sheets(self, window: Window) -> Window:
        """The part of a window that holds its imagery. Among scattered sheets, most of the window is blank."""
        if self._sheet_bounds is None:
            return window
        wide = window.grown(SHEET_FRINGE)
        near = self._sheet_bounds[wide.meets(self._sheet_bounds)]
        if not len(near):
            return Window(0, 0, 0, 0)
        corners = np.append(near[:, :2].min(axis=0), near[:, 2:].max(axis=0)).clip(wide[:2] * 2, wide[2:] * 2)
        return window & Window(*corners.astype(int).tolist()).grown(SHEET_FRINGE)

    @cached_property
    def _group_index(self) -> shapely.STRtree:
        return shapely.STRtree(self._group_outlines(self.source_grid))

    def _near(self, window: Window) -> list[AlignedGroup]:
        if len(self.groups) == 1:
            return self.groups
        place = self.source_grid.to_pixels(np.array([self.grid.cropped(window).outline()]), self.grid.crs)[0]
        return [self.groups[index] for index in sorted(self._group_index.query(place))] or self.groups[:1]

    def imaged_area(self, crs: CRS | None) -> shapely.Geometry:
        """Where there is imagery, on the map."""
        areas = []
        for sheet in self.sheets:
            parts = self._imaged_parts(sheet)
            # A hair's breadth closes the gaps that rounding leaves between sheets.
            grown = shapely.buffer(parts, HAIR, join_style="mitre") if len(self.sheets) > 1 else parts
            areas.append(sheet.grid.to_map(shapely.segmentize(grown, SCAN_SIDE), crs))
        return shapely.union_all(shapely.make_valid(np.concatenate(areas)))

    def _imaged_parts(self, sheet: RasterSource) -> np.ndarray:
        """The polygons in which a sheet may have imagery, in its pixels."""
        with self._files.borrowed(sheet) as file:
            if file.is_all_imagery:
                return np.array([sheet.grid.window.box])
        return trace_windows(sheet.grid.window, partial(self._valid_in, sheet))

    def _valid_in(self, sheet: RasterSource, window: Window) -> np.ndarray:
        outer = window.grown(len(SPECK)) & sheet.grid.window
        tile = aligned_groups([sheet])[0].read(self._read_sheet, outer, (1, 1))
        return _without_specks(tile.valid)[window.within(outer)]


def _without_specks(valid: np.ndarray) -> np.ndarray:
    return cv2.morphologyEx(valid.view(np.uint8), cv2.MORPH_CLOSE, SPECK, borderType=cv2.BORDER_REPLICATE).view(bool)
