"""A generated town as seen from the air."""

from itertools import pairwise

import cv2
import numpy as np
import shapely
from numpy.random import Generator
from shapely import affinity

from footprint_cli.synthetic.layout import Building, TownLayout

SUPERSAMPLING = 3
FRACTION_BITS = 4
ROOFS = np.array(
    [(170, 90, 65), (140, 75, 60), (190, 130, 100), (105, 105, 110), (150, 150, 150), (205, 205, 200), (85, 80, 80)]
)
GROUNDS = np.array([(85, 115, 65), (110, 125, 80), (145, 130, 100), (130, 125, 115)])


class Canvas:
    def __init__(self, pixels: np.ndarray, resolution: float) -> None:
        self.pixels = cv2.resize(pixels, None, fx=SUPERSAMPLING, fy=SUPERSAMPLING)
        self.scale = SUPERSAMPLING / resolution

    def fill(self, shape: shapely.Geometry, colour: np.ndarray) -> None:
        rings = [shapely.get_coordinates(ring) for ring in shapely.get_rings(shapely.get_parts(shape))]
        fixed_point = [np.rint((ring * self.scale - 0.5) * 2**FRACTION_BITS).astype(np.int32) for ring in rings]
        cv2.fillPoly(self.pixels, fixed_point, colour.clip(0, 255).tolist(), shift=FRACTION_BITS)


def _noise(rng: Generator, shape: tuple[int, int], grain: float) -> np.ndarray:
    coarse = rng.standard_normal((int(shape[0] / grain) + 2, int(shape[1] / grain) + 2), np.float32)
    return cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_CUBIC)[..., None]


def _walls(outline: shapely.Polygon) -> list[tuple[np.ndarray, np.ndarray]]:
    rings = [shapely.get_coordinates(ring) for ring in shapely.get_rings(outline)]
    return [wall for ring in rings for wall in pairwise(ring)]


def _shadow(outline: shapely.Polygon, fall: np.ndarray) -> shapely.Geometry:
    swept = [shapely.MultiPoint([a, b, b + fall, a + fall]).convex_hull for a, b in _walls(outline)]
    return shapely.union_all([outline, *swept])


def _paint_roof(canvas: Canvas, building: Building, sun: np.ndarray, rng: Generator) -> None:
    outline = building.outline
    colour = ROOFS[rng.integers(len(ROOFS))] * rng.uniform(0.85, 1.15) + rng.normal(0, 5, 3)
    canvas.fill(outline, colour * rng.choice([0.7, 1.0, 1.2]))
    roof = outline.buffer(-0.25, join_style="mitre")
    canvas.fill(roof, colour)
    if building.kind in ("house", "terrace", "warehouse") and rng.random() < 0.8:
        corners = shapely.get_coordinates(outline.oriented_envelope)[:4]
        a, b, c, d = np.roll(corners, rng.integers(2), axis=0)
        along = (b - a) / np.hypot(*(b - a))
        hip = along * rng.choice([0, 0.4]) * min(np.hypot(*(b - a)), np.hypot(*(d - a)))
        start, end = (a + d) / 2 + hip, (b + c) / 2 - hip
        for face in ([a, b, end, start], [c, d, start, end], [d, a, start], [b, c, end]):
            outward = (face[0] + face[1] - a - c) / np.hypot(*(face[0] + face[1] - a - c))
            canvas.fill(roof & shapely.MultiPoint(face).convex_hull, colour * (1 - 0.2 * outward @ sun))
    for x, y in rng.uniform(outline.bounds[:2], outline.bounds[2:], (rng.integers(4), 2)):
        canvas.fill(roof & shapely.box(x, y, x + 0.9, y + 0.9), colour * rng.uniform(0.5, 1.4))


def paint(layout: TownLayout, rng: Generator, shape: tuple[int, int], resolution: float) -> np.ndarray:
    extent = np.array(shape[::-1]) * resolution
    first, second = GROUNDS[rng.choice(len(GROUNDS), 2, replace=False)].astype(np.float32)
    share = (0.5 + _noise(rng, shape, 14 / resolution) + 0.3 * _noise(rng, shape, 2 / resolution)).clip(0, 1)
    canvas = Canvas((first * share + second * (1 - share)).astype(np.uint8), resolution)
    asphalt = np.full(3, rng.uniform(95, 165))
    for street in layout.streets:
        canvas.fill(street, asphalt)

    angle = rng.uniform(0, 2 * np.pi)
    sun = np.array([np.cos(angle), np.sin(angle)])
    shade = first * rng.uniform(0.25, 0.5) + [0, 0, 14]
    for building in layout.buildings:
        canvas.fill(_shadow(building.outline, sun * rng.uniform(1.5, 3.5)), shade)
    for building in layout.buildings:
        _paint_roof(canvas, building, sun, rng)

    spots = shapely.points(rng.uniform(0, extent, (int(extent.prod() / 260), 2)))
    taken = shapely.STRtree([building.outline for building in layout.buildings] + layout.streets)
    for spot in np.delete(spots, taken.query(spots, "dwithin", 2.0)[0]):
        radius = rng.uniform(1.2, 3)
        green = np.array([55, 85, 45]) * rng.uniform(0.75, 1.25)
        canvas.fill(affinity.translate(spot, *sun * radius * 0.6).buffer(radius, 4), shade)
        for tuft in rng.normal(0, radius * 0.35, (9, 2)):
            canvas.fill(affinity.translate(spot, *tuft).buffer(radius * 0.5, 3), green * rng.uniform(0.75, 1.35))

    pixels = cv2.GaussianBlur(cv2.resize(canvas.pixels, shape[::-1], interpolation=cv2.INTER_AREA), (0, 0), 0.5)
    texture = 1 + 0.035 * _noise(rng, shape, 1.5) + 0.03 * _noise(rng, shape, 6)
    return (pixels * texture).clip(0, 255).astype(np.uint8)
