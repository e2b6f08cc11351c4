"""EA-DBFFN as inference runs it: bytes in, bytes out."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from footprint_cli.core.fields import FRAME, OFFSETS, SCALES
from footprint_cli.model.networks.dual_task import EdgeBranch, MaskBranch, MutualGuidance
from footprint_cli.model.networks.ea_dbffn import EADBFFN

MASK_WIDTH = 16
"""Enough to lose nothing, and a whole number of a CPU's vectors."""


def fold_batch_norms(module: nn.Module) -> None:
    """Merge each batch norm into the convolution that is registered just before it."""
    previous: Any = None
    for name, child in list(module.named_children()):
        if isinstance(child, nn.BatchNorm2d):
            setattr(module, previous, fuse_conv_bn_eval(getattr(module, previous), child))
            setattr(module, name, nn.Identity())
        fold_batch_norms(child)
        previous = name


def fuse_for_inference(network: EADBFFN, device: torch.device, precision: torch.dtype) -> EADBFFN:
    """Make the network quicker without changing its output, freeze it and move it to the device, in place."""
    fold_batch_norms(network)
    if isinstance(network.decoder.edge, EdgeBranch):
        network.decoder.edge = network.decoder.edge.folded()
    if isinstance(network.decoder.mask, MaskBranch):
        network.decoder.mask.narrow_to(MASK_WIDTH)
    if isinstance(network.decoder.guidance, MutualGuidance):
        network.decoder.guidance.fold()
    return network.requires_grad_(False).to(device, precision, memory_format=torch.channels_last)  # type: ignore[call-overload]


class FieldNetwork(nn.Module):
    """(N, H, W, bands) bytes to the (N, H, W, 6) bytes of `footprint_cli.core.fields`, or to those of its cells."""

    def __init__(self, network: EADBFFN, by_cells: bool = False) -> None:
        super().__init__()
        self.network = network
        self.by_cells = by_cells

    def forward(self, pixels: Tensor) -> Tensor:
        return _as_bytes(*(self.network.forward_cells(pixels)[0] if self.by_cells else self.network(pixels)))


class CheckedFieldNetwork(FieldNetwork):
    """Marks each image whose fields were NaN or infinite, which the cast to bytes would hide. See `was_finite`."""

    def forward(self, pixels: Tensor) -> Tensor:
        logits, frame = self.network(pixels)
        total = logits.sum((1, 2, 3), dtype=torch.float32) + frame.sum((1, 2, 3), dtype=torch.float32)
        fields = _as_bytes(logits, frame)
        # The frame's bytes run from 1 to 255, so 0 is free as a mark, and the host need not wait for another result.
        fields[:, 0, 0, FRAME] *= total.isfinite()
        return fields


def was_finite(fields: np.ndarray) -> bool:
    return bool(fields[0, 0, FRAME])


def _as_bytes(logits: Tensor, frame: Tensor) -> Tensor:
    # Adding a half turns the cast's truncation into rounding.
    probabilities = logits.float().sigmoid_().mul_(SCALES[0]).add_(0.5)
    frame = frame.float().mul_(SCALES[FRAME]).add_(OFFSETS[FRAME] + 0.5)
    return torch.cat([probabilities.to(torch.uint8), frame.to(torch.uint8)], dim=1).permute(0, 2, 3, 1).contiguous()
