"""What misleads a network and is rare in labelled data: shaded slopes, cast shadows, clouds and false colour."""

import cv2
import numpy as np
from numpy.random import Generator

from footprint_cli.training.augmentation import HAZE
from footprint_cli.training.targets import Sample

MIN_ROOF_PIXELS = 200
MIN_RECTANGULARITY = 0.7
LENGTHWISE_RIDGES = 0.75
THICK_CLOUD, THIN_CLOUD = 0.9, 0.5
"""Opacities. Between them it is unclear whether a roof can be seen, so there is no loss."""


def _mixed(pixels: np.ndarray, other: np.ndarray, share: np.ndarray) -> np.ndarray:
    """The pixels with their colours moved towards `other` by (H, W) shares. A height band stays."""
    mixed = pixels.copy()
    mixed[..., :3] = cv2.blendLinear(other, np.ascontiguousarray(pixels[..., :3]), share, 1 - share)
    return mixed


def _darkened(rng: Generator, pixels: np.ndarray, place: np.ndarray, light: float) -> np.ndarray:
    shaded = cv2.transform(np.ascontiguousarray(pixels[..., :3]), np.diag(light * HAZE ** rng.uniform(0, 2)))
    return _mixed(pixels, shaded, cv2.GaussianBlur(place.astype(np.float32), (0, 0), rng.uniform(0.4, 0.9)))


def with_shaded_slopes(rng: Generator, sample: Sample[np.ndarray]) -> Sample[np.ndarray]:
    """Half of most rectangular roofs lies in shade, as beyond a ridge. The targets stay."""
    roofs = (sample.interior > 0.5).view(np.uint8)
    slopes = np.zeros_like(roofs)
    for outline in cv2.findContours(roofs, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        (_, (length, width), _) = rectangle = cv2.minAreaRect(outline)
        if cv2.contourArea(outline) > max(MIN_ROOF_PIXELS, MIN_RECTANGULARITY * length * width) and rng.random() < 0.7:
            corners = np.roll(cv2.boxPoints(rectangle), 2 * rng.integers(2), axis=0)
            starts_across = np.hypot(*(corners[1] - corners[0])) < np.hypot(*(corners[2] - corners[1]))
            if starts_across == (rng.random() < LENGTHWISE_RIDGES):
                corners = np.roll(corners, 1, axis=0)
            a, b, c, d = corners + 0.1 * (corners - corners.mean(axis=0))
            cv2.fillConvexPoly(slopes, np.rint([a, b, (b + c) / 2, (a + d) / 2]).astype(np.int32), 1)
    return sample._replace(pixels=_darkened(rng, sample.pixels, slopes & roofs, rng.uniform(0.35, 0.8)))


def with_cast_shadows(rng: Generator, sample: Sample[np.ndarray]) -> Sample[np.ndarray]:
    """Each building throws a shadow on the ground beside it. The targets stay."""
    reach, angle = int(rng.integers(3, 16)), rng.uniform(0, 2 * np.pi)
    fall = np.zeros((2 * reach + 1, 2 * reach + 1), np.uint8)
    cv2.line(fall, (reach, reach), (round(reach * (1 + np.cos(angle))), round(reach * (1 + np.sin(angle)))), 1)
    roofs = (sample.interior > 0.5).view(np.uint8)
    shadows = cv2.dilate(roofs, fall) > roofs
    return sample._replace(pixels=_darkened(rng, sample.pixels, shadows, rng.uniform(0.25, 0.6)))


def _billows(rng: Generator, size: int, cells: int) -> np.ndarray:
    return cv2.resize(rng.standard_normal((cells, cells), np.float32), (size, size), interpolation=cv2.INTER_CUBIC)


def with_cloud(rng: Generator, sample: Sample[np.ndarray]) -> Sample[np.ndarray]:
    """A cloud, ragged or smooth and often burnt out, over part of the crop. What it hides is ground."""
    size, roughness = len(sample.valid), rng.uniform(0, 0.6)
    depth = _billows(rng, size, int(rng.integers(2, 5)))
    for octave in (1, 2, 3):
        depth += roughness**octave * _billows(rng, size, 4 << octave)
    depth -= np.quantile(depth[::8, ::8], rng.uniform(0.15, 0.85))
    opacity = (depth / (depth.std() * rng.uniform(0.1, 0.8))).clip(0, 1).astype(np.float32)
    white = rng.uniform(205, 300) + rng.uniform(0, 15) * _billows(rng, size, 12)
    cloud = cv2.cvtColor(white.clip(0, 255).astype(np.uint8), cv2.COLOR_GRAY2RGB)
    visible = opacity < THICK_CLOUD
    doubtful = (opacity > THIN_CLOUD) & visible & (sample.interior + sample.edge > 0.1)
    return sample._replace(
        pixels=_mixed(sample.pixels, cloud, opacity),
        interior=sample.interior * visible,
        edge=sample.edge * visible,
        interior_weight=np.where(visible, sample.interior_weight * ~doubtful, sample.valid),
        edge_weight=np.where(visible, sample.edge_weight * ~doubtful, sample.valid),
    )


def in_false_colour(rng: Generator, sample: Sample[np.ndarray]) -> Sample[np.ndarray]:
    """Near-infrared, red and green. The infrared is imitated: green things are bright in it."""
    red, green, blue = cv2.split(sample.pixels[..., :3].astype(np.float32))
    greenness = cv2.GaussianBlur((2 * green - red - blue) / (red + green + blue + 30), (0, 0), 1)
    # Colour casts differ, so the crop itself says where green begins.
    neutral = np.clip(np.quantile(greenness[::4, ::4], rng.uniform(0.2, 0.5)), -0.03, 0.04)
    foliage = ((greenness - neutral) / rng.uniform(0.03, 0.1)).clip(0, 1)
    # Most green roofs are dark in infrared, but some paints and all mosses are bright.
    if rng.random() < 0.5:
        foliage *= 1 - sample.interior
    bare = red * rng.uniform(0.6, 1.1) + (red - blue) * rng.uniform(-0.4, 0.5)
    leaves = green * rng.uniform(0.9, 1.6) + rng.uniform(10, 65)
    infrared = (bare + foliage * (leaves - bare)).clip(0, 255)
    pixels = sample.pixels.copy()
    pixels[..., :3] = np.dstack([infrared, red, green] if rng.random() < 0.85 else [infrared, green, blue])
    return sample._replace(pixels=pixels)
