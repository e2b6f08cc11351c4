"""`footprint roofs`."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import shapely
from pyproj import CRS

from footprint_cli import __version__
from footprint_cli.core.footprints import Footprints
from footprint_cli.core.settings import HeightSettings, HeightUnit, ImagerySettings, Inputs, NetworkSettings
from footprint_cli.elevation.heights import Heights
from footprint_cli.elevation.measures import face_planes
from footprint_cli.elevation.meter import HeightMeter, HeightReport
from footprint_cli.errors import require
from footprint_cli.model.predictor import NetworkPredictor
from footprint_cli.raster.file import bounded_gdal_cache, raster_paths
from footprint_cli.raster.mosaic import Mosaic
from footprint_cli.roof_faces.crops import RoofCrop, building_views, picture_views
from footprint_cli.roof_faces.finder import ROOFS_A_BATCH, RoofFinder
from footprint_cli.roof_faces.trimming import own_faces
from footprint_cli.util.progress import Reporter, silent
from footprint_cli.util.threads import core_count, in_order
from footprint_cli.vector.write import Destination

NARROWEST_REMAINDER = 2.0


@dataclass(frozen=True)
class RoofSummary:
    output: str
    roofs: int
    faces: int
    without_faces: int
    """Buildings that the imagery shows only in part, and pictures in which the model found none."""
    seconds: float
    device: str
    heights: HeightReport | None


@dataclass(frozen=True)
class _Work:
    finder: RoofFinder
    label: str
    crs: CRS | None
    heights: Heights | None

    def __call__(self, readers: list[Callable[[], RoofCrop | None]]) -> list[Footprints]:
        views = [view for read in readers if (view := read())]
        return list(map(self._on_map, views, self.finder([view.pixels for view in views]) if views else ()))

    def _on_map(self, view: RoofCrop, faces: Footprints) -> Footprints:
        if view.building:
            faces = own_faces(faces, view.building, view.neighbours, NARROWEST_REMAINDER / view.grid.resolution)
        columns = {self.label: np.full(len(faces), view.label, object), **faces.columns}
        polygons = view.grid.to_map(faces.polygons, self.crs)
        if self.crs:
            across, down = view.grid.ground_steps
            columns["area_m2"] = (shapely.area(faces.polygons) * abs((across.conjugate() * down).imag)).round(2)
        if self.heights:
            columns |= face_planes(self.heights, polygons, self.crs)
        return Footprints(shapely.orient_polygons(polygons), columns, self.crs)


def roofs(
    images: Inputs,
    output: str | Path,
    *,
    model: str | Path,
    buildings: str | Path | None = None,
    buildings_layer: str | None = None,
    id_field: str | None = None,
    encoding: str | None = None,
    src_crs: str | None = None,
    bands: tuple[int, ...] | None = None,
    stretch: tuple[float, float] | None = None,
    height: Inputs | None = None,
    height_crs: str | None = None,
    height_unit: HeightUnit | None = None,
    device: str = NetworkSettings.device,
    layer: str | None = None,
    dst_crs: str | None = None,
    threads: int | None = None,
    overwrite: bool = False,
    progress: Reporter = silent,
) -> RoofSummary:
    """Write the roof faces of each building in the imagery. Without `buildings`, each image is one roof."""
    started, cores, paths = time.monotonic(), core_count(threads), raster_paths(images)
    require(
        buildings or not (buildings_layer or id_field or encoding),
        "--buildings-layer, --id-field and --encoding need --buildings.",
    )
    require(Path(output).suffix.lower() != ".json", "Roof faces cannot be written as COCO. For GeoJSON, use .geojson.")
    reading = ImagerySettings(src_crs, None, bands, stretch)
    elevation = HeightSettings.of(height, None, height_crs, height_unit)
    predictor = NetworkPredictor(NetworkSettings(str(model), device))
    predictor.workers = cores
    finder = RoofFinder.using(predictor)
    with ExitStack() as stack:
        stack.enter_context(bounded_gdal_cache())
        if buildings:
            image = stack.enter_context(Mosaic(paths, None, reading))
            views = building_views(image, predictor.resolution, buildings, buildings_layer, id_field, encoding)
        else:
            views = picture_views(paths, reading)
        destination = Destination(Path(output), layer, usual_layer="roofs")
        crs = destination.check(overwrite, views.place.crs, dst_crs, reads=[(buildings, buildings_layer)])
        heights = Heights(elevation, views.place) if elevation else None
        # Slopes from a ground model, or in the wrong unit, would look plausible. The roofs' heights would not.
        meter = HeightMeter(heights) if heights else None
        measured = ["score"]
        if crs:
            measured += ["area_m2"]
        if heights:
            measured += ["slope_deg", "aspect_deg"]
        types = dict([views.label]) | dict.fromkeys(measured, "float")
        record = {"version": __version__, "model": predictor.name, "model_sha256": predictor.digest}
        write = stack.enter_context(destination.writer(crs, types, {**record, "licence": predictor.card.licence}))

        work, total, pool = _Work(finder, views.label[0], crs, heights), len(views.readers), ThreadPoolExecutor(cores)
        stack.callback(pool.shutdown, cancel_futures=True)
        starts, faces, found = range(0, total, ROOFS_A_BATCH), 0, 0
        tasks = (partial(work, views.readers[first : first + ROOFS_A_BATCH]) for first in starts)
        for first, batch in zip(starts, in_order(pool, tasks, 2 * cores), strict=True):
            if batch := list(filter(len, batch)):
                write(Footprints.joined(batch))
                if meter:
                    meter.measure(
                        np.array([shapely.union_all(shapely.make_valid(roof.polygons)) for roof in batch]), crs
                    )
            faces, found = faces + sum(map(len, batch)), found + len(batch)
            progress("Finding roof faces", min(first + ROOFS_A_BATCH, total), total)
        report = meter.check() if meter else None
    seconds = round(time.monotonic() - started, 2)
    return RoofSummary(str(output), total, faces, total - found, seconds, predictor.device, report)
