"""Fields for a model that gives only the probability of a building."""

import cv2
import numpy as np

from footprint_cli.core.fields import Fields

GRADIENT_SIGMA = 1.2
FRAME_SIGMA = 4.0


def fields_of_probability(interior: np.ndarray, valid: np.ndarray) -> Fields:
    """Fields for an (H, W) probability map: no edges, and a frame field estimated from its gradients."""
    return Fields.quantise(interior, np.zeros_like(interior), _estimate_frame(interior), valid)


def _estimate_frame(interior: np.ndarray) -> np.ndarray:
    """The mean fourth power of the nearby gradients' directions, in which perpendicular walls agree."""
    smooth = cv2.GaussianBlur(interior, (0, 0), GRADIENT_SIGMA)
    gradient = np.dstack([cv2.Scharr(smooth, -1, 1, 0), cv2.Scharr(smooth, -1, 0, 1)]).view(np.complex64)[..., 0]
    squared = gradient * gradient
    votes = squared * squared / (abs(squared) + 1e-6)
    pooled = cv2.GaussianBlur(votes[..., None].view(np.float32), (0, 0), FRAME_SIGMA).view(np.complex64)[..., 0]
    return pooled / (abs(pooled) + 1e-6)
