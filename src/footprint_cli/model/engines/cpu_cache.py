"""The OpenVINO models that go with model files: those that the package ships, and those in the user's cache folder."""

import logging
import zipfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from footprint_cli.errors import FootprintError
from footprint_cli.model.engines.openvino_runtime import core, openvino
from footprint_cli.model.model_file import BUNDLED_MODEL, read_card, weights_checksum
from footprint_cli.util.files import scratch_folder, source_digest, staged

SHIPPED = BUNDLED_MODEL.with_name("cpu")
_MADE_BY = [Path(__file__).parents[1] / folder for folder in ("engines", "networks")]
log = logging.getLogger(__name__)

KEPT_MODELS = 12
PARTS = ("model.xml", "model.bin")


def _read(path: Path) -> Any:
    """The model in a zip, or None if that is missing or damaged."""
    with suppress(OSError, RuntimeError, KeyError, zipfile.BadZipFile, zlib.error), zipfile.ZipFile(path) as archive:
        return core.read_model(*map(archive.read, PARTS))
    return None


def _write(model: Any, path: Path, compression: int) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with staged(path) as draft, scratch_folder(path.parent) as folder:
        parts = [folder / name for name in PARTS]
        openvino.save_model(model, parts[0], compress_to_fp16=False)
        # This raises if a full disk cut either file short.
        core.read_model(*map(Path.read_bytes, parts))
        with zipfile.ZipFile(draft, "w", compression) as archive:
            for part in parts:
                archive.write(part, part.name)


def weights_name(model: Path) -> str:
    """A name for a model's weights and how they see pixels, which a recalibrated copy of the model shares."""
    card = read_card(model)
    return f"{zlib.crc32(repr((weights_checksum(model), card.mean, card.std)).encode()):08x}"


def shipped_model(kind: str, weights: str) -> Any:
    """The package's own model of this kind for the weights of that name, or None."""
    return _read(SHIPPED / f"{kind}-{weights}.zip")


def ship(graph: Any, kind: str) -> None:
    """Make a graph the package's own of this kind, for the bundled weights."""
    for earlier in SHIPPED.glob(f"{kind}-*.zip"):
        earlier.unlink()
    _write(graph, SHIPPED / f"{kind}-{weights_name(BUNDLED_MODEL)}.zip", zipfile.ZIP_DEFLATED)


def cached_model(name: str, derive: Callable[[], Any]) -> Any:
    """The model that was stored under this name, or `derive`'s if that is missing or damaged."""
    folder = user_cache_path("footprint")
    path = folder / f"{name}-{source_digest(*_MADE_BY)}-{openvino.__version__[:8]}.zip"
    if model := _read(path):
        return model
    model = derive()
    try:
        for old in sorted(folder.glob("*.zip"), key=lambda file: -file.stat().st_mtime)[KEPT_MODELS - 1 :]:
            old.unlink()
        _write(model, path, zipfile.ZIP_STORED)
    except (OSError, RuntimeError, FootprintError):
        log.warning("Cannot write in %s, so every run prepares the model anew. XDG_CACHE_HOME moves it.", folder)
    return model
