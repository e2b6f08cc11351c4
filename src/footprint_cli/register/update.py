"""From a register and a survey to the layers that a clerk reviews."""

import logging

import numpy as np
import shapely

from footprint_cli.core.footprints import Footprints
from footprint_cli.core.settings import ChangeSettings
from footprint_cli.register import examined
from footprint_cli.register.comparison import RegisterComparison
from footprint_cli.register.inputs import Buildings, RoofSurvey
from footprint_cli.register.partitions import partition_changes
from footprint_cli.register.proposals import Frame, built_up_changes, redrawn
from footprint_cli.register.rows import Result, result_of

log = logging.getLogger(__name__)

MIN_TWIN_SHARE = 0.15
SURROUNDINGS = 50
"""Metres beyond the examined ground within which the register's buildings still take part, as neighbours."""


def compare_with_register(
    register: Buildings,
    plans: np.ndarray,
    survey: RoofSurvey,
    wanted: shapely.Geometry | None,
    settings: ChangeSettings,
) -> Result:
    """`plans` are the register's outlines on the survey's plane, where `wanted`, the area of interest, lies too."""
    near = examined.near(plans, survey.examined, SURROUNDINGS)
    # A layer may have buildings where the imagery that came with it ends.
    outside = survey.roofs[~examined.within(survey.roofs, np.zeros((len(survey.roofs), 2)), survey.examined)]
    if len(outside):
        near = np.union1d(near, shapely.STRtree(outside).query(plans, "dwithin", 2 * settings.shift + 1)[0])
    comparison = RegisterComparison(plans[near], survey, wanted, settings)
    _warn_if_unlike(comparison, register.name)
    frame = Frame(shapely.STRtree(register.polygons[near]), register.crs, survey.plane)
    proposed, parts = built_up_changes(comparison, frame)
    if settings.min_iou is not None:
        redrawings = redrawn(comparison, frame, settings.min_iou, _free(comparison, proposed), proposed.polygons)
        proposed = Footprints.joined([proposed, redrawings])
    if settings.partitions:
        proposed = Footprints.joined([proposed, *partition_changes(comparison, frame, _free(comparison, proposed))])
    return result_of(register, register.rows[near], comparison, proposed, parts)


def _warn_if_unlike(comparison: RegisterComparison, name: str) -> None:
    comparable = min(int(comparison.is_checked.sum()), len(comparison.survey.roofs))
    twins = len(comparison.alignment.twins.first)
    if twins < MIN_TWIN_SHARE * comparable - 1:
        log.warning(
            "Only %s buildings of %s resemble a roof within %g m. If the two lie further apart, check the CRS of both, "
            "or raise --shift.",
            *(f"{twins:,}", name, comparison.settings.shift),
        )


def _free(comparison: RegisterComparison, proposed: Footprints) -> np.ndarray:
    """Whether each plan was checked and has no change yet."""
    return comparison.is_checked & ~np.isin(np.arange(len(comparison.is_checked)), proposed.columns["plan"])
