"""Examples with heights."""

from contextlib import nullcontext
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import shapely

from footprint_cli.core.settings import HeightSettings
from footprint_cli.datasets.example import Entry, Example, identify, labels_on
from footprint_cli.elevation.files import HEIGHT_SUFFIXES, describe_raster, layer_place, without_pictures
from footprint_cli.elevation.ground import above_ground
from footprint_cli.elevation.heights import Heights
from footprint_cli.elevation.rasters import read_metres
from footprint_cli.errors import FootprintError
from footprint_cli.model.card import HEIGHT
from footprint_cli.pipeline.scene import Scene, place_of, read_with_height
from footprint_cli.raster import zips
from footprint_cli.raster.file import RASTER_SUFFIXES, Raster
from footprint_cli.raster.listing import raster_paths
from footprint_cli.raster.masks import STAIRCASE, building_pixels, trace_windows
from footprint_cli.raster.strips import StripsByFile
from footprint_cli.vector.read import polygon_parts, read_polygons

HEIGHT_FOLDERS = ("lidar", "height", "heights")


def _identity(settings: HeightSettings) -> str:
    names = settings.surface + (() if settings.is_above_ground else settings.terrain)
    files = [Path(zips.outermost(path)) for path in raster_paths(names, HEIGHT_SUFFIXES)]
    return f"{identify(*files)} {settings}"


def with_heights(entry: Entry, settings: HeightSettings) -> Entry:
    """Add a height band to a scene's entry. Its points are gridded once, however often it is opened."""
    heights_on = cache(lambda grid: Heights(settings, place_of(grid, entry.name)))

    def add_height(example: Example) -> Example:
        return replace(example, read=partial(read_with_height, example.read, heights_on(example.grid), example.grid))

    return entry.changed(_identity(settings), add_height)


def with_height_files(entries: list[Entry], resolution: float) -> list[Entry]:
    """Add a height band to a data set's entries, from files of the same names in a folder beside the images."""

    @cache
    def files_beside(images: Path) -> dict[str, Path]:
        found = (file for name in HEIGHT_FOLDERS for file in images.with_name(name).glob("[!.]*"))
        return {file.stem: file for file in found if file.suffix.lower() in HEIGHT_SUFFIXES}

    def add_height(file: Path, example: Example) -> Example:
        grid = example.grid
        if grid.crs:
            heights = Heights(HeightSettings((str(file),)), place_of(grid))
            return replace(example, read=partial(read_with_height, example.read, heights, grid))
        (raster,) = without_pictures([describe_raster(str(file))])
        if raster.grid.shape != grid.shape:
            raise FootprintError(f"{file} is not the size of its image.")
        metres = above_ground(read_metres(raster, 1, grid.window, StripsByFile()), resolution)
        return replace(example, read=example.read(grid.window).with_height(metres).crop)

    changed = []
    for entry in entries:
        if not (file := entry.image and files_beside(entry.image.parent).get(entry.image.stem)):
            raise FootprintError(
                f"{entry.name} has no heights. Put a file of that name in a `lidar` folder beside the images."
            )
        changed.append(entry.changed(identify(file), partial(add_height, file)))
    return changed


def labelled_heights(labels: Path, settings: HeightSettings, resolution: float, merged: bool) -> Entry:
    """The entry of a scene that has heights and labels, but no imagery."""
    identity = f"{identify(labels)} {_identity(settings)} {resolution} {merged}"
    is_mask = labels.suffix.lower() in RASTER_SUFFIXES
    if is_mask:
        with Raster(labels) as mask:
            traced = shapely.simplify(trace_windows(mask.grid.window, building_pixels(mask)), STAIRCASE)
            polygons = mask.grid.to_map(traced)
            crs = mask.grid.crs
    else:
        polygons, crs = read_polygons(labels)
    scene = Scene(None, Heights(settings, layer_place(str(labels), polygons, crs)), resolution, HEIGHT)

    def on_grid() -> np.ndarray:
        return polygon_parts(labels_on(scene.grid, polygons, crs))[0]

    example = Example(scene.grid, scene.read, on_grid, merged or is_mask)
    return Entry(labels.name, identity, lambda: nullcontext(example))
