"""`footprint info`."""

from footprint_cli.commands.arguments import takes_options
from footprint_cli.core.inputs import AnyRasters
from footprint_cli.core.settings import AreaSettings, HeightSettings, ImagerySettings, NetworkSettings
from footprint_cli.errors import require
from footprint_cli.model.card import ModelCard
from footprint_cli.model.model_file import read_card
from footprint_cli.model.predictor import NetworkPredictor
from footprint_cli.pipeline.area import area_of_interest, focus_on
from footprint_cli.pipeline.plan import Plan, describe_plan, predicted_fields
from footprint_cli.pipeline.scene import open_scene
from footprint_cli.pipeline.stream import planned_blocks


@takes_options
def info(
    inputs: AnyRasters,
    *,
    area: AreaSettings,
    reading: ImagerySettings,
    elevation: HeightSettings,
    network: NetworkSettings,
) -> Plan | ModelCard:
    """Return what a run would assume about imagery, or a model's card.

    Example:
        >>> footprint_cli.info("city.tif").bands
        '1,2,3'
        >>> footprint_cli.info("default").resolution
        0.3

    Args:
        inputs: Imagery, as for `infer`; or a model, as a .safetensors file or 'default'.
    """
    require(inputs, "Name at least one image, or a model.")
    if len(inputs) == 1 and (inputs[0] == NetworkSettings.model or inputs[0].endswith(".safetensors")):
        return read_card(inputs[0])
    predictor = NetworkPredictor(network)
    with open_scene(inputs, reading, elevation, predictor.card, focus=focus_on(area)) as scene:
        blocks = planned_blocks(predicted_fields(scene, predictor), area_of_interest(area, scene.grid, scene.crs))
        return describe_plan(scene, len(blocks), f"{predictor.device}, {predictor.precision}")
