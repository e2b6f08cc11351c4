"""New outlines in the register's frame, fitted against the buildings that stand there."""

from functools import partial

import numpy as np
import shapely

from footprint_cli.evaluation.alignment.differences import combine, grown
from footprint_cli.evaluation.alignment.matches import first_of_each
from footprint_cli.evaluation.alignment.overlay import sorted_pairs
from footprint_cli.evaluation.geometry import chunked
from footprint_cli.vector.read import polygon_parts, polygonal

GAP = 0.6
"""Metres. A narrower gap to a neighbour is taken for a shared wall."""
MIN_EAVES = 0.1
SPIKE = 1e-5
"""Of a polygon's width."""
NO_OVERLAP = 1e-9
"""A share of a polygon's area that is rounding."""


def largest_parts(geometries: np.ndarray) -> np.ndarray:
    """Each geometry's largest polygon, or None where there is no area."""
    parts, source = polygon_parts(geometries)
    largest = first_of_each(source, np.argsort(-shapely.area(parts), kind="stable"))
    kept = np.full(len(geometries), None, object)
    kept[source[largest]] = parts[largest]
    return kept


def without_spikes(polygons: np.ndarray) -> np.ndarray:
    """The polygons, in any CRS, without the hair-thin strips that rounding leaves where walls are cut."""
    hair = SPIKE * np.sqrt(np.nan_to_num(shapely.area(polygons)))
    sharp = partial(shapely.buffer, join_style="mitre", mitre_limit=100)
    return polygonal(chunked(lambda some, width: sharp(sharp(some, -width), width), polygons, hair))


def without_eaves(roofs: np.ndarray, eaves: float) -> np.ndarray:
    """A roof that is too narrow to lose them stays as it is."""
    if abs(eaves) < MIN_EAVES:
        return roofs
    walls = chunked(lambda some: grown(some, -eaves), roofs)
    return np.where(shapely.area(walls) > shapely.area(roofs) / 3, walls, roofs)


def reaching_neighbours(outlines: np.ndarray, standing: shapely.STRtree, eaves: float) -> np.ndarray:
    """Grow outlines, in metres, across narrow gaps and a little into their neighbours. `cut_to_fit` must follow."""
    gap = GAP + max(eaves, 0)
    own, standing_near = sorted_pairs(standing, outlines, "dwithin", gap)
    first, second = sorted_pairs(shapely.STRtree(outlines), outlines, "dwithin", gap)
    earlier = second < first
    owners = np.append(own, first[earlier])
    neighbours = np.append(standing.geometries[standing_near], outlines[second[earlier]])
    order = np.argsort(owners, kind="stable")
    joined = combine(lambda a, b: chunked(shapely.union, a, b), outlines, owners[order], neighbours[order])

    def closed(together: np.ndarray, alone: np.ndarray) -> np.ndarray:
        bridged = grown(grown(together, gap / 2), -gap / 2)
        return shapely.intersection(bridged, grown(alone, 1.5 * gap))

    reaching, touching = outlines.copy(), np.unique(owners)
    reaching[touching] = polygonal(chunked(closed, joined[touching], outlines[touching]))
    return reaching


def cut_to_fit(outlines: np.ndarray, standing: shapely.STRtree, own: np.ndarray) -> np.ndarray:
    """Take from each outline what standing buildings and earlier outlines cover, in the register's own CRS.

    `own` is the standing building that an outline may overlap, or -1. An outline that overlaps nothing stays as it is.
    """
    owners, near = sorted_pairs(standing, outlines, "intersects")
    foreign = near != own[owners]
    first, second = sorted_pairs(shapely.STRtree(outlines), outlines, "intersects")
    earlier = (second < first) & ((own[first] < 0) | (own[first] != own[second]))
    obstacles = np.append(standing.geometries[near[foreign]], outlines[second[earlier]])
    owners = np.append(owners[foreign], first[earlier])
    shared = shapely.area(chunked(shapely.intersection, outlines[owners], obstacles))
    overlaps = np.flatnonzero(shared > NO_OVERLAP * shapely.area(outlines[owners]))
    overlaps = overlaps[np.argsort(owners[overlaps], kind="stable")]
    fitted = combine(
        lambda a, b: polygonal(chunked(shapely.difference, a, b)), outlines, owners[overlaps], obstacles[overlaps]
    )
    cut = np.unique(owners[overlaps])
    fitted[cut] = without_spikes(fitted[cut])
    return fitted
