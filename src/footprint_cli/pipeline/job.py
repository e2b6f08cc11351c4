"""A pipeline's run into an output file."""

import time
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from footprint_cli.pipeline.blocks import COLUMNS, Pipeline
from footprint_cli.progress import Reporter
from footprint_cli.vector.write import layer_writer


@dataclass(frozen=True)
class Summary:
    output: str
    buildings: int
    area_km2: float
    """The ground that had imagery."""
    seconds: float
    device: str


def write_buildings(
    pipeline: Pipeline, output: Path, workers: int, progress: Reporter, started: float, device: str = "cpu"
) -> Summary:
    source, count, valid_pixels = pipeline.source, 0, 0
    progress("Finding buildings", 0, source.lattice.block_count)
    with layer_writer(output, source.crs, COLUMNS) as write, closing(pipeline.run(workers)) as results:
        for done, result in enumerate(results, 1):
            for buildings in result.buildings:
                write(buildings)
                count += len(buildings)
            valid_pixels += result.valid_pixels
            progress("Finding buildings", done, source.lattice.block_count)
    area = float(valid_pixels * source.resolution**2 / 1e6)
    return Summary(str(output), count, round(area, 6), round(time.monotonic() - started, 2), device)
