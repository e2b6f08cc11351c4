"""An evaluation from its entries to its files: the page of the report, and the layers of errors."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeGuard, get_args

from footprint_cli.core.inputs import AnyModel, LoadedModel, ScoredEntry
from footprint_cli.core.settings import Method, NetworkSettings, ReportSettings, ScoringSettings
from footprint_cli.errors import require
from footprint_cli.evaluation.bootstrap import intervals
from footprint_cli.evaluation.comparison import Comparison
from footprint_cli.evaluation.error_layers import LAYERS, write_errors
from footprint_cli.evaluation.inputs import EvaluationInputs
from footprint_cli.evaluation.reference import read_reference
from footprint_cli.evaluation.reports.page import write_page
from footprint_cli.evaluation.scoring import Score
from footprint_cli.raster.file import bounded_gdal_cache
from footprint_cli.util.files import check_output
from footprint_cli.util.progress import Reporter
from footprint_cli.vector.base_destination import LayerRead
from footprint_cli.vector.destinations import destination_at
from footprint_cli.vector.read import LayerSource
from footprint_cli.vector.shapefile import existing_parts


def _files_of(inputs: Iterable[object]) -> Iterator[str | Path]:
    """The inputs, with the other files of a Shapefile and the data in a folder."""
    for name in map(str, filter(None, inputs)):
        yield name
        if os.path.isdir(name):
            yield from (file for file in Path(name).rglob("*") if file.suffix.lower() not in (".html", ".htm"))
        elif name.lower().endswith(".shp"):
            yield from existing_parts(Path(name))


def _is_run(entry: ScoredEntry, network: NetworkSettings) -> TypeGuard[AnyModel]:
    """Whether an entry is a model or a method, and not a layer."""
    if isinstance(entry, str):
        return entry in (*get_args(Method), network.model, NetworkSettings.model) or entry.endswith(".safetensors")
    return isinstance(entry, LoadedModel)


def score_and_report(
    entries: Sequence[ScoredEntry],
    inputs: EvaluationInputs,
    network: NetworkSettings,
    scoring: ScoringSettings,
    files: ReportSettings,
    overwrite: bool,
    progress: Reporter,
) -> Comparison:
    """Score layers, models and methods, and write the files that were asked for. The errors are the first entry's."""
    require(entries, "There is nothing to score.")
    layers: list[LayerSource] = [str(entry) if isinstance(entry, LoadedModel) else entry for entry in entries]
    if files.errors:
        reads: list[LayerRead] = [(layer, scoring.layer) for layer in layers]
        reads += [(inputs.truth, scoring.truth_layer), (inputs.where.aoi, None)]
        destination_at(files.errors).check_tables(LAYERS, overwrite, reads, suffixes=(".gpkg",))
    if files.report:
        check_output(files.report, overwrite, _files_of([*entries, network.model, *inputs.names]))
    runs = [entry for entry in entries if _is_run(entry, network)]
    inputs.check_suits(has_runs=bool(runs), has_layers=len(runs) < len(entries))
    with bounded_gdal_cache():
        of_runs: dict[str, Score] = {}
        if inputs.truth:
            reference = read_reference(inputs, scoring, layers)
        if runs or inputs.where.dataset:
            # Scoring files alone needs none of the pipeline.
            from footprint_cli.evaluation.runners import score_on_dataset, score_on_scene

            if inputs.where.dataset:
                reference, of_runs = score_on_dataset(runs, network, inputs, scoring, progress)
            else:
                of_runs = score_on_scene(runs, network, reference, inputs, progress)
        scores = [of_runs.get(str(layer)) or Score(reference.read(layer), reference) for layer in layers]
    comparison = Comparison(reference, scores, intervals(scores))
    if files.report:
        write_page(comparison, files.report)
    if files.errors:
        write_errors(comparison.scores[0], files.errors, overwrite)
    return comparison
