"""The polygonizer's settings in pixels, as its kernels take them."""

import numpy as np

from footprint_cli.core.settings import OutlineSettings
from footprint_cli.polygonizer.groups import CELL_SIZES
from footprint_cli.polygonizer.records import PLAIN, REGULAR, RULES

TOLERANCE_RANGE = (0.3, 3.0)
ALLEY = 0.65
"""A wall is an alley when the interior along it is within this share of the way from the threshold to 1."""
SPILL = 0.2
"""A part is spill when its mean interior is within this share of that way."""
WALL_PRICE = 5.0
"""At a tolerance of one pixel, a sharp step of one pixel in a wall of 40 just pays for its two extra walls."""
PAIR_AREA = 90.0
SMALL_PART = 28.0
MAX_ANNEX = 120.0
"""Square metres, as `cuts.py` uses them."""
MIN_PART = 100
MIN_WIDTH = 6
"""In pixels. A smaller or narrower part of a block is a porch, a stairhead or a sliver, and joins its neighbour."""
JOG = 0.8
"""In metres. An operator would take a shorter wall out, unless the imagery clearly shows it."""
MAX_JOG_TOLERANCES = 3.5

DESCENT = {
    "asm": {"steps": 10, "data_weight": 1.0, "field_weight": 0.1, "length_weight": 0.05},
    "acm": {"steps": 500, "data_weight": 0.1, "field_weight": 0.05, "length_weight": 0.04},
    "simple": {"steps": 0, "data_weight": 1.0},
}


def pixel_rules(settings: OutlineSettings, resolution: float, for_roof_faces: bool = False) -> np.record:
    """The faces of a roof do make one rectangle, so their cuts are judged by the edge map alone."""
    tolerance = float(np.clip((settings.tolerance or resolution) / resolution, *TOLERANCE_RANGE))
    spill = settings.threshold + SPILL * (1 - settings.threshold)
    values = DESCENT[settings.method] | {
        "resolution": resolution,
        "weighs_shapes": not for_roof_faces,
        "pair_area": PAIR_AREA / resolution**2,
        "small_part": SMALL_PART / resolution**2,
        "max_annex": MAX_ANNEX / resolution**2,
        "spill": 0 if for_roof_faces else 255 * spill,
        "clears_spill": spill <= settings.lowest_score,
        "min_part": MIN_PART,
        "min_width": MIN_WIDTH,
        "jog": min(JOG / resolution, MAX_JOG_TOLERANCES * tolerance),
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
