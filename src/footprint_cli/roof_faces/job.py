"""A roof model's run over many roofs, into an output."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

import numpy as np
import shapely
from pyproj import CRS

from footprint_cli import __version__
from footprint_cli.core.footprints import Footprints
from footprint_cli.elevation.heights import Heights
from footprint_cli.elevation.measures import face_planes
from footprint_cli.elevation.meter import HeightMeter, HeightReport
from footprint_cli.model.predictor import NetworkPredictor
from footprint_cli.roof_faces.crops import RoofCrop, RoofCropSource
from footprint_cli.roof_faces.finder import ROOFS_PER_BATCH, RoofFinder
from footprint_cli.roof_faces.trimming import own_faces
from footprint_cli.util.progress import Reporter
from footprint_cli.util.threads import in_order
from footprint_cli.vector.base_destination import AnyDestination, RunLayer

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
        crops = [crop for read in readers if (crop := read())]
        return list(map(self._on_map, crops, self.finder([crop.pixels for crop in crops]) if crops else ()))

    def _on_map(self, crop: RoofCrop, faces: Footprints) -> Footprints:
        if crop.building:
            faces = own_faces(faces, crop.building, crop.neighbours, NARROWEST_REMAINDER / crop.grid.resolution)
        columns = {self.label: np.full(len(faces), crop.label, object), **faces.columns}
        polygons = crop.grid.to_map(faces.polygons, self.crs)
        if self.crs:
            across, down = crop.grid.ground_steps
            columns["area_m2"] = (shapely.area(faces.polygons) * abs((across.conjugate() * down).imag)).round(2)
        if self.heights:
            columns |= face_planes(self.heights, polygons, self.crs)
        return Footprints(shapely.orient_polygons(polygons), columns, self.crs)


def write_faces(
    crops: RoofCropSource,
    finder: RoofFinder,
    predictor: NetworkPredictor,
    heights: Heights | None,
    destination: AnyDestination,
    crs: CRS | None,
    started: float,
    progress: Reporter,
) -> RoofSummary:
    """Find the faces in every crop, on as many threads as the predictor has workers, and write them in `crs`."""
    # Slopes from a ground model, or in the wrong unit, would look plausible. The roofs' heights would not.
    meter = HeightMeter(heights) if heights else None
    measured = ["score"]
    if crs:
        measured += ["area_m2"]
    if heights:
        measured += ["slope_deg", "aspect_deg"]
    types = dict([crops.label]) | dict.fromkeys(measured, "float")
    record = {"version": __version__, "model": predictor.name, "model_sha256": predictor.digest}
    work = _Work(finder, crops.label[0], crs, heights)
    total = len(crops.readers)
    starts = range(0, total, ROOFS_PER_BATCH)
    tasks = (partial(work, crops.readers[first : first + ROOFS_PER_BATCH]) for first in starts)
    faces = found = 0
    with ExitStack() as stack:
        layer = RunLayer(crs, types, {**record, "licence": predictor.card.licence})
        write = stack.enter_context(destination.writer(layer))
        pool = ThreadPoolExecutor(predictor.workers)
        stack.callback(pool.shutdown, cancel_futures=True)
        for first, batch in zip(starts, in_order(pool, tasks, 2 * predictor.workers), strict=True):
            if batch := list(filter(len, batch)):
                write(Footprints.joined(batch))
                if meter:
                    outlines = [shapely.union_all(shapely.make_valid(roof.polygons)) for roof in batch]
                    meter.measure(np.array(outlines), crs)
            faces += sum(map(len, batch))
            found += len(batch)
            progress("Finding roof faces", min(first + ROOFS_PER_BATCH, total), total)
        report = meter.check() if meter else None
    seconds = round(time.monotonic() - started, 2)
    return RoofSummary(destination.name, total, faces, total - found, seconds, predictor.device, report)
