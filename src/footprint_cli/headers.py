"""The versioned JSON header of a model file or a checkpoint. Reading it needs no torch."""

from pathlib import Path
from typing import TypeVar

import msgspec
import safetensors

from footprint_cli.card import MODEL_FORMAT, ModelCard
from footprint_cli.errors import FootprintError

Header = TypeVar("Header")

_PACKAGE = Path(__file__).parent
# A wheel carries the weights inside the package; an editable install reads them from the checkout.
BUNDLED_MODEL = (_PACKAGE if (_PACKAGE / "models").is_dir() else _PACKAGE.parents[1]) / "models/buildings.safetensors"


def model_path(model: str | Path) -> Path:
    return BUNDLED_MODEL if model == "default" else Path(model)


def encode_header(kind: str, version: int, header: object) -> dict[str, str]:
    return {f"footprint_{kind}_format": str(version), kind: msgspec.json.encode(header).decode()}


def read_header(path: Path, kind: str, version: int, header: type[Header]) -> Header:
    if not path.is_file():
        raise FootprintError(f"The {kind} {path} does not exist.")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
        if (written := int(metadata[f"footprint_{kind}_format"])) > version:
            raise FootprintError(f"{path} was written by a newer footprint. Upgrade to open it.")
        fields = msgspec.json.decode(metadata[kind], type=dict)
        if written == 1:
            # Format 1 knew one architecture, and did not name it.
            fields.get("recipe", fields)["architecture"]["arch"] = "ea-dbffn"
        return msgspec.convert(fields, header)
    except (safetensors.SafetensorError, msgspec.DecodeError, KeyError, ValueError) as error:
        raise FootprintError(f"{path} is not a footprint {kind}, or it is damaged.") from error


def read_card(model: str | Path) -> ModelCard:
    return read_header(model_path(model), "model", MODEL_FORMAT, ModelCard)
