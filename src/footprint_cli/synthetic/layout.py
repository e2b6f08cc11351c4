"""Where a generated town's streets and buildings lie, in metres from its top left corner."""

from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np
import shapely
from numpy.random import Generator
from shapely import Polygon, affinity, box

PLOT = 44.0
STREET = 7.0
BORDER = 3.0


@dataclass(frozen=True)
class Building:
    outline: Polygon
    kind: str


@dataclass(frozen=True)
class TownLayout:
    buildings: list[Building]
    streets: list[Polygon]


def _house(rng: Generator) -> Polygon:
    length, depth = rng.uniform(5, 7.5), rng.uniform(3.5, 5.5)
    body = box(-length, -depth, length, depth)
    if rng.random() < 0.4:
        body -= box(rng.uniform(0, length - 3), rng.uniform(0, depth - 2.5), length, depth)
    return affinity.rotate(body, 90 * rng.integers(4) + rng.choice([0, rng.uniform(-25, 25)]), (0, 0))


def _houses(rng: Generator) -> list[Polygon]:
    return [affinity.translate(_house(rng), x, y) for x, y in product((-10.5, 10.5), repeat=2) if rng.random() < 0.9]


def _terraces(rng: Generator) -> list[Polygon]:
    houses = []
    for side in (-1, 1):
        count = rng.integers(4, 7)
        depth = rng.uniform(9, 12)
        step = rng.choice([0, 2.4])
        widths = rng.uniform(0.85, 1.15, count)
        walls = np.append(0, widths.cumsum()) * (38 / widths.sum()) - 19
        for left, right in pairwise(walls):
            houses.append(box(left, side * 18, right, side * (18 - depth - step * rng.integers(2))))
    return houses


def _courtyard(rng: Generator) -> list[Polygon]:
    x, y, wing = *rng.uniform(14, 19, 2), rng.uniform(7, 9)
    return [box(-x, -y, x, y) - box(wing - x, wing - y, x - wing, y - wing)]


def _tanks(rng: Generator) -> list[Polygon]:
    return [shapely.Point(shift, shift).buffer(rng.uniform(5, 10), quad_segs=16) for shift in (-9, 9)]


def _wedge(rng: Generator) -> list[Polygon]:
    depth = rng.uniform(12, 22)
    slant = depth / np.tan(np.radians(60))
    return [Polygon([(-15, -depth / 2), (15, -depth / 2), (15 - slant, depth / 2), (-15, depth / 2)])]


def _warehouse(rng: Generator) -> list[Polygon]:
    x, y = rng.uniform(14, 20), rng.uniform(8, 16)
    return [box(-x, -y, x, y)]


PLOT_USES = {
    "house": (_houses, 0.32),
    "terrace": (_terraces, 0.3),
    "courtyard": (_courtyard, 0.08),
    "tank": (_tanks, 0.07),
    "wedge": (_wedge, 0.07),
    "warehouse": (_warehouse, 0.08),
    "park": (lambda _: [], 0.08),
}


def plan_town(rng: Generator, width: float, height: float) -> TownLayout:
    pitch = PLOT + STREET
    heading = rng.uniform(0, 90)
    count = int(np.hypot(width, height) / pitch / 2) + 1
    reach = (count + 1) * pitch
    extent = box(BORDER, BORDER, width - BORDER, height - BORDER)

    def placed(shape: Polygon, x: float = 0, y: float = 0) -> Polygon:
        turned = affinity.rotate(affinity.translate(shape, x, y), heading, (0, 0))
        return affinity.translate(turned, width / 2, height / 2)

    centres = np.arange(-count, count + 1) * pitch
    buildings = []
    for x, y in product(centres, centres):
        kind = str(rng.choice(list(PLOT_USES), p=[share for _, share in PLOT_USES.values()]))
        quarter_turns = rng.integers(4)
        for shape in PLOT_USES[kind][0](rng):
            outline = placed(affinity.rotate(shape, 90 * quarter_turns, (0, 0)), x, y)
            if extent.contains(outline):
                buildings.append(Building(outline, kind))
    streets = [placed(box(-STREET / 2, -reach, STREET / 2, reach), x=x + pitch / 2) for x in centres]
    streets += [placed(box(-reach, -STREET / 2, reach, STREET / 2), y=y + pitch / 2) for y in centres]
    return TownLayout(buildings, streets)
