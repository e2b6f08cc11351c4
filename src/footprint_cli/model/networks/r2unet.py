"""The recurrent residual U-Net (Alom et al. 2018), with or without attention gates (Oktay et al. 2018)."""

from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional

from footprint_cli.model.card import PolyRoofConfig
from footprint_cli.model.networks.upsamplers import doubled


def _projection(inputs: int, outputs: int, kernel: int = 1, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, (kernel - 1) // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))


class RecurrentUnit(nn.Module):
    """One convolution, run again on its input plus its last output. Each pass has its own batch norm."""

    def __init__(self, width: int, recurrences: int) -> None:
        super().__init__()
        self.convolution = nn.Conv2d(width, width, 3, padding=1, bias=False)
        self.norms = nn.ModuleList(nn.BatchNorm2d(width) for _ in range(recurrences + 1))

    def forward(self, features: Tensor) -> Tensor:
        state = None
        for norm in self.norms:
            state = norm(self.convolution(features if state is None else features + state)).relu_()
        assert state is not None
        return state


class RecurrentResidual(nn.Module):
    def __init__(self, width: int, recurrences: int, units: int) -> None:
        super().__init__()
        self.units = nn.Sequential(*(RecurrentUnit(width, recurrences) for _ in range(units)))

    def forward(self, features: Tensor) -> Tensor:
        return features + self.units(features)


class AttentionGate(nn.Module):
    """Scales a skip connection by a gate computed from it and the coarser level. Both are (N, width, h, w)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.skip = nn.Conv2d(width, width, 1)
        self.weight = nn.Conv2d(width, 1, 1)

    def forward(self, skip: Tensor, coarse: Tensor) -> Tensor:
        return skip * self.weight((self.skip(skip) + coarse).relu_()).sigmoid()


class R2UNet(nn.Module):
    """(N, bands, H, W) to the decoder's features, the finest first."""

    def __init__(self, config: PolyRoofConfig, bands: int) -> None:
        super().__init__()
        widths = config.widths
        steps = list(pairwise(config.widths))

        def block(level: int) -> RecurrentResidual:
            # Levels near full resolution cost the most, so a strided network gives them one unit instead of two.
            return RecurrentResidual(widths[level], config.recurrences, 1 if level < 2 * config.stride - 2 else 2)

        self.stem = _projection(bands, widths[0], 3 * config.stride, config.stride)
        self.widenings = nn.ModuleList(_projection(fine, coarse) for fine, coarse in steps)
        self.narrowings = nn.ModuleList(_projection(coarse, fine) for fine, coarse in steps)
        self.encoder = nn.ModuleList(map(block, range(len(widths))))
        self.decoder = nn.ModuleList(map(block, range(len(steps))))
        self.gates = nn.ModuleList(map(AttentionGate, widths[:-1] if config.attention else ()))

    def forward(self, image: Tensor) -> list[Tensor]:
        levels = [self.encoder[0](self.stem(image).relu_())]
        for widening, block in zip(self.widenings, self.encoder[1:], strict=True):
            levels.append(block(widening(functional.max_pool2d(levels[-1], 2))))
        for level in reversed(range(len(self.decoder))):
            coarse = doubled(self.narrowings[level](levels[level + 1]))
            skip = self.gates[level](levels[level], coarse) if self.gates else levels[level]
            levels[level] = self.decoder[level](skip + coarse)
        return levels
