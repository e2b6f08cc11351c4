"""Model files and checkpoints: safetensors with a versioned JSON header, so that loading one never runs code."""

from pathlib import Path
from typing import TypeVar

import msgspec
import safetensors
import torch
from safetensors.torch import save
from torch import Tensor

from footprint_cli.card import MODEL_FORMAT, ModelCard
from footprint_cli.errors import FootprintError
from footprint_cli.files import staged
from footprint_cli.networks.ea_dbffn import EADBFFN

Header = TypeVar("Header")

_PACKAGE = Path(__file__).parents[1]
# A wheel carries the weights inside the package; an editable install reads them from the checkout.
BUNDLED_MODEL = (_PACKAGE if (_PACKAGE / "models").is_dir() else _PACKAGE.parents[1]) / "models/buildings.safetensors"


def write_tensors(path: Path, tensors: dict[str, Tensor], kind: str, version: int, header: object) -> None:
    metadata = {f"footprint_{kind}_format": str(version), kind: msgspec.json.encode(header).decode()}
    with staged(path) as draft:
        draft.write_bytes(save({name: tensor.cpu().contiguous() for name, tensor in tensors.items()}, metadata))


def read_tensors(path: Path, kind: str, version: int, header: type[Header]) -> tuple[dict[str, Tensor], Header]:
    if not path.is_file():
        raise FootprintError(f"The {kind} {path} does not exist.")
    try:
        with safetensors.safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            if int(metadata[f"footprint_{kind}_format"]) > version:
                raise FootprintError(f"{path} was written by a newer footprint. Upgrade to open it.")
            names = file.keys()
            return {name: file.get_tensor(name) for name in names}, msgspec.json.decode(metadata[kind], type=header)
    except (safetensors.SafetensorError, msgspec.DecodeError, KeyError, ValueError) as error:
        raise FootprintError(f"{path} is not a footprint {kind}, or it is damaged.") from error


def save_model(path: Path, network: EADBFFN, card: ModelCard) -> None:
    """Kernels are stored in 16 bits, which halves the file; batch statistics need their full range."""
    tensors = {name: tensor.half() if tensor.ndim == 4 else tensor for name, tensor in network.state_dict().items()}
    write_tensors(path, tensors, "model", MODEL_FORMAT, card)


def load_model(model: str | Path) -> tuple[EADBFFN, ModelCard]:
    """Open a model file, or the bundled model for `default`."""
    path = BUNDLED_MODEL if model == "default" else Path(model)
    tensors, card = read_tensors(path, "model", MODEL_FORMAT, ModelCard)
    with torch.random.fork_rng(devices=[]):
        network = EADBFFN(card)
    try:
        network.load_state_dict(tensors)
    except RuntimeError as error:
        raise FootprintError(f"The weights in {path} do not fit the architecture on its card.") from error
    return network.eval(), card
