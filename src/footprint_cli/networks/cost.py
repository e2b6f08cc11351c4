"""The size of a network as it is defined."""

import torch
from torch.utils.flop_counter import FlopCounterMode

from footprint_cli.card import ModelCard
from footprint_cli.networks.ea_dbffn import EADBFFN


def network_cost(card: ModelCard) -> dict[str, float]:
    """A multiplication and an addition are two operations."""
    with torch.device("meta"), FlopCounterMode(display=False) as counter:
        network = EADBFFN(card).eval()
        network(torch.empty(1, 512, 512, len(card.bands)))
    parameters = sum(parameter.numel() for parameter in network.parameters())
    return {"parameters": parameters, "gflops_per_megapixel": counter.get_total_flops() / 512**2 / 1e3}
