"""A forest as an engine: from images to fields."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from footprint_cli.core.frame_field import fields_of_probability
from footprint_cli.model.card import ModelCard
from footprint_cli.model.trees.features import feature_names, features
from footprint_cli.model.trees.forest import Forest, load_forest

SMOOTHING = 1.0
"""Pixels. Lone pixels of either class would otherwise fray every outline."""


@dataclass(frozen=True)
class TreeEngine:
    forest: Forest
    card: ModelCard

    @classmethod
    def load(cls, path: Path, card: ModelCard) -> "TreeEngine":
        return cls(load_forest(path, len(feature_names(card))), card)

    def _probabilities(self, image: np.ndarray) -> np.ndarray:
        rows = features(image, self.card).reshape(image.shape[0] * image.shape[1], -1)
        if rows.shape[1] > len(self.card.bands) + self.card.needs_imagery:
            return self.forest.probabilities(rows)
        # Without filters a pixel is its four bytes at most, and a tile has far fewer colours than pixels.
        codes = np.zeros((len(rows), 8), np.uint8)
        codes[:, 4 : 4 + image.shape[2]] = image.reshape(len(rows), -1)
        ranked = np.sort(codes.view("<u8")[:, 0] | np.arange(len(rows), dtype=np.uint64))
        pixel_indices = ranked.astype(np.uint32)
        is_new = np.append(True, np.diff(ranked >> 32) > 0)
        found = np.empty(len(rows), np.float32)
        found[pixel_indices] = self.forest.probabilities(rows[pixel_indices[is_new]])[is_new.cumsum() - 1]
        return found

    def __call__(self, images: Sequence[np.ndarray]) -> list[np.ndarray]:
        maps = (self._probabilities(image).reshape(image.shape[:2]) for image in images)
        smooth = (cv2.GaussianBlur(interior, (0, 0), SMOOTHING) for interior in maps)
        return [fields_of_probability(interior, np.ones(interior.shape, bool)).data for interior in smooth]
