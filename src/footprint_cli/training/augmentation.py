"""Random views of a scene.

The pixels and the walls go through one affine map and the targets are drawn afterwards, so the field turns with
the image and edges keep their width at any scale.
"""

import cv2
import numpy as np
from numpy.random import Generator

from footprint_cli.recipe import Augmentation

LUMA = np.array([0.299, 0.587, 0.114])
UPRIGHT_SHARE = 0.3
"""Views that turn by whole quarters: walls along the pixel grid are common, and look sharper."""


def random_view(rng: Generator, centre: np.ndarray, size: int, settings: Augmentation) -> np.ndarray:
    """A 2x3 matrix from the scene's pixel coordinates to those of a crop around `centre`."""
    angle = np.pi / 2 * (rng.integers(4) if rng.random() < UPRIGHT_SHARE else rng.uniform(0, 4))
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    linear = settings.scale ** rng.uniform(-1, 1) * turn * [rng.choice([-1, 1]), 1]
    return np.column_stack([linear, size / 2 - linear @ centre])


def warp(pixels: np.ndarray, view: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """A crop's bytes and validity, from (H, W, 4) bytes whose last channel is 255 where there is imagery."""
    between_centres = np.column_stack([view[:, :2], view @ [0.5, 0.5, 1] - 0.5])
    crop = cv2.warpAffine(pixels, between_centres, (size, size), flags=cv2.INTER_CUBIC)
    return cv2.cvtColor(crop, cv2.COLOR_RGBA2RGB), crop[..., 3] > 127


def recolour(rng: Generator, pixels: np.ndarray, settings: Augmentation) -> np.ndarray:
    """Another camera, another day."""
    if rng.random() < settings.colour:
        levels = np.linspace(0, 1, 256)[:, None] ** np.exp(rng.normal(0, 0.18) + rng.normal(0, 0.04, 3))
        contrast, brightness = np.exp(rng.normal(0, 0.18)), rng.normal(0, 0.05) + rng.normal(0, 0.015, 3)
        table = ((levels - 0.45) * contrast + 0.45 + brightness).clip(0, 1) * 255
        pixels = cv2.LUT(pixels, table.round().astype(np.uint8)[:, None])
        saturation = np.exp(rng.normal(0, 0.3))
        pixels = cv2.transform(pixels, saturation * np.eye(3) + (1 - saturation) * LUMA)
    if rng.random() < settings.grey:
        pixels = cv2.transform(pixels, np.tile(LUMA, (3, 1)))
    if rng.random() < settings.blur:
        # A negative amount sharpens.
        amount = rng.choice([1.0, 1.0, -0.8])
        pixels = cv2.addWeighted(cv2.GaussianBlur(pixels, (0, 0), rng.uniform(0.5, 1.1)), amount, pixels, 1 - amount, 0)
    if rng.random() < settings.noise:
        grain = rng.standard_normal(pixels.shape, np.float32) * rng.uniform(1, 7)
        pixels = (pixels + grain).clip(0, 255).astype(np.uint8)
    return pixels
