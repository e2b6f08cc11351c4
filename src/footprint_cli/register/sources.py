"""Where a survey comes from: a layer, or the model's run over imagery."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely
from pyproj import CRS

from footprint_cli.core.inputs import MemoryLayer
from footprint_cli.core.settings import (
    AreaSettings,
    ChangeInputs,
    ImagerySettings,
    OutlineSettings,
    OutputSettings,
    RunSettings,
)
from footprint_cli.evaluation.layer import ScoredLayer, to_crs, unscored
from footprint_cli.evaluation.reference import check_overlap, plane_of
from footprint_cli.model.predictor import NetworkPredictor
from footprint_cli.pipeline.area import focus_on, read_area_of_interest
from footprint_cli.pipeline.inference import Inference
from footprint_cli.pipeline.job import skipped_areas
from footprint_cli.pipeline.scene import Scene
from footprint_cli.raster.file import bounded_gdal_cache
from footprint_cli.raster.imagery import open_imagery
from footprint_cli.register.inputs import Register, RoofSurvey, read_stored
from footprint_cli.register.stores import StoredTable
from footprint_cli.register.visibility import RESOLUTION
from footprint_cli.util.progress import Reporter
from footprint_cli.util.spill_store import SpillStore
from footprint_cli.vector.destinations import MemoryDestination
from footprint_cli.vector.read import LayerSource, whole_polygons

log = logging.getLogger(__name__)

MARGIN = 60
"""Metres around an area of interest that the model also sees, for the buildings on its border."""
SEGMENT = 100
"""Metres between the vertices of a straight border, which curves in another projection."""


class Sides(NamedTuple):
    """The register, the survey and the area of interest, on one plane in ground metres."""

    register: Register
    survey: RoofSurvey
    wanted: shapely.Geometry | None


def _plane_around(*layers: tuple[object, StoredTable]) -> CRS | None:
    """A metric CRS around the first batch that has buildings, among some named layers."""
    for name, table in layers:
        for batch in table:
            if len(polygons := whole_polygons(batch.geometries)[0]):
                return plane_of(str(name), polygons, batch.crs)
    return layers[0][1].head.crs


def _wanted(area: AreaSettings, usual_crs: CRS | None, plane: CRS | None) -> shapely.Geometry | None:
    if not (given := read_area_of_interest(area, usual_crs)):
        return None
    shape, crs = given
    metres = to_crs(np.array([shape]), crs, plane)[0].length
    return to_crs(np.array([shape.segmentize(SEGMENT * shape.length / metres)]), crs, plane)[0]


def _check_meet(register: Register, name: str, others: np.ndarray, plane: CRS | None) -> None:
    own = ScoredLayer(register.name, unscored(register.outlines.extent, register.crs))
    other = ScoredLayer(name, unscored(others[~shapely.is_empty(others)], plane))
    check_overlap(own, register.ground_plans.extent, other)


@contextmanager
def layer_survey(
    old: tuple[str, StoredTable], source: LayerSource, inputs: ChangeInputs, reading: ImagerySettings, spill: SpillStore
) -> Iterator[Sides]:
    """The register and a layer of newer buildings, ready to compare. `old` is the register's name and its layer."""
    found = read_stored(source, inputs.new_layer, spill, ("score",))
    plane = _plane_around(old, (source, found))
    with ExitStack() as stack:
        imagery = None
        if inputs.image:
            stack.enter_context(bounded_gdal_cache())
            imagery = stack.enter_context(open_imagery(inputs.image, None, reading, focus_on(inputs, MARGIN)))
            imagery.check_georeferencing()
            imagery.fit_to(max(RESOLUTION, imagery.source_grid.resolution))
        register = Register.on_plane(*old, plane, spill)
        survey = RoofSurvey.of_layer(source, found, plane, imagery, spill)
        _check_meet(register, str(source), survey.extents, plane)
        wanted = _wanted(inputs, imagery.crs if imagery else register.crs, plane)
        if wanted is not None:
            _check_meet(register, "the area of interest", np.array([wanted]), plane)
        elif survey.examined is None:
            log.info("%s does not say what ground it covers, so the whole register is compared. See --aoi.", source)
        yield Sides(register, survey, wanted)


@contextmanager
def model_survey(
    old: tuple[str, StoredTable],
    scene: Scene,
    predictor: NetworkPredictor,
    area: AreaSettings,
    outlines: OutlineSettings,
    running: RunSettings,
    folder: Path | None,
    spill: SpillStore,
    progress: Reporter,
) -> Iterator[Sides]:
    """The finished blocks stay in the work folder until this ends without an error, so that a stopped run resumes."""
    plane = scene.grid.local_crs
    assert plane and scene.image
    register, wanted = Register.on_plane(*old, plane, spill), _wanted(area, scene.crs, plane)
    _check_meet(register, "the imagery", np.array([scene.grid.outline(plane)]), plane)
    if wanted is not None:
        # geopandas takes 0.4 s to load.
        import geopandas

        widened = wanted.simplify(MARGIN / 6).buffer(MARGIN, quad_segs=2)
        area = AreaSettings(MemoryLayer("the area of interest", geopandas.GeoSeries([widened], crs=plane)))
    writing = OutputSettings(layer="changes", dst_crs=plane.to_wkt())
    inference = Inference(scene, predictor, MemoryDestination(), writing, area, outlines, running, keeps_interior=True)
    with inference.results(folder, progress) as results, closing(results):
        survey = RoofSurvey.of_run(inference.pipeline, results, scene.image, spill)
        if len(reasons := skipped_areas(inference.pipeline, scene.image.unopened).columns["reason"]):
            log.warning("Skipped %d unreadable areas, whose buildings are not checked. %s", len(reasons), reasons[0])
        yield Sides(register, survey, wanted)
