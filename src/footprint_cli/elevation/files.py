"""Height files: which they are, where they lie, and the unit of their heights."""

import logging
import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import shapely
from pyproj import CRS

from footprint_cli.core.grid import horizontal, parse_crs, reproject
from footprint_cli.core.settings import HeightSettings
from footprint_cli.elevation.height_file import FOOT, SURVEY_FOOT, HeightFile, vertical_unit
from footprint_cli.errors import FootprintError, require
from footprint_cli.raster.file import RASTER_SUFFIXES, Raster
from footprint_cli.raster.listing import raster_paths
from footprint_cli.raster.remote import service_kind

log = logging.getLogger(__name__)

POINT_SUFFIXES = (".las", ".laz")
HEIGHT_SUFFIXES = (*RASTER_SUFFIXES, ".asc", *POINT_SUFFIXES)
UNITS = {
    name: metres
    for metres, names in (
        (1.0, ("m", "metre", "metres", "meter", "meters")),
        (0.01, ("cm", "centimetre", "centimetres", "centimeter", "centimeters")),
        (0.001, ("mm", "millimetre", "millimetres", "millimeter", "millimeters")),
        (FOOT, ("ft", "foot", "feet", "international foot")),
        (SURVEY_FOOT, ("us-ft", "ftus", "us survey foot", "us survey feet", "foot us", "ft us", "us ft", "us feet")),
    )
    for name in names
}


@dataclass(frozen=True)
class Place:
    """The extent of the imagery or the layer that the heights are for."""

    name: str
    extent: shapely.Geometry
    crs: CRS | None


def layer_place(name: str, geometries: np.ndarray, crs: CRS | None) -> Place:
    """The extent of a layer. One without features counts as lying everywhere."""
    present = geometries[shapely.is_geometry(geometries) & ~shapely.is_empty(geometries)]
    return Place(name, shapely.box(*(shapely.total_bounds(present) if len(present) else (-1e9, -1e9, 1e9, 1e9))), crs)


def describe_raster(path: str) -> HeightFile:
    with Raster(path) as raster:
        dataset = raster.dataset
        unit = UNITS.get((dataset.units[0] or "").strip().lower().replace("_", " "))
        is_picture = dataset.dtypes[0] == "uint8" and (dataset.count >= 3 or (not unit and dataset.scales[0] == 1))
        metres = unit or vertical_unit(raster.grid.crs)
        return HeightFile(path, raster.grid, metres, byte_bands=dataset.count if is_picture else 0)


def without_pictures(files: list[HeightFile]) -> list[HeightFile]:
    """Leave out the imagery, hillshades and masks of a delivery. Alone, a band of bytes may be heights."""
    kept = [file for file in files if not file.byte_bands] or [file for file in files if file.byte_bands < 3]
    if not kept:
        raise FootprintError(f"{files[0].path} is a colour picture, not a model of heights.")
    if len(kept) < len(files):
        first = next(file for file in files if file not in kept)
        log.warning(
            "Left out %s and any other pictures among the heights, %d in all.", first.path, len(files) - len(kept)
        )
    return kept


def _describe(path: str) -> HeightFile:
    if Path(path).suffix.lower() not in POINT_SUFFIXES:
        return describe_raster(path)
    from footprint_cli.elevation.las import describe_points

    return describe_points(path)


def _extent(bounds: np.ndarray) -> str:
    return " ".join(f"{round(value, 6):.10g}" for value in bounds)


def _with_crs(files: list[HeightFile], given: CRS | None, place: Place | None) -> list[HeightFile]:
    for file in files:
        if file.points is None and file.grid.transform.is_identity:
            raise FootprintError(f"{file.path} has no position on the map.")
    if not given and (bare := [file for file in files if not file.grid.crs]):
        if not (place and shapely.intersects(place.extent, [file.grid.outline() for file in bare]).any()):
            apart = (
                f", and its extent ({_extent(bare[0].grid.outline().bounds)}) is not that of {place.name}"
                if place
                else ""
            )
            raise FootprintError(f"{bare[0].path} has no CRS{apart}. Give it with --height-crs.")
        assert place.crs
        log.info("%s has no CRS, so it takes that of %s (%s).", bare[0].path, place.name, place.crs.name)
    placed = []
    for file in files:
        crs = given or file.grid.crs or (place and place.crs)
        assert crs
        grid = replace(file.grid, crs=horizontal(crs))
        placed.append(replace(file, grid=grid, metres=vertical_unit(given) or file.metres))
    return placed


def _with_unit(files: list[HeightFile], unit: str | None) -> list[HeightFile]:
    def horizontal_unit(file: HeightFile) -> float:
        crs = file.grid.crs
        return crs.axis_info[0].unit_conversion_factor if crs and crs.is_projected else 1.0

    if unit:
        return [replace(file, metres=UNITS[unit]) for file in files]
    if guessed := [file for file in files if not file.metres and horizontal_unit(file) != 1]:
        log.info("%s names no unit of height, so it takes that of its CRS. See --height-unit.", guessed[0].path)
    return [
        file if file.metres else replace(file, metres=horizontal_unit(file), is_unit_assumed=True) for file in files
    ]


def unit_name(file: HeightFile) -> str:
    """The name of a file's unit, as --height-unit spells it where it can."""
    assert file.metres
    names = (name for name, metres in UNITS.items() if math.isclose(metres, file.metres, rel_tol=1e-7))
    return next(names, f"units of {file.metres:g} m")


def height_files(names: tuple[str, ...], settings: HeightSettings, place: Place | None) -> list[HeightFile]:
    """Describe the files that the names stand for, each with a CRS and a unit. At least one must overlap `place`."""
    require(not any(map(service_kind, names)), "A tile service cannot give heights. Download them as files.")
    files = without_pictures([_describe(path) for path in raster_paths(names, HEIGHT_SUFFIXES)])
    if len({file.points is None for file in files}) > 1:
        raise FootprintError(f"{', '.join(names)} holds both rasters and points. Give one kind.")
    if not (files := [file for file in files if file.points != 0]):
        raise FootprintError(f"{', '.join(names)} holds no points.")
    if place and not place.crs:
        raise FootprintError(f"{place.name} has no CRS, so heights cannot be placed on it.")
    files = _with_unit(_with_crs(files, parse_crs(settings.crs), place), settings.unit)
    if not (files[0].grid.local_crs and np.isfinite(files[0].grid.resolution)):
        raise FootprintError(f"The coordinates of {files[0].path} are no place on Earth. See --height-crs.")
    if not place:
        return files
    outlines = np.concatenate([reproject(np.array([file.grid.outline()]), file.grid.crs, place.crs) for file in files])
    finite = np.isfinite(shapely.bounds(outlines)).all(axis=1)
    if not shapely.intersects(place.extent, outlines[finite]).any():
        raise FootprintError(
            f"The heights do not overlap {place.name}: it spans {_extent(place.extent.bounds)}, and in its CRS "
            f"{', '.join(names)} spans {_extent(shapely.total_bounds(outlines))}. See --height-crs."
        )
    return [file for file, near in zip(files, finite, strict=True) if near]
