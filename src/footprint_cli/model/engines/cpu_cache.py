"""The OpenVINO models that go with model files: those that the package ships, and those in the user's cache folder."""

import logging
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from footprint_cli.errors import FootprintError
from footprint_cli.model.engines.openvino_runtime import core, openvino
from footprint_cli.model.model_file import BUNDLED_MODEL, weights_checksum
from footprint_cli.util.files import publish, scratch_folder, source_digest

SHIPPED = BUNDLED_MODEL.with_name("cpu")
_MADE_BY = [Path(__file__).parents[1] / folder for folder in ("engines", "networks")]
log = logging.getLogger(__name__)

KEPT_MODELS = 12


def _contents(graph: Path) -> tuple[bytes, bytes]:
    return graph.read_bytes(), graph.with_suffix(".bin").read_bytes()


def _name(key: str, graph: bytes, weights: bytes) -> str:
    """The file name of an entry, which ends in the checksum of its graph and weights."""
    return f"{key}-{zlib.crc32(weights, zlib.crc32(graph)):08x}.xml"


def _remove(graph: Path) -> None:
    graph.unlink(missing_ok=True)
    graph.with_suffix(".bin").unlink(missing_ok=True)


def _find(folder: Path, key: str) -> Any:
    """The model that was stored under this key, or None if it is missing or damaged."""
    with suppress(OSError, RuntimeError):
        for path in folder.glob(f"{key}-*.xml"):
            contents = _contents(path)
            if path.name == _name(key, *contents):
                return core.read_model(*contents)
    return None


def _store(model: Any, folder: Path, key: str, replaced: list[Path]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for graph in replaced:
        _remove(graph)
    with scratch_folder(folder) as drafts:
        draft = drafts / "draft.xml"
        openvino.save_model(model, draft, compress_to_fp16=False)
        contents = _contents(draft)
        # This raises if a full disk cut either file short.
        core.read_model(*contents)
        path = folder / _name(key, *contents)
        for suffix in (".xml", ".bin"):
            draft.with_suffix(suffix).rename(drafts / path.with_suffix(suffix).name)
        publish(drafts, path)


def shipped_model(kind: str, model: Path) -> Any:
    """The package's own model of this kind for a model file's weights, or None."""
    return _find(SHIPPED, f"{kind}-{weights_checksum(model)}")


def ship(graph: Any, kind: str) -> None:
    """Make a graph the package's own of this kind, for the bundled weights."""
    _store(graph, SHIPPED, f"{kind}-{weights_checksum(BUNDLED_MODEL)}", list(SHIPPED.glob(f"{kind}-*.xml")))


def cached_model(name: str, derive: Callable[[], Any]) -> Any:
    """The model that was stored under this name, or `derive`'s if that is missing or damaged."""
    folder = user_cache_path("footprint")
    key = f"{name}-{source_digest(*_MADE_BY)}-{openvino.__version__[:8]}"
    if model := _find(folder, key):
        return model
    model = derive()
    try:
        oldest = sorted(folder.glob("*.xml"), key=lambda file: -file.stat().st_mtime)[KEPT_MODELS:]
        _store(model, folder, key, [*folder.glob(f"{key}-*.xml"), *oldest])
    except (OSError, RuntimeError, FootprintError):
        log.warning("Cannot write in %s, so every run prepares the model anew. XDG_CACHE_HOME moves it.", folder)
    return model
