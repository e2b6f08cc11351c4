"""Models and polygonizers as entries: run through the real pipeline, on an image or a data set."""

import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import get_args

import numpy as np
import shapely

from footprint_cli.core.footprints import Footprints
from footprint_cli.core.grid import Grid
from footprint_cli.core.inputs import AnyModel
from footprint_cli.core.settings import Method, NetworkSettings, OutlineSettings, ScoringSettings
from footprint_cli.datasets.example import Entry, Example
from footprint_cli.datasets.sources import dataset_entries, town_example
from footprint_cli.errors import FootprintError
from footprint_cli.evaluation.inputs import EvaluationInputs
from footprint_cli.evaluation.layer import ScoredLayer, clipped, in_parts, unscored
from footprint_cli.evaluation.reference import Reference
from footprint_cli.evaluation.scoring import Score
from footprint_cli.evaluation.tiles import Tiles, picture
from footprint_cli.model.cost import network_cost
from footprint_cli.model.predictor import NetworkPredictor
from footprint_cli.pipeline.plan import cropper_for, predicted_fields, refiner_for
from footprint_cli.pipeline.scene import open_scene
from footprint_cli.pipeline.stitching import PredictedFields
from footprint_cli.pipeline.stream import Pipeline
from footprint_cli.raster.masks import STAIRCASE, trace_windows
from footprint_cli.roof_faces.finder import ROOFS_PER_BATCH, RoofFinder
from footprint_cli.synthetic import generate_town
from footprint_cli.util.progress import Reporter, silent
from footprint_cli.util.threads import core_count, in_threads
from footprint_cli.vector.read import count_faults


@dataclass(frozen=True)
class ModelRunner:
    """A model that finds buildings or, with a `roof_finder`, roof faces."""

    name: str
    predictor: NetworkPredictor
    method: Method = OutlineSettings.method
    keeps_features: bool = False
    roof_finder: RoofFinder | None = None

    @classmethod
    def named(cls, name: AnyModel, network: NetworkSettings, for_roofs: bool = False) -> "ModelRunner":
        """The runner of a model, or of a polygonization method with the model in `network`."""
        method = next((method for method in get_args(Method) if method == name), OutlineSettings.method)
        settings = network if name == method else replace(network, model=name)
        predictor = NetworkPredictor(settings, workers=core_count(None))
        return cls(str(name), predictor, method, roof_finder=RoofFinder.using(predictor, method) if for_roofs else None)

    def _find(self, fields: PredictedFields, workers: int, progress: Reporter = silent) -> Footprints:
        pipeline = Pipeline(
            fields,
            OutlineSettings(self.method),
            confidence=self.predictor.confidence,
            keeps_features=self.keeps_features,
        )
        return pipeline.all_buildings(workers, lambda _, done, total: progress(self.name, done, total))

    def _find_in_example(self, example: Example) -> Footprints:
        tile_size = self.predictor.settings.tile_size
        refiner, cropper = refiner_for(self.predictor), cropper_for(self.predictor)
        return self._find(PredictedFields(example, self.predictor, tile_size, refiner=refiner, cropper=cropper), 1)

    def _layer(self, found: Footprints) -> ScoredLayer:
        return ScoredLayer(self.name, found, count_faults(found.polygons))

    def warm_up(self) -> None:
        """Run once untimed, so that loading the compiled code does not count against the first entry."""
        if self.roof_finder:
            self.roof_finder([generate_town(0, (256, 256)).pixels])
            return
        self.predictor.check_for_buildings(True, True)
        with town_example(0, self.predictor.resolution, 256) as town:
            self._find_in_example(town)

    def on_scene(self, inputs: EvaluationInputs, progress: Reporter) -> ScoredLayer:
        with open_scene(
            inputs.where.image, inputs.reading, inputs.heights, self.predictor.card, focus=inputs.focus
        ) as scene:
            return self._layer(self._find(predicted_fields(scene, self.predictor), core_count(None), progress))

    def _find_in(self, entries: list[Entry]) -> list[Footprints]:
        if self.roof_finder:
            return self.roof_finder([_whole_picture(entry) for entry in entries])
        with entries[0].open() as example:
            found = self._find_in_example(example)
            return [Footprints(example.grid.to_pixels(found.polygons), found.columns)]

    def on_dataset(self, entries: list[Entry], progress: Reporter) -> ScoredLayer:
        """The buildings come in the pixel coordinates of their `tile` in the reference."""
        parts: list[Footprints] = []
        step = ROOFS_PER_BATCH if self.roof_finder else 1
        tasks = (partial(self._find_in, entries[first : first + step]) for first in range(0, len(entries), step))
        with closing(in_threads(tasks, core_count(None))) as results:
            for found in chain.from_iterable(results):
                parts.append(replace(found, columns=found.columns | {"tile": np.full(len(found), len(parts))}))
                progress(self.name, len(parts), len(entries))
        return self._layer(Footprints.joined(parts))


def _whole_picture(entry: Entry) -> np.ndarray:
    with entry.open() as example:
        return example.read(example.grid.window).pixels


def _timed(runner: ModelRunner, run: Callable[[], ScoredLayer], reference: Reference) -> Score:
    started = time.monotonic()
    layer = run()
    cost = {"seconds": time.monotonic() - started} | network_cost(runner.predictor.card)
    return Score(reference.adopt(layer), reference, cost)


def score_on_scene(
    names: list[AnyModel], network: NetworkSettings, reference: Reference, inputs: EvaluationInputs, progress: Reporter
) -> dict[str, Score]:
    runners = [ModelRunner.named(name, network) for name in names]
    for runner in runners:
        runner.predictor.check_for_buildings(bool(inputs.where.image), bool(inputs.heights))
        runner.warm_up()
    return {one.name: _timed(one, partial(one.on_scene, inputs, progress), reference) for one in runners}


def score_on_dataset(
    names: list[AnyModel],
    network: NetworkSettings,
    inputs: EvaluationInputs,
    settings: ScoringSettings,
    progress: Reporter,
) -> tuple[Reference, dict[str, Score]]:
    dataset, root = inputs.where.dataset or "", inputs.where.root
    runners = [ModelRunner.named(name, network, dataset == "roofopt") for name in names]
    for runner in runners:
        runner.warm_up()
    cards = [runner.predictor.card for runner in runners]
    if len(resolutions := {card.resolution for card in cards}) > 1:
        raise FootprintError("The models work at different resolutions. Evaluate each on the data set alone.")
    entries = dataset_entries(
        dataset, root, "val", min(resolutions, default=1), any(card.needs_height for card in cards), inputs.reading
    )
    reference = dataset_reference(f"{dataset} ({root})", entries, settings, progress, dataset)
    return reference, {one.name: _timed(one, partial(one.on_dataset, entries, progress), reference) for one in runners}


def dataset_reference(
    name: str, entries: list[Entry], settings: ScoringSettings, progress: Reporter, dataset: str = ""
) -> Reference:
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
    truth = ScoredLayer(
        name, in_parts(on_plane, on_plane.polygons), merged=merged, staircase=STAIRCASE * merged * scales.mean()
    )

    def backdrop(grid: Grid) -> np.ndarray:
        tile, view = tiles.view(grid)
        with entries[tile].open() as example:
            return picture(example.read, view)[..., :3]

    return Reference(truth, settings, in_metres, tiles=tiles, backdrop=backdrop, dataset=dataset)
