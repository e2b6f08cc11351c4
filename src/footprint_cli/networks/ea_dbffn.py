"""The Edge-Attentive Dual-Branch Frame Field Network."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from footprint_cli.card import ModelCard
from footprint_cli.networks.dual_task import DualTaskDecoder
from footprint_cli.networks.resnet import ResNet
from footprint_cli.networks.upsamplers import FEATURES, AdditiveUpsampler, UNetUpsampler, conv_unit


class Prediction(NamedTuple):
    logits: Tensor
    """(N, 2, H, W): interior and edge."""
    frame: Tensor
    """(N, 4, H, W), in the convention of `footprint_cli.fields`."""


class EADBFFN(nn.Module):
    """(N, H, W, bands) bytes to a `Prediction`. H and W are multiples of `size_multiple`."""

    mean: Tensor
    std: Tensor

    def __init__(self, card: ModelCard) -> None:
        super().__init__()
        architecture = card.architecture
        upsampler = UNetUpsampler if architecture.upsampler == "unet" else AdditiveUpsampler
        self.stride, self.size_multiple = upsampler.stride, upsampler.size_multiple
        self.register_buffer("mean", torch.tensor(card.mean), persistent=False)
        self.register_buffer("std", torch.tensor(card.std), persistent=False)
        self.encoder = ResNet(architecture.encoder, len(card.bands), upsampler.stages)
        self.upsampler = upsampler(self.encoder.widths)
        self.decoder = DualTaskDecoder(architecture, self.stride**2)
        self.field = nn.Sequential(conv_unit(FEATURES + 2 * self.stride**2, FEATURES), nn.Conv2d(FEATURES, 4, 1))

    def forward(self, pixels: Tensor) -> Prediction:
        image = ((pixels - self.mean) / self.std).permute(0, 3, 1, 2)
        features = self.upsampler(self.encoder(image))
        logits = self.decoder(features)
        frame = 2 * self.field(torch.cat([features, logits.detach().sigmoid()], dim=1)).tanh()
        return Prediction(
            functional.pixel_shuffle(logits, self.stride),
            functional.interpolate(frame.contiguous(), scale_factor=self.stride, mode="bilinear"),
        )
