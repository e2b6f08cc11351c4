"""The polygonizer's steps in order."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import shapely

from footprint_cli.core.confidence import FEATURES
from footprint_cli.core.fields import Fields
from footprint_cli.core.footprints import Footprints
from footprint_cli.core.window import Window
from footprint_cli.polygonizer.active_skeleton import relax
from footprint_cli.polygonizer.corners import find_corners
from footprint_cli.polygonizer.evidence import gather_evidence
from footprint_cli.polygonizer.faults import find_faults
from footprint_cli.polygonizer.features import describe_faces
from footprint_cli.polygonizer.groups import CELL_SIZES, HALO, Group, find_groups, spread_out
from footprint_cli.polygonizer.joints import join_walls
from footprint_cli.polygonizer.partition import partition
from footprint_cli.polygonizer.records import EDGE, FACE, TRACED
from footprint_cli.polygonizer.rings import assemble_rings
from footprint_cli.polygonizer.rules import cell_size
from footprint_cli.polygonizer.skeleton import trace
from footprint_cli.polygonizer.walls import fit_walls

PATIENT_ROUNDS = 30
"""After this many, a path at fault is traced at once. A wall that gives way can put its neighbours at fault."""
MAX_ROUNDS = 60


class GroupEdges(NamedTuple):
    """One group's edges in ring order, where each starts on the grid, and its faces from 1 up, with their features."""

    edges: np.ndarray
    points: np.ndarray
    faces: np.ndarray
    features: np.ndarray


NOTHING = GroupEdges(np.empty(0, EDGE), np.empty(0, complex), np.empty(0, FACE), np.empty((0, len(FEATURES))))


def outline_group(group: Group, rules: np.record, limits: Window, levels: np.ndarray | None = None) -> GroupEdges:
    """Outline one group. `levels` holds for each face the level that its paths start from."""
    dense, territory, origin = spread_out(group.cells, group.data, group.valid)
    labels, faces = partition(dense, territory, rules)
    if len(faces) == 1:
        return NOTHING
    nodes, paths, legs, junctions = trace(labels)
    gather_evidence(dense, nodes, paths, faces, rules)
    relax(nodes, paths, junctions, rules)
    if levels is not None:
        by_label = np.append(0, levels)
        paths["level"] = np.max([paths["level"], by_label[paths["right"]], by_label[paths["left"].clip(0)]], axis=0)
    low, high = np.array([(x - origin.real, y - origin.imag) for y, x in (limits[:2], limits[2:])])
    for attempt in range(1, MAX_ROUNDS + 1):
        if attempt == MAX_ROUNDS:
            paths["level"] = TRACED
        find_corners(nodes, paths, faces, rules)
        walls, joints, sides = fit_walls(nodes, paths, legs, faces, junctions, rules)
        vertices = join_walls(walls, joints, paths, rules)
        pairs = vertices.view(float).reshape(-1, 2)
        np.minimum(np.maximum(pairs, low), high, out=pairs)
        edges = assemble_rings(walls, joints, sides, legs, vertices)
        if not find_faults(edges, vertices, walls, sides, legs, nodes, paths, territory, rules):
            break
        if attempt >= PATIENT_ROUNDS:
            paths["level"][walls["path"][walls["blame"] > 0]] = TRACED
    features = describe_faces(nodes, paths, walls, edges, faces, rules)
    return GroupEdges(edges, vertices[edges["start"]] + origin, faces[1:], features)


def outline_groups(groups: Sequence[Group], rules: np.record, limits: Window) -> Footprints:
    """The groups' buildings in pixel coordinates, with `score`, `cut` and a row of `features` each.

    No vertex lies beyond the limits.
    """
    outlines = [outline_group(group, rules, limits) for group in groups]
    group_of = np.repeat(np.arange(len(groups)), [len(outline.faces) for outline in outlines])
    levels = np.zeros(len(group_of), int)
    while True:
        found = _as_footprints([NOTHING, *outlines])
        if not (unsound := _unsound(found.polygons) & (levels < TRACED)).any():
            return found
        levels += unsound
        for group in np.unique(group_of[unsound]):
            outlines[group] = outline_group(groups[group], rules, limits, levels[group_of == group])


def outline_fields(fields: Fields, rules: np.record) -> Footprints:
    """The buildings of one picture that is small enough to need no blocks."""
    whole = Window(0, 0, *fields.valid.shape)
    window = whole.snapped(max(CELL_SIZES))
    padding = [(HALO, HALO + padded - side) for padded, side in zip(window.shape, whole.shape, strict=True)]
    padded = Fields(np.pad(fields.data, [*padding, (0, 0)]), np.pad(fields.valid, padding))
    return outline_groups(find_groups(padded, window, rules["threshold"] / 255, cell_size(rules)), rules, whole)


def _unsound(polygons: np.ndarray) -> np.ndarray:
    """The kernels find edges that cross, but not a ring or a corner that a wall has swept right over."""
    unsound = ~shapely.is_valid(polygons)
    if len(polygons) and not unsound.any():
        intruding = shapely.coverage_invalid_edges(polygons)
        unsound[shapely.STRtree(polygons).query(intruding, "intersects")[1]] = True
    return unsound


def _as_footprints(outlines: list[GroupEdges]) -> Footprints:
    edges, points, faces, features = (
        # Without a dtype, numpy would compare the records' fields for every group.
        np.concatenate(parts, dtype=parts[0].dtype, casting="no")
        for parts in zip(*outlines, strict=True)
    )
    group = np.repeat(np.arange(len(outlines)), [len(outline.edges) for outline in outlines])
    first_face = np.cumsum([0, *(len(outline.faces) for outline in outlines)])
    starts_ring = (np.diff(edges["ring"], prepend=-1) != 0) | (np.diff(group, prepend=-1) != 0)
    rings = shapely.linearrings(points.view(float).reshape(-1, 2), indices=starts_ring.cumsum() - 1)
    face = (first_face[group] + edges["face"] - 1)[starts_ring]
    order = np.argsort(face, kind="stable")
    polygons = shapely.polygons(rings[order], indices=face[order])
    return Footprints(polygons, {"score": faces["score"], "cut": faces["cut"], "features": features})
