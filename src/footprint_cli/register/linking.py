"""What became of each building between two layers that lie on one plane, in metres."""

from typing import NamedTuple

import numpy as np
import shapely

from footprint_cli.core.settings import ChangeSettings
from footprint_cli.evaluation.geometry import Pairs, chunked, components, iou_of, overlaps, shifted
from footprint_cli.evaluation.matching import match

UNCHANGED, MODIFIED, SPLIT, MERGED, NEW, DEMOLISHED, NOT_CHECKED = KINDS = (
    "unchanged",
    "modified",
    "split",
    "merged",
    "new",
    "demolished",
    "not_checked",
)
LINKING_SHARE = 0.5
"""Two buildings are related when this much of the smaller lies on the other."""
OUTLINE_NOISE = 0.75
"""A difference narrower than twice this many metres is how the outline was drawn."""


class Links(NamedTuple):
    """Old and new buildings that are related, with their IoU once the shift is taken out."""

    old: np.ndarray
    new: np.ndarray
    iou: np.ndarray
    kind: np.ndarray


def link(old: np.ndarray, new: np.ndarray, settings: ChangeSettings) -> Links:
    first, second = shapely.STRtree(new).query(old, "dwithin", settings.shift)
    old_centres, new_centres = (shapely.get_coordinates(shapely.centroid(polygons)) for polygons in (old, new))
    offsets = old_centres[first] - new_centres[second]
    distances = np.hypot(*offsets.T)
    offsets *= np.minimum(1, settings.shift / np.maximum(distances, 1e-9))[:, None]
    shared = chunked(
        lambda a, b, by: shapely.area(shapely.intersection(a, shifted(b, by))), old[first], new[second], offsets
    )
    aligned = Pairs(first, second, shared, iou_of(old[first], new[second], shared))

    # The best fits go first, and the nearest among equals, so that a house does not take its twin next door.
    merit, best = aligned.iou - 0.01 * distances, np.zeros(len(old))
    np.maximum.at(best, first, merit)
    (twins,) = match(aligned._replace(iou=merit), best, len(new), np.array([LINKING_SHARE]))
    twins = twins[twins >= 0]
    alike = twins[aligned.iou[twins] >= settings.min_iou]
    largest = chunked(_largest_difference, old[first[alike]], shifted(new[second[alike]], offsets[alike]))
    same = alike[largest < settings.min_change]

    # The rest is compared after the shift of the nearest unchanged building, as roofs lean alike.
    old_left, new_left = np.setdiff1d(np.arange(len(old)), first[same]), np.setdiff1d(np.arange(len(new)), second[same])
    moved = new[new_left]
    if len(same) and len(moved):
        moved = shifted(moved, offsets[same][shapely.STRtree(new[second[same]]).nearest(moved)])
    pairs = overlaps(old[old_left], moved)
    smaller = np.minimum(shapely.area(old[old_left])[pairs.first], shapely.area(moved)[pairs.second])
    related = pairs.shared >= LINKING_SHARE * smaller
    olds, news, ious = old_left[pairs.first[related]], new_left[pairs.second[related]], pairs.iou[related]
    twins = np.setdiff1d(twins, same)
    alone = twins[~np.isin(first[twins], olds) & ~np.isin(second[twins], news)]
    olds, news, ious = (
        np.append(olds, first[alone]),
        np.append(news, second[alone]),
        np.append(ious, aligned.iou[alone]),
    )

    families = components(len(old) + len(new), olds, len(old) + news)
    growth = np.bincount(families, np.repeat([-1, 1], [len(old), len(new)]))[families[olds]]
    kinds = np.select([growth > 0, growth < 0], [SPLIT, MERGED], MODIFIED)
    return Links(
        np.append(first[same], olds),
        np.append(second[same], news),
        np.append(aligned.iou[same], ious),
        np.append(np.full(len(same), UNCHANGED), kinds),
    )


def _largest_difference(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """The area of the largest solid piece that one has and the other lacks."""
    cores = shapely.buffer(shapely.symmetric_difference(old, new), -OUTLINE_NOISE, join_style="mitre")
    pieces, owner = shapely.get_parts(cores, return_index=True)
    largest = np.zeros(len(old))
    np.maximum.at(largest, owner, shapely.area(shapely.buffer(pieces, OUTLINE_NOISE, join_style="mitre")))
    return largest
