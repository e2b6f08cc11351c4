"""An evaluation with its files: the page of the report, and the layers of errors."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from footprint_cli.core.inputs import Entry, LoadedModel
from footprint_cli.core.settings import NetworkSettings, ReportSettings, ScoringSettings
from footprint_cli.errors import require
from footprint_cli.evaluation.comparison import Comparison, score_entries
from footprint_cli.evaluation.error_layers import LAYERS, write_errors
from footprint_cli.evaluation.inputs import EvaluationInputs
from footprint_cli.evaluation.reports.page import write_page
from footprint_cli.util.files import check_output
from footprint_cli.util.progress import Reporter
from footprint_cli.vector.shapefile import existing_parts
from footprint_cli.vector.write import check_layer_output, check_spares_layers


def _files_of(inputs: Iterable[object]) -> Iterator[str | Path]:
    """The inputs, with the other files of a Shapefile and the data in a folder."""
    for name in map(str, filter(None, inputs)):
        yield name
        if os.path.isdir(name):  # noqa: PTH112
            yield from (file for file in Path(name).rglob("*") if file.suffix.lower() not in (".html", ".htm"))
        elif name.lower().endswith(".shp"):
            yield from existing_parts(Path(name))


def score_and_report(
    entries: Sequence[Entry],
    inputs: EvaluationInputs,
    network: NetworkSettings,
    scoring: ScoringSettings,
    files: ReportSettings,
    overwrite: bool,
    progress: Reporter,
) -> Comparison:
    """Score the entries, and write the files that were asked for. The errors are those of the first entry."""
    require(entries, "There is nothing to score.")
    if files.errors:
        reads = [(entry, scoring.layer) for entry in entries if not isinstance(entry, LoadedModel)]
        check_spares_layers(
            files.errors, LAYERS, [*reads, (inputs.truth, scoring.truth_layer), (inputs.where.aoi, None)]
        )
        check_layer_output(files.errors, overwrite, suffixes=(".gpkg",))
    if files.report:
        check_output(files.report, overwrite, _files_of([*entries, network.model, *inputs.names]))
    comparison = score_entries(entries, inputs, network, scoring, progress)
    if files.report:
        write_page(comparison, files.report)
    if files.errors:
        write_errors(comparison.scores[0], files.errors, overwrite)
    return comparison
