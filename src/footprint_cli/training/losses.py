"""The eight loss terms of the EA-DBFFN paper (equations 7 to 15)."""

import torch
from torch import Tensor
from torch.nn import functional

from footprint_cli.model.networks.ea_dbffn import Prediction
from footprint_cli.training.recipe import LossWeights
from footprint_cli.training.targets import Sample

COUPLING_TERMS = ("interior_field", "edge_field", "interior_edge")
TERMS = ("interior", "edge", "align", "align90", "smooth", *COUPLING_TERMS)


def gradient(maps: Tensor) -> tuple[Tensor, Tensor]:
    """Scharr's derivatives along x and y of (..., H, W) maps, without the outermost pixels. A unit step gives 1."""
    across = maps[..., 2:] - maps[..., :-2]
    down = maps[..., 2:, :] - maps[..., :-2, :]
    along_x = (across[..., 2:, :] + across[..., :-2, :]) * (3 / 16) + across[..., 1:-1, :] * (10 / 16)
    along_y = (down[..., 2:] + down[..., :-2]) * (3 / 16) + down[..., 1:-1] * (10 / 16)
    return along_x, along_y


def misalignment(frame: Tensor, real: Tensor, imaginary: Tensor) -> Tensor:
    """|f(z)|² for an (N, 4, H, W) frame field, given the two (N, H, W) parts of z²."""
    c0_real, c0_imaginary, c2_real, c2_imaginary = frame.unbind(1)
    sum_real, sum_imaginary = real + c2_real, imaginary + c2_imaginary
    f_real = real * sum_real - imaginary * sum_imaginary + c0_real
    f_imaginary = real * sum_imaginary + imaginary * sum_real + c0_imaginary
    return f_real.square() + f_imaginary.square()


def segmentation_loss(logits: Tensor, target: Tensor, weight: Tensor, dice_weight: float) -> Tensor:
    """Weighted binary cross-entropy plus Dice loss. The three tensors are (N, H, W)."""
    entropy = (functional.binary_cross_entropy_with_logits(logits, target, reduction="none") * weight).mean()
    probability = logits.sigmoid()
    counted = weight.clamp(max=1)
    overlap = (counted * probability * target).sum()
    total = (counted * (probability + target)).sum()
    return entropy + dice_weight * (1 - (2 * overlap + 1) / (total + 1))


def _coupling(probability: Tensor, frame: Tensor, valid: Tensor) -> tuple[Tensor, Tensor]:
    """How badly the level lines of a map follow the field, and the length of the map's gradient."""
    x, y = gradient(probability)
    squared = x.square() + y.square() + 1e-6
    length = squared.sqrt()
    # A level line runs along i·∇, whose square is -∇².
    error = misalignment(frame, (y.square() - x.square()) / squared, -2 * x * y / squared)
    return (length.detach() * error * valid).mean(), length


def loss_terms(prediction: Prediction, batch: Sample[Tensor], dice_weight: float) -> Tensor:
    """The terms in the order of TERMS, neither normalised nor weighted."""
    interior_logits, edge_logits = prediction.logits.float().unbind(1)
    frame = prediction.frame.float()
    interior, edge = interior_logits.sigmoid(), edge_logits.sigmoid()
    real, imaginary = batch.tangent.unbind(1)
    inner = (..., slice(1, -1), slice(1, -1))
    valid = batch.valid[inner]

    interior_field, steepness = _coupling(interior, frame[inner], valid)
    edge_field, _ = _coupling(edge, frame[inner], valid)
    outside_or_on_wall = torch.maximum(1 - interior[inner], steepness)
    terms = {
        "interior": segmentation_loss(interior_logits, batch.interior, batch.interior_weight, dice_weight),
        "edge": segmentation_loss(edge_logits, batch.edge, batch.edge_weight, dice_weight),
        "align": (batch.edge * batch.valid * misalignment(frame, real, imaginary)).mean(),
        "align90": (
            (batch.edge - batch.vertex).clamp(0, 1) * batch.valid * misalignment(frame, -real, -imaginary)
        ).mean(),
        "smooth": (sum(part.square() for part in gradient(frame)) * valid[:, None]).mean(),
        "interior_field": interior_field,
        "edge_field": edge_field,
        "interior_edge": (outside_or_on_wall * (steepness - edge[inner]).abs() * valid).mean(),
    }
    return torch.stack([terms[name] for name in TERMS])


def term_weights(names: tuple[str, ...], weights: LossWeights, epoch: float) -> Tensor:
    """Each term's weight at this epoch. The coupling terms ramp up from zero."""
    ramp = min(epoch / weights.ramp_epochs, 1) if weights.ramp_epochs else 1
    return torch.tensor([getattr(weights, name) * (ramp if name in COUPLING_TERMS else 1) for name in names])
