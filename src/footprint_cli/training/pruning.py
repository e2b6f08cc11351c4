"""Channel pruning: a narrower network that starts out close to a trained one."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn

from footprint_cli.model.networks.dual_task import EdgeBranch, MaskBranch
from footprint_cli.model.networks.ea_dbffn import EADBFFN
from footprint_cli.model.networks.resnet import ResidualBlock

RIDGE = 1e-6
Weights = dict[str, Tensor]


class Channels(NamedTuple):
    """A feature map, by the names of the layers that write it and of the convolutions that read it."""

    writers: tuple[str, ...]
    readers: tuple[str, ...]

    def kernel(self, weights: Weights, width: int) -> Tensor:
        """All that reads the map, as one (outputs, channels) matrix."""
        return torch.cat([_channels_last(weights[f"{name}.weight"], width).flatten(0, -2) for name in self.readers])

    def replace(self, weights: Weights, to_new: Tensor, to_old: Tensor) -> None:
        """Write new channels that are `to_new` times the old ones, and read the old ones as `to_old` times the new."""
        for name, value in weights.items():
            if name.rpartition(".")[0] in self.writers and value.ndim:
                weights[name] = torch.tensordot(to_new, value, 1)
        for name in self.readers:
            mixed = _channels_last(weights[f"{name}.weight"], len(to_old)) @ to_old
            weights[f"{name}.weight"] = mixed.movedim(-1, 2).flatten(1, 2)


def _channels_last(kernel: Tensor, width: int) -> Tensor:
    """A kernel that reads one or more maps of this width, as (outputs, maps, height, width, channels)."""
    return kernel.unflatten(1, (-1, width)).movedim(2, -1)


def _activated_maps(network: EADBFFN) -> Iterator[Channels]:
    """The maps that follow an activation, and that no shortcut ties to another."""
    for name, block in network.named_modules():
        if isinstance(block, ResidualBlock):
            yield Channels((f"{name}.conv1", f"{name}.bn1"), (f"{name}.conv2",))
    mask = ("decoder.mask.wide", "decoder.mask.narrow") if isinstance(network.decoder.mask, MaskBranch) else None
    edge = ("decoder.edge.mix",) if isinstance(network.decoder.edge, EdgeBranch) else None
    yield Channels(("decoder.shared.0.0", "decoder.shared.0.1"), ("decoder.shared.1.0",))
    yield Channels(
        ("decoder.shared.1.0", "decoder.shared.1.1"), (mask or ("decoder.mask",)) + (edge or ("decoder.edge",))
    )
    if edge:
        yield Channels(edge, ("decoder.edge.output",))


def _moments(network: EADBFFN, maps: Iterable[Channels], batches: Iterable[Tensor]) -> dict[Channels, Tensor]:
    """For each map, the summed mean products of its channels over the batches of pixels."""
    sums: dict[Channels, Tensor] = {}

    def record(one: Channels, _: nn.Module, inputs: tuple[Tensor]) -> None:
        values = inputs[0].transpose(0, 1).flatten(1)
        sums[one] = (values @ values.T).double() / values.shape[1] + sums.get(one, 0)

    for one in maps:
        network.get_submodule(one.readers[0]).register_forward_pre_hook(partial(record, one))
    for pixels in batches:
        network(pixels)
    return sums


def _most_telling(moments: Tensor, kernel: Tensor, count: int) -> list[int]:
    """Greedily, the channels that leave least of the kernel's output unexplained."""
    unexplained, influence = moments.clone(), (kernel.T @ kernel).double()
    chosen: list[int] = []
    for _ in range(count):
        variances = unexplained.diag() + RIDGE
        gains = (influence @ unexplained * unexplained).sum(dim=0) / variances
        gains[chosen] = -1
        best = int(gains.argmax())
        unexplained -= unexplained[best].outer(unexplained[best]) / variances[best]
        chosen.append(best)
    return sorted(chosen)


@torch.no_grad()
def pruned_weights(trained: EADBFFN, narrow: nn.Module, batches: Iterable[Tensor]) -> Weights:
    """The trained network's weights, cut down to the narrow one's widths. The trained one is used up.

    Each channel that goes is replaced by its least-squares estimate from those that stay, on the batches of pixels.
    """
    if isinstance(trained.decoder.mask, MaskBranch):
        trained.decoder.mask.narrow_to(len(narrow.get_parameter("decoder.mask.wide.weight")))
    weights = trained.state_dict()

    def widths(one: Channels) -> list[int]:
        return [len(network.get_parameter(f"{one.writers[0]}.weight")) for network in (trained, narrow)]

    for one, moments in _moments(trained, _activated_maps(trained), batches).items():
        old, new = widths(one)
        kept = _most_telling(moments, one.kernel(weights, old), new)
        estimates = torch.linalg.solve(moments[kept][:, kept] + RIDGE * torch.eye(new), moments[kept])
        one.replace(weights, torch.eye(old)[kept], estimates.T.float())
    return weights
