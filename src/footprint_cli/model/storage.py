"""Model files and checkpoints: safetensors with a versioned JSON header, so that loading one never runs code."""

from functools import partial
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load, save
from torch import Tensor

from footprint_cli.errors import FootprintError
from footprint_cli.model.card import MODEL_FORMAT, ModelCard, PolyRoofConfig
from footprint_cli.model.model_file import damaged, model_path, read_card, weights_checksum, write_with_header
from footprint_cli.model.networks.ea_dbffn import EADBFFN
from footprint_cli.model.networks.polyroof import PolyRoof

Network = EADBFFN | PolyRoof

BLANK_BYTES = 2048


def build_network(card: ModelCard) -> Network:
    return PolyRoof(card) if isinstance(card.architecture, PolyRoofConfig) else EADBFFN(card)


def write_tensors(path: Path, tensors: dict[str, Tensor], kind: str, version: int, header: object) -> None:
    contiguous = {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}
    write_with_header(path, partial(save, contiguous), kind, version, header)


def read_tensors(path: Path) -> dict[str, Tensor]:
    """A file's tensors, copied into memory, because Windows cannot replace or remove a file while it is mapped."""
    return load(path.read_bytes())


def save_model(path: Path, network: Network, card: ModelCard) -> None:
    """Write a model file. Kernels are stored in 16 bits, which halves it; batch statistics keep their full range."""
    tensors = {name: tensor.half() if tensor.ndim > 1 else tensor for name, tensor in network.state_dict().items()}
    write_tensors(path, tensors, "model", MODEL_FORMAT, card)


def _has_blank(name: str, stored: Tensor, initial: Tensor) -> bool:
    """Whether a run of zero bytes lies where training leaves none: in a kernel that starts at random, or a variance.

    Weights that dwindle to zero keep their signs, so they make no such run.
    """
    if not (stored.ndim > 1 or name.endswith("running_var")) or not initial.any():
        return False
    return bytes(min(stored.nbytes, BLANK_BYTES)) in stored.flatten().view(torch.uint8).numpy().tobytes()


def load_model(model: str | Path) -> tuple[Any, ModelCard]:
    """The network, in eval mode, and the card of a model file. `default` names the bundled one."""
    path = model_path(model)
    card = read_card(model)
    with torch.random.fork_rng(devices=[]):
        network = build_network(card)
    tensors = read_tensors(path)
    initial = network.state_dict()
    if {name: tensor.shape for name, tensor in tensors.items()} != {name: part.shape for name, part in initial.items()}:
        raise FootprintError(f"The weights in {path} do not fit the architecture on its card.")
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise damaged(path, "model", "some of its weights are not numbers")
    if not weights_checksum(path) and any(_has_blank(name, tensors[name], initial[name]) for name in tensors):
        raise damaged(path, "model", "a stretch of its weights is blank")
    network.load_state_dict(tensors)
    return network.eval(), card
