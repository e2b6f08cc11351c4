"""Overlaps between two sets of polygons, in time and memory that follow their number."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import shapely
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from footprint_cli.util.threads import core_count

CHUNK = 1000


class Pairs(NamedTuple):
    """Polygons that overlap, by their indexes in the two sets, sorted by the first."""

    first: np.ndarray
    second: np.ndarray
    shared: np.ndarray
    iou: np.ndarray


def chunked(function: Callable[..., np.ndarray], *arrays: np.ndarray, size: int | None = None) -> np.ndarray:
    """Apply a shapely function on all cores. Only a chunk's intermediate geometries exist at a time."""
    size = size or CHUNK
    if len(arrays[0]) <= size:
        return function(*arrays)
    with ThreadPoolExecutor(core_count(None)) as pool:
        starts = range(0, len(arrays[0]), size)
        return np.concatenate(list(pool.map(lambda at: function(*(array[at : at + size] for array in arrays)), starts)))


def shared_area(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return chunked(lambda a, b: shapely.area(shapely.intersection(a, b)), first, second)


def overlaps(first: np.ndarray, second: np.ndarray) -> Pairs:
    """Every pair of polygons, one from each set, that share some area."""
    a, b = shapely.STRtree(second).query(first, "intersects")
    shared = shared_area(first[a], second[b])
    a, b, shared = a[shared > 0], b[shared > 0], shared[shared > 0]
    return Pairs(a, b, shared, shared / (shapely.area(first[a]) + shapely.area(second[b]) - shared))


def components(count: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The connected component of each of `count` nodes, numbered from 0, given the two ends of each edge."""
    graph = coo_array((np.ones(len(first), bool), (first, second)), shape=(count, count))
    return connected_components(graph, directed=False)[1].astype(np.intp)


def dissolve(polygons: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The union of each set of touching polygons, and the set that each polygon went into."""
    labels = components(len(polygons), *shapely.STRtree(polygons).query(polygons, "intersects"))
    ranked = polygons[np.argsort(labels, kind="stable")]
    ends = np.append(0, np.bincount(labels).cumsum())
    unions = ranked[ends[:-1]]
    for label, (start, end) in enumerate(pairwise(ends.tolist())):
        if end > start + 1:
            unions[label] = shapely.union_all(ranked[start:end])
    return unions, labels


def centroids(polygons: np.ndarray) -> np.ndarray:
    return chunked(lambda some: shapely.get_coordinates(shapely.centroid(some)), polygons)


def anchors(polygons: np.ndarray) -> np.ndarray:
    """(N, 2): the middle of each polygon's bounds, or the origin for an empty one."""
    return np.nan_to_num(shapely.bounds(polygons).reshape(-1, 2, 2).mean(axis=1))


def shifted(polygons: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Move each polygon by its own row of (N, 2) offsets."""
    each_vertex = np.repeat(offsets, shapely.get_num_coordinates(polygons), axis=0)
    return shapely.transform(polygons, lambda points: points + each_vertex)
