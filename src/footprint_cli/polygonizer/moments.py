"""A region's shape from the moments of its pixels, which add up when regions merge. FACE and REGION hold them."""

import numpy as np

from footprint_cli.polygonizer.geometry import dot, length
from footprint_cli.util.jit import helper


@helper
def add_pixel(region: np.record, pixel: int, width: int) -> None:
    point = complex(pixel % width, pixel // width)
    region.pixels += 1
    region.moment += point
    region.inertia += dot(point, point)
    region.spread += point * point


@helper
def _sides(region: np.record) -> tuple[float, float]:
    """The width and length of the rectangle that has the region's second moments."""
    share = 1 / region.pixels
    centre = region.moment * share
    # A pixel has an inertia of 1/6 about its own centre.
    inertia = region.inertia * share - dot(centre, centre) + 1 / 6
    elongation = length(region.spread * share - centre * centre)
    return np.sqrt(6 * (inertia - elongation)), np.sqrt(6 * (inertia + elongation))


@helper
def width_of(region: np.record) -> float:
    return _sides(region)[0]


@helper
def rectangularity(region: np.record) -> float:
    """1 for a rectangle, and less for an L or a ragged shape. A disc has 1.05."""
    short, long = _sides(region)
    return region.pixels / (short * long)
