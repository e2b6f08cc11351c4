"""The size of a network as it is defined."""

from footprint_cli.model.card import ModelCard, Trees


def network_cost(card: ModelCard) -> dict[str, float]:
    """A multiplication and an addition are two operations. Of PolyRoof's, only the backbone's count."""
    if isinstance(card.architecture, Trees):
        return {}
    import torch
    from torch.utils.flop_counter import FlopCounterMode

    from footprint_cli.model.networks.polyroof import PolyRoof
    from footprint_cli.model.storage import build_network

    with torch.device("meta"), FlopCounterMode(display=False) as counter:
        network = build_network(card).eval()
        (network.forward_backbone if isinstance(network, PolyRoof) else network)(
            torch.empty(1, 512, 512, len(card.bands))
        )
    parameters = sum(parameter.numel() for parameter in network.parameters())
    return {"parameters": parameters, "gflops_per_megapixel": counter.get_total_flops() / 512**2 / 1e3}
