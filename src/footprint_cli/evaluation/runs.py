"""Models and polygonizers as entries: run through the real pipeline, on an image or a data set."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import get_args

import numpy as np
import shapely

from footprint_cli.datasets.example import Entry
from footprint_cli.datasets.sources import dataset_entries, town_example
from footprint_cli.errors import FootprintError
from footprint_cli.evaluation.layer import Layer, clipped, in_parts, unscored
from footprint_cli.evaluation.reference import Reference
from footprint_cli.evaluation.scoring import Score
from footprint_cli.evaluation.tiles import Tiles, picture
from footprint_cli.footprints import Footprints
from footprint_cli.grid import Grid
from footprint_cli.imagery.image import Image
from footprint_cli.imagery.masks import STAIRCASE, trace_windows
from footprint_cli.networks.cost import network_cost
from footprint_cli.networks.predictor import NetworkPredictor
from footprint_cli.pipeline.stitching import Imagery, PredictedFields
from footprint_cli.pipeline.stream import Pipeline
from footprint_cli.pipeline.threads import core_count, in_order
from footprint_cli.progress import Reporter, silent
from footprint_cli.settings import Method, NetworkSettings, OutlineSettings, ScoringSettings
from footprint_cli.vector.read import count_faults


@dataclass(frozen=True)
class Contender:
    name: str
    predictor: NetworkPredictor
    method: Method = OutlineSettings.method

    @classmethod
    def named(cls, name: str, network: NetworkSettings) -> "Contender":
        """`name` is a model, or a polygonization method for the model in `network`."""
        methods: dict[str, Method] = {method: method for method in get_args(Method)}
        settings = network if name in methods else replace(network, model=name)
        predictor = NetworkPredictor(settings)
        predictor.workers = core_count(None)
        return cls(name, predictor, methods.get(name, OutlineSettings.method))

    def _find(
        self, source: Imagery, workers: int, progress: Reporter = silent, outlines: np.ndarray | None = None
    ) -> Footprints:
        fields = PredictedFields(source, self.predictor, NetworkSettings.tile_size, outlines=outlines)
        pipeline = Pipeline(fields, OutlineSettings(self.method))
        found = pipeline.run(workers, lambda _, done, total: progress(self.name, done, total))
        return Footprints.joined([pipeline.outliner.buildings([]), *found])

    def _layer(self, found: Footprints) -> Layer:
        return Layer(self.name, found, count_faults(found.polygons))

    def warm_up(self) -> None:
        """Loading the compiled polygonizer must not count against whichever entry comes first."""
        with town_example(0, self.predictor.resolution, 256) as town:
            self._find(town, 1)

    def on_image(self, image: str, progress: Reporter) -> Layer:
        with Image(image, self.predictor.resolution) as imagery:
            return self._layer(self._find(imagery, core_count(None), progress, imagery.sheet_outlines()))

    def on_dataset(self, entries: list[Entry], progress: Reporter) -> Layer:
        """The buildings come in the pixel coordinates of their `tile` in the reference."""

        def find_in(tile: int) -> Footprints:
            with entries[tile].open() as example:
                found, grid = self._find(example, 1), example.grid
            return Footprints(grid.to_pixels(found.polygons), found.columns | {"tile": np.full(len(found), tile)})

        parts, cores = [], core_count(None)
        with ThreadPoolExecutor(cores) as pool:
            for part in in_order(pool, (partial(find_in, tile) for tile in range(len(entries))), 2 * cores):
                parts.append(part)
                progress(self.name, len(parts), len(entries))
        return self._layer(Footprints.joined(parts))


def score_runs(
    names: list[str],
    network: NetworkSettings,
    truth: Reference | tuple[str, Path],
    image: str,
    settings: ScoringSettings,
    progress: Reporter,
) -> dict[str, Score]:
    """Against a reference on `image`, or on a data set, given as its name and folder."""
    contenders = [Contender.named(name, network) for name in names]
    if isinstance(truth, Reference):
        reference, entries = truth, None
    else:
        if len({contender.predictor.resolution for contender in contenders}) > 1:
            raise FootprintError("The models work at different resolutions. Evaluate each on the data set alone.")
        entries = dataset_entries(*truth, "val", contenders[0].predictor.resolution)
        reference = dataset_reference(f"{truth[0]} ({truth[1]})", entries, settings, progress)
    scores = {}
    for contender in contenders:
        contender.warm_up()
        started = time.monotonic()
        layer = contender.on_dataset(entries, progress) if entries else contender.on_image(image, progress)
        cost = {"seconds": time.monotonic() - started} | network_cost(contender.predictor.card)
        scores[contender.name] = Score(reference.adopt(layer), reference, cost)
    return scores


def dataset_reference(name: str, entries: list[Entry], settings: ScoringSettings, progress: Reporter) -> Reference:
    parts, grids, merged = [], [], False
    for tile, entry in enumerate(entries):
        with entry.open() as example:
            imaged = trace_windows(example.grid.window, lambda window: example.read(window).valid)
            labels = clipped(unscored(example.labels(), None), shapely.MultiPolygon(list(imaged)))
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
