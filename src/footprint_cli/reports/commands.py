"""`footprint evaluate` and `footprint compare`, with the files that they write."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from footprint_cli.errors import require
from footprint_cli.evaluation.comparison import Comparison, score_entries
from footprint_cli.evaluation.error_layers import write_errors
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
from footprint_cli.vector.write import check_layer_output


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
    if report:
        check_output(Path(report), overwrite)
    network = NetworkSettings(str(model), device, precision=precision)
    reading = ImagerySettings(src_crs, res, bands, stretch)
    heights = HeightSettings.of(height, terrain, height_crs, height_unit)
    subject = Subject(truth, image, reading, aoi, heights, dataset, Path(root))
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
        check_layer_output(Path(errors), overwrite, suffixes=(".gpkg",))
    comparison = compare(
        [str(predicted or model)], truth, model=model or NetworkSettings.model, overwrite=overwrite, **options
    )
    if errors:
        write_errors(comparison.scores[0], Path(errors))
    return comparison
