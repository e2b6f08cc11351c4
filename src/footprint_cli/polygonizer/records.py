"""The records that the polygonizer's kernels pass on. Points and directions are complex: x + iy, in pixels.

A frame, which is a pair of perpendicular directions, is held as the fourth power of either.
"""

import numpy as np


def _record(**fields: type | tuple[type, int]) -> np.dtype:
    return np.dtype(list(fields.items()), align=True)


GROUND, NO_DATA = 0, -1
"""The labels that are not buildings. Faces count from 1."""

FOREIGN, OWN, UNIMAGED = 0, 1, 2
"""Whose a pixel of a group's crop is. Outlines stay on their own group's pixels, so two groups never meet."""

RULES = _record(
    resolution=float,  # ground metres a pixel
    threshold=float,  # of the interior's byte
    splits=bool,  # whether edges part touching buildings
    wall_edge=float,  # the mean edge byte along a party wall
    weighs_shapes=bool,  # whether a cut needs more edge where its parts would make one house
    pair_area=float,  # of two parts whose cut needs just the threshold
    small_part=float,  # a part under this area needs a stronger cut
    max_annex=float,  # and so does one under this, beside a much larger one
    spill=float,  # the mean interior byte below which a part is no annex
    clears_spill=bool,  # whether such a part is left out anyway, so need not crowd its neighbours
    min_part=float,
    min_width=float,  # a smaller or narrower part joins its neighbour
    alley=float,  # the mean interior byte along a wall below which it is a gap
    tolerance=float,
    wall_price=float,  # what a wall must save in squared distance times length
    min_step=float,
    jog=float,  # a step under this length is dearer where its walls are blurred
    max_move=float,
    first_level=int,
    steps=int,
    data_weight=float,
    field_weight=float,
    length_weight=float,
)

_MOMENTS = {"pixels": float, "moment": complex, "inertia": float, "spread": complex}
"""The sums of 1, p, |p|² and p² over pixels p."""
_DOUBTS = {"cut_doubt": float, "merge_doubt": float}
"""From 0 to 1: how nearly the weakest cut around a region was undone, and the strongest one within it was kept."""

REGION = _record(**_MOMENTS, **_DOUBTS, interior=float)
"""A basin of the watershed, or several that have merged, with the sum of its interior bytes."""

CUT = _record(first=int, second=int, weight=float, total=float)
"""A boundary between two regions: their labels, its weighted length, and the weighted sum of a channel along it."""

FACE = _record(
    # Numba would take a record that starts like REGION for one, and warn.
    score=float,
    **_MOMENTS,
    **_DOUBTS,
    inner_edge=float,  # the edge probability, summed well inside the outline
    cut=bool,
    frame=complex,
    trusts_field=bool,
)

OUTLINE_SUMS = _record(
    walls=float,
    nodes=float,  # the rest are sums over these
    border=float,
    shared=float,
    fallback=float,
    sharpness=float,
    edge=float,
    weak=float,
    field=float,
    misfit=float,
)

NODE = _record(
    traced=complex,  # on the pixel lattice, where paths cannot cross
    across=complex,  # one pixel towards the path's right side
    target=complex,  # where the rasters place the wall
    position=complex,
    tangent=complex,
    sharpness=float,  # from 0 to 1: how steeply the rasters change across the wall
    edge=float,  # the edge probability on the wall
    weight=float,
    c0=complex,
    c2=complex,
    frame=complex,
    kind=int,  # of the wall that starts here, or 0
    corner=complex,  # where that wall starts
    nudges=int,  # how often that wall has crowded a neighbour
)

PATH = _record(
    first=int,
    last=int,  # nodes, both included
    head=int,
    tail=int,  # junctions; a closed path has one of its own
    right=int,  # always a face
    left=int,
    level=int,
    fitted_level=int,
    first_wall=int,
    last_wall=int,
)

REGULAR, FINE, PLAIN, CLOSE, TRACED = range(5)
"""A path's levels. Each keeps nearer to the rasters than the one before, and TRACED paths never clash."""

LEG = _record(path=int, forward=bool, face=int, ring=int)
"""One path of a ring, which runs with its face on the right. A face's outer ring comes before its holes."""

ON_RIGHT_FRAME, ON_LEFT_FRAME, ON_FIELD, FREE, BORDER, CHORD = range(1, 7)
"""What gives a wall its direction. The last two join two given points."""

WALL = _record(
    path=int,
    first=int,
    last=int,
    kind=int,
    start=complex,
    end=complex,
    start_joint=int,
    end_joint=int,
    frame=complex,  # the field's, summed along the wall
    sharpness=float,
    line=int,  # walls that lie on one line point to one of them, which holds the fields below for all
    weight=float,
    centre=complex,
    inertia=float,  # the sum of |d|² over the offsets d from the centre
    spread=complex,  # the sum of d²
    direction=complex,
    blame=int,
)

CROWDED, MISFIT = 1, 2

JOINT = _record(
    position=complex,
    pinned_level=int,
    wall_count=int,
    walls=(int, 4),
    line_count=int,
    lines=(int, 4),
    mode=int,
    hub=int,
)

STRAIGHT, PINNED, POINT, HUB = range(4)
"""How a joint's lines meet: they are one line; at a given point; at a point that they share; or each on a hub line."""

EDGE = _record(start=int, end=int, line=int, face=int, ring=int, first_side=int, last_side=int)
"""A ring's straight piece between two vertices. Its sides are the walls of the ring that it was made from."""
