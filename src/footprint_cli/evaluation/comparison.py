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

REPAIRS = {
    "null": "without geometry (skipped)",
    "invalid": "invalid (repaired)",
    "3D": "3D (flattened)",
    "multipart": "multipart (split)",
}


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
            if found := [f"{layer.repairs[kind]:,} {text}" for kind, text in REPAIRS.items() if layer.repairs[kind]]:
                notes.append(f"{layer.name}: {', '.join(found)}.")
        return notes

    def summary(self, entry: int = 0) -> dict[str, object]:
        """One flat object. Shares run from 0 to 1, and an undefined figure is None."""
        repairs = {f"truth_{kind.lower()}": self.reference.truth.repairs[kind] for kind in REPAIRS}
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
        dataset or not runs or (image and not Path(image).is_dir()),
        "A model or a method needs one --image or a --dataset.",
    )
    if runs:
        from footprint_cli.datasets.sources import validation_entries
        from footprint_cli.evaluation.runs import Contender, dataset_reference

        contenders = {name: Contender(name, network) for name in runs}
    with bounded_gdal_cache():
        if truth:
            reference = read_reference(truth, settings, image, aoi, list(entries))
        else:
            assert dataset
            resolution = contenders[runs[0]].predictor.resolution
            reference = dataset_reference(
                f"{dataset} ({root})", validation_entries(dataset, Path(root), resolution), settings, progress
            )
        scores = []
        for entry in entries:
            if entry not in runs:
                scores.append(Score(reference.read(entry), reference))
                continue
            contender = contenders[entry]
            if dataset:
                run = contender.on_dataset(
                    validation_entries(dataset, Path(root), contender.predictor.resolution), reference, progress
                )
            else:
                run = contender.on_image(str(image), progress)
            scores.append(Score(reference.adopt(run.layer), reference, run.cost))
    return Comparison(reference, scores, intervals(scores))
