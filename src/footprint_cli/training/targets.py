"""What the network should predict for a crop, and how much each pixel counts."""

from typing import Generic, NamedTuple, TypeVar

import numpy as np

from footprint_cli.training.recipe import Targets
from footprint_cli.training.walls import Walls, distance_maps

Array = TypeVar("Array")

VERTEX_RADIUS = 2.0
HOUSE_AREA = 1500.0
"""In pixels. A mask's region of this size is likely one building; a far larger one hides party walls."""
SMALL_AREA = 400.0
LARGE_AREA = 4000.0
MAX_INNER_WALL_WEIGHT = 0.4


class Sample(NamedTuple, Generic[Array]):
    """A crop with its targets and loss weights. Each is (H, W) unless it says otherwise; a batch adds a first axis."""

    pixels: Array
    """(H, W, bands) bytes."""
    interior: Array
    edge: Array
    vertex: Array
    tangent: Array
    """(2, H, W): the real and imaginary parts of the square of the wall's direction, which has no sign."""
    valid: Array
    interior_weight: Array
    edge_weight: Array


def draw_sample(
    pixels: np.ndarray, valid: np.ndarray, walls: Walls, merged: bool, settings: Targets
) -> Sample[np.ndarray]:
    """Rasterise the walls into a crop's targets. `merged` labels hide party walls, so inner edges count for less."""
    reach = max(1.6 * settings.gap_width, settings.edge_width + 1)
    maps = distance_maps(walls, valid.shape, reach)
    edge = (settings.edge_width / 2 + 0.5 - maps.nearest).clip(0, 1)
    vertex = (VERTEX_RADIUS + 0.5 - maps.corner).clip(0, 1)
    squared = maps.tangent**2

    base: np.ndarray | float = 1.0
    if settings.balance_classes:
        share = np.clip(maps.coverage.mean(), 0.05, 0.95)
        base = maps.coverage / share + (1 - maps.coverage) / (1 - share)
    in_gap = np.exp(-(((maps.nearest + maps.second) / settings.gap_width) ** 2)) * (maps.second < reach)
    smallness = (maps.area > 1e-3) * SMALL_AREA / (SMALL_AREA + maps.area)
    largeness = maps.coverage * maps.area / (LARGE_AREA + maps.area)
    by_size = 1 + settings.small_weight * smallness + settings.large_weight * largeness
    weight = (base + settings.gap_weight * in_gap) * by_size * valid
    weight = weight.astype(np.float32)

    if merged:
        inner = (maps.coverage > 0.5) & (edge == 0)
        inner_weight = MAX_INNER_WALL_WEIGHT * (HOUSE_AREA / (maps.area + 1)).clip(0.1, 1)
        edge_weight = np.where(inner, weight * inner_weight, weight)
    else:
        deep = (maps.coverage > 0.5) & (maps.nearest > settings.edge_width + 1)
        edge_weight = weight + np.float32(settings.ridge_weight) * (deep & valid)
    tangent = np.stack([squared.real, squared.imag])
    return Sample(pixels, maps.coverage, edge, vertex, tangent, valid.astype(np.float32), weight, edge_weight)
