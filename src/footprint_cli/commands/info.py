"""`footprint info`: what a run would assume, or what a model says about itself."""

from pathlib import Path

from footprint_cli.core.settings import ImagerySettings, Inputs, NetworkSettings, as_names
from footprint_cli.model.card import ModelCard
from footprint_cli.model.model_file import read_card
from footprint_cli.model.predictor import NetworkPredictor
from footprint_cli.pipeline.plan import Plan, describe_plan, predicted_fields
from footprint_cli.pipeline.scene import Scene
from footprint_cli.raster.file import bounded_gdal_cache
from footprint_cli.raster.mosaic import Mosaic


def info(
    inputs: Inputs,
    *,
    src_crs: str | None = None,
    res: float | None = None,
    bands: tuple[int, ...] | None = None,
    model: str | Path = NetworkSettings.model,
    device: str = NetworkSettings.device,
) -> Plan | ModelCard:
    """The plan for imagery, or the card of a model: a .safetensors file, or `default`."""
    names = as_names(inputs)
    if len(names) == 1 and (names[0] == NetworkSettings.model or names[0].endswith(".safetensors")):
        return read_card(names[0])
    predictor = NetworkPredictor(NetworkSettings(str(model), device))
    with bounded_gdal_cache(), Mosaic(names, predictor.resolution, ImagerySettings(src_crs, res, bands)) as image:
        scene = Scene(image, None, predictor.resolution)
        return describe_plan(
            scene, len(predicted_fields(scene, predictor).blocks), f"{predictor.device}, {predictor.precision}"
        )
