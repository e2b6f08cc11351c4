"""`footprint train`: the data, the loop and the files of a run."""

import logging
import math
import shutil
import time
from dataclasses import dataclass
from pathlib import Path

import torch
from msgspec.structs import replace

from footprint_cli.card import ModelCard
from footprint_cli.datasets.sources import source_entries
from footprint_cli.errors import FootprintError, require
from footprint_cli.files import check_output
from footprint_cli.imagery.raster import bounded_gdal_cache
from footprint_cli.networks.headers import read_card
from footprint_cli.networks.storage import save_model
from footprint_cli.progress import Reporter, silent
from footprint_cli.recipe import Recipe
from footprint_cli.training.cache import cached
from footprint_cli.training.crops import Crops
from footprint_cli.training.records import SAMPLES_A_ROW, write_history, write_samples
from footprint_cli.training.team import Team, join_team
from footprint_cli.training.trainer import Trainer
from footprint_cli.training.validation import Figures, Validation, merit

log = logging.getLogger(__name__)

NORMALISING_BATCHES = 8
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
    require(recipe.train, "There is nothing to train on. Pass --image and --labels, --dataset, or --recipe.")
    with join_team(device) as team, bounded_gdal_cache():
        return _Run(recipe, Path(output), Path(root), team, overwrite, progress if team.leads else silent).finish()


def _card_for(recipe: Recipe) -> ModelCard:
    if not recipe.start_from:
        return ModelCard(recipe.architecture, recipe.resolution, licence=recipe.licence, credits=recipe.credits)
    base = read_card(recipe.start_from)
    credits = tuple(dict.fromkeys(base.credits + recipe.credits))
    return replace(base, licence=recipe.licence, credits=credits, figures={}, training_steps=0)


class _Run:
    def __init__(
        self, recipe: Recipe, output: Path, root: Path, team: Team, overwrite: bool, progress: Reporter
    ) -> None:
        self.started, self.validating_seconds, self.last_validation = time.monotonic(), 0.0, 0.0
        self.recipe, self.output, self.team, self.progress = recipe, output, team, progress
        self.work = output.with_name(f"{output.name}.work")
        self.checkpoint = self.work / "checkpoint.safetensors"
        resuming = self.checkpoint.exists() and not overwrite
        for path in (output, *map(self._beside, ("log.csv", "curves.png", "samples.png"))):
            check_output(path, overwrite or resuming or (path != output and self.work.exists()))

        require(
            recipe.teacher or not recipe.augmentation.blend, "Blended crops have no labels, so they need a teacher."
        )
        self.card = _card_for(recipe)
        self.trainer = Trainer(recipe, self.card, team)
        multiple = self.trainer.network.size_multiple
        require(recipe.crop_size % multiple == 0, f"The crop size must be a multiple of {multiple}.")
        if resuming:
            self.trainer.resume(self.checkpoint)
            self.started -= self.trainer.progress.seconds
            self._note("Resuming from step %d.", self.trainer.progress.step)
        self._prepare(root)
        if not resuming:
            self._begin()

    def _beside(self, name: str) -> Path:
        return self.output.with_name(f"{self.output.stem}.{name}")

    def _note(self, message: str, *values: object) -> None:
        if self.team.leads:
            log.info(message, *values)

    def _prepare(self, root: Path) -> None:
        recipe, resolution = self.recipe, self.card.resolution
        listed = [source_entries(source, root, "train", resolution) for source in recipe.train]
        held_out = {
            source.name or f"validation {number}": source_entries(source, root, "val", resolution)
            for number, source in enumerate(recipe.validation if self.team.leads else (), 1)
        }
        # The leader fills the cache while the others wait.
        if not self.team.leads:
            self.team.leaders(0)
        stores = [cached(entries, self.work, self.progress) for entries in listed]
        if self.team.leads:
            self.team.leaders(0)
        for source, store in zip(recipe.train, stores, strict=True):
            if not store.scenes["appeal"].any():
                raise FootprintError(f"This source has no valid pixels: {source}.")
        self.crops, self.validation = Crops(stores, recipe), Validation(held_out, recipe.validation_megapixels)
        step_pixels = recipe.batch_size * self.team.size * recipe.crop_size**2
        one_pass = math.ceil(sum(store.scenes["imaged"].sum() for store in stores) / step_pixels)
        self.steps = recipe.epochs * (recipe.steps_per_epoch or one_pass)

    def _begin(self) -> None:
        if self.team.leads:
            write_samples([self.crops[index] for index in range(2 * SAMPLES_A_ROW)], self._beside("samples.png"))
            log.info("Check that the walls sit on the roofs in %s.", self._beside("samples.png"))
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
        write_history(state.history, self._beside("log.csv"), self._beside("curves.png"))
        self._save_checkpoint()
