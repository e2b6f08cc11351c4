"""`footprint evaluate` and `footprint compare`, with the files that they write."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from footprint_cli.errors import require
from footprint_cli.evaluation.comparison import Comparison, score_entries
from footprint_cli.evaluation.error_layers import LAYERS, write_errors
from footprint_cli.files import check_output
from footprint_cli.progress import Reporter, silent
from footprint_cli.reports.page import write_page
from footprint_cli.settings import (
    HeightSettings,
    HeightUnit,
    ImagerySettings,
    Inputs,
    NetworkSettings,
    Precision,
    ScoringSettings,
    Subject,
)
from footprint_cli.vector.shapefile import existing_parts
from footprint_cli.vector.write import check_layer_output, check_spares_layers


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
    subject = Subject(truth, image, reading, aoi, heights, dataset, Path(root))
    if report:
        inputs = [*entries, truth, aoi, image, model, src_crs, height_crs, *heights.surface, *heights.terrain]
        check_output(Path(report), overwrite, _files_of(inputs))
    comparison = score_entries(list(map(str, entries)), subject, network, settings, progress)
    if report:
        write_page(comparison, Path(report))
    return comparison


def evaluate(
    predicted: str | Path | None = None,
    truth: str | Path | None = None,
    *,
    model: str | Path | None = None,
    errors: str | Path | None = None,
    overwrite: bool = False,
    **options: Any,
) -> Comparison:
    """Score one layer, or one model. It takes the options of `compare`; `.summary()` of the result has the figures."""
    require((predicted is None) != (model is None), "Give either a file of predictions or --model.")
    if errors:
        reads = [(predicted, options.get("layer")), (truth, options.get("truth_layer")), (options.get("aoi"), None)]
        check_spares_layers(Path(errors), LAYERS, reads)
        report = options.get("report")
        require(not report or Path(report).resolve() != Path(errors).resolve(), "Give --errors and --report two files.")
        check_layer_output(Path(errors), overwrite, suffixes=(".gpkg",))
    comparison = compare(
        [str(predicted or model)], truth, model=model or NetworkSettings.model, overwrite=overwrite, **options
    )
    if errors:
        write_errors(comparison.scores[0], Path(errors), overwrite)
    return comparison
