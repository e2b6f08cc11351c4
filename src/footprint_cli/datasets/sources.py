"""From a recipe's sources to their examples."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from footprint_cli import __version__
from footprint_cli.datasets.example import Entry, Example
from footprint_cli.datasets.folder import folder_entries
from footprint_cli.datasets.labelled import labelled_image
from footprint_cli.recipe import AnySource, FolderSource, SceneSource
from footprint_cli.tile import Tile
from footprint_cli.towns import generate_town
from footprint_cli.window import Window


def entries(source: AnySource, root: Path, resolution: float) -> list[Entry]:
    """A source's relative paths start at `root`."""
    if isinstance(source, FolderSource):
        return folder_entries(root / source.root, resolution)
    if isinstance(source, SceneSource):
        return [labelled_image(root / source.image, root / source.labels, resolution, source.merged)]
    seeds = range(source.first_seed, source.first_seed + source.count)
    return [Entry(f"town {seed} {resolution} {__version__}", partial(_town, seed, resolution)) for seed in seeds]


@contextmanager
def _town(seed: int, resolution: float) -> Iterator[Example]:
    town = generate_town(seed, resolution=resolution)

    def read(window: Window) -> Tile:
        return Tile(town.pixels[window.within(town.grid.window)], np.ones(window.shape, bool))

    yield Example(town.grid.window, read, town.polygons, merged=False)
