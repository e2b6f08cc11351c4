"""EA-DBFFN as inference runs it: bytes in, bytes out."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from footprint_cli.fields import FRAME, OFFSETS, SCALES
from footprint_cli.networks.dual_task import EdgeBranch
from footprint_cli.networks.ea_dbffn import EADBFFN


def fold_batch_norms(module: nn.Module) -> None:
    """Merge each batch norm into the convolution that is registered just before it."""
    previous: Any = None
    for name, child in list(module.named_children()):
        if isinstance(child, nn.BatchNorm2d):
            setattr(module, previous, fuse_conv_bn_eval(getattr(module, previous), child))
            setattr(module, name, nn.Identity())
        fold_batch_norms(child)
        previous = name


def ready(network: EADBFFN, device: torch.device, precision: torch.dtype) -> EADBFFN:
    """The network is changed in place."""
    fold_batch_norms(network)
    if isinstance(network.decoder.edge, EdgeBranch):
        network.decoder.edge = network.decoder.edge.folded()
    return network.requires_grad_(False).to(device, precision, memory_format=torch.channels_last)  # type: ignore[call-overload]


class FieldNetwork(nn.Module):
    """(N, H, W, bands) bytes to the (N, H, W, 6) bytes of `footprint_cli.fields`, or to those of its cells."""

    def __init__(self, network: EADBFFN, by_cells: bool = False) -> None:
        super().__init__()
        self.network, self.by_cells = network, by_cells

    def forward(self, pixels: Tensor) -> Tensor:
        logits, frame = self.network.by_cells(pixels)[0] if self.by_cells else self.network(pixels)
        # Adding a half turns the cast's truncation into rounding.
        probabilities = logits.float().sigmoid_().mul_(SCALES[0]).add_(0.5)
        frame = frame.float().mul_(SCALES[FRAME]).add_(OFFSETS[FRAME] + 0.5)
        return torch.cat([probabilities.to(torch.uint8), frame.to(torch.uint8)], dim=1).permute(0, 2, 3, 1).contiguous()
