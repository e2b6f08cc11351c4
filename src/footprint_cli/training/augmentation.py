"""Random views of a scene.

The pixels and the walls go through one affine map and the targets are drawn afterwards, so the field turns with
the image and edges keep their width at any scale.
"""

import cv2
import numpy as np
from numpy.random import Generator

from footprint_cli.training.recipe import Augmentation

LUMA = np.array([0.299, 0.587, 0.114])
HUE = np.array([[0, -1, 1], [1, 0, -1], [-1, 1, 0]]) / 3**0.5
"""Turns colours about the grey axis, for a small angle."""
HAZE = np.array([0.95, 1.0, 1.08])
COARSEST = 3.3
UPRIGHT_SHARE = 0.3
"""The share of views that rotate by right angles: walls along the pixel grid are common, and look sharper."""


def _random_angle(rng: Generator) -> float:
    return np.pi / 2 * (rng.integers(4) if rng.random() < UPRIGHT_SHARE else rng.uniform(0, 4))


def random_view(rng: Generator, centre: np.ndarray, size: int, settings: Augmentation) -> np.ndarray:
    """A 2x3 matrix from the scene's pixel coordinates to those of a crop around `centre`."""
    angle = _random_angle(rng)
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    linear = settings.scale ** rng.uniform(-1, 1) * rotation * [rng.choice([-1, 1]), 1]
    return np.column_stack([linear, size / 2 - linear @ centre])


def warped(pixels: np.ndarray, view: np.ndarray, size: int, method: int) -> np.ndarray:
    """Apply a 2x3 view to an image, with an OpenCV interpolation `method`, giving `size` pixels a side."""
    between_centres = np.column_stack([view[:, :2], view @ [0.5, 0.5, 1] - 0.5])
    return cv2.warpAffine(pixels, between_centres, (size, size), flags=method)


def warp(pixels: np.ndarray, view: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """A crop's bytes and validity, from (H, W, 4) bytes whose last channel is 255 where there is imagery."""
    crop = warped(pixels, view, size, cv2.INTER_CUBIC)
    return cv2.cvtColor(crop, cv2.COLOR_RGBA2RGB), crop[..., 3] > 127


def distance_from_random_line(rng: Generator, size: int) -> np.ndarray:
    """Each pixel's signed distance from a random line through a crop."""
    angle = _random_angle(rng)
    x, y = rng.uniform(0.1, 0.9, 2) * size
    steps = np.arange(size, dtype=np.float32)
    return (steps - x) * np.cos(angle) + (steps[:, None] - y) * np.sin(angle)


def _tone_curve(rng: Generator, pixels: np.ndarray, settings: Augmentation) -> np.ndarray:
    """A random (256, 3) look-up table from 0 to 1: stretch, gamma, contrast, exposure and haze."""
    levels = np.tile(np.linspace(0, 1, 256)[:, None], 3)
    if rng.random() < settings.stretch and len(lit := pixels[::8, ::8][pixels[::8, ::8].any(axis=2)]):
        low, high = np.quantile(lit, [0.01, 0.99], axis=0) / 255
        levels = ((levels - low) / np.maximum(high - low, 0.4)).clip(0, 1)
    if rng.random() < settings.colour:
        levels = levels ** np.exp(rng.normal(0, 0.18) + rng.normal(0, 0.04, 3))
        contrast = np.exp(rng.normal(0, 0.18))
        brightness = rng.normal(0, 0.05) + rng.normal(0, 0.015, 3)
        levels = (levels - 0.45) * contrast + 0.45 + brightness
    if rng.random() < settings.exposure:
        levels = levels * rng.uniform(1.3, 2.1) ** rng.choice([1, 1, -1])
    if rng.random() < settings.haze:
        levels = levels + (rng.uniform(0.5, 0.9) * HAZE - levels) * rng.uniform(0.15, 0.5)
    return levels.clip(0, 1)


def recolour(rng: Generator, pixels: np.ndarray, settings: Augmentation) -> np.ndarray:
    """Photometric augmentation of (H, W, 3) bytes: shadow, tone, colour, blur, resolution, noise and JPEG."""
    if rng.random() < settings.shadow:
        depth = np.minimum(*(distance_from_random_line(rng, len(pixels)) for _ in range(2)))
        shade = (depth / rng.uniform(1, 6)).clip(0, 1).astype(np.float32)
        shaded = cv2.transform(pixels, np.diag(rng.uniform(0.15, 0.55) * HAZE ** rng.uniform(0, 2)))
        pixels = cv2.blendLinear(shaded, pixels, shade, 1 - shade)
    pixels = cv2.LUT(pixels, (255 * _tone_curve(rng, pixels, settings)).round().astype(np.uint8)[:, None])
    if rng.random() < settings.colour:
        saturation = np.exp(rng.normal(0, 0.3))
        pixels = cv2.transform(pixels, saturation * np.eye(3) + (1 - saturation) * LUMA + rng.normal(0, 0.12) * HUE)
    if rng.random() < settings.grey:
        pixels = cv2.transform(pixels, np.tile(LUMA, (3, 1)))
    if rng.random() < settings.blur:
        # A negative amount sharpens.
        amount = rng.choice([1.0, 1.0, -0.8])
        pixels = cv2.addWeighted(cv2.GaussianBlur(pixels, (0, 0), rng.uniform(0.5, 1.1)), amount, pixels, 1 - amount, 0)
    if (draw := rng.random()) < settings.coarse + settings.blocky:
        size = len(pixels)
        coarse = round(len(pixels) / COARSEST ** rng.uniform(0.3, 1))
        pixels = cv2.resize(pixels, (coarse, coarse), interpolation=cv2.INTER_AREA)
        enlarging = cv2.INTER_CUBIC if draw < settings.coarse else cv2.INTER_NEAREST_EXACT
        pixels = cv2.resize(pixels, (size, size), interpolation=enlarging)
    if rng.random() < settings.noise:
        grain = rng.standard_normal(pixels.shape, np.float32) * rng.uniform(1, 7)
        pixels = (pixels + grain).clip(0, 255).astype(np.uint8)
    if rng.random() < settings.jpeg:
        encoded = cv2.imencode(".jpg", pixels[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(25, 80))])[1]
        pixels = np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR_RGB))
    return pixels
