"""A model for many calls. It has no command, because a command's process ends with its run."""

from footprint_cli.commands.arguments import takes_options
from footprint_cli.core.inputs import AnyPath, LoadedModel
from footprint_cli.core.settings import NetworkSettings
from footprint_cli.model.predictor import open_model
from footprint_cli.util.files import absolute


@takes_options
def load_model(model: AnyPath = "default") -> LoadedModel:
    """Read and check a model once, to give as `model` to many calls.

    The first call on each device makes the network ready there, and later calls use it as it is.

    Example:
        >>> model = footprint_cli.load_model()
        >>> model.card.resolution
        0.3
        >>> len(footprint_cli.infer("city.tif", model=model)) > 0
        True

    Args:
        model: A model file, or 'default' for the bundled one.
    """
    return open_model(model if model == NetworkSettings.model else absolute(model))
