"""A register compared with a survey, a region at a time.

The first pass finds the matches, whose consensus then aligns every region alike. The second finds the changes.
"""

import logging
from collections.abc import Iterator

import numpy as np
import shapely

from footprint_cli.core.footprints import Footprints
from footprint_cli.core.settings import ChangeSettings
from footprint_cli.evaluation.alignment.matches import Consensus, Matches, PlaneLayer, find_matches
from footprint_cli.evaluation.alignment.overlay import widened
from footprint_cli.evaluation.alignment.shifts import align
from footprint_cli.register.comparison import RegisterComparison
from footprint_cli.register.evidence import Evidence, usual_score
from footprint_cli.register.findings import Findings
from footprint_cli.register.inputs import Register, RoofSurvey
from footprint_cli.register.partitions import partition_changes
from footprint_cli.register.proposals import Frame, built_up_changes, redrawn
from footprint_cli.register.regions import Region, Regions, meet
from footprint_cli.util.progress import Reporter
from footprint_cli.util.spill_store import SpillStore

log = logging.getLogger(__name__)

MIN_MATCHED_SHARE = 0.15
SURROUNDINGS = 100
"""Metres beyond the survey's extent within which the register's buildings still take part, as neighbours."""
MATCH_RINGS = 3
"""A match depends on a ground plan's roofs, on their other ground plans, and on the roofs of those."""
CHANGE_RINGS = 8
"""Steps, pieces, their verdicts and their fitted outlines each depend on the neighbours' previous stage."""


def compare_with_register(
    register: Register,
    survey: RoofSurvey,
    wanted: shapely.Geometry | None,
    settings: ChangeSettings,
    spill: SpillStore,
    progress: Reporter,
) -> Findings:
    """Compare the layers region by region. `wanted` is the area of interest, on the survey's plane."""
    # A ground plan may move by twice the shift and a roof by once, and outlines are fitted across narrow gaps.
    reach = 3 * settings.shift + 3
    regions = Regions(register.ground_plans.bounds, survey.roofs.bounds, _takes_part(register, survey), reach)

    def loaded(stage: str, rings: int) -> Iterator[tuple[Region, PlaneLayer, PlaneLayer]]:
        for done, region in enumerate(regions.with_neighbours(rings)):
            progress(stage, done, len(regions))
            yield region, PlaneLayer(register.ground_plans[region.ground_plans]), PlaneLayer(survey.roofs[region.roofs])
        progress(stage, len(regions), len(regions))

    consensus = Consensus(
        Matches.joined([_own_matches(*layers, settings.shift) for layers in loaded("Aligning", MATCH_RINGS)])
    )
    usual = usual_score(survey, consensus)
    findings = Findings(register, spill)
    for region, ground_plans, roofs in loaded("Comparing", CHANGE_RINGS):
        matches = consensus.matches.among(region.ground_plans, region.roofs)
        alignment = align(ground_plans, roofs, matches, consensus, settings.shift)
        comparison = RegisterComparison(Evidence(alignment, survey, region.roofs, usual), wanted, settings)
        frame = Frame(shapely.STRtree(register.outlines[region.ground_plans]), register.crs, survey.plane)
        findings.add(region, comparison, *_proposed(comparison, frame))
    if len(consensus.matches) < MIN_MATCHED_SHARE * min(int(findings.is_checked.sum()), len(survey.roofs)) - 1:
        log.warning(
            "Only %s buildings of %s resemble a roof within %g m. If the two lie further apart, check the CRS of both, "
            "or raise --shift.",
            *(f"{len(consensus.matches):,}", register.name, settings.shift),
        )
    return findings


def _takes_part(register: Register, survey: RoofSurvey) -> np.ndarray:
    """Whether each ground plan is near the survey."""
    if survey.examined is None:
        return np.ones(len(register.table), bool)
    return meet(register.ground_plans.bounds, widened(shapely.bounds(survey.extents), SURROUNDINGS))


def _own_matches(region: Region, ground_plans: PlaneLayer, roofs: PlaneLayer, reach: float) -> Matches:
    matches = find_matches(ground_plans, roofs, reach)
    return matches[region.owns_ground_plan[matches.ground_plans]].numbered(region.ground_plans, region.roofs)


def _proposed(comparison: RegisterComparison, frame: Frame) -> tuple[Footprints, Footprints]:
    """The changes, and the parts that they add and remove."""
    settings = comparison.settings
    proposed, parts = built_up_changes(comparison, frame)
    if settings.min_iou is not None:
        redrawings = redrawn(comparison, frame, settings.min_iou, _free(comparison, proposed), proposed.polygons)
        proposed = Footprints.joined([proposed, redrawings])
    if settings.partitions:
        proposed = Footprints.joined([proposed, *partition_changes(comparison, frame, _free(comparison, proposed))])
    return proposed, parts


def _free(comparison: RegisterComparison, proposed: Footprints) -> np.ndarray:
    """Whether each ground plan was checked and has no change yet."""
    return comparison.is_checked & ~np.isin(np.arange(len(comparison.is_checked)), proposed.columns["ground_plan"])
