"""Ground plans laid over roofs: by the shift of their surroundings, and by a step of their own if they lean."""

from dataclasses import dataclass

import numpy as np

from footprint_cli.evaluation.alignment.matches import AGREEMENT, Consensus, Matches, PlaneLayer
from footprint_cli.evaluation.alignment.overlay import best_steps, uncovered
from footprint_cli.evaluation.geometry import chunked

LEAN_A_METRE = 0.2
"""Of a building's width. A small building is seldom tall."""
SURE_MATCH_IOU = 0.8
STEP_COST = 0.2
MIN_SHARE_AFTER_STEP = 0.75
MIN_SHARE_BEFORE_STEP = 0.15
"""A building that hardly touches a roof does not move onto it: it may be gone, and that one new."""
WORTH_A_STEP = 1.5
"""Metres across an uncovered place."""


def uncovered_parts(
    own: PlaneLayer, shifts: np.ndarray, others: PlaneLayer, other_shifts: np.ndarray, chosen: np.ndarray
) -> np.ndarray:
    """(N, 2) for the chosen: the share that the others leave uncovered, and the metres across the widest such place."""
    shapes, other_shapes = own.shapes.moved(shifts), others.shapes.moved(other_shifts)
    reach = abs(other_shifts).max(initial=0)

    def measure(some: np.ndarray) -> np.ndarray:
        near = others.near(shapes.bounds[some] + np.tile(shifts[some], 2), reach)
        return uncovered(shapes, some, other_shapes, near)

    return chunked(measure, chosen)


def own_steps(
    own: PlaneLayer,
    shifts: np.ndarray,
    others: PlaneLayer,
    other_shifts: np.ndarray,
    chosen: np.ndarray,
    reaches: np.ndarray,
) -> np.ndarray:
    """A further shift for each chosen building that then lies on ground which only the others cover. Else zero."""
    shapes, other_shapes = own.shapes.moved(shifts), others.shapes.moved(other_shifts)
    other_reach, peer_reach = (reaches.max(initial=0) + abs(some).max(initial=0) for some in (other_shifts, shifts))

    def search(some: np.ndarray) -> np.ndarray:
        bounds = shapes.bounds[some] + np.tile(shifts[some], 2)
        near, peers = others.near(bounds, other_reach), own.near(bounds, peer_reach)
        return best_steps(shapes, some, other_shapes, near, peers, reaches, STEP_COST)

    found = chunked(search, chosen)
    fits = (found[:, 2] >= MIN_SHARE_BEFORE_STEP) & (found[:, 3] >= MIN_SHARE_AFTER_STEP)
    return found[:, :2] * fits[:, None]


@dataclass(frozen=True)
class Alignment:
    """Shifts in metres that lay ground plans and roofs over each other, in the roofs' frame."""

    ground_plans: PlaneLayer
    roofs: PlaneLayer
    consensus: Consensus
    local: np.ndarray
    """What the matches around each ground plan agree on."""
    plan_shifts: np.ndarray
    """That, and the ground plan's own step if its roof leans further."""
    roof_steps: np.ndarray
    """The same kind of step, backwards, for a roof that spans several ground plans."""
    bare_plans: np.ndarray
    bare_roofs: np.ndarray
    """What the other layer then leaves of each building, as `uncovered_parts` gives it."""


def align(
    ground_plans: PlaneLayer, roofs: PlaneLayer, matches: Matches, consensus: Consensus, reach: float
) -> Alignment:
    """Find the shift between each ground plan and its roof.

    `matches` are those of these two layers, which may be a part of the layers that the consensus is of.
    """
    local = consensus.shifts_at(ground_plans.centres)
    sure = matches[matches.ious >= SURE_MATCH_IOU]
    leans = np.linalg.norm(sure.offsets - local[sure.ground_plans], axis=1)

    def longest_steps(layer: PlaneLayer, matched: np.ndarray) -> np.ndarray:
        """How far each building may move.

        That is as far as most matches lean, as a building's size suggests, or as its own sure match does.
        """
        steps = np.maximum(consensus.usual_lean, LEAN_A_METRE * np.sqrt(layer.areas))
        steps[matched] = np.maximum(steps[matched], leans + AGREEMENT)
        return steps.clip(max=reach)

    plan_reaches, roof_reaches = longest_steps(ground_plans, sure.ground_plans), longest_steps(roofs, sure.roofs)
    plan_shifts, roof_steps = local.copy(), np.zeros((len(roofs), 2))
    bare_plans = uncovered_parts(ground_plans, plan_shifts, roofs, roof_steps, np.arange(len(ground_plans)))
    open_plans = np.flatnonzero(bare_plans[:, 1] > WORTH_A_STEP)
    plan_shifts[open_plans] += own_steps(ground_plans, plan_shifts, roofs, roof_steps, open_plans, plan_reaches)
    bare_roofs = uncovered_parts(roofs, roof_steps, ground_plans, plan_shifts, np.arange(len(roofs)))
    open_roofs = np.flatnonzero(bare_roofs[:, 1] > WORTH_A_STEP)
    roof_steps[open_roofs] = own_steps(roofs, roof_steps, ground_plans, plan_shifts, open_roofs, roof_reaches)
    bare_plans[open_plans] = uncovered_parts(ground_plans, plan_shifts, roofs, roof_steps, open_plans)
    bare_roofs[open_roofs] = uncovered_parts(roofs, roof_steps, ground_plans, plan_shifts, open_roofs)
    return Alignment(ground_plans, roofs, consensus, local, plan_shifts, roof_steps, bare_plans, bare_roofs)
