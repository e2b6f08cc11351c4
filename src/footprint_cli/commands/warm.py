"""`footprint warm`."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import shapely
from pyproj import CRS

from footprint_cli.commands.arguments import takes_options
from footprint_cli.commands.changes import changes
from footprint_cli.commands.evaluate import evaluate
from footprint_cli.commands.infer import infer
from footprint_cli.commands.preview import preview
from footprint_cli.core.settings import WarmSettings
from footprint_cli.core.tile import Tile
from footprint_cli.errors import WriteError
from footprint_cli.model.card import PolyRoofConfig
from footprint_cli.model.predictor import NetworkPredictor
from footprint_cli.roof_faces.reconstruction import NO_HINTS, Block, reconstruct
from footprint_cli.synthetic import generate_town
from footprint_cli.training.walls import Walls, distance_maps

SIDE = 512
CACHES = ("footprint_cli.util.kernel_cache", "footprint_cli.model.engines.cpu_cache")
"""Their loggers warn when they cannot write."""


@takes_options
def warm(*, network: WarmSettings) -> None:
    """Fill the caches that first runs would fill: the compiled loops, the list of fonts and the model's CPU form.

    It runs the commands on a small generated town, and fails if a cache cannot be written.

    Example:
        >>> footprint_cli.warm()

    Args:
    """
    predictor = NetworkPredictor(replace(network, device="cpu"))
    town = generate_town(0, (SIDE, SIDE))
    with _failing_without_caches(), TemporaryDirectory() as folder:
        image, truth, found = (Path(folder, name) for name in ("town.tif", "truth.gpkg", "found.gpkg"))
        town.save(image, truth)
        infer(image, found, device="cpu")
        evaluate(found, truth=truth)
        changes(truth, found)
        # Two layers get a legend, for which matplotlib lists the fonts.
        preview(image, [found, truth], Path(folder, "preview.png"))
        distance_maps(Walls.of(town.polygons), town.grid.shape, 1)
        x, y = np.indices((12, 12)).reshape(2, -1) / 2 + 0.25
        gable = np.column_stack([x, y, 8 - abs(x - 3)])
        reconstruct(shapely.box(0, 0, 6, 6), gable, CRS.from_epsg(32633), Block(0, 6, 1), NO_HINTS)
        if not isinstance(predictor.card.architecture, PolyRoofConfig):
            predictor([Tile.all_valid(town.pixels).with_height(np.zeros(town.grid.shape))])


@contextmanager
def _failing_without_caches() -> Iterator[None]:
    warnings: list[str] = []

    def keep(record: logging.LogRecord) -> bool:
        warnings.append(record.getMessage())
        return False

    for name in CACHES:
        logging.getLogger(name).addFilter(keep)
    try:
        yield
    finally:
        for name in CACHES:
            logging.getLogger(name).removeFilter(keep)
    if warnings:
        raise WriteError(warnings[0])
