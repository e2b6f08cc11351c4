"""PolyRoof's attentional graph network, and the optimal transport that its scores go through."""

import torch
from torch import Tensor, nn

HEAD_WIDTH = 24
PAIR_WIDTH = 32
IMPOSSIBLE = -30.0
SINKHORN_ROUNDS = 8


def _perceptron(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, outputs))


class GraphLayer(nn.Module):
    """Vertices attend to each other, guided by what lies between them. Then each pair hears from its two ends."""

    def __init__(self, heads: int) -> None:
        super().__init__()
        self.heads, width = heads, heads * HEAD_WIDTH
        self.questions = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.guide = nn.Linear(PAIR_WIDTH, heads)
        self.message = nn.Linear(width + heads * PAIR_WIDTH, width)
        self.digest = nn.Sequential(nn.LayerNorm(width), _perceptron(width, 2 * width, width))
        self.ends = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 4 * PAIR_WIDTH))
        self.ways = nn.Linear(PAIR_WIDTH, 2 * PAIR_WIDTH)
        self.change = nn.Linear(PAIR_WIDTH, PAIR_WIDTH)

    def forward(self, nodes: Tensor, pairs: Tensor, present: Tensor) -> tuple[Tensor, Tensor]:
        query, key, value = self.questions(nodes).unflatten(2, (3, self.heads, -1)).unbind(2)
        affinity = torch.einsum("bihc,bjhc->bihj", query, key) / HEAD_WIDTH**0.5 + self.guide(pairs).mT
        attention = affinity.masked_fill(~present[:, None, None], -1e4).softmax(dim=3)
        heard = torch.einsum("bihj,bjhc->bihc", attention, value), attention @ pairs
        nodes = nodes + self.message(torch.cat(heard, dim=3).flatten(2))
        nodes = nodes + self.digest(nodes)
        start, end, start_gain, end_gain = self.ends(nodes).chunk(4, dim=2)
        there, back = self.ways(pairs).chunk(2, dim=3)
        mixed = there * (1 + start_gain[:, :, None] + end_gain[:, None]) + back.transpose(1, 2)
        return nodes, pairs + self.change((mixed + start[:, :, None] + end[:, None]).relu())


class RoofGraph(nn.Module):
    """(N, V, ·) vertex and (N, V, V, ·) pair descriptors to each vertex's shift and each ordered pair's score."""

    def __init__(self, vertex_inputs: int, pair_inputs: int, heads: int, layers: int) -> None:
        super().__init__()
        width = heads * HEAD_WIDTH
        self.vertex = _perceptron(vertex_inputs, width, width)
        self.pair = _perceptron(pair_inputs, 2 * PAIR_WIDTH, PAIR_WIDTH)
        self.layers = nn.ModuleList(GraphLayer(heads) for _ in range(layers))
        self.shift = nn.Sequential(nn.LayerNorm(width), _perceptron(width, width, 2))
        self.score = _perceptron(PAIR_WIDTH, PAIR_WIDTH, 1)

    def forward(self, vertices: Tensor, pairs: Tensor, present: Tensor) -> tuple[Tensor, Tensor]:
        nodes, pairs = self.vertex(vertices), self.pair(pairs)
        for layer in self.layers:
            nodes, pairs = layer(nodes, pairs, present)
        apart = ~torch.eye(present.shape[1], dtype=torch.bool, device=present.device)
        possible = present[:, :, None] & present[:, None] & apart
        # Few pairs are sides, so an untrained network starts by doubting all of them.
        scores = (4 * self.score(pairs)[..., 0].float() - 2).masked_fill(~possible, IMPOSSIBLE)
        return self.shift(nodes).float(), scores


def balanced(scores: Tensor) -> Tensor:
    """Sinkhorn's rounds, for a transport in which a pair carries at most 1 and a vertex sends what it receives.

    A vertex so takes part in as many faces as it needs. The result is the logits of what each pair carries.
    """
    for _ in range(SINKHORN_ROUNDS):
        flow = scores.sigmoid()
        # Half of Sinkhorn's step, because both ends of a pair take theirs at once.
        potential = ((flow.sum(dim=1) + 0.01) / (flow.sum(dim=2) + 0.01)).log() / 4
        scores = scores + potential[:, :, None] - potential[:, None]
    return scores
