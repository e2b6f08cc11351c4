"""One training run, from its recipe to its model file."""

import time
from contextlib import ExitStack
from pathlib import Path

from footprint_cli.errors import require
from footprint_cli.model.card import Trees
from footprint_cli.model.trees.fitting import Classifier
from footprint_cli.raster.file import bounded_gdal_cache
from footprint_cli.training.data import TrainingData, card_for
from footprint_cli.training.distributed import distributed_context
from footprint_cli.training.loop import TrainingLoop, TrainingSummary
from footprint_cli.training.recipe import Recipe
from footprint_cli.training.run_files import RunFiles
from footprint_cli.training.shallow import train_trees
from footprint_cli.training.trainer import Trainer
from footprint_cli.util.progress import Reporter, silent
from footprint_cli.util.threads import core_count
from footprint_cli.util.workspace import workspace


def run_training(
    recipe: Recipe, output: Path, root: Path, device: str, overwrite: bool, progress: Reporter
) -> TrainingSummary:
    """Train a model, or resume the run that was aimed at `output`. The recipe's paths start at `root`."""
    started = time.monotonic()
    card = card_for(recipe)
    config = card.architecture
    learner = Classifier(config, recipe.seed, core_count(None)) if isinstance(config, Trees) else None
    with ExitStack() as stack:
        world = stack.enter_context(distributed_context("cpu" if learner else device))
        stack.enter_context(bounded_gdal_cache())
        require(world.size == 1 or not learner, "Trees are trained in one process. Leave out torchrun.")
        data = TrainingData(recipe, card, root)
        files = RunFiles(output)
        resuming = files.check(data, overwrite)
        # The others must have looked before the main process changes anything.
        world.wait_for_all()
        if world.is_main:
            stack.enter_context(workspace(output))
            if not resuming:
                files.checkpoint.unlink(missing_ok=True)
        else:
            progress = silent
        with data.prepared(files.cache, world, progress) as (crops, validation):
            if world.is_main and not resuming:
                files.show_samples(crops)
            if learner:
                metrics = train_trees(learner, crops, validation, card, output, progress)
                summary = TrainingSummary(str(output), 0, round(time.monotonic() - started, 1), metrics)
            else:
                trainer = Trainer(recipe, card, world, data.fingerprint)
                summary = TrainingLoop(trainer, crops, validation, files, started, progress).finish(resuming)
        if world.is_main:
            files.clean_up()
        return summary
