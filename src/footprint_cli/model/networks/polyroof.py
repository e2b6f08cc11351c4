"""PolyRoof: vertices from a U-Net, joined into roof faces by a graph network. Points are (x, y) in pixels.

From "PolyRoof: Precision Roof Polygonization in Urban Residential Building with Graph Neural Networks".
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from footprint_cli.model.card import ModelCard, PolyRoofConfig
from footprint_cli.model.networks.r2unet import R2UNet
from footprint_cli.model.networks.roof_graph import RoofGraph

INTERIOR, EDGE, VERTEX = range(3)
PATCH = 5
LINE_SAMPLES = 10
"""How many points of the line between two vertices the maps are sampled at."""
SIDE_OFFSET = 2.5
"""The maps are also sampled this many pixels to the left and the right."""
GEOMETRY_FEATURES = 8
MAX_VERTICES = 64
MIN_PEAK = 0.1


class BackboneOutput(NamedTuple):
    logits: Tensor
    """(N, 3, H, W): interior, edge and vertex."""
    levels: list[Tensor]


class Graph(NamedTuple):
    points: Tensor
    """(N, V, 2)."""
    scores: Tensor
    """(N, V, V): the logit that a face's outline runs from one vertex to another, with the face on its left."""


def peaks(logits: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Non-maximum suppression on the vertex heat map: (N, count, 2) pixel centres and (N, count) confidences."""
    # In sixteen bits neighbours often tie. These nudges differ within any three by three pixels.
    rows, columns = (torch.arange(side, device=logits.device) % 3 for side in logits.shape[2:])
    heat = logits[:, VERTEX].detach().sigmoid() + (3 * rows[:, None] + columns) * 1e-6
    padded = functional.pad(heat, (1, 1, 1, 1))
    across = padded[..., :-2].maximum(padded[..., 2:]).maximum(padded[..., 1:-1])
    highest = across[:, :-2].maximum(across[:, 2:]).maximum(across[:, 1:-1])
    confidences, indices = (heat * (heat == highest)).flatten(1).topk(count)
    return torch.stack([indices % heat.shape[2], indices // heat.shape[2]], dim=2) + 0.5, confidences


def _sample(maps: Tensor, points: Tensor, side: int) -> Tensor:
    """Sample (N, C, h, w) maps, which span `side` pixels, at (N, A, B, 2) points. Returns (N, A, B, C)."""
    return functional.grid_sample(maps.float(), points * (2 / side) - 1, align_corners=False).permute(0, 2, 3, 1)


def _pair_features(maps: Tensor, points: Tensor) -> Tensor:
    """(N, V, V, C): for each ordered pair of vertices, the maps along its line and that line's geometry."""
    side = maps.shape[2]
    along = points[:, None] - points[:, :, None]
    length = along.norm(dim=3, keepdim=True)
    direction = along / (length + 1e-3)
    shares = (torch.arange(LINE_SAMPLES, device=points.device)[:, None] + 1) / (LINE_SAMPLES + 1)
    line = points[:, :, None, None] + along[..., None, :] * shares
    left = line + SIDE_OFFSET * torch.stack([-direction[..., 1], direction[..., 0]], dim=3)[..., None, :]
    on, beside = (
        _sample(read, where.flatten(1, 2), side).unflatten(1, length.shape[1:3])
        for read, where in ((maps[:, EDGE:], line), (maps[:, :VERTEX], left))
    )
    gaps = length[..., 0] + 1e3 * torch.eye(points.shape[1], device=points.device)
    detour = (gaps[:, :, None] + gaps[:, None]).amin(dim=3, keepdim=True) - length
    doubled = torch.stack([direction[..., 0] ** 2 - direction[..., 1] ** 2, 2 * direction.prod(dim=3)], dim=3)
    geometry = direction, doubled, length * (2 / side), (-length / 8).exp(), (-detour).exp(), (-detour / 8).exp()
    # The right flank of a line is the left flank of its reverse.
    flanks = beside.flatten(3), beside.flatten(3).transpose(1, 2)
    return torch.cat([on.flatten(3), on[..., 0].sort(dim=3).values, *flanks, *geometry], dim=3)


class PolyRoof(nn.Module):
    """(N, S, S, 3) bytes to a `Graph`. Roofs with fewer vertices are padded with some that join nothing."""

    mean: Tensor
    std: Tensor

    def __init__(self, card: ModelCard) -> None:
        super().__init__()
        config = card.architecture
        assert isinstance(config, PolyRoofConfig)
        self.register_buffer("mean", torch.tensor(card.mean), persistent=False)
        self.register_buffer("std", torch.tensor(card.std), persistent=False)
        self.backbone = R2UNet(config, len(card.bands))
        self.head = nn.Sequential(
            nn.Conv2d(config.widths[0], 3 * config.stride**2, 3, padding=1), nn.PixelShuffle(config.stride)
        )
        descriptor = sum(config.widths[1:3]) + 3 * PATCH**2 + 2
        self.graph = RoofGraph(
            descriptor, 7 * LINE_SAMPLES + GEOMETRY_FEATURES, config.graph_heads, config.graph_layers
        )

    def forward_backbone(self, pixels: Tensor) -> BackboneOutput:
        levels = self.backbone(((pixels - self.mean) / self.std).permute(0, 3, 1, 2))
        # Few pixels are on an edge, and fewer on a vertex.
        priors = self.mean.new_tensor([0, -2, -4])[:, None, None]
        return BackboneOutput(self.head(levels[0]).contiguous().float() + priors, levels[1:3])

    def connect(self, features: BackboneOutput, points: Tensor, present: Tensor) -> Graph:
        """Refine (N, V, 2) vertices and score their pairs. `present` is (N, V), and false for padding."""
        maps = features.logits.detach().sigmoid()
        side = features.logits.shape[2]
        # Absent vertices lie far away, where they are no detour.
        placed = points.masked_fill(~present[..., None], -side)[:, :, None]
        steps = torch.arange(PATCH, device=points.device) - PATCH // 2
        descriptors = [
            *(_sample(level, placed, side)[:, :, 0] for level in features.levels),
            _sample(maps, placed + torch.cartesian_prod(steps, steps), side).flatten(2),
            points * (2 / side) - 1,
        ]
        shifts, scores = self.graph(torch.cat(descriptors, dim=2), _pair_features(maps, placed[:, :, 0]), present)
        return Graph(points + shifts, scores)

    def forward(self, pixels: Tensor) -> Graph:
        return self.forward_graph(self.forward_backbone(pixels))

    def forward_graph(self, features: BackboneOutput) -> Graph:
        """Detect the vertices in the backbone's heat map, and connect them."""
        points, confidences = peaks(features.logits, MAX_VERTICES)
        count = max(int((confidences > MIN_PEAK).sum(dim=1).max()), 1)
        return self.connect(features, points[:, :count], confidences[:, :count] > MIN_PEAK)
