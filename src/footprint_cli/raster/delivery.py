"""What each file of a delivery is, and which of them are the imagery."""

import logging
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from enum import Enum
from functools import cached_property
from itertools import product, takewhile
from pathlib import PurePath

import numpy as np
import shapely

from footprint_cli.core.grid import Grid
from footprint_cli.core.window import Window
from footprint_cli.errors import DamageError, FootprintError, first_of, without_secrets
from footprint_cli.raster.bands import words_in
from footprint_cli.raster.fill import is_black, is_white
from footprint_cli.raster.sidecars import may_be_placed
from footprint_cli.raster.source import RasterSource, SourcePool

log = logging.getLogger(__name__)

INFRARED_WORDS = {"cir", "fcir", "irc", "irg", "ir", "nir", "ned", "nrg", "infrared", "falsecolor", "falsecolour"}
DERIVED_WORDS = {"udm", "mask", "hillshade", "relief", "ndvi", "preview", "browse", "thumb", "thumbnail", "quicklook"}
HEIGHT_WORDS = {"dtm", "dsm", "dem", "ndsm", "chm", "dgm", "dhm", "mnt", "mns", "mdt", "mds", "terrain", "elevation"}
MAX_MASK_VALUES = 16
COARSE = 1.2
"""Metres a pixel, beyond which buildings cannot be outlined."""
SAME_GROUND, SHARED_GROUND = 0.9, 0.5
"""Shares of the smaller of two sheets. Neighbours overlap by less."""
COMPARED_PAIRS, COMPARED_A_SIDE, COMPARED_METRES = 3, 8, 4.0
MIN_CORRELATION = 0.9


class Kind(Enum):
    """What a file of a delivery is, in order of its use for finding buildings."""

    COLOUR = "colour imagery"
    INFRARED = "infrared imagery"
    GREY = "grey imagery"
    DERIVED = "derived from imagery"
    OVERVIEW = "a coarse copy"
    HEIGHTS = "heights or other measurements"
    MASK = "a mask, or blank"
    SAVED = "from --save-rasters"
    PICTURE = "a picture without a position"


RANKS = {kind: rank for rank, kind in enumerate(Kind)}
USABLE = (Kind.COLOUR, Kind.INFRARED, Kind.GREY, Kind.DERIVED)
"""The later ones give way where an earlier one shows the same ground."""


def choose_imagery(sheets: list[RasterSource], files: SourcePool, bands_are_given: bool) -> list[RasterSource]:
    """The sheets to mosaic. The other files are named in a note, and an unclear choice is refused."""
    delivery = _Delivery(sheets, files)
    kept = [index for index, kind in enumerate(delivery.kinds) if kind in USABLE]
    if not kept:
        if bands_are_given:
            return sheets
        raise FootprintError(
            f"There is no imagery: {delivery.describe(range(len(sheets)))}. If that is grey imagery, give --bands 1."
        )
    if len(kept) > 1 and all(sheets[index].grid.crs for index in kept):
        kept = delivery.best_products(kept)
    if left_out := sorted(set(range(len(sheets))) - set(kept)):
        log.warning("Left out %s.", without_secrets(delivery.describe(left_out)))
    return [sheets[index] for index in kept]


class _Delivery:
    """Sheets are known by their index. A product is the files that differ only in the digits of their names."""

    def __init__(self, sheets: list[RasterSource], files: SourcePool) -> None:
        self.sheets = sheets
        self.files = files
        paths = [without_secrets(sheet.path) for sheet in sheets]
        levels = zip(*(PurePath(path).parent.parts for path in paths), strict=False)
        shared = len(list(takewhile(lambda folders: len(set(folders)) == 1, levels)))
        self.names = [str(PurePath(*PurePath(path).parts[shared:])) for path in paths]
        self.products = [
            (re.sub(r"\d+", "", name), sheet.band_count, sheet.dtype)
            for name, sheet in zip(self.names, sheets, strict=True)
        ]
        self._is_mixed = len(set(self.products)) > 1
        self._placed_formats = {PurePath(sheet.path).suffix.lower() for sheet in sheets if sheet.grid.crs}
        self._has_colour = any(sheet.band_count >= 3 for sheet in sheets)
        self._masks: dict[object, bool] = {}
        self.kinds = [self._kind(index) for index in range(len(sheets))]

    def _kind(self, index: int) -> Kind:
        sheet = self.sheets[index]
        words = words_in(self.names[index])
        suffix = PurePath(sheet.path).suffix.lower()
        if sheet.is_saved_field:
            return Kind.SAVED
        # A file like the placed ones is a sheet that has lost its position, which must not pass as a note.
        is_picture = suffix in {".png", ".jpg", ".jpeg"} - self._placed_formats or bool(words & DERIVED_WORDS)
        if self._placed_formats and sheet.grid.transform.is_identity and is_picture and not may_be_placed(sheet.path):
            return Kind.PICTURE
        if sheet.band_count < 3:
            if words & HEIGHT_WORDS and not sheet.is_bytes:
                return Kind.HEIGHTS
            if self._is_mixed and self._is_mask(index):
                return Kind.MASK
            if self._has_colour and sheet.dtype.startswith("float"):
                return Kind.HEIGHTS
        if words & (DERIVED_WORDS | HEIGHT_WORDS):
            return Kind.DERIVED
        if sheet.band_count < 3:
            return Kind.GREY
        is_infrared = len(set(sheet.bands)) == 2 or (sheet.band_count == 3 and words & INFRARED_WORDS)
        return Kind.INFRARED if is_infrared else Kind.COLOUR

    def _is_mask(self, index: int) -> bool:
        """Whether a few files of its product, together, show only a few values."""
        own = self.products[index]
        if own not in self._masks:
            alike = [sheet for sheet, other in zip(self.sheets, self.products, strict=True) if other == own]
            values: set[float] = set()
            for sheet in alike[:: len(alike) // 8 + 1]:
                with self.files.borrowed(sheet) as file:
                    for window in sheet.sample_windows(5):
                        with suppress(DamageError):
                            bands, valid = file.values(window, window.shape)
                            values.update(np.unique(bands[0][valid]).tolist())
            # Imagery that lies between the windows shows only its fill.
            self._masks[own] = 1 < len(values) <= MAX_MASK_VALUES
        return self._masks[own]

    def describe(self, indexes: Iterable[int]) -> str:
        groups = defaultdict(list)
        for index in indexes:
            groups[self.kinds[index]].append(self.names[index])
        return "; ".join(f"{first_of(names, 3)} ({kind.value})" for kind, names in groups.items())

    @cached_property
    def _frame(self) -> Grid:
        return next(sheet.grid for sheet, kind in zip(self.sheets, self.kinds, strict=True) if kind in USABLE)

    @cached_property
    def outlines(self) -> np.ndarray:
        """The outlines of the usable sheets, in the pixels of `_frame`, and None for the other sheets."""
        outlines = np.full(len(self.sheets), None, object)
        by_crs = defaultdict(list)
        for index, sheet in enumerate(self.sheets):
            if self.kinds[index] in USABLE:
                by_crs[id(sheet.grid.crs)].append(index)
        for indexes in by_crs.values():
            grids = [self.sheets[index].grid for index in indexes]
            corners = [
                [grid.transform @ (x * grid.shape[1], y * grid.shape[0]) for x, y in ((0, 0), (1, 0), (1, 1), (0, 1))]
                for grid in grids
            ]
            outlines[indexes] = self._frame.to_pixels(shapely.polygons(corners), grids[0].crs)
        outlines[~shapely.is_valid(outlines)] = None
        return outlines

    def _metres(self, index: int) -> float:
        return self.sheets[index].grid.resolution

    def best_products(self, kept: list[int]) -> list[int]:
        """The indexes of the sheets that remain when each piece of ground keeps only its best product."""
        outlines = self.outlines
        areas = shapely.area(self.outlines)
        first, second = shapely.STRtree(outlines).query(outlines)
        first, second = first[first < second], second[first < second]
        shares = shapely.area(outlines[first] & outlines[second]) / np.minimum(areas[first], areas[second])
        pairs = [
            (*sorted((one, other), key=lambda index: RANKS[self.kinds[index]]), share)
            for one, other, share in zip(first.tolist(), second.tolist(), shares.tolist(), strict=True)
            if share >= SHARED_GROUND
        ]
        superseded = set()
        for better, worse, _ in pairs:
            if self.kinds[better] != self.kinds[worse]:
                self._check_sharpness(better, worse)
                superseded.add((self.products[worse], self.kinds[worse]))
        left = {index for index in kept if (self.products[index], self.kinds[index]) not in superseded}
        left -= self._overviews([(one, other) for one, other, _ in pairs if {one, other} <= left])
        self._check_one_product([(a, b) for a, b, share in pairs if share >= SAME_GROUND and {a, b} <= left], areas)
        return sorted(left)

    def _check_sharpness(self, better: int, worse: int) -> None:
        if self.kinds[worse] == Kind.GREY and self._metres(better) > max(2 * self._metres(worse), COARSE / 2):
            raise FootprintError(
                f"{self.describe([better, worse])}: these show the same ground, and the colour is much the coarser. "
                "Pan-sharpen them with gdal_pansharpen, or name the files of one."
            )

    def _overviews(self, pairs: list[tuple[int, int]]) -> set[int]:
        """Sheets that are too coarse to use, over ground that finer ones show."""
        found = set()
        for pair in pairs:
            fine, coarse = sorted(pair, key=self._metres)
            if self._metres(fine) <= COARSE < self._metres(coarse):
                found.add(coarse)
                self.kinds[coarse] = Kind.OVERVIEW
        return found

    def _check_one_product(self, pairs: list[tuple[int, int]], areas: np.ndarray) -> None:
        """Refuse rivals that only their names would decide between. A finer sheet, or a small patch, is no rival."""
        extents: dict[object, float] = defaultdict(float)
        for own, area in zip(self.products, np.nan_to_num(areas).tolist(), strict=True):
            extents[own] += area
        rivals = defaultdict(list)
        for pair in pairs:
            one, other = (self.sheets[index] for index in pair)
            as_fine = _ratio(pair, self._metres) < 1.1
            as_large = _ratio(pair, lambda index: extents[self.products[index]]) < 2
            if (as_fine and as_large) or (one.band_count < 3 and one.dtype != other.dtype):
                rivals[tuple(self.products[index] for index in pair)].append(pair)
        for alike in rivals.values():
            for pair in alike[:: len(alike) // COMPARED_PAIRS + 1]:
                if self._differ(*pair):
                    raise FootprintError(
                        f"{self.describe(pair)}: these are different pictures of the same ground, as two products or "
                        "two dates are. Name the files of one, or put them in order with gdalbuildvrt."
                    )

    def _differ(self, one: int, other: int) -> bool:
        shared = self.outlines[one] & self.outlines[other]
        left, top, right, bottom = shared.bounds
        steps = (np.arange(COMPARED_A_SIDE) + 0.5) / COMPARED_A_SIDE
        points = shapely.points(
            [(left + x * (right - left), top + y * (bottom - top)) for y, x in product(steps, steps)]
        )
        colours = np.array([self._colours_at(index, points) for index in (one, other)])
        ours, theirs = colours[:, np.isfinite(colours).all(axis=(0, 2))]
        if len(ours) < COMPARED_A_SIDE or abs(ours - theirs).mean() <= 0.03 * abs(ours).mean():
            return False
        with np.errstate(invalid="ignore", divide="ignore"):
            correlations = [np.corrcoef(a, b)[0, 1] for a, b in zip(ours.T, theirs.T, strict=True)]
        return not all(correlation >= MIN_CORRELATION for correlation in correlations)

    def _colours_at(self, index: int, points: np.ndarray) -> np.ndarray:
        """(N, 3) means round points in the outlines' pixels, and NaN where the sheet shows nothing."""
        sheet = self.sheets[index]
        colours = np.full((len(points), 3), np.nan)
        reach = max(round(COMPARED_METRES / 2 / self._metres(index)), 1)
        places = shapely.get_coordinates(sheet.grid.to_pixels(self._frame.to_map(points), self._frame.crs))
        with self.files.borrowed(sheet) as file:
            for number, (x, y) in enumerate(places.round().astype(int).tolist()):
                window = Window(y, x, y, x).grown(reach) & sheet.grid.window
                if not window.area:
                    continue
                with suppress(DamageError):
                    bands, valid = file.values(window, window.shape)
                    blank = is_black(bands) | is_white(bands) if sheet.is_bytes else np.ptp(bands) == 0
                    if valid.all() and blank.mean() < 0.1:
                        colours[number] = bands.mean(axis=(1, 2), dtype=float)
        return colours


def _ratio(pair: tuple[int, int], measure: Callable[[int], float]) -> float:
    smaller, larger = sorted(map(measure, pair))
    return larger / smaller
