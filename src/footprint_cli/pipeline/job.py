"""A pipeline's run into an output file."""

import logging
import time
from collections.abc import Generator, Mapping
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from functools import partial

import numpy as np
import shapely

from footprint_cli import __version__
from footprint_cli.core.footprints import Footprints
from footprint_cli.elevation.measures import HEIGHT_FIELDS
from footprint_cli.elevation.meter import HeightMeter, HeightReport
from footprint_cli.errors import ReadError
from footprint_cli.pipeline.polygonizer import COLUMNS
from footprint_cli.pipeline.stream import Pipeline
from footprint_cli.util.timing import stage
from footprint_cli.vector.base_destination import AnyDestination, RunLayer
from footprint_cli.vector.styles import BY_CONFIDENCE

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Summary:
    output: str
    buildings: int
    area_km2: float
    """The ground with imagery that was looked at."""
    seconds: float
    device: str
    blocks: int
    resumed_blocks: int
    skipped: int
    """Unreadable areas and files."""
    cut_groups: int
    heights: HeightReport | None = None


def skipped_areas(pipeline: Pipeline, unopened: Mapping[str, str]) -> Footprints:
    """What a finished run could not read. If that is everything, it fails. A file that does not open has no place."""
    skipped = pipeline.stats.skipped
    in_pixels = shapely.segmentize(np.array([area for _, area in skipped], object), 64)
    areas = pipeline.source.grid.to_map(in_pixels, pipeline.crs).tolist()
    reasons = np.array([*unopened.values(), *(reason for reason, _ in skipped)], object)
    if len(reasons) and not pipeline.stats.valid_pixels:
        raise ReadError(f"None of the imagery could be read. {reasons[0]}")
    return Footprints(np.array([None] * len(unopened) + areas, object), {"reason": reasons}, pipeline.crs)


def write_buildings(
    pipeline: Pipeline,
    results: Generator[Footprints, None, None],
    destination: AnyDestination,
    started: float,
    made_with: Mapping[str, object] = {},
    unopened: Mapping[str, str] = {},
    meter: HeightMeter | None = None,
) -> Summary:
    """Write the results to the destination, which also records `made_with` and the outline settings."""
    record = {"version": __version__, **made_with, **asdict(pipeline.settings)}
    count, stats, skipped = 0, pipeline.stats, partial(skipped_areas, pipeline, unopened)
    columns = COLUMNS | dict.fromkeys(HEIGHT_FIELDS if meter else (), "float")
    style = BY_CONFIDENCE if pipeline.polygonizer.confidence else None
    layer = RunLayer(pipeline.crs, columns, record, skipped, style, pipeline.coverage)
    with destination.writer(layer) as write, closing(results):
        for buildings in filter(len, results):
            if meter:
                with stage("heights"):
                    fields = meter.measure(buildings.polygons, buildings.crs)
                buildings = replace(buildings, columns=buildings.columns | fields)[meter.kept(fields)]
            with stage("writing"):
                write(buildings)
            count += len(buildings)
        areas = skipped()
        # Inside the writer, so that impossible heights leave no output.
        height_report = meter.finish() if meter else None
    if len(areas):
        first = areas.columns["reason"][0]
        log.warning(
            "Skipped %d unreadable areas, listed in %s. The first: %s", len(areas), destination.skipped_name, first
        )
    return Summary(
        output=destination.name,
        buildings=count,
        area_km2=round(stats.valid_pixels * pipeline.source.resolution**2 / 1e6, 6),
        seconds=round(time.monotonic() - started, 2),
        device=str(record.get("device", "cpu")),
        blocks=stats.blocks,
        resumed_blocks=stats.resumed,
        skipped=len(areas),
        cut_groups=stats.cut_groups,
        heights=height_report,
    )
