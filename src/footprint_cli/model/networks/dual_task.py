"""EA-DBFFN's dual-task decoder. Equation numbers are those of the paper that `ea_dbffn.py` cites.

Each head gives `outputs` logits a cell: one for each pixel that the cell covers.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from footprint_cli.model.card import EADBFFNConfig
from footprint_cli.model.networks.upsamplers import FEATURES, conv_unit

SOBEL_X = ((-1.0, 0.0, 1.0), (-2.0, 0.0, 2.0), (-1.0, 0.0, 1.0))
SOBEL_Y = ((-1.0, -2.0, -1.0), (0.0, 0.0, 0.0), (1.0, 2.0, 1.0))
LAPLACIAN = ((0.0, 1.0, 0.0), (1.0, -4.0, 1.0), (0.0, 1.0, 0.0))


class MaskBranch(nn.Module):
    """Dynamic receptive field and spatial gate (equations 1 to 3): (N, width, h, w) to (N, outputs, h, w)."""

    def __init__(self, width: int, outputs: int) -> None:
        super().__init__()
        self.wide = nn.Conv2d(width, width, 3, padding=2, dilation=2)
        self.narrow = nn.Conv2d(width, width, 3, padding=1)
        self.attention = nn.Conv2d(2 * width, 2, 1)
        self.gate = nn.Conv2d(width, 1, 3, padding=1)
        self.output = nn.Conv2d(width, outputs, 1)

    def forward(self, features: Tensor) -> Tensor:
        wide = self.wide(features)
        narrow = self.narrow(features)
        attention = self.attention(torch.cat([wide, narrow], dim=1))
        # A softmax over two channels is the sigmoid of their difference.
        fused = narrow.addcmul(wide - narrow, (attention[:, :1] - attention[:, 1:]).sigmoid())
        return self.output(fused * self.gate(fused).sigmoid())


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
        mix = nn.Conv2d(self.mix.out_channels, self.mix.out_channels, 3, padding=1, device="meta")
        mix.weight = nn.Parameter(self._kernel())
        mix.bias = self.mix.bias
        return nn.Sequential(mix, nn.ELU(inplace=True), self.output)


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
