"""A whole training run: data, epochs, checkpoints and the model file."""

import logging
import os
import shutil
import time
from dataclasses import dataclass
from pathlib import Path

import torch
from msgspec.structs import replace
from torch.utils.data import DataLoader

from footprint_cli.card import ModelCard
from footprint_cli.datasets.sources import entries
from footprint_cli.errors import FootprintError, require
from footprint_cli.files import check_output
from footprint_cli.networks.devices import choose_device
from footprint_cli.networks.storage import save_model
from footprint_cli.progress import Reporter, silent
from footprint_cli.recipe import AnySource, Recipe
from footprint_cli.training.cache import CachedScene, cached_scene
from footprint_cli.training.crops import Crops
from footprint_cli.training.losses import TERMS
from footprint_cli.training.trainer import Trainer
from footprint_cli.training.validation import pixel_iou

log = logging.getLogger(__name__)

NORMALISING_BATCHES = 8
CHECKPOINT_SECONDS = 120
MAX_LOADERS = 12


@dataclass(frozen=True)
class TrainingSummary:
    output: str
    steps: int
    seconds: float
    validation_iou: float | None
    """The saved model's pixel IoU, averaged over the validation sources."""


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
    started, output = time.monotonic(), Path(output)
    work = output.with_name(f"{output.name}.work")
    checkpoint = work / "checkpoint.safetensors"
    resuming = checkpoint.exists() and not overwrite
    check_output(output, overwrite or resuming)
    require(recipe.train, "There is nothing to train on. Pass --image and --labels, --dataset, or --recipe.")

    card = ModelCard(recipe.architecture, recipe.resolution, licence=recipe.licence, credits=recipe.credits)
    trainer = Trainer(recipe, card, choose_device(device))
    multiple = trainer.network.size_multiple
    require(recipe.crop_size % multiple == 0, f"The crop size must be a multiple of {multiple}.")
    if resuming:
        trainer.resume(checkpoint)
        log.info("Resuming from step %d.", trainer.progress.step)

    sources = _prepare(recipe.train + recipe.validation, Path(root), recipe.resolution, work / "scenes", progress)
    crops, held_out = Crops(sources[: len(recipe.train)], recipe), sources[len(recipe.train) :]
    if not resuming:
        trainer.start(_batches(crops, 0, NORMALISING_BATCHES, trainer.device))
        trainer.save(checkpoint)

    state, total = trainer.progress, recipe.epochs * recipe.steps_per_epoch
    recent, saved = [], time.monotonic()
    for batch in _batches(crops, state.step, total, trainer.device):
        recent.append(trainer.step(batch))
        progress("Training", state.step, total)
        epoch, position = divmod(state.step, recipe.steps_per_epoch)
        if not position:
            figures = _validate(trainer, held_out)
            _keep_if_best(trainer, replace(card, training_steps=state.step, figures=figures), output)
            _log_epoch(epoch, recipe.epochs, torch.stack(recent).mean(dim=0), figures)
            recent.clear()
        if not position or time.monotonic() - saved > CHECKPOINT_SECONDS:
            trainer.save(checkpoint)
            saved = time.monotonic()
    shutil.rmtree(work)
    return TrainingSummary(str(output), total, time.monotonic() - started, state.best_score if held_out else None)


def _prepare(
    sources: tuple[AnySource, ...], root: Path, resolution: float, folder: Path, progress: Reporter
) -> list[list[CachedScene]]:
    listed = [entries(source, root, resolution) for source in sources]
    folder.mkdir(parents=True, exist_ok=True)
    prepared: list[list[CachedScene]] = []
    for source, its_entries in zip(sources, listed, strict=True):
        prepared.append([])
        for entry in its_entries:
            prepared[-1].append(cached_scene(entry, folder))
            progress("Preparing", sum(map(len, prepared)), sum(map(len, listed)))
        if not any(scene.appeal for scene in prepared[-1]):
            raise FootprintError(f"This source has no valid pixels: {source}.")
    return prepared


def _batches(crops: Crops, first: int, last: int, device: torch.device) -> DataLoader:
    size = crops.recipe.batch_size
    # On the CPU every core is better spent on the network.
    loaders = 0 if device.type == "cpu" else min((os.cpu_count() or 1) - 1, MAX_LOADERS)
    return DataLoader(
        crops,
        size,
        sampler=range(first * size, last * size),
        num_workers=loaders,
        pin_memory=device.type == "cuda",
        multiprocessing_context="spawn" if loaders else None,
    )


def _validate(trainer: Trainer, held_out: list[list[CachedScene]]) -> dict[str, dict[str, float]]:
    names = [source.name or f"validation {number}" for number, source in enumerate(trainer.recipe.validation, 1)]
    return {
        name: {"pixel_iou": round(pixel_iou(trainer.average, scenes, trainer.device), 4)}
        for name, scenes in zip(names, held_out, strict=True)
    }


def _keep_if_best(trainer: Trainer, card: ModelCard, output: Path) -> None:
    """Without validation data every epoch scores 0, so the latest is kept."""
    score = sum(figures["pixel_iou"] for figures in card.figures.values()) / max(len(card.figures), 1)
    if score >= trainer.progress.best_score:
        save_model(output, trainer.average, card)
        trainer.progress.best_score = score


def _log_epoch(epoch: int, epochs: int, terms: torch.Tensor, figures: dict[str, dict[str, float]]) -> None:
    parts = [f"{name} {value:.3f}" for name, value in zip(TERMS, terms.tolist(), strict=True)]
    parts += [f"IoU on {name} {values['pixel_iou']:.3f}" for name, values in figures.items()]
    log.info("Epoch %d of %d: %s", epoch, epochs, ", ".join(parts))
