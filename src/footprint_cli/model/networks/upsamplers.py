"""The backbone's decoders: from the encoder's feature pyramid to one (N, 32, h, w) map."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

FEATURES = 32


def conv_unit(inputs: int, outputs: int, kernel: int = 3) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ELU(inplace=True))


def doubled(features: Tensor) -> Tensor:
    return functional.interpolate(features, scale_factor=2, mode="bilinear")


class UNetUpsampler(nn.Module):
    """The decoder of Girard et al. (2021). It ends at full resolution."""

    stages, stride = 4, 1
    activations_per_pixel = 600
    """About how many values the whole network holds at once in inference."""

    def __init__(self, widths: list[int]) -> None:
        super().__init__()
        layers = [
            (widths[4], 512, 256),
            (widths[4] + 256, 512, 256),
            (widths[3] + 256, 512, 256),
            (widths[2] + 256, 256, 64),
            (widths[1] + 64, 128, 128),
            (128, 128, FEATURES),
        ]
        self.blocks = nn.ModuleList(
            nn.Sequential(conv_unit(inputs, middle), conv_unit(middle, outputs)) for inputs, middle, outputs in layers
        )

    def forward(self, pyramid: list[Tensor]) -> Tensor:
        features = self.blocks[0](doubled(functional.max_pool2d(pyramid[-1], 2)))
        for block, skip in zip(self.blocks[1:-1], pyramid[:0:-1], strict=True):
            features = block(doubled(torch.cat([features, skip], dim=1)))
        return self.blocks[-1](doubled(features))


class AdditiveUpsampler(nn.Module):
    """Narrows each level before doubling it, and adds the skips. It ends at half resolution."""

    stages, stride = 3, 2
    activations_per_pixel = 120

    def __init__(self, widths: list[int]) -> None:
        super().__init__()
        narrowed = (128, 64, 48, FEATURES)
        self.skips = nn.ModuleList(
            nn.Sequential(nn.Conv2d(inputs, outputs, 1), nn.BatchNorm2d(outputs))
            for inputs, outputs in zip(reversed(widths), narrowed, strict=True)
        )
        self.blocks = nn.ModuleList(conv_unit(inputs, outputs) for inputs, outputs in pairwise(narrowed))

    def forward(self, pyramid: list[Tensor]) -> Tensor:
        features = self.skips[0](pyramid[-1]).relu_()
        for block, skip, level in zip(self.blocks, self.skips[1:], pyramid[-2::-1], strict=True):
            features = skip(level).add_(doubled(block(features))).relu_()
        return features
