"""The polygonizer's settings in pixels, as its kernels take them."""

import numpy as np

from footprint_cli.core.settings import OutlineSettings
from footprint_cli.polygonizer.groups import CELL_SIZES
from footprint_cli.polygonizer.records import PLAIN, REGULAR, RULES

TOLERANCE_RANGE = (0.3, 3.0)
ALLEY = 0.3
"""A wall is an alley when the interior along it is within this share of the way from the threshold to 1."""
WALL_PRICE = 7.0
"""At a tolerance of one pixel, a step of 1.2 pixels in a wall of 40 just pays for its two extra walls."""

DESCENT = {
    "asm": {"steps": 10, "data_weight": 1.0, "field_weight": 0.1, "length_weight": 0.05},
    "acm": {"steps": 500, "data_weight": 0.1, "field_weight": 0.05, "length_weight": 0.04},
    "simple": {"steps": 0, "data_weight": 1.0},
}


def pixel_rules(settings: OutlineSettings, resolution: float) -> np.record:
    tolerance = float(np.clip((settings.tolerance or resolution) / resolution, *TOLERANCE_RANGE))
    values = DESCENT[settings.method] | {
        "threshold": 255 * settings.threshold,
        "splits": settings.method == "asm",
        "wall_edge": 255 * settings.edge_threshold,
        "alley": 255 * (settings.threshold + ALLEY * (1 - settings.threshold)),
        "tolerance": tolerance,
        "wall_price": WALL_PRICE * tolerance**2,
        "min_step": tolerance,
        "max_move": max(4 * tolerance, 2),
        "first_level": REGULAR if settings.method == "asm" else PLAIN,
    }
    rules = np.zeros(1, RULES)
    for name, value in values.items():
        rules[name] = value
    return rules[0]


def cell_size(rules: np.record) -> int:
    """Cells are wide enough that outlines have room to move without meeting another group's."""
    return CELL_SIZES[int(rules["tolerance"] > 1.5)]
