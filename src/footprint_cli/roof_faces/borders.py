"""The straight lines on which a roof's planes may part: ridges where two meet, and steps where they do not.

Positions and directions are complex numbers, x + iy.
"""

from collections.abc import Iterator

import cv2
import numpy as np
import shapely

from footprint_cli.roof_faces.planes import NO_PLANE, Segmentation

REACH = 3.0
"""Metres by which a line runs on beyond what the points show, to meet the next one."""
SHORTEST = 0.7
FREE_DIRECTIONS = np.exp(1j * np.linspace(0, np.pi, 36, endpoint=False))
FREE_WEIGHT = 0.7
"""A step that runs along or across no wall needs that much more support."""
MAIN_WALLS = 4

Segment = tuple[complex, complex]


def _border_samples(found: Segmentation, outline: shapely.Polygon, pixel: float) -> tuple[np.ndarray, np.ndarray]:
    """Positions halfway between the points of two planes, and each one's (N, 2) planes."""
    corner = np.array(outline.bounds[:2])
    width, height = ((outline.bounds[2:] - corner) / pixel).astype(int) + 2
    on_plane = found.labels != NO_PLANE
    columns, rows = ((found.points[on_plane, :2] - corner) / pixel).astype(int).T
    labels = np.full((height, width), NO_PLANE, np.int32)
    labels[rows, columns] = found.labels[on_plane]
    is_empty = labels == NO_PLANE
    nearest = cv2.distanceTransformWithLabels(is_empty.view(np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL)
    labels = labels[~is_empty][nearest[1] - 1]
    positions, pairs = [], []
    for first, second, middle in ((labels[:, :-1], labels[:, 1:], 1 + 0.5j), (labels[:-1], labels[1:], 0.5 + 1j)):
        rows, columns = np.nonzero(first != second)
        positions.append(complex(*corner) + pixel * (columns + 1j * rows + middle))
        pairs.append(np.column_stack([first[rows, columns], second[rows, columns]]))
    samples = np.concatenate(positions)
    inside = shapely.contains_xy(outline, samples.real, samples.imag)
    return samples[inside], np.sort(np.concatenate(pairs)[inside], axis=1)


def _wall_directions(outline: shapely.Polygon) -> np.ndarray:
    """The directions along and across the longest walls."""
    walls = np.diff(shapely.get_coordinates(outline.exterior) @ [1, 1j])
    chosen: list[complex] = []
    for wall in walls[np.argsort(-abs(walls))[:MAIN_WALLS]].tolist():
        direction = wall / abs(wall)
        if all(abs(direction**4 - other**4) > 0.3 for other in chosen):
            chosen += [direction, 1j * direction]
    return np.array(chosen)


def _runs(samples: np.ndarray, direction: complex, offset: float) -> Iterator[Segment]:
    """The stretches of a line that the samples lie along. It passes the origin at `offset` to its left."""
    along = np.sort((samples / direction).real)
    breaks = np.flatnonzero(np.diff(along) > 2 * REACH)
    for start, end in zip(along[[0, *breaks + 1]].tolist(), along[[*breaks, -1]].tolist(), strict=True):
        yield complex(start - REACH, offset) * direction, complex(end + REACH, offset) * direction


def _steps(samples: np.ndarray, walls: np.ndarray, spacing: float, fewest: float) -> Iterator[Segment]:
    """Lines through the samples, the best supported first, by a Hough transform."""
    directions = np.append(walls, FREE_DIRECTIONS)
    weights = np.where(np.arange(len(directions)) < len(walls), 1, FREE_WEIGHT)[:, None]
    while len(samples) >= fewest:
        offsets = ((samples - samples[0]) / directions[:, None]).imag
        bins = ((offsets - offsets.min()) / (spacing / 2)).astype(int) + 1
        size = bins.max() + 2
        votes = np.bincount((bins + size * np.arange(len(bins))[:, None]).ravel(), minlength=size * len(bins))
        votes = votes.reshape(-1, size)
        # The middle bin counts a little more, so that the band is centred on its samples.
        scores = (votes[:, :-2] + 1.1 * votes[:, 1:-1] + votes[:, 2:]) * weights
        best, first_bin = divmod(int(scores.argmax()), size - 2)
        on_line = samples[abs(bins[best] - first_bin - 1) <= 1]
        if len(on_line) < fewest:
            return
        direction = directions[best]
        if best >= len(walls):
            direction = np.exp(0.5j * np.angle(((on_line - on_line.mean()) ** 2).sum()))
        offset = (on_line / direction).imag.mean()
        yield from _runs(on_line, direction, offset)
        samples = samples[abs((samples / direction).imag - offset) > 1.2 * spacing]


def border_lines(found: Segmentation, outline: shapely.Polygon) -> np.ndarray:
    """Line strings, among which lie all the borders between the roof's faces."""
    pixel = found.spacing / 2.5
    fewest = max(SHORTEST / pixel, 3)
    samples, pairs = _border_samples(found, outline, pixel)
    codes = pairs @ [len(found.planes), 1]
    walls = _wall_directions(outline)
    segments: list[Segment] = []
    for code in np.unique(codes).tolist():
        between = samples[codes == code]
        first, second = divmod(code, len(found.planes))
        a, b, c = (found.planes[first] - found.planes[second]).tolist()
        if steepness := abs(complex(a, b)):
            from_ridge = abs(a * between.real + b * between.imag + c) / steepness
            on_ridge = between[from_ridge < 1.2 * found.spacing]
            if len(on_ridge) >= min(fewest, len(between) / 2):
                segments += _runs(on_ridge, complex(b, -a) / steepness, -c / steepness)
                between = between[from_ridge > 2 * found.spacing]
        segments += _steps(between, walls, found.spacing, fewest)
    return shapely.linestrings(np.array(segments, complex).view(float).reshape(-1, 2, 2))
