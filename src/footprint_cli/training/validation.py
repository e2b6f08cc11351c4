"""How well a network does on ground that it does not learn from, through the pipeline that `infer` uses."""

from functools import partial

import numpy as np

from footprint_cli.card import ModelCard
from footprint_cli.datasets.example import Entry, Example
from footprint_cli.evaluation.runs import Contender, RoofContender, dataset_reference
from footprint_cli.evaluation.scoring import Score
from footprint_cli.faces.finder import RoofFinder
from footprint_cli.faces.graph_faces import GraphFaces
from footprint_cli.networks.devices import torch_threads
from footprint_cli.networks.polyroof import PolyRoof
from footprint_cli.networks.predictor import NetworkPredictor
from footprint_cli.networks.storage import Network
from footprint_cli.networks.torch_engine import TorchEngine
from footprint_cli.pipeline.threads import core_count
from footprint_cli.progress import silent
from footprint_cli.settings import NetworkSettings, ScoringSettings

FIGURES = ("iou", "f1_50", "f1_75")
ROOF_FIGURES = ("segment_f1", "reconstruction", "point_f1", "point_rmse")
MERITS = ("iou", "f1_50", "segment_f1", "point_f1")
MAX_SIDE = 2048

Figures = dict[str, dict[str, float]]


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
    def __init__(self, sources: dict[str, list[Entry]], megapixels: float, for_roofs: bool) -> None:
        self.samples = {name: _sample(entries, megapixels) for name, entries in sources.items()}
        self.keys = ROOF_FIGURES if for_roofs else FIGURES
        self.references = {
            name: dataset_reference(name, entries, ScoringSettings(), silent, "roofopt" * for_roofs)
            for name, entries in self.samples.items()
        }

    def measure(self, network: Network, card: ModelCard, device: str) -> Figures:
        if not self.samples:
            return {}
        settings, contender = NetworkSettings(), RoofContender if card.roof_size else Contender
        with torch_threads(1):
            if isinstance(network, PolyRoof):
                finder = RoofFinder(card, GraphFaces(network, device, core_count(None)))
                return self.of(RoofContender("model", NetworkPredictor(settings, card), given_finder=finder))
            return self.of(contender("model", NetworkPredictor(settings, card, TorchEngine(network, device))))

    def of(self, contender: Contender) -> Figures:
        measured = {}
        for name, reference in self.references.items():
            figures = Score(reference.adopt(contender.on_dataset(self.samples[name], silent)), reference).figures
            measured[name] = {key: round(figures[key] or 0, 4) for key in self.keys}
        return measured


def merit(figures: Figures) -> float:
    """What the best model has most of. Without validation data it is always 0, so the latest model is kept."""
    counted = [value for source in figures.values() for key, value in source.items() if key in MERITS]
    return sum(counted) / max(len(counted), 1)
