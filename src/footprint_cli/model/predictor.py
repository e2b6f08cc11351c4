"""A trained model as a predictor. Its engine starts on first use, in whichever process that is."""

import ctypes
import hashlib
import platform
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Protocol, TypeVar, cast, runtime_checkable

import numpy as np

from footprint_cli.core.confidence import ConfidenceModel
from footprint_cli.core.fields import Fields
from footprint_cli.core.inputs import LoadedModel
from footprint_cli.core.settings import NetworkSettings
from footprint_cli.core.tile import Tile
from footprint_cli.errors import FootprintError, require
from footprint_cli.model.card import ModelCard, Trees, band_range
from footprint_cli.model.engines.batching import BATCH_SIZE
from footprint_cli.model.model_file import model_path, read_card
from footprint_cli.model.tta import Engine, View, averaged_over_views

_STARTING = threading.Lock()

Started = TypeVar("Started")


@runtime_checkable
class CropEngine(Protocol):
    """An engine that gains from running on parts of a tile, as the CPU's does."""

    def __call__(self, images: Sequence[np.ndarray], shape_recurs: bool = True) -> list[np.ndarray]: ...

    def first_look(self, image: np.ndarray) -> np.ndarray | None: ...


def _may_have_gpu() -> bool:
    """Asking torch would cost a second. Without Apple's, AMD's or NVIDIA's driver, its answer is no."""
    with suppress(OSError):
        return bool(ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"))
    return sys.platform == "darwin" or Path("/dev/kfd").exists()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def open_model(model: str | LoadedModel) -> LoadedModel:
    """Read and check a model file, unless that has been done."""
    if isinstance(model, LoadedModel):
        return model
    return LoadedModel(model, read_card(model), file_digest(model_path(model)))


class NetworkPredictor:
    def __init__(
        self, settings: NetworkSettings, card: ModelCard | None = None, engine: Engine | None = None, workers: int = 1
    ) -> None:
        """A card and an engine stand in for the settings' model file. `workers` is how many threads may call it."""
        model = LoadedModel(str(settings.model), card, "") if card else open_model(settings.model)
        self.settings = replace(settings, model=model.name)
        self.card: ModelCard = model.card
        self.digest = model.digest
        self.name = model_path(model.name).name
        self.workers = workers
        self.resolution = self.card.resolution
        self.size_multiple = self.card.architecture.size_multiple
        self.batch_size = settings.batch_size or BATCH_SIZE
        self.expects_natural_colour = self.card.natural_colour
        self.is_shallow = isinstance(self.card.architecture, Trees)
        self._engine = engine
        self._kept = model.engines

    def __getstate__(self) -> dict[str, object]:
        """Another machine chooses its own device, and starts its own engine."""
        return {key: value for key, value in vars(self).items() if key != "device"} | {"_engine": None, "_kept": {}}

    @cached_property
    def device(self) -> str:
        """The name of the device that runs the model, or several joined by commas."""
        if self.is_shallow or self.settings.device == "cpu" or (self.settings.device == "auto" and not _may_have_gpu()):
            return "cpu"
        from footprint_cli.model.devices import choose_devices

        return ",".join(map(str, choose_devices(self.settings.device)))

    @property
    def precision(self) -> str:
        """Whether int8 suits a model is known only once it has started."""
        if self.is_shallow:
            return "float32"
        if started := getattr(self._engine, "precision", None):
            return started
        if self.settings.precision != "auto":
            return self.settings.precision
        if self.device != "cpu":
            return "float16"
        # On Arm, OpenVINO may emulate int8 in floating point, which loses accuracy and gains nothing.
        return "int8" if platform.machine().lower() in ("x86_64", "amd64") else "float32"

    @property
    def confidence(self) -> ConfidenceModel | None:
        """The card's confidence model that suits the settings best."""
        averages_views = self.settings.tta or self.settings.quality == "best"
        return (self.card.confidence_of_views if averages_views else None) or self.card.confidence

    def check_for_buildings(self, has_imagery: bool, has_height: bool) -> None:
        require(not self.card.roof_size, f"{self.name} finds roof faces, not buildings. Use it with `footprint roofs`.")
        require(
            has_height or not self.card.needs_height, f"{self.name} was trained with heights. Give them with --height."
        )
        require(has_imagery or not self.card.needs_imagery, f"{self.name} needs imagery. Name at least one image.")

    def kept_with_model(self, make: Callable[[Path], Started], workers: int) -> Started:
        """What `make` builds from the model's file. A loaded model keeps it for later calls with these settings."""
        key = self.device, self.settings.precision, self.batch_size, workers
        if key not in self._kept:
            path = model_path(str(self.settings.model))
            if file_digest(path) != self.digest:
                raise FootprintError(f"{path} is not the model that this run began with.")
            self._kept[key] = make(path)
        return self._kept[key]

    def _new_engine(self, path: Path, workers: int) -> Engine:
        if self.is_shallow:
            from footprint_cli.model.trees.engine import TreeEngine

            return TreeEngine.load(path, self.card)
        if self.device == "cpu":
            from footprint_cli.model.engines.cpu_engine import CpuEngine

            return CpuEngine(path, self.digest, self.precision, workers)
        from footprint_cli.model.engines.torch_engine import TorchEngine
        from footprint_cli.model.storage import load_model

        return TorchEngine(load_model(path)[0], self.device, self.precision == "float32", self.batch_size)

    def start(self, workers: int | None = None) -> Engine:
        """Start the engine, unless it runs. `workers` is for a caller that knows better by now how many will call."""
        with _STARTING:
            if not self._engine:
                # Only the CPU's engine depends on their number.
                count = (workers or self.workers) if self.device == "cpu" else 1
                self._engine = self.kept_with_model(lambda path: self._new_engine(path, count), count)
            return self._engine

    def _pictures(self, tiles: Sequence[Tile]) -> list[np.ndarray]:
        return [np.ascontiguousarray(tile.pixels[..., band_range(self.card.bands)]) for tile in tiles]

    def in_view(self, tiles: Sequence[Tile], view: View) -> list[np.ndarray]:
        """The bytes of the tiles' fields, from one turned or flipped view of each."""
        return view.predict(self.start(), self._pictures(tiles))

    @property
    def runs_on_crops(self) -> bool:
        return isinstance(self.start(), CropEngine)

    def first_look(self, tile: Tile) -> np.ndarray | None:
        """Whether each square of `FIRST_LOOK_CELL` pixels may hold a building. None without a first look."""
        return cast(CropEngine, self.start()).first_look(*self._pictures([tile]))

    def predict_crop(self, tile: Tile) -> Fields:
        """The fields of a tile on the CPU, without a compilation for its shape."""
        return self._fields(partial(cast(CropEngine, self.start()), shape_recurs=False), [tile])[0]

    def __call__(self, tiles: Sequence[Tile]) -> list[Fields]:
        return self._fields(self.start(), tiles)

    def _fields(self, engine: Engine, tiles: Sequence[Tile]) -> list[Fields]:
        pictures = self._pictures(tiles)
        data = averaged_over_views(engine, pictures, self.workers) if self.settings.tta else engine(pictures)
        return [Fields(values, tile.valid) for values, tile in zip(data, tiles, strict=True)]
