"""Models and polygonizers as entries: run through the real pipeline, on an image or a data set."""

import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import get_args

import numpy as np
import shapely

from footprint_cli.datasets.example import Entry
from footprint_cli.datasets.sources import town_example
from footprint_cli.errors import FootprintError
from footprint_cli.evaluation.layer import Layer, in_parts, unscored
from footprint_cli.evaluation.reference import Reference
from footprint_cli.evaluation.tiles import Tiles, picture
from footprint_cli.footprints import Footprints
from footprint_cli.grid import Grid
from footprint_cli.imagery.image import Image
from footprint_cli.imagery.masks import STAIRCASE
from footprint_cli.networks.devices import torch_threads
from footprint_cli.networks.predictor import NetworkPredictor
from footprint_cli.pipeline.blocks import Pipeline
from footprint_cli.pipeline.stitching import PredictedFields
from footprint_cli.pipeline.threads import Handles, core_count, in_order
from footprint_cli.progress import Reporter
from footprint_cli.settings import Method, NetworkSettings, OutlineSettings, ScoringSettings


@dataclass(frozen=True)
class Run:
    layer: Layer
    cost: dict[str, float]


class Contender:
    def __init__(self, name: str, network: NetworkSettings) -> None:
        """`name` is a model, or a polygonization method for the model in `network`."""
        self.name = name
        methods: dict[str, Method] = {method: method for method in get_args(Method)}
        self.outlines = OutlineSettings(methods.get(name, OutlineSettings.method))
        self.network = network if name in methods else replace(network, model=name)
        self.predictor = NetworkPredictor(self.network)

    def _find(self, images: Handles, workers: int, progress: Reporter | None = None) -> Footprints:
        source = PredictedFields(images, self.predictor, self.network.tile_size)
        parts = []
        for done, result in enumerate(Pipeline(source, self.outlines).run(workers), 1):
            parts += result.buildings
            if progress:
                progress(self.name, done, source.lattice.block_count)
        return Footprints.joined(parts)

    def _timed(self, find: Callable[[], Footprints]) -> Run:
        self._warm_up()
        started = time.monotonic()
        found = find()
        cost = {"seconds": time.monotonic() - started} | self.predictor.cost()
        validity = Counter(features=len(found), invalid=int((~shapely.is_valid(found.polygons)).sum()))
        return Run(Layer(self.name, found, validity), cost)

    def _warm_up(self) -> None:
        """Loading the compiled polygonizer must not count against whichever entry comes first."""
        with Handles(partial(town_example, 0, self.predictor.resolution, 256)) as images:
            self._find(images, 1)

    def on_image(self, image: str, progress: Reporter) -> Run:
        with Handles(partial(Image, image, self.predictor.resolution)) as images, torch_threads(1):
            return self._timed(partial(self._find, images, core_count(None), progress))

    def on_dataset(self, entries: list[Entry], reference: Reference, progress: Reporter) -> Run:
        """The buildings come in the pixel coordinates of their `tile` in the reference."""
        assert reference.tiles
        sizes = reference.tiles.sizes

        def find_in(tile: int) -> Footprints:
            with Handles(entries[tile].open) as images:
                found = self._find(images, 1)
                with images.borrowed() as example:
                    grid = example.grid
            if grid.shape[::-1] != tuple(sizes[tile]):
                raise FootprintError(
                    f"{self.name} works at another resolution than the first model. Evaluate it alone."
                )
            return Footprints(grid.to_pixels(found.polygons), found.columns | {"tile": np.full(len(found), tile)})

        def find_all() -> Footprints:
            parts, cores = [], core_count(None)
            with ThreadPoolExecutor(cores) as pool, torch_threads(1):
                for part in in_order(pool, (partial(find_in, tile) for tile in range(len(entries))), 2 * cores):
                    parts.append(part)
                    progress(self.name, len(parts), len(entries))
            return Footprints.joined(parts)

        return self._timed(find_all)


def dataset_reference(name: str, entries: list[Entry], settings: ScoringSettings, progress: Reporter) -> Reference:
    parts, grids, merged = [], [], False
    for tile, entry in enumerate(entries):
        with entry.open() as example:
            labels = unscored(example.labels(), None)
            parts.append(replace(labels, columns=labels.columns | {"tile": np.full(len(labels), tile)}))
            grids.append(example.grid)
            merged |= example.merged
        progress("Reading labels", tile + 1, len(entries))
    in_metres = all(grid.crs for grid in grids)
    scales = np.array([grid.resolution if in_metres else 1 for grid in grids])
    tiles = Tiles(np.array([grid.shape[::-1] for grid in grids]), scales, [entry.name for entry in entries])
    on_plane = tiles.lay_out(Footprints.joined(parts))
    truth = Layer(
        name, in_parts(on_plane, on_plane.polygons), merged=merged, staircase=STAIRCASE * merged * scales.mean()
    )

    def backdrop(grid: Grid) -> np.ndarray:
        tile, view = tiles.view(grid)
        with entries[tile].open() as example:
            return picture(example.read, view)

    return Reference(truth, settings, in_metres, tiles=tiles, backdrop=backdrop)
