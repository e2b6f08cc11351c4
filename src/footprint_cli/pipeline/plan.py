"""What a run would assume about its imagery, and how it is cut into blocks."""

import math
from dataclasses import dataclass

from pyproj import CRS

from footprint_cli.errors import require, without_secrets
from footprint_cli.model.engines.batching import BATCH_SIZE
from footprint_cli.model.predictor import NetworkPredictor
from footprint_cli.pipeline.cropping import Cropper
from footprint_cli.pipeline.refinement import FINE_ZOOM, MIN_DETAIL, Refiner
from footprint_cli.pipeline.scene import Scene
from footprint_cli.pipeline.stitching import PredictedFields


@dataclass(frozen=True)
class Plan:
    sheets: int
    crs: str
    ground_resolution: float
    """Metres a pixel of the finest sheets."""
    bands: str
    stretch: str
    heights: str
    working_crs: str
    working_resolution: float
    working_width: int
    working_height: int
    blocks: int
    device: str


def _name(crs: CRS | None) -> str:
    if crs is None:
        return "none"
    authority = crs.to_authority()
    return f"{':'.join(authority)} ({crs.name})" if authority else crs.name


def predicted_fields(scene: Scene, predictor: NetworkPredictor, on_cluster: bool = False) -> PredictedFields:
    settings = predictor.settings
    if settings.block_size:
        tiles_a_side = max(settings.block_size // settings.tile_size, 1)
    elif not on_cluster and predictor.device == "cpu":
        tiles_a_side = 1
    else:
        # A smaller batch keeps the blocks as they are, so that a run can be resumed with one.
        tiles_a_side = math.ceil(math.sqrt(max(predictor.batch_size, BATCH_SIZE)))
    stages = refiner_for(predictor, scene), cropper_for(predictor, max(scene.grid.shape) <= settings.tile_size)
    return PredictedFields(
        scene, predictor, settings.tile_size, tiles_a_side, scene.resolution, scene.sheet_outlines(), *stages
    )


def cropper_for(predictor: NetworkPredictor, is_only_tile: bool = False) -> Cropper:
    settings = predictor.settings
    return Cropper(predictor, settings.first_look and settings.quality != "best", is_only_tile)


def refiner_for(predictor: NetworkPredictor, scene: Scene | None = None) -> Refiner | None:
    """The refiner that the best quality uses, or None for any other."""
    if predictor.settings.quality != "best":
        return None
    require(not predictor.is_shallow, f"{predictor.name} judges each pixel alone, so --quality best would add nothing.")
    image = None if scene is None or predictor.card.needs_height else scene.image
    if not (scene and image) or scene.resolution < MIN_DETAIL * scene.source_resolution:
        return Refiner(predictor.in_view, predictor.batch_size)
    return Refiner(predictor.in_view, predictor.batch_size, image.on_grid(scene.grid.scaled(FINE_ZOOM)).read)


def describe_plan(scene: Scene, blocks: int, device: str) -> Plan:
    image, sheets = scene.image, scene.image.sheets if scene.image else []
    stretches = [f"{dtype} {stretch}" for dtype, stretch in image.stretches.items()] if image else []
    is_own_crs = scene.grid.crs is scene.crs or bool(scene.crs and scene.crs.is_engineering)
    return Plan(
        sheets=len(sheets),
        crs=(crs := _name(scene.crs)),
        ground_resolution=round(scene.source_resolution, 4),
        bands=" or ".join(sorted({",".join(map(str, sheet.bands)) for sheet in sheets})) or "none",
        stretch=", ".join(stretches) or "none",
        heights=without_secrets(scene.heights or "none"),
        working_crs=crs if is_own_crs else "a local transverse Mercator",
        working_resolution=round(scene.resolution, 4),
        working_width=scene.grid.shape[1],
        working_height=scene.grid.shape[0],
        blocks=blocks,
        device=device,
    )
