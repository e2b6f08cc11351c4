"""How values that are not bytes become bytes."""

from typing import NamedTuple

import cv2
import numpy as np

STRETCH_PERCENTILES = (0.5, 99.5)
USUAL_MEDIAN = 0.4
MIN_FILL_PIXELS = 16
FILL_SHARE = 0.05
"""An extreme value is fill if this much of the sample has it, or if it lies far from the rest."""
MIN_PATCH_PIXELS = 256
CLOUD_BRIGHTNESS = 1.25
"""A pixel is as bright as a cloud above this many times the range of clear ground."""
CLOUD_SHARE, CLOUD_EDGE_SHARE = 0.75, 0.02
"""The bright shares of a patch that lies in a cloud, and of one that may lie on its edge."""
SPOILT_RANGE = 0.7
"""Clouds are left out when the ground would get less than this share of the bytes."""


class Stretch(NamedTuple):
    limits: tuple[tuple[float, float], ...]
    """The values that become 0 and 255: one pair for all the bands, or one for each."""
    gamma: float = 1.0

    def __str__(self) -> str:
        ranges = " / ".join(f"{low:.6g} to {high:.6g}" for low, high in self.limits)
        return ranges if self.gamma == 1 else f"{ranges}, gamma {self.gamma:.2f}"


class PatchSample(NamedTuple):
    """A sample of one place."""

    values: np.ndarray
    """The (3, N) values of its valid pixels."""
    texture: float = 0.0

    @classmethod
    def of(cls, bands: np.ndarray, valid: np.ndarray, step: int = 1) -> "PatchSample":
        """Sample every `step`th valid pixel of one or three (H, W) bands."""
        values = bands[:, valid & bands.any(axis=0)][:, ::step].copy()
        with np.errstate(over="ignore", invalid="ignore"):
            bends = abs(np.diff(bands[0, ::8].astype(np.float32), 2))[valid[::8, 1:-1]]
        texture = np.median(np.nan_to_num(bends, posinf=0)) if bends.size else 0
        return cls(np.broadcast_to(values, (3, values.shape[1])), float(texture))


def _pooled(patches: list[PatchSample]) -> np.ndarray:
    return np.hstack([patch.values for patch in patches])


def _limits(values: np.ndarray) -> list[float]:
    """The stretch percentiles of a subsample of (3, N) values, which is enough to tell what lies far outside."""
    return np.percentile(values[:, :: values.shape[1] // 20_000 + 1], STRETCH_PERCENTILES).tolist()


def _extreme_fill(values: np.ndarray) -> float | None:
    """The lowest or the highest of (3, N) values, if it is no measurement."""
    for extreme in (values.min(), values.max()):
        is_extreme = (values == extreme).all(axis=0)
        if MIN_FILL_PIXELS <= is_extreme.sum() < len(is_extreme):
            low, high = _limits(values[:, ~is_extreme])
            reach = (high - low) / 2
            if is_extreme.mean() > FILL_SHARE or not low - reach <= float(extreme) <= high + reach:
                return extreme
    return None


def _without_fill(patches: list[PatchSample]) -> list[PatchSample]:
    # Sheets can differ in their fill.
    for _ in range(4):
        if (fill := _extreme_fill(_pooled(patches))) is None:
            break
        patches = [PatchSample(values[:, (values != fill).any(axis=0)], texture) for values, texture in patches]
    return patches


def _without_clouds(patches: list[PatchSample]) -> list[PatchSample]:
    """Drop cloudy patches: smooth, and brighter all over than the highlights of textured ground."""
    large = [patch for patch in patches if patch.values.shape[1] >= MIN_PATCH_PIXELS]
    if not large:
        return patches
    textures = np.array([patch.texture for patch in large])
    is_textured = textures >= np.percentile(textures, 75)
    samples = [patch.values[:, ::7] for patch in large]
    low, high = np.median([_limits(samples[index]) for index in np.flatnonzero(is_textured)], axis=0)
    bright = np.array([np.mean(sample.max(axis=0) > low + CLOUD_BRIGHTNESS * (high - low)) for sample in samples])
    clear = [patch for patch, share in zip(large, bright, strict=True) if share <= CLOUD_EDGE_SHARE]
    if not (clear and ((bright >= CLOUD_SHARE) & ~is_textured).any()):
        return patches
    is_spoilt = np.ptp(_limits(_pooled(clear))) < SPOILT_RANGE * np.ptp(_limits(_pooled(patches)))
    return clear if is_spoilt else patches


def find_stretch(patches: list[PatchSample]) -> Stretch:
    """Choose the stretch from samples of the imagery, leaving out fill and clouds.

    Values that fill a range of 1 or a power of two are a finished picture, and are only rescaled. A sensor's own values
    are stretched band by band, which takes out their colour cast, and brightened.
    """
    if not any(patch.values.size for patch in patches):
        return Stretch(((0.0, 1.0),))
    values = _pooled(_without_clouds(_without_fill(patches)))
    low, median, high = np.percentile(values, [STRETCH_PERCENTILES[0], 50, STRETCH_PERCENTILES[1]]).tolist()
    largest = float(values.max())
    full = 1.0 if largest <= 1 else 2 ** np.ceil(np.log2(largest + 1)).item() * 255 / 256
    if low >= 0 and high >= 0.6 * full and 0.2 * full <= median <= 0.75 * full:
        return Stretch(((0.0, full),))
    lows, medians, highs = np.percentile(values, [STRETCH_PERCENTILES[0], 50, STRETCH_PERCENTILES[1]], axis=1)
    highs = np.where(highs > lows, highs, lows + 1)
    middle = np.clip(np.mean((medians - lows) / (highs - lows)), USUAL_MEDIAN**2.2, USUAL_MEDIAN)
    return Stretch(tuple(zip(lows.tolist(), highs.tolist(), strict=True)), float(np.log(USUAL_MEDIAN) / np.log(middle)))


def to_bytes(bands: np.ndarray, stretch: Stretch | None) -> np.ndarray:
    """One or three (H, W) bands to (H, W, 3) bytes."""
    if stretch:
        low, high = np.array(stretch.limits[: len(bands)], np.float32).T[..., None, None]
        with np.errstate(over="ignore", invalid="ignore"):
            shares = np.nan_to_num((bands.astype(np.float32) - low) / (high - low)).clip(0, 1)
        bands = (shares**stretch.gamma * 255 + 0.5).astype(np.uint8)
    return cv2.merge(list(bands) * (3 // len(bands)))
