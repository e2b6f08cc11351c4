"""`footprint train`."""

import time
from contextlib import ExitStack
from pathlib import Path

from footprint_cli.card import Trees
from footprint_cli.errors import require
from footprint_cli.imagery.raster import bounded_gdal_cache
from footprint_cli.pipeline.threads import core_count
from footprint_cli.pipeline.workspace import workspace
from footprint_cli.progress import Reporter, silent
from footprint_cli.recipe import Recipe
from footprint_cli.training.data import TrainingData, card_for
from footprint_cli.training.loop import TrainingLoop, TrainingSummary
from footprint_cli.training.run_files import RunFiles
from footprint_cli.training.shallow import train_trees
from footprint_cli.training.team import join_team
from footprint_cli.training.trainer import Trainer
from footprint_cli.trees.fitting import classifier


def train(
    recipe: Recipe,
    output: str | Path,
    *,
    root: str | Path = ".",
    device: str = "auto",
    overwrite: bool = False,
    progress: Reporter = silent,
) -> TrainingSummary:
    """Train a model, or resume the run that was aimed at `output`. The recipe's paths start at `root`."""
    started, card, output = time.monotonic(), card_for(recipe), Path(output)
    shallow = isinstance(card.architecture, Trees)
    with ExitStack() as stack:
        team = stack.enter_context(join_team("cpu" if shallow else device))
        stack.enter_context(bounded_gdal_cache())
        require(team.size == 1 or not shallow, "Trees are trained in one process. Leave out torchrun.")
        learner = (
            classifier(card.architecture, recipe.seed, core_count(None))
            if isinstance(card.architecture, Trees)
            else None
        )
        data = TrainingData(recipe, card, Path(root))
        files = RunFiles(output)
        resuming = files.check(data, overwrite)
        # The others must have looked before the leader changes anything.
        team.wait_for_all()
        if team.leads:
            stack.enter_context(workspace(output))
            if not resuming:
                files.checkpoint.unlink(missing_ok=True)
        else:
            progress = silent
        with data.prepared(files.cache, team, progress) as (crops, validation):
            if team.leads and not resuming:
                files.show_samples(crops)
            if learner:
                figures = train_trees(learner, crops, validation, card, output, progress)
                summary = TrainingSummary(str(output), 0, round(time.monotonic() - started, 1), figures)
            else:
                trainer = Trainer(recipe, card, team, data.fingerprint())
                summary = TrainingLoop(trainer, crops, validation, files, started, progress).finish(resuming)
        if team.leads:
            files.clean_up()
        return summary
