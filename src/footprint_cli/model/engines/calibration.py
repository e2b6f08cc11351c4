"""Calibration images for int8 quantisation: generated towns that span the activations of real imagery."""

import cv2
import numpy as np

from footprint_cli.core.tile import Tile
from footprint_cli.model.card import band_range
from footprint_cli.synthetic import generate_town

SIDE = 384
VARIANTS = ((1, 1, 0), (2.2, 1, 0), (1.6, 0.5, 12), (0.6, 2, 0), (1.5, 1.5, 25), (1.2, 1, 4))
"""Contrast, size of a pixel against the model's, and grain."""


def calibration_images(bands: tuple[str, ...]) -> list[np.ndarray]:
    images = []
    for seed, (contrast, coarseness, grain) in enumerate(VARIANTS):
        town = generate_town(seed, (SIDE, SIDE), 0.3 * coarseness)
        pixels = town.pixels.astype(np.float32)
        noise = cv2.GaussianBlur(np.random.default_rng(seed).normal(0, 2 * grain, (SIDE, SIDE)), (0, 0), 0.7)
        image = ((pixels - pixels.mean()) * contrast + 120 + noise[..., None]).clip(0, 255).astype(np.uint8)
        metres = town.above_ground() * contrast**2 + noise / 8
        image = Tile.all_valid(image).with_height(metres).pixels[..., band_range(bands)].copy()
        image[: 16 * seed] = 0
        images.append(image)
    return images
