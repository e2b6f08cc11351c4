"""The metrics and data set statistics of "PolyRoof: Precision Roof Polygonization in Urban Residential Building"."""

import numpy as np
import shapely

from footprint_cli.evaluation.geometry import Pairs, anchors, overlaps
from footprint_cli.evaluation.matching import AT_50, match
from footprint_cli.evaluation.tiles import Tiles

POINT_TOLERANCE = 8 / 256
"""A vertex stands for a true one within this share of its image's longer side: 8 pixels of 256."""


def _f1(
    tiles: Tiles, predicted: np.ndarray, true: np.ndarray, pairs: Pairs
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Match shapes one to one at IoU 0.5. Returns each image's F1, the matched pairs, and the image of each."""
    predicted_tiles, true_tiles = (tiles.under(anchors(shapes)) for shapes in (predicted, true))
    closeness = np.zeros(len(predicted))
    np.maximum.at(closeness, pairs.first, pairs.iou)
    chosen = match(pairs, closeness, len(true))[AT_50]
    hits, everything = (
        np.bincount(at, minlength=len(tiles.sizes))
        for at in (predicted_tiles[chosen >= 0], np.append(predicted_tiles, true_tiles))
    )
    return 2 * hits / np.maximum(everything, 1), chosen[chosen >= 0], predicted_tiles[chosen >= 0]


def _vertices(faces: np.ndarray) -> np.ndarray:
    return shapely.points(np.unique(shapely.get_coordinates(faces).round(3), axis=0))


def measure_roofs(
    tiles: Tiles, faces: tuple[np.ndarray, np.ndarray], outlines: tuple[np.ndarray, np.ndarray]
) -> dict[str, np.ndarray]:
    """The metrics of each image's roof. `faces` and `outlines` are each (predicted, reference), on the tiles' plane."""
    segments, buildings = (_f1(tiles, *shapes, overlaps(*shapes))[0] for shapes in (faces, outlines))
    predicted, true = map(_vertices, faces)
    tolerance = POINT_TOLERANCE * tiles.sizes.max(axis=1)[tiles.under(anchors(predicted))]
    first, second = shapely.STRtree(true).query(predicted, "dwithin", tolerance)
    distances = shapely.distance(predicted[first], true[second])
    points, matched, at = _f1(
        tiles, predicted, true, Pairs(first, second, distances, 1 - distances / tolerance[first] / 2)
    )
    errors, counts = (np.bincount(at, values, len(tiles.sizes)) for values in (distances[matched] ** 2, None))
    reconstruction = 2 * buildings * segments / np.maximum(buildings + segments, 1e-12)
    means = {"building_f1": buildings, "segment_f1": segments, "reconstruction": reconstruction, "point_f1": points}
    return means | {"squared_errors": errors, "matched_points": counts}


def describe_roofs(tiles: Tiles, faces: np.ndarray) -> dict[str, float]:
    """The statistics of the PolyRoof paper's Table I, as means over the roofs. A roof is the union of its faces."""
    images = tiles.under(anchors(faces))
    rows = []
    order = np.argsort(images, kind="stable")
    for roof in np.split(faces[order], np.flatnonzero(np.diff(images[order])) + 1):
        points, ring = shapely.get_coordinates(shapely.get_rings(roof), return_index=True)
        vertices, numbers = np.unique(points.round(3), axis=0, return_inverse=True)
        edges = np.unique(np.sort(np.column_stack([numbers[:-1], numbers[1:]])[ring[:-1] == ring[1:]]), axis=0)
        whole = shapely.union_all(roof)
        shape = whole.area / whole.convex_hull.area, 4 * np.pi * whole.area / whole.length**2
        rows.append((len(vertices), 2 * len(edges) / len(vertices), *shape))
    means = np.mean(rows, axis=0).round(3).tolist()
    return {"roofs": len(rows)} | dict(zip(("vertices", "degree", "convexity", "compactness"), means, strict=True))
