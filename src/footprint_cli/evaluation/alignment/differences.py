"""The solid pieces of built-up area that only one of two aligned layers has. Walls inside that area play no part."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
import shapely

from footprint_cli.evaluation.alignment.matches import PlaneLayer
from footprint_cli.evaluation.alignment.shifts import Alignment
from footprint_cli.evaluation.geometry import chunked, shifted
from footprint_cli.vector.read import polygon_parts, whole_polygons

Overlay = Callable[[np.ndarray, np.ndarray], np.ndarray]

MIN_WIDTH, MAX_WIDTH = 1.5, 4.0
WIDTH_A_NOISE = 8
"""A difference that is narrower than this many times a typical wall's error is how the outline was drawn."""
WHOLE_SHARE = 0.6
"""A building of which this much is uncovered is missing from the other layer."""
RASTER_ERROR = 0.5
"""Metres by which a width on a raster may fall short."""


@dataclass(frozen=True)
class Pieces:
    """The parts of one layer's buildings that the other does not cover, in the roofs' frame."""

    polygons: np.ndarray
    source: np.ndarray
    """The building that each is a piece of."""
    is_whole: np.ndarray
    """Whether it is that building, apart from what the other layer covers of it."""

    def __len__(self) -> int:
        return len(self.polygons)

    def __getitem__(self, chosen: np.ndarray) -> Self:
        return type(self)(*(getattr(self, field.name)[chosen] for field in fields(self)))


def grown(polygons: np.ndarray, metres: float | np.ndarray) -> np.ndarray:
    """The polygons buffered by so many metres, with corners that stay corners."""
    return shapely.buffer(polygons, metres, join_style="mitre", mitre_limit=2)


def areas_only(geometries: np.ndarray) -> np.ndarray:
    """The geometries without the lines and points that an overlay leaves, on which GEOS's next overlay can fail.

    Unlike `polygonal`, it keeps an empty result as a geometry, and repairs nothing.
    """
    mixed = shapely.get_type_id(geometries) == shapely.GeometryType.GEOMETRYCOLLECTION
    areas = geometries.copy()
    areas[mixed] = shapely.buffer(geometries[mixed], 0)
    return areas


def combine(operation: Overlay, polygons: np.ndarray, owners: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Overlay each polygon with each of its `others` in turn. `owners` gives each other's polygon, and is sorted."""
    results = areas_only(polygons)
    turns = np.arange(len(owners)) - np.searchsorted(owners, owners)
    for turn in range(turns.max(initial=-1) + 1):
        now = turns == turn
        results[owners[now]] = areas_only(operation(results[owners[now]], areas_only(others[now])))
    return results


def overlapping(
    polygons: np.ndarray, layer: PlaneLayer, shifts: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each pair of a polygon and a shifted building whose bounds meet: its index, that building, and its index."""
    near = layer.near(shapely.bounds(polygons).reshape(-1, 4), abs(shifts).max(initial=0))
    owners, members = np.repeat(np.arange(len(polygons)), np.diff(near.starts)), near.members
    own, other = shapely.bounds(polygons)[owners], layer.shapes.bounds[members] + np.tile(shifts[members], 2)
    close = ((own[:, :2] <= other[:, 2:]) & (other[:, :2] <= own[:, 2:])).all(axis=1)
    owners, members = owners[close], members[close]
    return owners, shifted(layer.polygons[members], shifts[members]), members


def _pieces(
    own: PlaneLayer,
    shifts: np.ndarray,
    bare: np.ndarray,
    others: PlaneLayer,
    other_shifts: np.ndarray,
    width: float,
    min_area: float,
) -> Pieces:
    is_whole = bare[:, 0] >= WHOLE_SHARE
    is_large = (bare[:, 0] * own.areas >= 0.8 * min_area) & (bare[:, 1] >= width - RASTER_ERROR)
    chosen = np.flatnonzero(is_whole | is_large)

    def solid_rest(some: np.ndarray) -> np.ndarray:
        rest = shifted(own.polygons[some], shifts[some])
        owners, covers, _ = overlapping(rest, others, other_shifts)
        rest = combine(shapely.difference, rest, owners, covers)
        # A building that nothing touches is kept as it is, however narrow.
        cut = bare[some, 0] < 1
        radius = np.where(is_whole[some[cut]], MIN_WIDTH, width) / 2
        rest[cut] = shapely.intersection(rest[cut], grown(grown(rest[cut], -radius), radius + 1e-3))
        return rest

    rests = chunked(solid_rest, chosen)
    whole = is_whole[chosen]
    parts, source = polygon_parts(rests[~whole])
    large = shapely.area(parts) >= min_area
    wholes, there = whole_polygons(rests[whole])
    return Pieces(
        np.concatenate([wholes, parts[large]]),
        np.concatenate([chosen[whole][there], chosen[~whole][source[large]]]),
        np.repeat([True, False], [len(wholes), large.sum()]),
    )


def added_and_removed(alignment: Alignment, min_area: float) -> tuple[Pieces, Pieces]:
    """The pieces of roofs on no ground plan, and of ground plans under no roof. Parts have `min_area` or more."""
    ground_plans = alignment.ground_plans, alignment.plan_shifts
    roofs = alignment.roofs, alignment.roof_steps
    width = float(np.clip(WIDTH_A_NOISE * alignment.consensus.noise, MIN_WIDTH, MAX_WIDTH))
    return (
        _pieces(*roofs, alignment.bare_roofs, *ground_plans, width, min_area),
        _pieces(*ground_plans, alignment.bare_plans, *roofs, width, min_area),
    )
