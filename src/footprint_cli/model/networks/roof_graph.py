"""PolyRoof's attentional graph network, and the optimal transport that its scores go through."""

import torch
from torch import Tensor, nn

HEAD_WIDTH = 24
PAIR_WIDTH = 32
IMPOSSIBLE = -30.0
SINKHORN_ITERATIONS = 8


def _mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, outputs))


class GraphLayer(nn.Module):
    """Self-attention over (N, V, width) vertices, biased by their (N, V, V, 32) pair features; then a pair update.

    Model files fix the layers' names: `questions` is the QKV projection, `guide` the attention bias, `message` the
    output projection and `digest` the feed-forward block. `ends`, `ways` and `change` update the pairs.
    """

    def __init__(self, heads: int) -> None:
        super().__init__()
        self.heads = heads
        width = heads * HEAD_WIDTH
        self.questions = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.guide = nn.Linear(PAIR_WIDTH, heads)
        self.message = nn.Linear(width + heads * PAIR_WIDTH, width)
        self.digest = nn.Sequential(nn.LayerNorm(width), _mlp(width, 2 * width, width))
        self.ends = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 4 * PAIR_WIDTH))
        self.ways = nn.Linear(PAIR_WIDTH, 2 * PAIR_WIDTH)
        self.change = nn.Linear(PAIR_WIDTH, PAIR_WIDTH)

    def forward(self, nodes: Tensor, pairs: Tensor, present: Tensor) -> tuple[Tensor, Tensor]:
        query, key, value = self.questions(nodes).unflatten(2, (3, self.heads, -1)).unbind(2)
        affinity = torch.einsum("bihc,bjhc->bihj", query, key) / HEAD_WIDTH**0.5 + self.guide(pairs).mT
        attention = affinity.masked_fill(~present[:, None, None], -1e4).softmax(dim=3)
        messages = torch.einsum("bihj,bjhc->bihc", attention, value), attention @ pairs
        nodes = nodes + self.message(torch.cat(messages, dim=3).flatten(2))
        nodes = nodes + self.digest(nodes)
        start, end, start_gain, end_gain = self.ends(nodes).chunk(4, dim=2)
        forward_part, reverse_part = self.ways(pairs).chunk(2, dim=3)
        mixed = forward_part * (1 + start_gain[:, :, None] + end_gain[:, None]) + reverse_part.transpose(1, 2)
        return nodes, pairs + self.change((mixed + start[:, :, None] + end[:, None]).relu())


class RoofGraph(nn.Module):
    """(N, V, ·) vertex and (N, V, V, ·) pair descriptors to each vertex's shift and each ordered pair's score."""

    def __init__(self, vertex_inputs: int, pair_inputs: int, heads: int, layers: int) -> None:
        super().__init__()
        width = heads * HEAD_WIDTH
        self.vertex = _mlp(vertex_inputs, width, width)
        self.pair = _mlp(pair_inputs, 2 * PAIR_WIDTH, PAIR_WIDTH)
        self.layers = nn.ModuleList(GraphLayer(heads) for _ in range(layers))
        self.shift = nn.Sequential(nn.LayerNorm(width), _mlp(width, width, 2))
        self.score = _mlp(PAIR_WIDTH, PAIR_WIDTH, 1)

    def forward(self, vertices: Tensor, pairs: Tensor, present: Tensor) -> tuple[Tensor, Tensor]:
        nodes = self.vertex(vertices)
        pairs = self.pair(pairs)
        for layer in self.layers:
            nodes, pairs = layer(nodes, pairs, present)
        apart = ~torch.eye(present.shape[1], dtype=torch.bool, device=present.device)
        possible = present[:, :, None] & present[:, None] & apart
        # Few pairs are sides, so an untrained network starts with a negative bias.
        scores = (4 * self.score(pairs)[..., 0].float() - 2).masked_fill(~possible, IMPOSSIBLE)
        return self.shift(nodes).float(), scores


def sinkhorn(scores: Tensor) -> Tensor:
    """Sinkhorn normalisation of (N, V, V) logits, to those of the flow on each ordered pair.

    A pair carries at most 1 and a vertex sends what it receives, so a vertex joins as many faces as it needs.
    """
    for _ in range(SINKHORN_ITERATIONS):
        flow = scores.sigmoid()
        # Half of Sinkhorn's step, because both ends of a pair take theirs at once.
        potential = ((flow.sum(dim=1) + 0.01) / (flow.sum(dim=2) + 0.01)).log() / 4
        scores = scores + potential[:, :, None] - potential[:, None]
    return scores
