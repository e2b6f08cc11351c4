"""`footprint evaluate` and `footprint compare`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from footprint_cli.errors import require
from footprint_cli.evaluation.bootstrap import Interval, intervals
from footprint_cli.evaluation.figures import FIGURES
from footprint_cli.evaluation.reference import Reference, read_reference
from footprint_cli.evaluation.scoring import Score
from footprint_cli.imagery.raster import bounded_gdal_cache
from footprint_cli.progress import Reporter, silent
from footprint_cli.settings import Method, NetworkSettings, ScoringSettings
from footprint_cli.vector.read import FAULTS, describe_faults


@dataclass(frozen=True)
class Comparison:
    reference: Reference
    scores: list[Score]
    intervals: list[dict[str, Interval]]

    @property
    def names(self) -> list[str]:
        return [score.layer.name for score in self.scores]

    @property
    def unit(self) -> str:
        return "m" if self.reference.in_metres else "px"

    @property
    def merged(self) -> bool:
        return self.reference.truth.merged or self.reference.settings.dissolve

    def best(self, key: str) -> list[bool]:
        """For each entry, whether it has the best value of a figure in which the entries differ."""
        aim, values = FIGURES[key].best, [score.figures.get(key) for score in self.scores]
        losses = [
            None if value is None else {"high": -value, "one": abs(value - 1)}.get(aim or "", value) for value in values
        ]
        known = [loss for loss in losses if loss is not None]
        return [bool(aim) and len(set(known)) > 1 and loss == min(known) for loss in losses]

    def notes(self) -> list[str]:
        notes = ["Touching predictions were merged before matching, as a mask merges them."] * self.merged
        for layer in (self.reference.truth, *(score.layer for score in self.scores)):
            if faults := describe_faults(layer.repairs):
                notes.append(f"{layer.name}: {faults}.")
        return notes

    def summary(self, entry: int = 0) -> dict[str, object]:
        """One flat object. Shares run from 0 to 1, and an undefined figure is None."""
        repairs = {f"truth_{kind.lower()}": self.reference.truth.repairs[kind] for kind in FAULTS}
        return self.scores[entry].figures | {"unit": self.unit, "merged": self.merged} | repairs


def _is_run(entry: str, network: NetworkSettings) -> bool:
    return entry in (*get_args(Method), network.model, NetworkSettings.model) or entry.endswith(".safetensors")


def score_entries(
    entries: Sequence[str],
    truth: str | Path | None,
    image: str | Path | None,
    aoi: str | Path | None,
    dataset: str | None,
    root: str | Path,
    network: NetworkSettings,
    settings: ScoringSettings,
    progress: Reporter = silent,
) -> Comparison:
    """An entry is a file of predictions, a model, or a polygonization method."""
    runs = [entry for entry in entries if _is_run(entry, network)]
    require((truth is None) != (dataset is None), "Give the reference with either --truth or --dataset.")
    require(
        not (dataset and (len(runs) < len(entries) or image or aoi)),
        "With --dataset, give only models and methods, and no area.",
    )
    require(
        dataset or not runs or image,
        "A model or a method needs an --image or a --dataset.",
    )
    with bounded_gdal_cache():
        reference = read_reference(truth, settings, image, aoi, list(entries)) if truth else None
        scores = {}
        if runs:
            # Only models need torch.
            from footprint_cli.evaluation.runs import score_runs

            scores = score_runs(runs, network, reference or (str(dataset), Path(root)), str(image), settings, progress)
        reference = reference or scores[runs[0]].reference
        ordered = [scores.get(entry) or Score(reference.read(entry), reference) for entry in entries]
    return Comparison(reference, ordered, intervals(ordered))
