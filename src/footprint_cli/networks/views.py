"""Test-time augmentation: the mean prediction over a tile's eight turns and flips."""

from collections.abc import Callable
from itertools import product

import torch
from torch import Tensor

from footprint_cli.networks.ea_dbffn import Prediction

FLIPPED = (1, -1, 1, -1)
"""Flipping either axis conjugates c₀ and c₂."""
TRANSPOSED = (1, -1, -1, 1)
"""Swapping the axes takes z to i·conj(z): a flip, and a quarter turn, which negates c₂."""


def averaged_over_views(network: Callable[[Tensor], Prediction], pixels: Tensor) -> Prediction:
    probabilities = frames = torch.zeros((), device=pixels.device)
    for transposed, flips in product((False, True), ((), (-1,), (-2,), (-1, -2))):
        view = pixels.permute(0, 3, 1, 2).flip(flips)
        logits, frame = network((view.mT if transposed else view).permute(0, 2, 3, 1).contiguous())
        signs = torch.tensor(FLIPPED) ** len(flips) * torch.tensor(TRANSPOSED) ** int(transposed)
        logits, frame = ((maps.mT if transposed else maps).flip(flips).float() for maps in (logits, frame))
        probabilities = probabilities + logits.sigmoid() / 8
        frames = frames + frame * signs.to(frame)[:, None, None] / 8
    return Prediction(probabilities.logit(1e-6), frames)
