"""A trained network, made ready to turn tiles into fields."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from footprint_cli.card import ModelCard
from footprint_cli.fields import CHANNELS, FRAME, OFFSETS, SCALES, Fields
from footprint_cli.networks.devices import choose_device, fastest_precision
from footprint_cli.networks.ea_dbffn import EADBFFN
from footprint_cli.networks.storage import load_model
from footprint_cli.networks.views import averaged_over_views
from footprint_cli.settings import NetworkSettings
from footprint_cli.tile import Tile

GPU_BATCH_SIZE = 4


def fold_batch_norms(module: nn.Module) -> None:
    """Merge each batch norm into the convolution that is registered just before it."""
    previous: Any = None
    for name, child in list(module.named_children()):
        if isinstance(child, nn.BatchNorm2d):
            setattr(module, previous, fuse_conv_bn_eval(getattr(module, previous), child))
            setattr(module, name, nn.Identity())
        fold_batch_norms(child)
        previous = name


class NetworkPredictor:
    def __init__(
        self, network: EADBFFN, card: ModelCard, settings: NetworkSettings, precision: torch.dtype | None = None
    ) -> None:
        """The network is changed in place."""
        self.device, self.tta = choose_device(settings.device), settings.tta
        fold_batch_norms(network)
        self.network = network.to(
            self.device, precision or fastest_precision(self.device), memory_format=torch.channels_last
        )  # type: ignore[call-overload]
        self.card = card
        self.resolution, self.size_multiple = card.resolution, network.size_multiple
        self.batch_size = settings.batch_size or (1 if self.device.type == "cpu" else GPU_BATCH_SIZE)

    @property
    def description(self) -> str:
        return f"{self.device}, {str(self.network.mean.dtype).removeprefix('torch.')}"

    @classmethod
    def load(cls, settings: NetworkSettings) -> "NetworkPredictor":
        return cls(*load_model(settings.model), settings)

    def cost(self) -> dict[str, float]:
        """The size of the network as it is defined. A multiplication and an addition are two operations."""
        from torch.utils.flop_counter import FlopCounterMode

        with torch.device("meta"), FlopCounterMode(display=False) as counter:
            network = EADBFFN(self.card).eval()
            network(torch.empty(1, 512, 512, len(self.card.bands)))
        parameters = sum(parameter.numel() for parameter in network.parameters())
        return {"parameters": parameters, "gflops_per_megapixel": counter.get_total_flops() / 512**2 / 1e3}

    @torch.inference_mode()
    def __call__(self, tiles: Sequence[Tile]) -> list[Fields]:
        pixels = torch.from_numpy(np.stack([tile.pixels for tile in tiles])).to(self.device)
        logits, frame = averaged_over_views(self.network, pixels) if self.tta else self.network(pixels)
        data = torch.empty((len(tiles), *logits.shape[2:], CHANNELS), dtype=torch.uint8, device=self.device)
        # Adding a half turns the cast's truncation into rounding.
        planes = data.permute(0, 3, 1, 2)
        planes[:, :FRAME] = logits.float().sigmoid_().mul_(SCALES[0]).add_(0.5)
        planes[:, FRAME:] = frame.float().mul_(SCALES[FRAME]).add_(OFFSETS[FRAME] + 0.5)
        return [Fields(values, tile.valid) for values, tile in zip(data.cpu().numpy(), tiles, strict=True)]
