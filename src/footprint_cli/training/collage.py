"""Augmentations that mix two samples: seams, fill, copy-paste and mixup."""

import cv2
import numpy as np
from numpy.random import Generator

from footprint_cli.training.augmentation import distance_from_random_line
from footprint_cli.training.targets import Sample

PASTED_SURROUNDINGS = 13


def _overlaid(sample: Sample[np.ndarray], other: Sample[np.ndarray], mask: np.ndarray) -> Sample[np.ndarray]:
    pixels = cv2.copyTo(other.pixels, mask.view(np.uint8), sample.pixels.copy())
    return Sample(pixels, *(np.where(mask, new, old) for new, old in zip(other[1:], sample[1:], strict=True)))


def join_at_seam(rng: Generator, sample: Sample[np.ndarray], other: Sample[np.ndarray]) -> Sample[np.ndarray]:
    """Join two samples along a random line, like a seam between sheets."""
    mask = ((distance_from_random_line(rng, len(sample.valid)) > 0) | (sample.valid == 0)) & (other.valid > 0)
    return _overlaid(sample, other, mask)


def fill_from(rng: Generator, sample: Sample[np.ndarray], other: Sample[np.ndarray]) -> Sample[np.ndarray]:
    """Fill the pixels that have no imagery from another sample, rolled by a random distance."""
    shift = rng.integers(len(sample.valid), size=2).tolist()
    other = Sample(np.roll(other.pixels, shift, (0, 1)), *(np.roll(maps, shift, (-2, -1)) for maps in other[1:]))
    return _overlaid(sample, other, (sample.valid == 0) & (other.valid > 0))


def label_fill_as_background(sample: Sample[np.ndarray]) -> Sample[np.ndarray]:
    """Label the pixels that have no imagery as black background.

    They would otherwise carry no loss, and the network could predict anything on plain black.
    """
    ones = np.ones_like(sample.valid)
    black = Sample(*map(np.zeros_like, sample))._replace(valid=ones, interior_weight=ones, edge_weight=ones)
    return _overlaid(sample, black, sample.valid == 0)


def copy_paste(sample: Sample[np.ndarray], donor: Sample[np.ndarray]) -> Sample[np.ndarray]:
    """Copy-paste: add those of the donor's buildings that fit on open ground, with a little of their surroundings."""
    surroundings = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (PASTED_SURROUNDINGS, PASTED_SURROUNDINGS))
    count, labels = cv2.connectedComponents(cv2.dilate((donor.interior > 0).view(np.uint8), surroundings))
    plots = labels.astype(int)
    fits = np.arange(count) > 0
    fits[plots[(sample.interior + sample.edge > 0) | (sample.valid == 0)]] = False
    mask = fits[plots] & (donor.valid > 0)
    share = cv2.blur(mask.astype(np.float32), (5, 5))
    pixels = cv2.blendLinear(donor.pixels, sample.pixels, share, 1 - share)
    return _overlaid(sample, donor, mask)._replace(pixels=pixels)


def mixup(rng: Generator, sample: Sample[np.ndarray], other: Sample[np.ndarray]) -> Sample[np.ndarray]:
    """Mixup: blend in another sample's pixels and drop the labels, so that only a teacher supervises it."""
    share = rng.uniform(0.15, 0.5) * other.valid
    pixels = cv2.blendLinear(other.pixels, sample.pixels, share, 1 - share)
    return Sample(pixels, *map(np.zeros_like, sample[1:]))._replace(valid=sample.valid)
