"""The features of a pixel for the shallow models. Every feature is a byte."""

from collections.abc import Callable

import cv2
import numpy as np

from footprint_cli.model.card import ModelCard, Trees

CLAHE_SIDE = 64
GABOR = [cv2.getGaborKernel((9, 9), 2, angle, 6, 0.5, np.pi / 2) / 4 for angle in np.arange(4) * np.pi / 4]

FILTERS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "equalised": cv2.equalizeHist,
    "clahe": lambda grey: cv2.createCLAHE(2, [max(side // CLAHE_SIDE, 1) for side in grey.shape[::-1]]).apply(grey),
    "morphological": lambda grey: cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, np.ones((5, 5), np.uint8)),
    "gabor": lambda grey: np.max([cv2.convertScaleAbs(cv2.filter2D(grey, cv2.CV_32F, wave)) for wave in GABOR], axis=0),
    "canny": lambda grey: cv2.Canny(grey, 100, 200),
}


def feature_names(card: ModelCard) -> list[str]:
    assert isinstance(card.architecture, Trees)
    names = ["blue", "green", "red", "grey"] if card.needs_imagery else []
    if card.needs_height:
        names.append("height")
    return [*names, *dict.fromkeys(card.architecture.filters)]


def features(pixels: np.ndarray, card: ModelCard) -> np.ndarray:
    """From (H, W, bands) bytes to (H, W, features). Filters work on grey, or on height if there is no imagery."""
    planes = dict(zip(card.bands, cv2.split(pixels), strict=True))
    if card.needs_imagery:
        planes["grey"] = cv2.cvtColor(np.ascontiguousarray(pixels[..., :3]), cv2.COLOR_RGB2GRAY)
    filtered = planes["grey" if card.needs_imagery else "height"]
    return np.dstack([planes[name] if name in planes else FILTERS[name](filtered) for name in feature_names(card)])
