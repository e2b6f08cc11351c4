"""From a data set's name, or a recipe's source, to its examples."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import NamedTuple

from footprint_cli import __version__
from footprint_cli.core.settings import AS_SAVED, ImagerySettings, ModelInputs
from footprint_cli.core.tile import Tile
from footprint_cli.datasets import benchmarks
from footprint_cli.datasets.crowdai import crowdai
from footprint_cli.datasets.elevated import with_height_files
from footprint_cli.datasets.example import Entry, Example
from footprint_cli.datasets.folder import Split, folder
from footprint_cli.datasets.roofopt import roofopt
from footprint_cli.datasets.scene import scene_entry
from footprint_cli.datasets.source_settings import AnySource, SceneSource, TownSource, WeakSource
from footprint_cli.datasets.weak import weak_entries
from footprint_cli.errors import FootprintError, require
from footprint_cli.synthetic import generate_town


class DatasetLayout(NamedTuple):
    entries: Callable[[Path, Split, float], list[Entry]]
    files: str
    origin: str


LAYOUTS = {
    "folder": DatasetLayout(
        folder, "images/NAME.tif with gt/NAME.tif or gt/NAME.gpkg, alone or in train/ and val/", ""
    ),
    "inria": DatasetLayout(
        benchmarks.inria, "AerialImageDataset/train/{images,gt}/austin1.tif", "project.inria.fr/aerialimagelabeling"
    ),
    "crowdai": DatasetLayout(
        crowdai, "{train,val}/annotation.json and images/", "www.aicrowd.com/challenges/mapping-challenge"
    ),
    "whu": DatasetLayout(
        benchmarks.whu, "{train,val}/{image,label}/*.tif", "gpcv.whu.edu.cn/data/building_dataset.html"
    ),
    "spacenet": DatasetLayout(
        benchmarks.spacenet,
        "AOI_2_Vegas/{PS-RGB,geojson_buildings}/ or AOI_2_Vegas_Train/{RGB-PanSharpen,geojson/buildings}/",
        "spacenet.ai/spacenet-buildings-dataset-v2",
    ),
    "mapai": DatasetLayout(
        benchmarks.mapai,
        "{train,validation}/{images,masks,lidar}/*.tif",
        "huggingface.co/datasets/sjyhne/mapai_dataset",
    ),
    "roofopt": DatasetLayout(
        roofopt,
        "dt_roof_image/NAME.jpg with dt_roof_label/NAME.{verts,faces}, or {train,val}.json beside {train,val}/",
        "github.com/llorz/SGA21_roofOptimization",
    ),
}


def dataset_entries(
    name: str,
    root: Path,
    split: Split,
    resolution: float,
    with_height: bool = False,
    reading: ImagerySettings = AS_SAVED,
) -> list[Entry]:
    """The entries of one split of a data set in one of LAYOUTS. Finding none is an error."""
    require(
        name == "folder" or not reading,
        f"{name} is read as it is published, without --src-crs, --res, --bands or --stretch.",
    )
    require(not (with_height and reading.res), "Heights do not go with --res. Give the images a position and a CRS.")
    layout = LAYOUTS[name]
    entries = partial(folder, reading=reading) if reading else layout.entries
    if not (found := entries(root, split, resolution)):
        download = f" Get the data from {layout.origin}." if layout.origin else ""
        raise FootprintError(
            f"Found no {split} images of '{name}' under {root}. Expected {layout.files}.{download} "
            "If it lies elsewhere, pass --root."
        )
    return with_height_files(found, resolution) if with_height else found


def source_entries(
    source: AnySource, root: Path, split: Split, resolution: float, inputs: ModelInputs = "imagery"
) -> list[Entry]:
    """The entries of a recipe's source, whose relative paths start at `root`."""
    if isinstance(source, SceneSource):
        return [scene_entry(source, root, resolution, inputs)]
    if isinstance(source, WeakSource):
        return weak_entries(source, root, resolution)
    if isinstance(source, TownSource):
        seeds = range(source.first_seed, source.first_seed + source.count)
        return [
            Entry(f"town {seed}", f"{resolution} {__version__}", partial(town_example, seed, resolution))
            for seed in seeds
        ]
    return dataset_entries(source.kind, root / source.root, split, resolution, inputs != "imagery", source.reading)


def town_example(seed: int, resolution: float, side: int = 768) -> AbstractContextManager[Example]:
    town = generate_town(seed, (side, side), resolution)
    tile = Tile.all_valid(town.pixels).with_height(town.above_ground())
    return nullcontext(Example(town.grid, tile.crop, lambda: town.polygons, supervision="exact"))
