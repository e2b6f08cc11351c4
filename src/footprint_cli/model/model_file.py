"""The versioned JSON header and the checksum of a model file or a checkpoint. They need no torch."""

import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeVar

import msgspec
import safetensors
import safetensors.numpy

from footprint_cli.errors import FootprintError, WriteError
from footprint_cli.model.card import MODEL_FORMAT, ModelCard
from footprint_cli.util.files import check_name, staged

Header = TypeVar("Header")

_PACKAGE = Path(__file__).parents[1]
# A wheel carries the weights inside the package; an editable install reads them from the checkout.
BUNDLED_MODEL = (_PACKAGE if (_PACKAGE / "models").is_dir() else _PACKAGE.parents[1]) / "models/buildings.safetensors"
FIRST_FORMAT = 2
CHECKSUM = "footprint_crc32"
LENGTH_BYTES = 8
"""A safetensors file is the length of its table, that table, and the tensors' bytes."""
REMEDIES = {"model": "Copy or download it again.", "checkpoint": "Delete it to start again."}


def model_path(model: str | Path) -> Path:
    return BUNDLED_MODEL if model == "default" else Path(model)


def write_with_header(
    path: Path, serialise: Callable[[dict[str, str]], bytes], kind: str, version: int, header: object
) -> None:
    """Write the safetensors file that `serialise` makes from its metadata, with the checksum of its tensors."""
    metadata = {f"footprint_{kind}_format": str(version), kind: msgspec.json.encode(header).decode()}
    # The checksum fills a blank, because serialising twice would double a large checkpoint's cost.
    whole = serialise(metadata | {CHECKSUM: "????????"})
    start = LENGTH_BYTES + int.from_bytes(whole[:LENGTH_BYTES], "little")
    tensors = memoryview(whole)[start:]
    blank, filled = (f'"{CHECKSUM}":"{value}"'.encode() for value in ("????????", f"{zlib.crc32(tensors):08x}"))
    table = whole[:start].replace(blank, filled)
    try:
        with staged(path) as draft, draft.open("wb") as file:
            file.write(table)
            file.write(tensors)
    except OSError as error:
        raise WriteError(f"Cannot write {path}: {error.strerror}.") from error


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        file.seek(LENGTH_BYTES + int.from_bytes(file.read(LENGTH_BYTES), "little"))
        checksum = 0
        for chunk in iter(partial(file.read, 1 << 20), b""):
            checksum = zlib.crc32(chunk, checksum)
    return f"{checksum:08x}"


def _metadata(path: Path) -> dict[str, str]:
    with safetensors.safe_open(path, "numpy") as file:
        return file.metadata() or {}


def weights_checksum(path: Path) -> str | None:
    """The checksum that a file carries of its tensors. Those of release 0.1.0 have none."""
    return _metadata(path).get(CHECKSUM)


def damaged(path: Path, kind: str, symptom: str) -> FootprintError:
    return FootprintError(f"The {kind} {path} is damaged: {symptom}. {REMEDIES[kind]}")


def read_header(path: Path, kind: str, version: int, header: type[Header]) -> Header:
    """Read the header of a model or a checkpoint, after checking its format version and its checksum."""
    check_name(path)
    if not path.is_file():
        raise FootprintError(f"The {kind} {path} does not exist.")
    try:
        metadata = _metadata(path)
        written = int(metadata[f"footprint_{kind}_format"])
        if written > version:
            raise FootprintError(f"{path} was written by a newer footprint. Upgrade to open it.")
        if written < FIRST_FORMAT:
            raise ValueError(written)
        fields = msgspec.json.decode(metadata[kind], type=header)
    except msgspec.ValidationError as error:
        raise FootprintError(f"The {kind} {path} describes itself wrongly: {str(error)[:200]}") from error
    except (safetensors.SafetensorError, msgspec.DecodeError, KeyError, ValueError, RecursionError) as error:
        raise FootprintError(f"{path} is not a footprint {kind}, or it is damaged.") from error
    if CHECKSUM in metadata and metadata[CHECKSUM] != _checksum(path):
        raise damaged(path, kind, "its weights do not match their checksum")
    return fields


def read_card(model: str | Path) -> ModelCard:
    return read_header(model_path(model), "model", MODEL_FORMAT, ModelCard)


def copy_with_card(source: Path, target: Path, card: ModelCard) -> None:
    """Write a model file with the same weights and another card."""
    tensors = safetensors.numpy.load(source.read_bytes())
    write_with_header(target, partial(safetensors.numpy.save, tensors), "model", MODEL_FORMAT, card)
