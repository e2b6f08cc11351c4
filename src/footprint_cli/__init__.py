"""Building polygons from aerial and satellite images. Each command is a function of the same name."""

from importlib import import_module
from typing import TYPE_CHECKING

from footprint_cli.errors import FootprintError
from footprint_cli.util.timing import stage

if TYPE_CHECKING:
    from footprint_cli.commands.apply import apply
    from footprint_cli.commands.calibrate import calibrate
    from footprint_cli.commands.changes import changes
    from footprint_cli.commands.compare import compare
    from footprint_cli.commands.evaluate import evaluate
    from footprint_cli.commands.export import export
    from footprint_cli.commands.heights import heights
    from footprint_cli.commands.infer import infer
    from footprint_cli.commands.info import info
    from footprint_cli.commands.load_model import load_model
    from footprint_cli.commands.polygonize import polygonize
    from footprint_cli.commands.preview import preview
    from footprint_cli.commands.roofs import roofs
    from footprint_cli.commands.train import train
    from footprint_cli.commands.warm import warm

__version__ = "0.2.0"
__all__ = [
    "FootprintError",
    "apply",
    "calibrate",
    "changes",
    "compare",
    "evaluate",
    "export",
    "heights",
    "infer",
    "info",
    "load_model",
    "polygonize",
    "preview",
    "roofs",
    "train",
    "warm",
]


def __getattr__(name: str) -> object:
    """Import on first use: torch and GDAL take over a second to load."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    with stage("importing"):
        return getattr(import_module(f"{__name__}.commands.{name}"), name)
