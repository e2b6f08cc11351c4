"""A user's own image and labels as a data set: the area that is labelled, and its spatial train/validation split."""

import logging
from functools import partial
from pathlib import Path

import numpy as np
import shapely

from footprint_cli.core.grid import Grid
from footprint_cli.core.settings import HeightSettings, ModelInputs
from footprint_cli.datasets.elevated import labelled_heights, with_heights
from footprint_cli.datasets.example import Entry
from footprint_cli.datasets.labelled import labelled_image
from footprint_cli.datasets.source_settings import SceneSource
from footprint_cli.errors import FootprintError, require
from footprint_cli.raster.file import RASTER_SUFFIXES
from footprint_cli.vector.read import count_faults, describe_faults, read_polygons, read_table, require_crs

log = logging.getLogger(__name__)

HULL_MARGIN = 30
"""Pixels around the outermost labels that still count as labelled."""
HELD_OUT_SHARE = 0.15
MIN_BUILDINGS_TO_SPLIT = 10


def _whole_scene(source: SceneSource, root: Path, resolution: float, inputs: ModelInputs) -> Entry:
    labels = root / source.labels
    require(source.image or inputs == "height", f"{labels} has no imagery to go with it. Give it with --image.")
    read_imagery = partial(labelled_image, root / source.image, labels, resolution, source.reading, source.merged)
    if inputs == "imagery":
        return read_imagery()
    require(source.height, f"{labels} has no heights to go with it. Give them with --height.")
    settings = HeightSettings(source.height, source.terrain, source.height_crs, source.height_unit)
    settings = settings.with_paths(lambda name: str(root / name))
    if inputs == "height":
        return labelled_heights(labels, settings, resolution, source.merged)
    return with_heights(read_imagery(), settings)


def scene_entry(source: SceneSource, root: Path, resolution: float, inputs: ModelInputs, quiet: bool = False) -> Entry:
    """A scene as one data set entry, cut to its labelled area and to the part of the split that `source` names."""
    entry = _whole_scene(source, root, resolution, inputs)
    labels = root / source.labels
    with entry.open() as example:
        grid, polygons = example.grid, example.polygons
    if not len(polygons):
        raise FootprintError(f"{labels} holds no buildings.")
    whole = grid.window.box
    area = _labelled_area(source, root, grid, polygons) & whole
    polygons = polygons[shapely.intersects(area, polygons)]
    if not len(polygons):
        raise FootprintError(f"No building of {labels} lies in the labelled area.")
    if source.part != "held-out" and not quiet:
        _log_label_faults(labels)
        if source.labelled_area == "hull" and area.area < 0.9 * whole.area:
            share, scene = f"{area.area / whole.area:.0%}", entry.image or "the heights"
            log.info("The labels span %s of %s, and only that is used. See --labelled-area.", share, scene)
    if source.part != "all":
        if len(polygons) < MIN_BUILDINGS_TO_SPLIT:
            raise FootprintError(
                f"{labels} has {len(polygons)} buildings to train on. At least {MIN_BUILDINGS_TO_SPLIT} are needed."
            )
        strip = _held_out_strip(polygons, grid)
        area = area & strip if source.part == "held-out" else area - strip
    return entry if area.equals(whole) else entry.changed(area.wkb_hex, lambda example: example.within(area))


def _log_label_faults(labels: Path) -> None:
    if labels.suffix.lower() in RASTER_SUFFIXES:
        return
    if faults := describe_faults(count_faults(read_table(labels, fields=()).geometries)):
        log.info("%s: %s.", labels, faults)


def _labelled_area(source: SceneSource, root: Path, grid: Grid, polygons: np.ndarray) -> shapely.Geometry:
    if source.labelled_area == "all":
        return grid.window.box
    if source.labelled_area == "hull":
        return shapely.MultiPolygon(list(polygons)).convex_hull.buffer(HULL_MARGIN, join_style="mitre")
    areas, crs = read_polygons(root / source.labelled_area)
    if grid.crs:
        require_crs(source.labelled_area, crs)
    return shapely.union_all(shapely.make_valid(grid.to_pixels(areas, crs)))


def _held_out_strip(polygons: np.ndarray, grid: Grid) -> shapely.Polygon:
    """The validation area: the far end of the axis along which the buildings spread most."""
    centres = shapely.get_coordinates(shapely.centroid(polygons))
    axis = int(np.ptp(centres, axis=0).argmax())
    corner = np.zeros(2)
    corner[axis] = round(np.quantile(centres[:, axis], 1 - HELD_OUT_SHARE))
    return shapely.box(*corner, *grid.shape[::-1])
