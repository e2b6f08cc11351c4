"""The state of a training run, and one step of it."""

import copy
import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec
import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel

from footprint_cli.card import ModelCard
from footprint_cli.errors import FootprintError
from footprint_cli.networks.devices import fastest_precision, mixed_precision
from footprint_cli.networks.ea_dbffn import EADBFFN
from footprint_cli.networks.headers import read_header
from footprint_cli.networks.storage import load_model, write_tensors
from footprint_cli.recipe import Recipe
from footprint_cli.training.losses import TERMS, loss_terms, term_weights
from footprint_cli.training.targets import Sample
from footprint_cli.training.team import Team

CHECKPOINT_FORMAT = 1
WARM_UP_SHARE = 0.02
MAX_SCALED_RATE = 0.1
EXPONENTIAL_DECAY = 0.95
MAX_GRADIENT_NORM = 20.0


class Progress(msgspec.Struct):
    recipe: Recipe
    step: int = 0
    epoch: int = 0
    seconds: float = 0.0
    best: dict[str, dict[str, float]] = {}
    best_step: int = 0
    history: list[dict[str, int | float]] = []
    scaler: dict[str, float | int] = {}


class Trainer:
    def __init__(self, recipe: Recipe, card: ModelCard, team: Team) -> None:
        device = team.device
        torch.manual_seed(recipe.seed)
        self.recipe, self.team, self.device, self.progress = recipe, team, device, Progress(recipe)
        self.precision = fastest_precision(device, training=True)
        self.network = EADBFFN(card).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.average = copy.deepcopy(self.network).eval().requires_grad_(False)
        self.shared = DistributedDataParallel(self.network) if team.size > 1 else self.network
        self.norms = torch.ones(len(TERMS), device=device)
        kernels = [parameter for parameter in self.network.parameters() if parameter.ndim > 1]
        others = [parameter for parameter in self.network.parameters() if parameter.ndim == 1]
        groups: list[dict[str, Any]] = [{"params": kernels}, {"params": others, "weight_decay": 0}]
        self.optimiser = torch.optim.AdamW(groups, weight_decay=recipe.weight_decay, fused=True)
        self.scaler = torch.GradScaler(device.type, enabled=self.precision == torch.float16)

    def _terms(self, network: torch.nn.Module, batch: Sample[Tensor]) -> Tensor:
        with mixed_precision(self.device, self.precision):
            prediction = network(batch.pixels)
        return loss_terms(prediction, batch, self.recipe.losses.dice)

    def _on_device(self, batch: Sample[Tensor]) -> Sample[Tensor]:
        return Sample(*(tensor.to(self.device, non_blocking=True) for tensor in batch))

    @torch.no_grad()
    def start(self, batches: Iterable[Sample[Tensor]]) -> None:
        """Load the encoder's weights, and measure each term on the untrained network, to divide it by."""
        if self.recipe.imagenet and not self.recipe.start_from:
            self.network.encoder.load_imagenet_weights()
        means = torch.stack([self._terms(self.network, self._on_device(batch)) for batch in batches]).mean(dim=0)
        means = self.team.mean(means)
        self.norms = torch.where(means > 0, means, 1)
        if self.recipe.start_from:
            self.network.load_state_dict(load_model(self.recipe.start_from)[0].state_dict())
        self.average.load_state_dict(self.network.state_dict())

    def learning_rate(self, done: float) -> float:
        recipe, rate = self.recipe, self.recipe.learning_rate
        if recipe.scale_rate:
            rate = min(rate * recipe.batch_size * self.team.size, MAX_SCALED_RATE)
        if recipe.schedule == "exponential":
            return rate * EXPONENTIAL_DECAY ** math.floor(done * recipe.epochs + 1e-9)
        return rate * min(0.02 + done / WARM_UP_SHARE, 1) * (1 + math.cos(math.pi * done)) / 2

    def step(self, batch: Sample[Tensor], done: float) -> Tensor:
        """Learn from one batch, when this share of the schedule is done. Returns the normalised terms."""
        # Fine-tuning keeps the batch statistics, which a small scene would only make worse.
        self.network.train(not self.recipe.start_from)
        terms = self._terms(self.shared, self._on_device(batch)) / self.norms
        values = terms.detach().cpu()
        if broken := [name for name, value in zip(TERMS, values, strict=True) if not value.isfinite()]:
            raise FootprintError(
                f"The {broken[0]} loss is not a number at step {self.progress.step + 1}. Lower the learning rate."
            )
        weights = term_weights(self.recipe.losses, done * self.recipe.epochs)
        for group in self.optimiser.param_groups:
            group["lr"] = self.learning_rate(done)
        self.optimiser.zero_grad()
        self.scaler.scale(terms @ weights.to(self.device)).backward()
        self.scaler.unscale_(self.optimiser)
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), MAX_GRADIENT_NORM)
        self.scaler.step(self.optimiser)
        self.scaler.update()
        self._update_average()
        self.progress.step += 1
        return values

    def _update_average(self) -> None:
        # Early on the average is short, so that it forgets the untrained weights.
        decay = min(self.recipe.averaging, self.progress.step / (self.progress.step + 10))
        for average, current in zip(
            self.average.state_dict().values(), self.network.state_dict().values(), strict=True
        ):
            if average.is_floating_point():
                average.lerp_(current, 1 - decay)

    def save(self, path: Path) -> None:
        parts = {
            "network": self.network.state_dict(),
            "average": self.average.state_dict(),
            "loss": {"norms": self.norms},
        }
        parts |= {f"optimiser:{name}": self.optimiser.state[value] for name, value in self.network.named_parameters()}
        tensors = {f"{part}/{name}": tensor for part, state in parts.items() for name, tensor in state.items()}
        self.progress.scaler = self.scaler.state_dict()
        write_tensors(path, tensors, "checkpoint", CHECKPOINT_FORMAT, self.progress)

    def resume(self, path: Path) -> None:
        progress = read_header(path, "checkpoint", CHECKPOINT_FORMAT, Progress)
        if changed := [
            key for key in Recipe.__struct_fields__ if getattr(progress.recipe, key) != getattr(self.recipe, key)
        ]:
            raise FootprintError(
                f"{path} belongs to a run with other settings ({', '.join(changed)}). "
                "Restore them to resume, or pass --overwrite to start again."
            )
        parts: dict[str, dict[str, Tensor]] = {}
        for key, tensor in load_file(path).items():
            part, name = key.split("/")
            parts.setdefault(part, {})[name] = tensor
        self.network.load_state_dict(parts["network"])
        self.average.load_state_dict(parts["average"])
        self.norms, self.progress = parts["loss"]["norms"].to(self.device), progress
        for name, parameter in self.network.named_parameters():
            # The fused optimiser walks a parameter and its moments in memory order, so their layouts must match.
            self.optimiser.state[parameter] = {
                key: torch.empty_like(parameter).copy_(value) if value.ndim else value.to(self.device)
                for key, value in parts.get(f"optimiser:{name}", {}).items()
            }
        if progress.scaler:
            self.scaler.load_state_dict(progress.scaler)
