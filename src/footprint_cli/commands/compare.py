"""`footprint compare`."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from footprint_cli.core.settings import (
    EvaluationInputs,
    HeightSettings,
    HeightUnit,
    ImagerySettings,
    Inputs,
    NetworkSettings,
    Precision,
    ScoringSettings,
)
from footprint_cli.errors import require
from footprint_cli.evaluation.comparison import Comparison, score_entries
from footprint_cli.evaluation.reports.page import write_page
from footprint_cli.util.files import check_output
from footprint_cli.util.progress import Reporter, silent
from footprint_cli.vector.shapefile import existing_parts


def _files_of(inputs: Iterable[str | Path | None]) -> Iterator[str | Path]:
    """The inputs, with the other files of a Shapefile and the data in a folder."""
    for name in filter(None, inputs):
        yield name
        if os.path.isdir(name):  # noqa: PTH112
            yield from (file for file in Path(name).rglob("*") if file.suffix.lower() not in (".html", ".htm"))
        elif str(name).lower().endswith(".shp"):
            yield from existing_parts(Path(name))


def compare(
    entries: Sequence[str | Path],
    truth: str | Path | None = None,
    *,
    image: str | Path | None = None,
    aoi: str | Path | None = None,
    src_crs: str | None = None,
    res: float | None = None,
    bands: tuple[int, ...] | None = None,
    stretch: tuple[float, float] | None = None,
    height: Inputs | None = None,
    terrain: Inputs | None = None,
    height_crs: str | None = None,
    height_unit: HeightUnit | None = None,
    dataset: str | None = None,
    root: str | Path = "data",
    model: str | Path = NetworkSettings.model,
    device: str = NetworkSettings.device,
    precision: Precision = NetworkSettings.precision,
    layer: str | None = None,
    truth_layer: str | None = None,
    dissolve: bool = False,
    min_area: float = ScoringSettings.min_area,
    boundary_width: float | None = None,
    report: str | Path | None = None,
    overwrite: bool = False,
    progress: Reporter = silent,
) -> Comparison:
    """Score layers, models and polygonization methods against one reference. `model` is the one that methods use."""
    require(entries, "There is nothing to score.")
    settings = ScoringSettings(layer, truth_layer, dissolve, min_area, boundary_width)
    network = NetworkSettings(str(model), device, precision=precision)
    reading = ImagerySettings(src_crs, res, bands, stretch)
    heights = HeightSettings.of(height, terrain, height_crs, height_unit)
    subject = EvaluationInputs(truth, image, reading, aoi, heights, dataset, Path(root))
    if report:
        inputs = [*entries, truth, aoi, image, model, src_crs, height_crs, *heights.surface, *heights.terrain]
        check_output(Path(report), overwrite, _files_of(inputs))
    comparison = score_entries(list(map(str, entries)), subject, network, settings, progress)
    if report:
        write_page(comparison, Path(report))
    return comparison
