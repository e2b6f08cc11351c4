"""Hard negatives: swimming pools and tennis courts painted on open ground. Real imagery has too few of them."""

from typing import NamedTuple

import cv2
import numpy as np
import shapely
from numpy.random import Generator
from shapely import affinity

from footprint_cli.synthetic.painting import Canvas
from footprint_cli.training.targets import Sample

WATERS = np.array([(90, 190, 210), (70, 160, 205), (110, 185, 185), (60, 125, 140), (130, 185, 235), (75, 130, 180)])
PAVINGS = np.array([(235, 232, 225), (210, 200, 185), (185, 180, 175), (195, 165, 145)])
SURFACES = np.array([(75, 130, 95), (60, 105, 85), (165, 90, 75), (190, 115, 85), (70, 100, 150), (120, 125, 125)])
COURT_SHARE = 0.25
ATTEMPTS = 6


class Coat(NamedTuple):
    """One coat of paint."""

    shape: shapely.Geometry
    """In metres around the origin."""
    colour: np.ndarray


def _tint(rng: Generator, colours: np.ndarray) -> np.ndarray:
    return rng.choice(colours) * rng.uniform(0.8, 1.1) + rng.normal(0, 5, 3)


def _rectangle(length: float, width: float) -> shapely.Polygon:
    return shapely.box(-length / 2, -width / 2, length / 2, width / 2)


def _pool(rng: Generator) -> list[Coat]:
    length = rng.uniform(6, 13)
    width = length * rng.uniform(0.4, 0.65)
    if rng.random() < 0.5:
        rounding = width * rng.choice([0.01, 0.2, 0.45])
        basin = _rectangle(length, width).buffer(-rounding).buffer(rounding)
    else:
        centres = shapely.points(np.linspace(-1, 1, 3) * (length - width) / 2, rng.normal(0, width / 6, 3))
        basin = shapely.union_all(shapely.buffer(centres, width * rng.uniform(0.35, 0.6, 3))).buffer(1).buffer(-1)
    deck = (basin.envelope if rng.random() < 0.4 else basin).buffer(rng.uniform(0.3, 2), join_style="mitre")
    water = _tint(rng, WATERS)
    deepening = rng.uniform(0.95, 0.99)
    depths = [
        Coat(basin & affinity.translate(basin.buffer(-0.15 * step), 0.06 * step * length), water * deepening**step)
        for step in range(7)
    ]
    shaded_side = basin - affinity.translate(basin, *rng.normal(0, 0.4, 2))
    return [Coat(deck, _tint(rng, PAVINGS)), *depths, Coat(shaded_side, water * 0.7)]


def _court(rng: Generator) -> list[Coat]:
    doubles = _rectangle(23.8, 11)
    singles = _rectangle(23.8, 8.2)
    service = _rectangle(12.8, 8.2)
    lines = shapely.union_all(shapely.boundary([doubles, singles, service, _rectangle(12.8, 0.01)]))
    surround = _tint(rng, SURFACES)
    surface = surround if rng.random() < 0.4 else _tint(rng, SURFACES)
    return [
        Coat(_rectangle(rng.uniform(30, 37), rng.uniform(15, 18)), surround),
        Coat(doubles, surface),
        Coat(lines.buffer(rng.uniform(0.04, 0.1), 1), np.full(3, 240)),
        Coat(_rectangle(0.25, 12.5), surface * 0.5),
    ]


def _painted(rng: Generator, ground: np.ndarray, coats: list[Coat], resolution: float) -> tuple[np.ndarray, np.ndarray]:
    """The square of ground with the coats on it at some angle, and how much they cover of each pixel."""
    angle = rng.uniform(0, 360)
    middle = len(ground) * resolution / 2
    canvas = Canvas(np.dstack([ground, np.zeros_like(ground[..., 0])]), resolution)
    for shape, colour in coats:
        if not shape.is_empty:
            placed = affinity.translate(affinity.rotate(shape, angle, (0, 0)), middle, middle)
            canvas.fill(placed, np.append(colour, 255))
    sharp = cv2.resize(canvas.pixels, ground.shape[:2], interpolation=cv2.INTER_AREA)
    soft = cv2.GaussianBlur(sharp, (0, 0), rng.uniform(0.4, 0.9))
    # Some of the ground shows through, or the network would learn only to tell paint from imagery.
    grain = rng.standard_normal((*ground.shape[:2], 1), np.float32) * rng.uniform(1, 5)
    paint = soft[..., :3] + rng.uniform(0.05, 0.3) * (ground.astype(np.float32) - soft[..., :3]) + grain
    return paint.clip(0, 255).astype(np.uint8), soft[..., 3]


def with_decoys(rng: Generator, sample: Sample[np.ndarray], resolution: float) -> Sample[np.ndarray]:
    """Paint a few pools and courts at random places in a sample, skipping those that would touch a building."""
    pixels = sample.pixels.copy()
    taken = (sample.interior > 0) | (sample.valid == 0)
    for _ in range(ATTEMPTS):
        coats = (_court if rng.random() < COURT_SHARE else _pool)(rng)
        side = int(2 * np.hypot(*shapely.get_coordinates(coats[0].shape).T).max() / resolution) + 4
        if side < len(pixels):
            top, left = rng.integers(len(pixels) - side, size=2)
            square = np.s_[top : top + side, left : left + side]
            paint, cover = _painted(rng, pixels[square][..., :3], coats, resolution)
            if not (taken[square] & (cover > 64)).any():
                np.copyto(pixels[square][..., :3], paint, where=cover[..., None] > 0)
                taken[square] |= cover > 0
    return sample._replace(pixels=pixels)
