"""PolyRoof's training objective: the segmentation, vertex, matching, refinement and area losses."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from footprint_cli.model.devices import mixed_precision
from footprint_cli.model.networks.polyroof import EDGE, INTERIOR, MIN_PEAK, VERTEX, Graph, PolyRoof, peaks
from footprint_cli.model.networks.roof_graph import sinkhorn
from footprint_cli.training.losses import segmentation_loss
from footprint_cli.training.recipe import Recipe
from footprint_cli.training.roof_crops import RoofSample

VERTEX_SIGMA = 1.3
VERTEX_WEIGHT = 40.0
"""Without it the Dice loss rules, which has no gradient at a vertex that is missed altogether."""
MATCH_RADIUS = 3.5
"""A peak within this many pixels of a true vertex stands for it."""
NEGATIVES = 6
AREA_GRID = 20
SHARPNESS = 0.5
"""The sharpness of a softly rasterised side, in 1 / pixels."""


class RoofObjective(nn.Module):
    """A batch to its loss terms, in the order of `names`, neither normalised nor weighted."""

    def __init__(self, network: PolyRoof, recipe: Recipe, precision: torch.dtype) -> None:
        super().__init__()
        self.network = network
        self.dice = recipe.losses.dice
        self.precision = precision
        # There is no teacher to project features onto.
        self.projection = nn.Identity()
        self.names: tuple[str, ...] = ("interior", "edge", "vertex", "matching", "refinement")
        if recipe.losses.area > 0:
            self.names += ("area",)

    def forward(self, batch: RoofSample[Tensor]) -> Tensor:
        real = batch.vertices[..., 2] > 0
        truth = batch.vertices[..., :2]
        side = batch.pixels.shape[1]
        with mixed_precision(batch.pixels.device, self.precision):
            features = self.network.forward_backbone(batch.pixels)
        points, present = _candidates(features.logits, truth, real)
        with mixed_precision(batch.pixels.device, self.precision):
            graph = self.network.connect(features, points, present)
        graph = Graph(graph.points, sinkhorn(graph.scores))

        start, end, face = batch.sides.unbind(2)
        pairs = start * points.shape[1] + end
        joined = torch.zeros_like(graph.scores).flatten(1).scatter_add_(1, pairs, (face > 0).float()).clamp(max=1)
        everywhere = torch.ones_like(features.logits[:, EDGE])
        heat = _heat_map(truth, real, side)
        errors = (graph.points[:, : truth.shape[1]] - truth).norm(dim=2)
        terms = [
            segmentation_loss(features.logits[:, INTERIOR], batch.interior.float(), everywhere, self.dice),
            segmentation_loss(features.logits[:, EDGE], batch.edge.float(), everywhere, self.dice),
            segmentation_loss(features.logits[:, VERTEX], heat, 1 + VERTEX_WEIGHT * heat, self.dice),
            functional.binary_cross_entropy_with_logits(graph.scores.flatten(1), joined, reduction="sum")
            / joined.sum(),
            errors[real].mean(),
        ]
        return torch.stack([*terms, area_loss(graph, truth, batch.sides, side)] if "area" in self.names else terms)


def _heat_map(points: Tensor, real: Tensor, side: int) -> Tensor:
    """The (N, side, side) target of the vertex map: a Gaussian at each of the (N, V, 2) points that is real."""
    offsets = torch.arange(side, device=points.device) + 0.5 - points[..., None]
    across, down = ((offsets / VERTEX_SIGMA).square().clamp(max=40) / -2).exp().unbind(2)
    return ((down * real[..., None]).mT @ across).clamp(max=1)


def _candidates(logits: Tensor, truth: Tensor, real: Tensor) -> tuple[Tensor, Tensor]:
    """Each true vertex as it was detected, or else as it is; then the strongest peaks that stand for none."""
    found, confidences = peaks(logits, truth.shape[1] + NEGATIVES)
    distances = torch.cdist(truth, found).masked_fill(~real[..., None] | (confidences[:, None] < MIN_PEAK), math.inf)
    gap, nearest = distances.min(dim=2)
    mutual = distances.argmin(dim=1).gather(1, nearest) == torch.arange(truth.shape[1], device=truth.device)
    detected = (gap < MATCH_RADIUS) & mutual
    own = torch.where(detected[..., None], found.take_along_dim(nearest[..., None], 1), truth.floor() + 0.5)
    taken = torch.zeros_like(confidences).scatter_add_(1, nearest, detected.float())
    strengths, negatives = (confidences * (taken == 0)).topk(NEGATIVES)
    points = torch.cat([own, found.take_along_dim(negatives[..., None], 1)], dim=1)
    return points, torch.cat([real, strengths > MIN_PEAK], dim=1)


def _windings(points: Tensor, start: Tensor, end: Tensor, side: int, sharpness: float) -> Tensor:
    """(N, sides, cells): the share of a turn that each side makes, seen from each cell of a coarse grid."""
    steps = (torch.arange(AREA_GRID, device=points.device) + 0.5) * side / AREA_GRID
    x, y = torch.cartesian_prod(steps, steps).T
    a, b = (points.take_along_dim(ends[..., None], 1) for ends in (start, end))
    ax = a[..., :1] - x
    ay = a[..., 1:] - y
    bx = b[..., :1] - x
    by = b[..., 1:] - y
    cross, dot = ax * by - ay * bx, ax * bx + ay * by
    # The angle jumps from -π to π across a side. Easing that jump is what lets the loss move the vertices.
    distance = cross / ((b - a).detach().norm(dim=2, keepdim=True) + 1e-3)
    eased = torch.where(dot < 0, (sharpness * distance).tanh(), cross.sign())
    return eased * torch.atan2(cross.abs(), dot).detach() / (2 * math.pi)


def _soft_f1(drawn: Tensor, true: Tensor) -> Tensor:
    drawn = drawn.clamp(0, 1)
    return (2 * (drawn * true).sum(dim=-1) + 1) / ((drawn + true).sum(dim=-1) + 1)


def area_loss(graph: Graph, truth: Tensor, sides: Tensor, side: int) -> Tensor:
    """The PolyRoof paper's equation 1, as 1 - soft F1 of the building, of its faces, and of their harmonic mean.

    A pair is drawn as strongly as the transport uses it. The building has all likely pairs, and a face its true ones.
    """
    start, end, face = sides.unbind(2)
    count = graph.points.shape[1]
    flow = graph.scores.sigmoid().flatten(1)
    members = functional.one_hot(face)[..., 1:].mT.float()
    true_faces = (members @ _windings(truth, start, end, side, 1e3)).clamp(0, 1)
    own_sides = flow.gather(1, start * count + end)[..., None] * _windings(graph.points, start, end, side, SHARPNESS)
    counted = members.amax(dim=2)
    faces = (_soft_f1(members @ own_sides, true_faces) * counted).sum(dim=1) / counted.sum(dim=1).clamp(min=1)
    strengths, likely = flow.topk(min(sides.shape[1] + 8, flow.shape[1]))
    drawn = strengths[:, None] @ _windings(graph.points, likely // count, likely % count, side, SHARPNESS)
    building = _soft_f1(drawn[:, 0], true_faces.sum(dim=1).clamp(max=1))
    return (3 - building - faces - 2 * building * faces / (building + faces)).mean()
