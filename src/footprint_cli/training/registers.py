"""Which of a recipe's scenes have a register as their labels, and those scenes' examples once it is aligned."""

import logging
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from footprint_cli.core.settings import NetworkSettings
from footprint_cli.datasets.example import Entry
from footprint_cli.datasets.scene import scene_entry
from footprint_cli.datasets.source_settings import AnySource, SceneSource
from footprint_cli.errors import require
from footprint_cli.model.card import ModelCard
from footprint_cli.model.engines.torch_engine import TorchEngine
from footprint_cli.model.model_file import model_path
from footprint_cli.model.networks.ea_dbffn import EADBFFN
from footprint_cli.model.predictor import NetworkPredictor, file_digest
from footprint_cli.model.storage import load_model
from footprint_cli.raster.file import RASTER_SUFFIXES
from footprint_cli.register.labels import AlignedLabels, lies_beside_roofs
from footprint_cli.training.recipe import Recipe
from footprint_cli.util.progress import Reporter

log = logging.getLogger(__name__)


class Registers:
    """The starting model finds the roofs. Without one the bundled model does, but only on request."""

    def __init__(self, recipe: Recipe, card: ModelCard, root: Path, device: str, progress: Reporter) -> None:
        self._recipe = recipe
        self._card = card
        self._root = root
        self._device = device
        self._progress = progress
        self._model = str(recipe.start_from or NetworkSettings.model)
        self._aligned: dict[SceneSource, AlignedLabels | None] = {}

    def for_training(self, source: AnySource, entries: list[Entry]) -> list[Entry]:
        labels = self._labels_of(source)
        if not labels:
            return entries
        how = f"aligned by {file_digest(model_path(self._model))}"
        return [entry.changed(how, labels.moved_and_masked) for entry in entries]

    def for_validation(self, source: AnySource, entries: list[Entry]) -> list[Entry]:
        """Nothing is left out here, as that would favour the model that chose what to leave out."""
        labels = self._labels_of(source)
        return [entry.changed("moved", labels.moved) for entry in entries] if labels else entries

    @cached_property
    def _predictor(self) -> NetworkPredictor:
        network, card = load_model(model_path(self._model))
        assert isinstance(network, EADBFFN)
        return NetworkPredictor(NetworkSettings(), card, TorchEngine(network, self._device))

    def _labels_of(self, source: AnySource) -> AlignedLabels | None:
        if not isinstance(source, SceneSource) or not (
            self._recipe.start_from if source.align is None else source.align
        ):
            return None
        whole = replace(source, part="all", name="", weight=1.0)
        if whole not in self._aligned:
            self._aligned[whole] = self._align(whole)
        return self._aligned[whole]

    def _align(self, source: SceneSource) -> AlignedLabels | None:
        entry = scene_entry(source, self._root, self._card.resolution, self._recipe.inputs, quiet=True)
        with entry.open() as example:
            is_layer = Path(source.labels).suffix.lower() not in RASTER_SUFFIXES
            is_possible = is_layer and bool(example.crs) and self._recipe.inputs != "height"
            require(is_possible or not source.align, "--align needs georeferenced imagery, and polygons as its labels.")
            if not (source.align or (is_possible and lies_beside_roofs(example, self._predictor))):
                return None
            labels = AlignedLabels.of(example, self._predictor, self._progress)
        log.info("%s: %s. --no-align takes the labels as they are.", source.labels, labels)
        return labels
