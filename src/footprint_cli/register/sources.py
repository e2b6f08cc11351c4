"""Where a survey comes from: a layer, or the model's run over imagery."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import NamedTuple

import numpy as np
import shapely
from pyproj import CRS

from footprint_cli.core.footprints import Footprints
from footprint_cli.core.inputs import MemoryLayer
from footprint_cli.core.settings import (
    AreaSettings,
    ChangeInputs,
    ImagerySettings,
    OutlineSettings,
    OutputSettings,
    RunSettings,
)
from footprint_cli.errors import ReadError
from footprint_cli.evaluation.layer import ScoredLayer, unscored
from footprint_cli.evaluation.reference import check_overlap, plane_of
from footprint_cli.model.predictor import NetworkPredictor
from footprint_cli.pipeline.area import focus_on, read_area_of_interest
from footprint_cli.pipeline.inference import Inference
from footprint_cli.pipeline.scene import Scene
from footprint_cli.raster.file import bounded_gdal_cache
from footprint_cli.raster.imagery import open_imagery
from footprint_cli.register.inputs import Buildings, RoofSurvey, to_crs
from footprint_cli.register.visibility import RESOLUTION
from footprint_cli.util.progress import Reporter
from footprint_cli.vector.base_destination import AnyDestination
from footprint_cli.vector.destinations import MemoryDestination, work_folder_for
from footprint_cli.vector.read import LayerSource

log = logging.getLogger(__name__)

MARGIN = 60
"""Metres around an area of interest that the model also sees, for the buildings on its border."""
SEGMENT = 100
"""Metres between the vertices of a straight border, which curves in another projection."""


class OnPlane(NamedTuple):
    """The register's outlines, the survey and the area of interest, in ground metres."""

    plans: np.ndarray
    survey: RoofSurvey
    wanted: shapely.Geometry | None


def _wanted(area: AreaSettings, usual_crs: CRS | None, plane: CRS | None) -> shapely.Geometry | None:
    if not (given := read_area_of_interest(area, usual_crs)):
        return None
    shape, crs = given
    metres = to_crs(np.array([shape]), crs, plane)[0].length
    return to_crs(np.array([shape.segmentize(SEGMENT * shape.length / metres)]), crs, plane)[0]


def _check_meet(register: Buildings, plans: np.ndarray, name: str, others: np.ndarray, plane: CRS | None) -> None:
    own = ScoredLayer(register.name, unscored(register.polygons, register.crs))
    check_overlap(own, plans, ScoredLayer(name, unscored(others[~shapely.is_empty(others)], plane)))


@contextmanager
def layer_survey(
    register: Buildings, source: LayerSource, inputs: ChangeInputs, reading: ImagerySettings
) -> Iterator[OnPlane]:
    found = Buildings.read(source, inputs.new_layer, ("score",))
    around = register if len(register.polygons) else found
    plane = plane_of(around.name, around.polygons, around.crs)
    with ExitStack() as stack:
        imagery = None
        if inputs.image:
            stack.enter_context(bounded_gdal_cache())
            imagery = stack.enter_context(open_imagery(inputs.image, None, reading, focus_on(inputs, MARGIN)))
            imagery.check_georeferencing()
            imagery.fit_to(max(RESOLUTION, imagery.source_grid.resolution))
        plans, survey = register.on(plane), RoofSurvey.of_layer(source, found, plane, imagery)
        extent = survey.roofs if survey.examined is None else np.append(survey.roofs, survey.examined)
        _check_meet(register, plans, found.name, extent, plane)
        wanted = _wanted(inputs, imagery.crs if imagery else register.crs, plane)
        if wanted is not None:
            _check_meet(register, plans, "the area of interest", np.array([wanted]), plane)
        elif survey.examined is None:
            log.info("%s does not say what ground it covers, so the whole register is compared. See --aoi.", source)
        yield OnPlane(plans, survey, wanted)


@contextmanager
def model_survey(
    register: Buildings,
    scene: Scene,
    predictor: NetworkPredictor,
    area: AreaSettings,
    outlines: OutlineSettings,
    running: RunSettings,
    destination: AnyDestination | None,
    progress: Reporter,
) -> Iterator[OnPlane]:
    """The finished blocks stay in the work folder until this ends without an error, so that a stopped run resumes."""
    plane = scene.grid.local_crs
    assert plane and scene.image
    plans, wanted = register.on(plane), _wanted(area, scene.crs, plane)
    _check_meet(register, plans, "the imagery", np.array([scene.grid.outline(plane)]), plane)
    if wanted is not None:
        # geopandas takes 0.4 s to load.
        import geopandas

        widened = wanted.simplify(MARGIN / 6).buffer(MARGIN, quad_segs=2)
        area = AreaSettings(MemoryLayer("the area of interest", geopandas.GeoSeries([widened], crs=plane)))
    writing = OutputSettings(layer="changes", dst_crs=plane.to_wkt())
    inference = Inference(scene, predictor, MemoryDestination(), writing, area, outlines, running, keeps_interior=True)
    pipeline = inference.pipeline
    with ExitStack() as stack:
        folder = stack.enter_context(work_folder_for(destination))
        results = stack.enter_context(closing(stack.enter_context(inference.results(folder, progress))))
        nothing = unscored(np.empty(0, object), plane)
        found = Footprints.joined([nothing, *results])
        reasons = [*scene.image.unopened.values(), *(reason for reason, _ in pipeline.stats.skipped)]
        if reasons and not pipeline.stats.valid_pixels:
            raise ReadError(f"None of the imagery could be read. {reasons[0]}")
        if reasons:
            log.warning("Skipped %d unreadable areas, whose buildings are not checked. %s", len(reasons), reasons[0])
        scores, examined = found.columns["score"], pipeline.coverage()
        yield OnPlane(
            plans, RoofSurvey(plane, found.polygons, None, scores, examined, scene.image, pipeline.interior), wanted
        )
