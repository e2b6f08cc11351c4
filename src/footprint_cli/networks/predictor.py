"""A trained model as a predictor. Its engine starts on first use, in whichever process that is."""

import ctypes
import hashlib
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from footprint_cli.card import ModelCard
from footprint_cli.errors import FootprintError
from footprint_cli.fields import Fields
from footprint_cli.networks.headers import model_path, read_card
from footprint_cli.networks.views import Engine, averaged_over_views
from footprint_cli.settings import NetworkSettings
from footprint_cli.tile import Tile

BATCH_SIZE = 4
_STARTING = threading.Lock()


def _may_have_gpu() -> bool:
    """Asking torch would cost a second. Without Apple's, AMD's or NVIDIA's driver, its answer is no."""
    with suppress(OSError):
        return bool(ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"))
    return sys.platform == "darwin" or Path("/dev/kfd").exists()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class NetworkPredictor:
    def __init__(self, settings: NetworkSettings, card: ModelCard | None = None, engine: Engine | None = None) -> None:
        """A card and an engine stand in for the settings' model file."""
        self.settings, self.card, self._engine = settings, card or read_card(settings.model), engine
        self.resolution, self.size_multiple = self.card.resolution, self.card.architecture.size_multiple
        self.digest = "" if card else file_digest(model_path(settings.model))
        self.batch_size = settings.batch_size or BATCH_SIZE
        self.name = model_path(settings.model).name
        self.workers = 1
        """How many threads will call it."""

    def __getstate__(self) -> dict[str, object]:
        """Another machine chooses its own device."""
        return {key: value for key, value in vars(self).items() if key != "device"} | {"_engine": None}

    @cached_property
    def device(self) -> str:
        """Several are joined by commas."""
        if self.settings.device == "cpu" or (self.settings.device == "auto" and not _may_have_gpu()):
            return "cpu"
        from footprint_cli.networks.devices import choose_devices

        return ",".join(map(str, choose_devices(self.settings.device)))

    @property
    def precision(self) -> str:
        fastest = "int8" if self.device == "cpu" else "float16"
        return fastest if self.settings.precision == "auto" else self.settings.precision

    def _start(self) -> Engine:
        path = model_path(self.settings.model)
        if file_digest(path) != self.digest:
            raise FootprintError(f"{path} is not the model that this run began with.")
        if self.device == "cpu":
            from footprint_cli.networks.cpu_engine import CpuEngine

            return CpuEngine(path, self.digest, self.precision, self.workers)
        from footprint_cli.networks.storage import load_model
        from footprint_cli.networks.torch_engine import TorchEngine

        return TorchEngine(load_model(path)[0], self.device, self.precision == "float32")

    def __call__(self, tiles: Sequence[Tile]) -> list[Fields]:
        with _STARTING:
            self._engine = engine = self._engine or self._start()
        pictures = [tile.pixels for tile in tiles]
        data = averaged_over_views(engine, pictures) if self.settings.tta else engine(pictures)
        return [Fields(values, tile.valid) for values, tile in zip(data, tiles, strict=True)]
