"""The PolyRoof paper's measures, roof by roof, and its summary of a data set."""

from typing import NamedTuple

import numpy as np
import shapely

from footprint_cli.evaluation.geometry import Pairs, anchors, overlaps
from footprint_cli.evaluation.matching import AT_50, match
from footprint_cli.evaluation.tiles import Tiles

POINT_REACH = 8 / 256
"""A vertex stands for a true one within this share of its picture's longer side: 8 pixels of 256."""


class Roofs(NamedTuple):
    """One value for each picture."""

    building_f1: np.ndarray
    segment_f1: np.ndarray
    reconstruction: np.ndarray
    point_f1: np.ndarray
    squared_errors: np.ndarray
    matched_points: np.ndarray


def _f1(tiles: Tiles, own: np.ndarray, true: np.ndarray, pairs: Pairs) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each picture, by one-to-one matches among pairs whose `iou` is at least a half; and the matched pairs."""
    own_tiles, true_tiles = (tiles.under(anchors(shapes)) for shapes in (own, true))
    closeness = np.zeros(len(own))
    np.maximum.at(closeness, pairs.first, pairs.iou)
    chosen = match(pairs, closeness, len(true))[AT_50]
    hits, everything = (
        np.bincount(at, minlength=len(tiles.sizes)) for at in (own_tiles[chosen >= 0], np.append(own_tiles, true_tiles))
    )
    return 2 * hits / np.maximum(everything, 1), chosen[chosen >= 0], own_tiles[chosen >= 0]


def _vertices(faces: np.ndarray) -> np.ndarray:
    return shapely.points(np.unique(shapely.get_coordinates(faces).round(3), axis=0))


def measure_roofs(tiles: Tiles, faces: tuple[np.ndarray, np.ndarray], outlines: tuple[np.ndarray, np.ndarray]) -> Roofs:
    """Both are given as the predicted and the true, on the tiles' plane."""
    segments, buildings = (_f1(tiles, *shapes, overlaps(*shapes))[0] for shapes in (faces, outlines))
    own, true = map(_vertices, faces)
    reach = POINT_REACH * tiles.sizes.max(axis=1)[tiles.under(anchors(own))]
    first, second = shapely.STRtree(true).query(own, "dwithin", reach)
    distances = shapely.distance(own[first], true[second])
    points, matched, at = _f1(tiles, own, true, Pairs(first, second, distances, 1 - distances / reach[first] / 2))
    errors, counts = (np.bincount(at, values, len(tiles.sizes)) for values in (distances[matched] ** 2, None))
    reconstruction = 2 * buildings * segments / np.maximum(buildings + segments, 1e-12)
    return Roofs(buildings, segments, reconstruction, points, errors, counts)


def describe_roofs(tiles: Tiles, faces: np.ndarray) -> dict[str, float]:
    """Table I's figures, as means over the roofs. A roof's shape is the union of its faces."""
    pictures, rows = tiles.under(anchors(faces)), []
    order = np.argsort(pictures, kind="stable")
    for roof in np.split(faces[order], np.flatnonzero(np.diff(pictures[order])) + 1):
        points, ring = shapely.get_coordinates(shapely.get_rings(roof), return_index=True)
        vertices, numbers = np.unique(points.round(3), axis=0, return_inverse=True)
        edges = np.unique(np.sort(np.column_stack([numbers[:-1], numbers[1:]])[ring[:-1] == ring[1:]]), axis=0)
        whole = shapely.union_all(roof)
        shape = whole.area / whole.convex_hull.area, 4 * np.pi * whole.area / whole.length**2
        rows.append((len(vertices), 2 * len(edges) / len(vertices), *shape))
    means = np.mean(rows, axis=0).round(3).tolist()
    return {"roofs": len(rows)} | dict(zip(("vertices", "degree", "convexity", "compactness"), means, strict=True))
