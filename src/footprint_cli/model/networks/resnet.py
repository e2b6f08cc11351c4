"""A ResNet encoder whose parameter names match timm's, so that its ImageNet weights load as they are."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from footprint_cli.model.card import EADBFFNConfig
from footprint_cli.model.networks.pretrained import download_weights

DEPTHS = {"resnet18": (2, 2, 2, 2), "resnet34": (3, 4, 6, 3), "resnet50": (3, 4, 6, 3), "resnet101": (3, 4, 23, 3)}
BOTTLENECKED = ("resnet50", "resnet101")


class ResidualBlock(nn.Module):
    def __init__(self, inputs: int, inner: int, width: int, stride: int, bottleneck: bool) -> None:
        super().__init__()
        self.outputs = 4 * width if bottleneck else width
        if bottleneck:
            layers = [(inputs, inner, 1, 1), (inner, width, 3, stride), (width, self.outputs, 1, 1)]
        else:
            layers = [(inputs, inner, 3, stride), (inner, width, 3, 1)]
        self.depth = len(layers)
        for number, (before, after, kernel, step) in enumerate(layers, 1):
            self.add_module(f"conv{number}", nn.Conv2d(before, after, kernel, step, kernel // 2, bias=False))
            self.add_module(f"bn{number}", nn.BatchNorm2d(after))
        self.downsample = nn.Sequential()
        if stride != 1 or inputs != self.outputs:
            self.downsample.append(nn.Conv2d(inputs, self.outputs, 1, stride, bias=False))
            self.downsample.append(nn.BatchNorm2d(self.outputs))

    def forward(self, features: Tensor) -> Tensor:
        shortcut = self.downsample(features)
        for number in range(1, self.depth + 1):
            features = getattr(self, f"bn{number}")(getattr(self, f"conv{number}")(features))
            if number == self.depth:
                features += shortcut
            features = features.relu_()
        return features


class ResNet(nn.Module):
    """(N, bands, H, W) to features at 1/2, 1/4, ... of the input's size, with `widths` channels."""

    def __init__(self, config: EADBFFNConfig, bands: int, stages: int) -> None:
        super().__init__()
        self.name = name = config.encoder
        self.conv1 = nn.Conv2d(bands, 64, 7, 2, 3, bias=False)
        self.bn1 = nn.BatchNorm2d(64)
        self.widths = [64]
        for stage, depth in enumerate(DEPTHS[name][:stages]):
            blocks = nn.Sequential()
            inputs = self.widths[-1]
            for index in range(depth):
                stride = 2 if stage and not index else 1
                block = ResidualBlock(inputs, config.inner_width(stage), 64 << stage, stride, name in BOTTLENECKED)
                blocks.append(block)
                inputs = block.outputs
            self.add_module(f"layer{stage + 1}", blocks)
            self.widths.append(inputs)

    def forward(self, image: Tensor) -> list[Tensor]:
        pyramid = [self.bn1(self.conv1(image)).relu_()]
        features = functional.max_pool2d(pyramid[0], 3, 2, 1)
        for stage in range(1, len(self.widths)):
            features = getattr(self, f"layer{stage}")(features)
            pyramid.append(features)
        return pyramid

    def load_pretrained_weights(self) -> None:
        weights = download_weights(f"timm/{self.name}.a1_in1k")
        # A height band starts with the kernels that a greyscale image would get.
        colours = weights["conv1.weight"]
        grey = colours.sum(dim=1, keepdim=True)
        by_band_count = {1: grey, 3: colours, 4: torch.cat([colours, grey], dim=1) / 2}
        weights["conv1.weight"] = by_band_count[self.conv1.in_channels]
        self.load_state_dict({name: weights[name] for name in self.state_dict()})
