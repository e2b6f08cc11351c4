"""From a recipe's sources to their examples."""

from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import get_args

import numpy as np

from footprint_cli import __version__
from footprint_cli.datasets.example import Entry, Example
from footprint_cli.datasets.folder import folder_entries
from footprint_cli.datasets.labelled import labelled_image
from footprint_cli.errors import require
from footprint_cli.recipe import AnySource, FolderSource, SceneSource
from footprint_cli.settings import DatasetName
from footprint_cli.tile import Tile
from footprint_cli.towns import generate_town


def entries(source: AnySource, root: Path, resolution: float) -> list[Entry]:
    """A source's relative paths start at `root`."""
    if isinstance(source, FolderSource):
        return folder_entries(root / source.root, resolution)
    if isinstance(source, SceneSource):
        return [labelled_image(root / source.image, root / source.labels, resolution, source.merged)]
    seeds = range(source.first_seed, source.first_seed + source.count)
    return [
        Entry(f"town {seed}", f"town {seed} {resolution} {__version__}", partial(town_example, seed, resolution))
        for seed in seeds
    ]


def validation_entries(dataset: str, root: Path, resolution: float) -> list[Entry]:
    """A folder's validation split is its `val` folder, or all of it if it has none."""
    require(dataset in get_args(DatasetName), f"The data set must be one of: {', '.join(get_args(DatasetName))}.")
    return folder_entries(root / "val" if (root / "val").is_dir() else root, resolution)


def town_example(seed: int, resolution: float, side: int = 768) -> AbstractContextManager[Example]:
    town = generate_town(seed, (side, side), resolution)
    return nullcontext(
        Example(town.grid, Tile(town.pixels, np.ones(town.grid.shape, bool)).crop, lambda: town.polygons)
    )
