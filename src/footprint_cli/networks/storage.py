"""Model files and checkpoints: safetensors with a versioned JSON header, so that loading one never runs code."""

from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save
from torch import Tensor

from footprint_cli.card import MODEL_FORMAT, ModelCard, PolyRoofDesign
from footprint_cli.errors import FootprintError
from footprint_cli.files import staged
from footprint_cli.headers import encode_header, model_path, read_card
from footprint_cli.networks.ea_dbffn import EADBFFN
from footprint_cli.networks.polyroof import PolyRoof

Network = EADBFFN | PolyRoof


def build_network(card: ModelCard) -> Network:
    return PolyRoof(card) if isinstance(card.architecture, PolyRoofDesign) else EADBFFN(card)


def write_tensors(path: Path, tensors: dict[str, Tensor], kind: str, version: int, header: object) -> None:
    contiguous = {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}
    with staged(path) as draft:
        draft.write_bytes(save(contiguous, encode_header(kind, version, header)))


def save_model(path: Path, network: Network, card: ModelCard) -> None:
    """Kernels are stored in 16 bits, which halves the file; batch statistics need their full range."""
    tensors = {name: tensor.half() if tensor.ndim > 1 else tensor for name, tensor in network.state_dict().items()}
    write_tensors(path, tensors, "model", MODEL_FORMAT, card)


def load_model(model: str | Path) -> tuple[Any, ModelCard]:
    """The network that the card of a model file names, or the bundled one for `default`."""
    path, card = model_path(model), read_card(model)
    with torch.random.fork_rng(devices=[]):
        network = build_network(card)
    try:
        network.load_state_dict(load_file(path))
    except RuntimeError as error:
        raise FootprintError(f"The weights in {path} do not fit the architecture on its card.") from error
    return network.eval(), card
