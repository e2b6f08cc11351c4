"""EA-DBFFN, from "Edge-Attentive Dual-Branch Frame Field Network for High-Precision Building Polygon Extraction".

It builds on the frame field learning of Girard et al. (2021).
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from footprint_cli.model.card import EADBFFNConfig, ModelCard
from footprint_cli.model.networks.context import Context
from footprint_cli.model.networks.dual_task import DualTaskDecoder
from footprint_cli.model.networks.resnet import ResNet
from footprint_cli.model.networks.upsamplers import FEATURES, AdditiveUpsampler, UNetUpsampler, conv_unit


class Prediction(NamedTuple):
    logits: Tensor
    """(N, 2, H, W): interior and edge."""
    frame: Tensor
    """(N, 4, H, W), in the convention of `footprint_cli.core.fields`."""


class EADBFFN(nn.Module):
    """(N, H, W, bands) bytes to a `Prediction`. H and W are multiples of `size_multiple`."""

    mean: Tensor
    std: Tensor

    def __init__(self, card: ModelCard) -> None:
        super().__init__()
        architecture = card.architecture
        assert isinstance(architecture, EADBFFNConfig)
        upsampler = UNetUpsampler if architecture.upsampler == "unet" else AdditiveUpsampler
        self.stride = upsampler.stride
        self.size_multiple = architecture.size_multiple
        self.register_buffer("mean", torch.tensor(card.mean), persistent=False)
        self.register_buffer("std", torch.tensor(card.std), persistent=False)
        self.encoder = ResNet(architecture, len(card.bands), upsampler.stages)
        self.context = None if architecture.context == "none" else Context(architecture.context, self.encoder.widths)
        self.feature_width = self.context.transformer.width if self.context else self.encoder.widths[-1]
        self.upsampler = upsampler(self.encoder.widths)
        self.decoder = DualTaskDecoder(architecture, self.stride**2)
        self.field = nn.Sequential(conv_unit(FEATURES + 2 * self.stride**2, FEATURES), nn.Conv2d(FEATURES, 4, 1))

    def load_pretrained_weights(self) -> None:
        self.encoder.load_pretrained_weights()
        if self.context:
            self.context.transformer.load_pretrained_weights()

    def forward(self, pixels: Tensor) -> Prediction:
        return self.forward_with_features(pixels)[0]

    def forward_with_features(self, pixels: Tensor) -> tuple[Prediction, Tensor]:
        """The prediction, and the deepest (N, `feature_width`, h, w) features, for distillation."""
        (logits, frame), deepest = self.forward_cells(pixels)
        frame = functional.interpolate(frame.contiguous(), scale_factor=self.stride, mode="bilinear")
        return Prediction(functional.pixel_shuffle(logits, self.stride), frame), deepest

    def forward_cells(self, pixels: Tensor) -> tuple[Prediction, Tensor]:
        """The prediction at the decoder's resolution, and the deepest features.

        A cell is `stride` pixels a side. It has one frame and logits for each of its pixels, so the shapes are (N, 2 *
        stride², H / stride, W / stride) and (N, 4, H / stride, W / stride).
        """
        image = ((pixels - self.mean) / self.std).permute(0, 3, 1, 2)
        pyramid = self.encoder(image)
        pyramid, deepest = self.context(image, pyramid) if self.context else (pyramid, pyramid[-1])
        features = self.upsampler(pyramid)
        logits = self.decoder(features)
        frame = 2 * self.field(torch.cat([features, logits.detach().sigmoid()], dim=1)).tanh()
        return Prediction(logits, frame), deepest
