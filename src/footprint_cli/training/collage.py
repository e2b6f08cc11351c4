"""Samples that are made of two."""

import cv2
import numpy as np
from numpy.random import Generator

from footprint_cli.training.augmentation import beyond_a_line
from footprint_cli.training.targets import Sample

PASTED_SURROUNDINGS = 13


def _overlaid(sample: Sample[np.ndarray], other: Sample[np.ndarray], place: np.ndarray) -> Sample[np.ndarray]:
    pixels = cv2.copyTo(other.pixels, place.view(np.uint8), sample.pixels.copy())
    return Sample(pixels, *(np.where(place, new, old) for new, old in zip(other[1:], sample[1:], strict=True)))


def seamed(rng: Generator, sample: Sample[np.ndarray], other: Sample[np.ndarray]) -> Sample[np.ndarray]:
    place = ((beyond_a_line(rng, len(sample.valid)) > 0) | (sample.valid == 0)) & (other.valid > 0)
    return _overlaid(sample, other, place)


def filled(rng: Generator, sample: Sample[np.ndarray], other: Sample[np.ndarray]) -> Sample[np.ndarray]:
    """With the other crop, slid by a random distance, wherever this one has no imagery."""
    shift = rng.integers(len(sample.valid), size=2).tolist()
    other = Sample(np.roll(other.pixels, shift, (0, 1)), *(np.roll(maps, shift, (-2, -1)) for maps in other[1:]))
    return _overlaid(sample, other, (sample.valid == 0) & (other.valid > 0))


def collared(sample: Sample[np.ndarray]) -> Sample[np.ndarray]:
    """No data carries no loss, so without this the network would see anything at all in plain black."""
    ones = np.ones_like(sample.valid)
    black = Sample(*map(np.zeros_like, sample))._replace(valid=ones, interior_weight=ones, edge_weight=ones)
    return _overlaid(sample, black, sample.valid == 0)


def pasted(sample: Sample[np.ndarray], donor: Sample[np.ndarray]) -> Sample[np.ndarray]:
    """With those of the donor's buildings that fit on open ground, and a little of their surroundings."""
    surroundings = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (PASTED_SURROUNDINGS, PASTED_SURROUNDINGS))
    count, labels = cv2.connectedComponents(cv2.dilate((donor.interior > 0).view(np.uint8), surroundings))
    plots, fits = labels.astype(int), np.arange(count) > 0
    fits[plots[(sample.interior + sample.edge > 0) | (sample.valid == 0)]] = False
    place = fits[plots] & (donor.valid > 0)
    share = cv2.blur(place.astype(np.float32), (5, 5))
    pixels = cv2.blendLinear(donor.pixels, sample.pixels, share, 1 - share)
    return _overlaid(sample, donor, place)._replace(pixels=pixels)


def blended(rng: Generator, sample: Sample[np.ndarray], other: Sample[np.ndarray]) -> Sample[np.ndarray]:
    """A double exposure: new imagery, which only a teacher can label."""
    share = rng.uniform(0.15, 0.5) * other.valid
    pixels = cv2.blendLinear(other.pixels, sample.pixels, share, 1 - share)
    return Sample(pixels, *map(np.zeros_like, sample[1:]))._replace(valid=sample.valid)
