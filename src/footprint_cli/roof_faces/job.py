"""A run over many roofs, into an output."""

import time
from dataclasses import dataclass

import numpy as np
import shapely
from pyproj import CRS

from footprint_cli import __version__
from footprint_cli.core.footprints import Footprints
from footprint_cli.core.grid import reproject
from footprint_cli.elevation.heights import Heights
from footprint_cli.elevation.measures import height_fields
from footprint_cli.elevation.meter import HeightMeter, HeightReport
from footprint_cli.model.predictor import NetworkPredictor
from footprint_cli.roof_faces.cityjson import MODEL_COLUMN, CityDestination
from footprint_cli.roof_faces.sources import Roof, RoofSource
from footprint_cli.util.progress import Reporter
from footprint_cli.util.threads import in_threads
from footprint_cli.vector.base_destination import AnyDestination, RunLayer


@dataclass(frozen=True)
class RoofSummary:
    output: str
    roofs: int
    faces: int
    without_faces: int
    """Buildings that the imagery or the heights do not show, and pictures in which the model found none."""
    fallbacks: int
    """Roofs that have faces, but that the heights could not model."""
    seconds: float
    device: str
    heights: HeightReport | None


def _face_rows(roofs: list[Roof], source: RoofSource, crs: CRS | None) -> Footprints:
    faces = Footprints.joined([roof.faces for roof in roofs])
    labels = np.repeat(np.array([roof.label for roof in roofs], object), [len(roof.faces) for roof in roofs])
    columns = {source.label[0]: labels} | {name: faces.columns[name] for name in source.face_types}
    return Footprints(shapely.orient_polygons(reproject(faces.polygons, faces.crs, crs)), columns, crs)


def _building_rows(roofs: list[Roof], source: RoofSource) -> Footprints:
    labels = np.array([roof.label for roof in roofs], object)
    models = np.array([roof.model for roof in roofs], object)
    columns = {source.label[0]: labels, **height_fields([roof.height for roof in roofs]), MODEL_COLUMN: models}
    return Footprints(np.full(len(roofs), None), columns)


def write_roofs(
    source: RoofSource,
    predictor: NetworkPredictor | None,
    heights: Heights | None,
    destination: AnyDestination,
    crs: CRS | None,
    threads: int,
    started: float,
    progress: Reporter,
) -> RoofSummary:
    """Write the roofs' faces in `crs`, or to CityJSON their solids."""
    # Slopes from a ground model, or in the wrong unit, would look plausible. The roofs' heights would not.
    meter = HeightMeter(heights) if heights else None
    record: dict[str, object] = {"version": __version__}
    if predictor:
        record |= {"model": predictor.name, "model_sha256": predictor.digest, "licence": predictor.card.licence}
    done = faces = found = fallbacks = 0
    with destination.writer(RunLayer(crs, dict([source.label]) | source.face_types, record)) as write:
        for batch in in_threads(source.tasks, threads):
            measured = [roof for roof in batch if roof and roof.model]
            with_faces = [roof for roof in batch if roof and len(roof.faces)]
            if isinstance(destination, CityDestination):
                write(_building_rows(measured, source))
            elif with_faces:
                write(_face_rows(with_faces, source, crs))
            if meter:
                meter.count([roof.height for roof in measured])
            done += len(batch)
            found += len(with_faces)
            faces += sum(len(roof.faces) for roof in with_faces)
            fallbacks += sum(bool(roof.model and roof.model.fallback) for roof in with_faces)
            progress("Finding roof faces", done, source.count)
        report = meter.finish() if meter else None
    seconds = round(time.monotonic() - started, 2)
    device = predictor.device if predictor else "cpu"
    return RoofSummary(destination.name, done, faces, done - found, fallbacks, seconds, device, report)
