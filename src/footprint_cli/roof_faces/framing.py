"""How a roof is shown to a model, in training and in use."""

import cv2
import numpy as np

MARGIN = 0.05
"""Around a roof, as a share of its longer side: RoofOpt's crops have this much."""


def scaled(pixels: np.ndarray, side: int) -> tuple[np.ndarray, np.ndarray]:
    """The picture with a longer side of this length, and the factors by which x and y grew."""
    extent = np.array(pixels.shape[1::-1])
    wanted = np.rint(extent * side / extent.max()).clip(1).astype(int)
    method = cv2.INTER_AREA if side < extent.max() else cv2.INTER_CUBIC
    return cv2.resize(pixels, wanted.tolist(), interpolation=method), wanted / extent
