"""How well a network does on ground that it does not learn from, through the pipeline that `infer` uses."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from footprint_cli.core.confidence import ConfidenceModel
from footprint_cli.core.settings import NetworkSettings, ScoringSettings
from footprint_cli.datasets.example import Entry, Example
from footprint_cli.evaluation.runners import ModelRunner, dataset_reference
from footprint_cli.evaluation.scoring import Score
from footprint_cli.model.card import ModelCard
from footprint_cli.model.devices import torch_threads
from footprint_cli.model.engines.torch_engine import TorchEngine
from footprint_cli.model.networks.polyroof import PolyRoof
from footprint_cli.model.predictor import NetworkPredictor
from footprint_cli.model.storage import Network
from footprint_cli.roof_faces.finder import RoofFinder
from footprint_cli.roof_faces.graph_faces import GraphFaces
from footprint_cli.training.confidence import JudgedOutlines, fit_confidence
from footprint_cli.util.progress import Reporter, silent
from footprint_cli.util.threads import core_count

METRICS = ("iou", "f1_50", "f1_75")
ROOF_METRICS = ("segment_f1", "reconstruction", "point_f1", "point_rmse")
SELECTION_METRICS = ("iou", "f1_50", "segment_f1", "point_f1")
MAX_SIDE = 2048

MetricsBySource = dict[str, dict[str, float]]


@dataclass(frozen=True)
class Validated:
    metrics: MetricsBySource
    outlines: JudgedOutlines | None = None
    confidence: ConfidenceModel | None = None
    """Fitted on the outlines, if they are enough."""


def _sample(entries: list[Entry], megapixels: float) -> list[Entry]:
    """A fixed sample of about this size, spread over the entries. Large scenes give one piece at each turn."""
    rng, pieces, left = np.random.default_rng(0), [], megapixels * 1e6
    waiting: list[tuple[Entry, list | None]] = [(entries[index], None) for index in rng.permutation(len(entries))]
    for entry, windows in waiting:
        if left <= 0:
            break
        with entry.open() as example:
            if windows is None:
                windows = list(example.grid.window.split(MAX_SIDE, MAX_SIDE))
                rng.shuffle(windows)
            window = windows.pop()
            imaged = np.count_nonzero(example.read(window).valid)
        if imaged:
            pieces.append(entry.changed(str(window), partial(Example.cropped, window=window)))
            left -= imaged
        if windows:
            waiting.append((entry, windows))
    return pieces


class Validation:
    def __init__(
        self,
        sources: dict[str, list[Entry]],
        megapixels: float,
        for_roofs: bool,
        earlier: ConfidenceModel | None = None,
    ) -> None:
        """Sample each source and read its reference. `earlier` is the confidence model that fitting starts from."""
        self.for_roofs = for_roofs
        self.earlier = earlier
        self.samples = {name: _sample(entries, megapixels) for name, entries in sources.items()}
        self.keys = ROOF_METRICS if for_roofs else METRICS
        self.references = {
            name: dataset_reference(name, entries, ScoringSettings(), silent, "roofopt" if for_roofs else "")
            for name, entries in self.samples.items()
        }

    def measure(self, network: Network, card: ModelCard, device: str) -> Validated:
        if not self.samples:
            return Validated({})
        with torch_threads(1):
            if isinstance(network, PolyRoof):
                predictor = NetworkPredictor(NetworkSettings(), card)
                finder: RoofFinder | None = RoofFinder(card, GraphFaces(network, device, core_count(None)))
            else:
                predictor = NetworkPredictor(NetworkSettings(), card, TorchEngine(network, device))
                finder = RoofFinder.using(predictor) if card.roof_size else None
            return self.of(ModelRunner("model", predictor, roof_finder=finder))

    def of(self, runner: ModelRunner, progress: Reporter = silent) -> Validated:
        runner = replace(runner, keeps_features=True)
        metrics, judged = {}, []
        for name, reference in self.references.items():
            score = Score(reference.adopt(runner.on_dataset(self.samples[name], progress)), reference)
            metrics[name] = {key: round(score.metrics[key] or 0, 4) for key in self.keys}
            if not self.for_roofs:
                judged.append(JudgedOutlines.of(score))
        if not judged:
            return Validated(metrics)
        outlines = JudgedOutlines.joined(judged)
        return Validated(metrics, outlines, fit_confidence(outlines, self.earlier))


def selection_score(metrics: MetricsBySource) -> float:
    """What the best model has most of. Without validation data it is always 0, so the latest model is kept."""
    counted = [value for source in metrics.values() for key, value in source.items() if key in SELECTION_METRICS]
    return sum(counted) / max(len(counted), 1)
