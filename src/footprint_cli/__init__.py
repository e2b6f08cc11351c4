"""Building polygons from aerial and satellite images. Each command is a function of the same name."""

from importlib import import_module
from typing import TYPE_CHECKING

from footprint_cli.errors import FootprintError
from footprint_cli.stages import stage

if TYPE_CHECKING:
    from footprint_cli.drawing.preview import preview
    from footprint_cli.evaluation.register import changes
    from footprint_cli.networks.export import export
    from footprint_cli.pipeline.from_imagery import infer
    from footprint_cli.pipeline.from_layer import heights
    from footprint_cli.pipeline.from_rasters import polygonize
    from footprint_cli.pipeline.plan import info
    from footprint_cli.pipeline.roofs import roofs
    from footprint_cli.reports.commands import compare, evaluate
    from footprint_cli.training.run import train

__version__ = "0.1.0"
__all__ = [
    "FootprintError",
    "changes",
    "compare",
    "evaluate",
    "export",
    "heights",
    "infer",
    "info",
    "polygonize",
    "preview",
    "roofs",
    "train",
]

_HOMES = {
    "changes": "evaluation.register",
    "compare": "reports.commands",
    "evaluate": "reports.commands",
    "export": "networks.export",
    "heights": "pipeline.from_layer",
    "infer": "pipeline.from_imagery",
    "info": "pipeline.plan",
    "polygonize": "pipeline.from_rasters",
    "preview": "drawing.preview",
    "roofs": "pipeline.roofs",
    "train": "training.run",
}


def __getattr__(name: str) -> object:
    """Import on first use: torch and GDAL take over a second to load."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    with stage("importing"):
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
