"""`footprint train`: the data, the loop and the files of a run."""

import logging
import math
import shutil
import time
from dataclasses import dataclass
from pathlib import Path

import torch
from msgspec.structs import replace

from footprint_cli.card import ModelCard, Trees
from footprint_cli.errors import FootprintError, require
from footprint_cli.files import check_output
from footprint_cli.imagery.raster import bounded_gdal_cache
from footprint_cli.networks.storage import save_model
from footprint_cli.pipeline.threads import core_count
from footprint_cli.progress import Reporter, silent
from footprint_cli.recipe import Recipe
from footprint_cli.training.crops import Samples
from footprint_cli.training.data import card_for, prepare
from footprint_cli.training.records import SAMPLES_A_ROW, write_history, write_samples
from footprint_cli.training.shallow import train_trees
from footprint_cli.training.team import Team, join_team
from footprint_cli.training.trainer import Trainer
from footprint_cli.training.validation import Figures, merit
from footprint_cli.trees.fitting import classifier

log = logging.getLogger(__name__)

NORMALISING_BATCHES = 8
CHECKPOINT = "checkpoint.safetensors"
CHECKPOINT_SECONDS = 120
MAX_VALIDATING_SHARE = 0.1
"""Under a time budget, epochs go unvalidated once validation has taken this share of the time."""


@dataclass(frozen=True)
class TrainingSummary:
    output: str
    steps: int
    seconds: float
    figures: Figures
    """The saved model's, on each validation source."""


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
    card, output = card_for(recipe), Path(output)
    shallow = isinstance(card.architecture, Trees)
    with join_team("cpu" if shallow else device) as team, bounded_gdal_cache():
        if shallow:
            require(team.size == 1, "Trees are trained in one process. Leave out torchrun.")
            return _train_shallow(recipe, card, output, Path(root), team, overwrite, progress)
        return _Run(recipe, card, output, Path(root), team, overwrite, progress if team.leads else silent).finish()


def _work_folder(output: Path) -> Path:
    return output.with_name(f"{output.name}.work")


def _beside(output: Path, name: str) -> Path:
    return output.with_name(f"{output.stem}.{name}")


def _check_outputs(output: Path, names: tuple[str, ...], overwrite: bool) -> None:
    """What a stopped run left beside its model may be replaced."""
    check_output(output, overwrite)
    for name in names:
        check_output(_beside(output, name), overwrite or _work_folder(output).exists())


def _show_samples(crops: Samples, output: Path) -> None:
    write_samples([crops.drawn(index) for index in range(2 * SAMPLES_A_ROW)], _beside(output, "samples.png"))
    log.info("Check that the walls sit on the roofs in %s.", _beside(output, "samples.png"))


def _train_shallow(
    recipe: Recipe, card: ModelCard, output: Path, root: Path, team: Team, overwrite: bool, progress: Reporter
) -> TrainingSummary:
    started = time.monotonic()
    assert isinstance(card.architecture, Trees)
    _check_outputs(output, ("samples.png",), overwrite)
    if not overwrite and (_work_folder(output) / CHECKPOINT).exists():
        raise FootprintError(f"A network's unfinished run is aimed at {output}. Choose another output, or --overwrite.")
    learner = classifier(card.architecture, recipe.seed, core_count(None))
    crops, validation = prepare(recipe, card, root, _work_folder(output), team, progress)
    _show_samples(crops, output)
    figures = train_trees(learner, crops, validation, card, output, progress)
    shutil.rmtree(_work_folder(output))
    return TrainingSummary(str(output), 0, round(time.monotonic() - started, 1), figures)


class _Run:
    def __init__(
        self, recipe: Recipe, card: ModelCard, output: Path, root: Path, team: Team, overwrite: bool, progress: Reporter
    ) -> None:
        self.started, self.validating_seconds, self.last_validation = time.monotonic(), 0.0, 0.0
        self.recipe, self.output, self.team, self.progress = recipe, output, team, progress
        self.work = _work_folder(output)
        self.checkpoint = self.work / CHECKPOINT
        resuming = self.checkpoint.exists() and not overwrite
        _check_outputs(output, ("log.csv", "curves.png", "samples.png"), overwrite or resuming)
        self.card, self.trainer = card, Trainer(recipe, card, team)
        if resuming:
            self.trainer.resume(self.checkpoint)
            self.started -= self.trainer.progress.seconds
            self._note("Resuming from step %d.", self.trainer.progress.step)
        self._prepare(root)
        if not resuming:
            self._begin()

    def _note(self, message: str, *values: object) -> None:
        if self.team.leads:
            log.info(message, *values)

    def _prepare(self, root: Path) -> None:
        recipe = self.recipe
        self.crops, self.validation = prepare(recipe, self.card, root, self.work, self.team, self.progress)
        step_pixels = recipe.batch_size * self.team.size * recipe.crop_size**2
        one_pass = math.ceil(sum(store.scenes["imaged"].sum() for store in self.crops.stores) / step_pixels)
        self.steps = recipe.epochs * (recipe.steps_per_epoch or one_pass)

    def _begin(self) -> None:
        if self.team.leads:
            _show_samples(self.crops, self.output)
        self.trainer.start(self.crops.batches(0, NORMALISING_BATCHES, self.team))
        self._save_checkpoint()
        if self.recipe.start_from and self.recipe.validation and self.recipe.keep == "best":
            # The model to beat: fine-tuning never leaves a worse one.
            self._end_epoch(0, {})

    def _share_done(self) -> float:
        state = self.trainer.progress
        share = state.step / self.steps
        if self.recipe.max_minutes and state.step:
            # The schedule spans what the set-up leaves of the budget, or the warm-up would be skipped.
            state.setup_seconds = state.setup_seconds or time.monotonic() - self.started
            spent = time.monotonic() - self.started - state.setup_seconds
            left = 60 * self.recipe.max_minutes - state.setup_seconds - self.last_validation
            share = self.team.leaders(max(share, spent / left if left > 0 else 1))
        return min(share, 1)

    def finish(self) -> TrainingSummary:
        state, epochs = self.trainer.progress, self.recipe.epochs
        recent, saved = [], time.monotonic()
        batches = iter(self.crops.batches(state.step, self.steps, self.team))
        done = self._share_done()
        while state.epoch < epochs:
            recent.append(self.trainer.step(next(batches), done))
            done = self._share_done()
            self.progress("Training", round(done * self.steps), self.steps)
            if (epoch := math.floor(done * epochs + 1e-9)) > state.epoch:
                terms = self.team.mean(torch.stack(recent).mean(dim=0)).tolist()
                self._end_epoch(
                    epoch,
                    dict(zip(self.trainer.objective.names, terms, strict=True))
                    | {"learning_rate": self.trainer.learning_rate(done)},
                )
                recent, saved = [], time.monotonic()
            elif time.monotonic() - saved > CHECKPOINT_SECONDS:
                self._save_checkpoint()
                saved = time.monotonic()
        if state.best_step == 0:
            self._note("No epoch did better than the starting model, so that one was kept.")
        self.team.leaders(0)
        if self.team.leads:
            shutil.rmtree(self.work)
        return TrainingSummary(str(self.output), state.step, round(time.monotonic() - self.started, 1), state.best)

    def _save_checkpoint(self) -> None:
        if self.team.leads:
            self.trainer.progress.seconds = time.monotonic() - self.started
            self.trainer.save(self.checkpoint)

    def _end_epoch(self, epoch: int, row: dict[str, float]) -> None:
        state, began = self.trainer.progress, time.monotonic()
        state.epoch = epoch
        self.trainer.check()
        if not self.team.leads:
            return
        hurried = self.recipe.max_minutes and self.validating_seconds > MAX_VALIDATING_SHARE * (began - self.started)
        if not hurried or epoch == self.recipe.epochs:
            figures = self.validation.measure(self.trainer.average, self.card, str(self.team.device))
            if self.recipe.keep == "last" or merit(figures) >= merit(state.best):
                save_model(
                    self.output, self.trainer.average, replace(self.card, training_steps=state.step, figures=figures)
                )
                state.best, state.best_step = figures, state.step
            row |= {f"{key} on {name}": value for name, values in figures.items() for key, value in values.items()}
            self.last_validation = time.monotonic() - began
            self.validating_seconds += self.last_validation
        log.info(
            "Epoch %d of %d: %s",
            epoch,
            self.recipe.epochs,
            ", ".join(f"{key} {value:.3g}" for key, value in row.items()),
        )
        state.history.append({"epoch": epoch, "step": state.step, "seconds": round(began - self.started, 1)} | row)
        write_history(state.history, _beside(self.output, "log.csv"), _beside(self.output, "curves.png"))
        self._save_checkpoint()
