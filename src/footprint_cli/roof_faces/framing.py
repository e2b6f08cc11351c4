"""How a roof is shown to a model, in training and in use."""

import cv2
import numpy as np

MARGIN = 0.05
"""The margin around a roof, as a share of its longer side: RoofOpt's crops have this much."""


def scaled(pixels: np.ndarray, side: int) -> tuple[np.ndarray, np.ndarray]:
    """Resize an image so that its longer side is `side`. Also returns the scale factors of x and y."""
    extent = np.array(pixels.shape[1::-1])
    wanted = np.rint(extent * side / extent.max()).clip(1).astype(int)
    method = cv2.INTER_AREA if side < extent.max() else cv2.INTER_CUBIC
    return cv2.resize(pixels, wanted.tolist(), interpolation=method), wanted / extent
