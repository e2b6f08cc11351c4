"""EA-DBFFN's dual-task decoder. Equation numbers are those of the paper that `ea_dbffn.py` cites.

Each head gives `outputs` logits a cell: one for each pixel that the cell covers.
"""

from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from footprint_cli.model.card import EADBFFNConfig
from footprint_cli.model.networks.upsamplers import FEATURES, conv_unit

SOBEL_X = ((-1.0, 0.0, 1.0), (-2.0, 0.0, 2.0), (-1.0, 0.0, 1.0))
SOBEL_Y = ((-1.0, -2.0, -1.0), (0.0, 0.0, 0.0), (1.0, 2.0, 1.0))
LAPLACIAN = ((0.0, 1.0, 0.0), (1.0, -4.0, 1.0), (0.0, 1.0, 0.0))


def _convolution_with(kernel: Tensor, bias: Tensor | None, dilation: int = 1) -> nn.Conv2d:
    """A convolution with these weights, padded to keep the size of its input."""
    outputs, inputs, side, _ = kernel.shape
    convolution = nn.Conv2d(inputs, outputs, side, padding=side // 2 * dilation, dilation=dilation, device="meta")
    convolution.load_state_dict({"weight": kernel, "bias": bias}, assign=True)
    return convolution


class MaskBranch(nn.Module):
    """Dynamic receptive field and spatial gate (equations 1 to 3): (N, width, h, w) to (N, outputs, h, w)."""

    def __init__(self, width: int, outputs: int) -> None:
        super().__init__()
        self.wide = nn.Conv2d(width, width, 3, padding=2, dilation=2)
        self.narrow = nn.Conv2d(width, width, 3, padding=1)
        self.attention = nn.Conv2d(2 * width, 2, 1)
        self.gate = nn.Conv2d(width, 1, 3, padding=1)
        self.output = nn.Conv2d(width, outputs, 1)

    def _attention_kernels(self) -> Tensor:
        """The (2, channels) weights on the wide and the narrow map. A softmax of two is their difference's sigmoid."""
        return (self.attention.weight[0] - self.attention.weight[1]).view(2, -1)

    def forward(self, features: Tensor) -> Tensor:
        wide = self.wide(features)
        narrow = self.narrow(features)
        on_wide, on_narrow = self._attention_kernels().view(2, 1, -1, 1, 1)
        bias = -cast(Tensor, self.attention.bias).diff()
        wide_share = (functional.conv2d(wide, on_wide, bias) + functional.conv2d(narrow, on_narrow)).sigmoid()
        fused = narrow.addcmul(wide - narrow, wide_share)
        return self.output(fused * self.gate(fused).sigmoid())

    @torch.no_grad()
    def narrow_to(self, width: int) -> None:
        """Keep so many directions of the first two convolutions' output. No activation follows those.

        The other layers read at most 11 directions and one for each output, so with that many nothing is lost.
        """
        readers = [self._attention_kernels(), self.gate.weight[0].flatten(1).T, self.output.weight.flatten(1)]
        directions = torch.linalg.svd(torch.cat(readers)).Vh[:width]
        self.wide, self.narrow = (
            _convolution_with(torch.tensordot(directions, one.weight, 1), directions @ one.bias, one.dilation[0])
            for one in (self.wide, self.narrow)
        )
        self.attention, self.gate, self.output = (
            _convolution_with(torch.einsum("omchw,dc->omdhw", maps, directions).flatten(1, 2), one.bias)
            for one in (self.attention, self.gate, self.output)
            for maps in [one.weight.unflatten(1, (-1, directions.shape[1]))]
        )


class EdgeBranch(nn.Module):
    """Fixed Sobel and Laplacian filters on each channel, mixed by a 1x1 convolution (equation 4).

    It takes (N, width, h, w) features to (N, outputs, h, w) logits.
    """

    filters: Tensor

    def __init__(self, width: int, outputs: int) -> None:
        super().__init__()
        self.register_buffer("filters", torch.tensor([SOBEL_X, SOBEL_Y, LAPLACIAN]), persistent=False)
        self.mix = nn.Conv2d(3 * width, width, 1)
        self.output = nn.Conv2d(width, outputs, 3, padding=1)

    def _kernel(self) -> Tensor:
        """The filters and the mix are both linear, so one 3x3 convolution does the work of the two."""
        return torch.einsum("ofc,fhw->ochw", self.mix.weight.reshape(self.mix.out_channels, 3, -1), self.filters)

    def forward(self, features: Tensor) -> Tensor:
        return self.output(functional.elu_(functional.conv2d(features, self._kernel(), self.mix.bias, padding=1)))

    def folded(self) -> nn.Sequential:
        """The same function for inference, with the filters and the mix folded into one convolution."""
        return nn.Sequential(_convolution_with(self._kernel(), self.mix.bias), nn.ELU(inplace=True), self.output)


class MutualGuidance(nn.Module):
    """Each task corrects its logits after seeing both tasks' probabilities (equations 5 and 6)."""

    def __init__(self, outputs: int) -> None:
        super().__init__()
        self.refiners = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(2 * outputs, 8, 3, padding=1), nn.ELU(inplace=True), nn.Conv2d(8, outputs, 3, padding=1)
            )
            for _ in ("mask", "edge")
        )

    def forward(self, logits: Tensor) -> Tensor:
        joint = logits.sigmoid()
        return logits + torch.cat([refiner(joint) for refiner in self.refiners], dim=1)

    def fold(self) -> None:
        """Make the two refiners one of twice the width, for inference."""
        (mask_first, activation, mask_last), (edge_first, _, edge_last) = cast(Any, self.refiners)
        first = torch.cat([mask_first.weight, edge_first.weight]), torch.cat([mask_first.bias, edge_first.bias])
        blank = torch.zeros_like(mask_last.weight)
        kernel = torch.cat([torch.cat([mask_last.weight, blank], dim=1), torch.cat([blank, edge_last.weight], dim=1)])
        last = kernel, torch.cat([mask_last.bias, edge_last.bias])
        self.refiners = nn.ModuleList([nn.Sequential(_convolution_with(*first), activation, _convolution_with(*last))])


class DualTaskDecoder(nn.Module):
    """(N, 32, h, w) features to (N, 2 * outputs, h, w) logits: the mask's, then the edge's."""

    def __init__(self, architecture: EADBFFNConfig, outputs: int) -> None:
        super().__init__()
        width = architecture.width
        self.shared = nn.Sequential(conv_unit(FEATURES, width), conv_unit(width, width))
        self.mask = MaskBranch(width, outputs) if architecture.mask_branch else nn.Conv2d(width, outputs, 1)
        self.edge: nn.Module = EdgeBranch(width, outputs) if architecture.edge_branch else nn.Conv2d(width, outputs, 1)
        self.guidance = MutualGuidance(outputs) if architecture.guidance else nn.Identity()

    def forward(self, features: Tensor) -> Tensor:
        shared = self.shared(features)
        return self.guidance(torch.cat([self.mask(shared), self.edge(shared)], dim=1))
