"""The loop that trains a network."""

import logging
import math
import time
from dataclasses import dataclass

import torch
from msgspec.structs import replace

from footprint_cli.model.storage import save_model
from footprint_cli.training.crops import Samples
from footprint_cli.training.records import plot_curves, write_log
from footprint_cli.training.run_files import RunFiles
from footprint_cli.training.trainer import Trainer
from footprint_cli.training.validation import MetricsBySource, Validation, selection_score
from footprint_cli.util.allocator import keep_freed_memory
from footprint_cli.util.progress import Reporter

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
    figures: MetricsBySource
    """The saved model's metrics on each validation source."""


class TrainingLoop:
    """Steps, epochs, validation and checkpoints, on a schedule of steps or of minutes."""

    def __init__(
        self,
        trainer: Trainer,
        crops: Samples,
        validation: Validation,
        files: RunFiles,
        started: float,
        progress: Reporter,
    ) -> None:
        self.trainer, self.crops, self.validation, self.files = trainer, crops, validation, files
        self.recipe, self.card, self.world = trainer.recipe, trainer.card, trainer.world
        self.started, self.progress = started, progress
        self.validating_seconds = self.last_validation = 0.0
        step_pixels = self.recipe.batch_size * self.world.size * self.recipe.crop_size**2
        one_pass = math.ceil(sum(store.scenes["imaged"].sum() for store in crops.stores) / step_pixels)
        self.steps = self.recipe.epochs * (self.recipe.steps_per_epoch or one_pass)

    def _note(self, message: str, *values: object) -> None:
        if self.world.is_main:
            log.info(message, *values)

    def _resume(self) -> None:
        self.trainer.resume(self.files.checkpoint)
        self.started -= self.trainer.progress.seconds
        self._note("Resuming from step %d.", self.trainer.progress.step)

    def _begin(self) -> None:
        self.trainer.start(self.crops.batches(0, NORMALISING_BATCHES, self.world))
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
            share = self.world.broadcast(max(share, spent / left if left > 0 else 1))
        return min(share, 1)

    def finish(self, resuming: bool) -> TrainingSummary:
        if self.world.device.type == "cpu":
            keep_freed_memory()
        if resuming:
            self._resume()
        else:
            self._begin()
        state, epochs = self.trainer.progress, self.recipe.epochs
        recent, saved = [], time.monotonic()
        batches = iter(self.crops.batches(state.step, self.steps, self.world))
        done = self._share_done()
        while state.epoch < epochs:
            recent.append(self.trainer.step(next(batches), done))
            done = self._share_done()
            self.progress("Training", round(done * self.steps), self.steps)
            if (epoch := math.floor(done * epochs + 1e-9)) > state.epoch:
                terms = self.world.mean(torch.stack(recent).mean(dim=0)).tolist()
                row = dict(zip(self.trainer.objective.names, terms, strict=True))
                self._end_epoch(epoch, row | {"learning_rate": self.trainer.learning_rate(done)})
                recent, saved = [], time.monotonic()
            elif time.monotonic() - saved > CHECKPOINT_SECONDS:
                self._save_checkpoint()
                saved = time.monotonic()
        if state.best_step == 0:
            self._note("No epoch did better than the starting model, so that one was kept.")
        self.world.broadcast(0)
        seconds = round(time.monotonic() - self.started, 1)
        return TrainingSummary(str(self.files.output), state.step, seconds, state.best)

    def _save_checkpoint(self) -> None:
        if self.world.is_main:
            self.trainer.progress.seconds = time.monotonic() - self.started
            self.trainer.save(self.files.checkpoint)

    def _end_epoch(self, epoch: int, row: dict[str, float]) -> None:
        state, began = self.trainer.progress, time.monotonic()
        state.epoch = epoch
        self.trainer.check()
        if not self.world.is_main:
            return
        self.trainer.add_epoch_to_mean()
        hurried = self.recipe.max_minutes and self.validating_seconds > MAX_VALIDATING_SHARE * (began - self.started)
        if not hurried or epoch == self.recipe.epochs:
            validated = self.validation.measure(self.trainer.kept, self.card, str(self.world.device))
            metrics = validated.metrics
            if self.recipe.keep != "best" or selection_score(metrics) >= selection_score(state.best):
                card = replace(self.card, training_steps=state.step, figures=metrics, confidence=validated.confidence)
                save_model(self.files.output, self.trainer.kept, card)
                state.best, state.best_step = metrics, state.step
            row |= {f"{key} on {name}": value for name, values in metrics.items() for key, value in values.items()}
            self.last_validation = time.monotonic() - began
            self.validating_seconds += self.last_validation
        line = ", ".join(f"{key} {value:.3g}" for key, value in row.items())
        log.info("Epoch %d of %d: %s", epoch, self.recipe.epochs, line)
        state.history.append({"epoch": epoch, "step": state.step, "seconds": round(began - self.started, 1)} | row)
        write_log(state.history, self.files.log)
        plot_curves(state.history, self.files.curves)
        self._save_checkpoint()
