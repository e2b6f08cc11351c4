"""A network's parameter count and FLOPs."""

from footprint_cli.model.card import ModelCard, Trees


def network_cost(card: ModelCard) -> dict[str, float]:
    """Parameters and GFLOP a megapixel, counting a multiply-add as two. PolyRoof's FLOPs are its backbone's alone."""
    if isinstance(card.architecture, Trees):
        return {}
    import torch
    from torch.utils.flop_counter import FlopCounterMode

    from footprint_cli.model.networks.polyroof import PolyRoof
    from footprint_cli.model.storage import build_network

    with torch.device("meta"), FlopCounterMode(display=False) as counter:
        network = build_network(card).eval()
        forward = network.forward_backbone if isinstance(network, PolyRoof) else network
        forward(torch.empty(1, 512, 512, len(card.bands)))
    parameters = sum(parameter.numel() for parameter in network.parameters())
    return {"parameters": parameters, "gflops_per_megapixel": counter.get_total_flops() / 512**2 / 1e3}
