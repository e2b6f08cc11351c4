"""A pipeline's run into an output file."""

import time
from contextlib import closing
from dataclasses import asdict, dataclass

from footprint_cli import __version__
from footprint_cli.pipeline.blocks import COLUMNS, FieldSink, Pipeline
from footprint_cli.progress import Reporter
from footprint_cli.vector.write import Destination


@dataclass(frozen=True)
class Summary:
    output: str
    buildings: int
    area_km2: float
    """The ground with imagery that was looked at."""
    seconds: float
    device: str


def write_buildings(
    pipeline: Pipeline,
    destination: Destination,
    workers: int,
    progress: Reporter,
    started: float,
    made_with: dict[str, object] | None = None,
    sink: FieldSink | None = None,
) -> Summary:
    """`made_with` is recorded in the file, beside the outline settings."""
    made_with = {"version": __version__} | (made_with or {}) | asdict(pipeline.settings)
    count = valid_pixels = 0
    progress("Finding buildings", 0, len(pipeline.planned))
    with destination.writer(pipeline.crs, COLUMNS, made_with) as write, closing(pipeline.run(workers, sink)) as results:
        for done, result in enumerate(results, 1):
            for buildings in result.buildings:
                write(buildings)
                count += len(buildings)
            valid_pixels += result.valid_pixels
            progress("Finding buildings", done, len(pipeline.planned))
    area, seconds = float(valid_pixels * pipeline.source.resolution**2 / 1e6), time.monotonic() - started
    return Summary(str(destination.path), count, round(area, 6), round(seconds, 2), str(made_with.get("device", "cpu")))
