"""The state of a training run, and one step of it."""

import copy
import math
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.nn.parallel import DistributedDataParallel
from torch.optim.swa_utils import get_ema_multi_avg_fn

from footprint_cli.errors import FootprintError
from footprint_cli.model.card import ModelCard
from footprint_cli.model.devices import fastest_precision
from footprint_cli.model.networks.ea_dbffn import EADBFFN
from footprint_cli.model.storage import build_network, load_model, read_tensors, write_tensors
from footprint_cli.training.checkpoint import CHECKPOINT_FORMAT, DataFingerprint, TrainingState
from footprint_cli.training.distributed import DistributedContext
from footprint_cli.training.losses import term_weights
from footprint_cli.training.muon import Muon
from footprint_cli.training.objective import Objective, load_teacher
from footprint_cli.training.pruning import pruned_weights
from footprint_cli.training.recipe import Recipe
from footprint_cli.training.roof_objective import RoofObjective

WARM_UP_SHARE = 0.02
MAX_SCALED_RATE = 0.1
EXPONENTIAL_DECAY = 0.95
MAX_GRADIENT_NORM = 20.0
STEPS_PER_CHECK = 25
TRANSFORMER_LR_SCALE = 0.04
"""The transformer's share of the learning rate. At the full rate it forgets its pretraining."""
MIN_MUON_CHANNELS = 32


def _optimizers(objective: torch.nn.Module, recipe: Recipe, precision: torch.dtype) -> list[torch.optim.Optimizer]:
    """AdamW, and with the recipe's `muon` also Muon, which takes only the 3x3 kernels between wide layers."""
    groups: dict[tuple[float, float], list[Tensor]] = {}
    kernels = []
    for name, value in objective.named_parameters():
        if recipe.optimiser == "muon" and value.shape[2:] == (3, 3) and min(value.shape[:2]) >= MIN_MUON_CHANNELS:
            kernels.append(value)
        else:
            lr_scale = TRANSFORMER_LR_SCALE if ".transformer." in name else 1
            decay = recipe.weight_decay if value.ndim > 1 else 0.0
            groups.setdefault((lr_scale, decay), []).append(value)
    settings: list[dict[str, Any]] = [
        {"params": values, "lr_scale": lr_scale, "weight_decay": decay} for (lr_scale, decay), values in groups.items()
    ]
    adam = torch.optim.AdamW(settings, fused=True)
    return [adam, Muon(kernels, recipe.weight_decay, precision)] if kernels else [adam]


class Trainer:
    def __init__(self, recipe: Recipe, card: ModelCard, world: DistributedContext, data: DataFingerprint) -> None:
        device = world.device
        torch.manual_seed(recipe.seed)
        self.recipe = recipe
        self.world = world
        self.device = device
        self.progress = TrainingState(recipe, data)
        self.card = card
        self.precision = fastest_precision(device, training=True)
        self.network = build_network(card)
        self.objective: Objective | RoofObjective
        if isinstance(self.network, EADBFFN):
            teacher = load_teacher(recipe.teacher, device) if recipe.has_live_teacher else None
            self.objective = Objective(self.network, teacher, recipe, self.precision)
        else:
            self.objective = RoofObjective(self.network, recipe, self.precision)
        self.objective.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.average = copy.deepcopy(self.network).eval().requires_grad_(False)
        self.kept = copy.deepcopy(self.average) if recipe.keep == "mean" else self.average
        """The network that is validated and saved."""
        self._averaged = [
            [tensor for tensor in network.state_dict().values() if tensor.is_floating_point()]
            for network in (self.average, self.network)
        ]
        shared = DistributedDataParallel(self.objective) if world.size > 1 else self.objective
        self._terms = (
            torch.compile(shared, mode="reduce-overhead")
            if recipe.compile and device.type == "cuda" and isinstance(self.objective, Objective)
            else shared
        )
        self.norms = torch.ones(len(self.objective.names), device=device)
        self.optimizers = _optimizers(self.objective, recipe, self.precision)
        self.scaler = torch.GradScaler(device.type, enabled=self.precision == torch.float16)
        self._unchecked: list[Tensor] = []

    def _on_device(self, batch: Any) -> Any:
        return type(batch)(*(tensor.to(self.device, non_blocking=True) for tensor in batch))

    @torch.no_grad()
    def start(self, batches: Iterable[Any]) -> None:
        """Load the initial weights, and measure each loss term on the untrained network, to normalise it by."""
        if self.recipe.imagenet and not self.recipe.start_from and isinstance(self.network, EADBFFN):
            self.network.load_pretrained_weights()
        batches = list(batches)
        means = self.world.mean(torch.stack([self.objective(self._on_device(batch)) for batch in batches]).mean(dim=0))
        self.norms = torch.where(means > 0, means, 1)
        if self.recipe.start_from:
            trained, card = load_model(self.recipe.start_from)
            weights = trained.state_dict()
            if self.recipe.prune_to:
                weights = pruned_weights(trained, self.network, (one.pixels[..., : len(card.bands)] for one in batches))
            if (first := weights.get("encoder.conv1.weight")) is not None:
                # A band that is new changes nothing at first.
                weights["encoder.conv1.weight"] = pad(first, (0, 0, 0, 0, 0, len(self.recipe.bands) - first.shape[1]))
            self.network.load_state_dict(weights)
            if self.recipe.prune_to and self.world.size > 1:
                # Each process saw other crops, and so kept other channels.
                for tensor in self.network.state_dict().values():
                    torch.distributed.broadcast(tensor, 0)
        self.average.load_state_dict(self.network.state_dict())
        self.kept.load_state_dict(self.network.state_dict())

    def add_epoch_to_mean(self) -> None:
        """With `keep = "mean"`, count the weights at the end of this epoch."""
        if self.kept is not self.average:
            count = self.progress.epoch + bool(self.recipe.start_from)
            for mean, latest in zip(self.kept.state_dict().values(), self.average.state_dict().values(), strict=True):
                if mean.is_floating_point():
                    mean.lerp_(latest, 1 / count)

    def learning_rate(self, done: float) -> float:
        recipe = self.recipe
        rate = self.recipe.learning_rate
        if recipe.scale_rate:
            rate = min(rate * recipe.batch_size * self.world.size, MAX_SCALED_RATE)
        if recipe.schedule == "exponential":
            return rate * EXPONENTIAL_DECAY ** math.floor(done * recipe.epochs + 1e-9)
        return rate * min(0.02 + done / WARM_UP_SHARE, 1) * (1 + math.cos(math.pi * done)) / 2

    def step(self, batch: Any, done: float) -> Tensor:
        """One optimizer step, when the share `done` of the schedule is over. Returns the normalised loss terms."""
        # Fine-tuning keeps the batch statistics, which a small scene would only make worse.
        self.network.train(not self.recipe.start_from)
        terms = self._terms(self._on_device(batch)) / self.norms
        weights = term_weights(self.objective.names, self.recipe.losses, done * self.recipe.epochs)
        self.scaler.scale((terms * weights.to(self.device, non_blocking=True)).sum()).backward()
        for optimizer in self.optimizers:
            self.scaler.unscale_(optimizer)
        torch.nn.utils.clip_grad_norm_(self._parameters.values(), MAX_GRADIENT_NORM)
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = self.learning_rate(done) * group.get("lr_scale", 1)
            self.scaler.step(optimizer)
            optimizer.zero_grad()
        self.scaler.update()
        # Early on the EMA's decay is low, so that it forgets the untrained weights.
        decay = min(self.recipe.averaging, self.progress.step / (self.progress.step + 10))
        get_ema_multi_avg_fn(decay)(*self._averaged, None)
        self.progress.step += 1
        self._unchecked.append(terms.detach())
        if len(self._unchecked) >= STEPS_PER_CHECK:
            self.check()
        return terms.detach()

    def check(self) -> None:
        """Stop at a loss that is not a number. Looking makes a GPU wait, so it is not done at every step."""
        terms = self._unchecked
        self._unchecked = []
        if terms and (broken := (~torch.stack(terms).isfinite()).nonzero().tolist()):
            step = self.progress.step - len(terms) + broken[0][0] + 1
            name = self.objective.names[broken[0][1]]
            raise FootprintError(f"The {name} loss is not a number at step {step}. Lower the learning rate.")

    @cached_property
    def _parameters(self) -> dict[str, Tensor]:
        return {name.removeprefix("network."): value for name, value in self.objective.named_parameters()}

    def _state_of(self, parameter: Tensor) -> dict[str, Tensor]:
        return next(
            optimizer.state[parameter]
            for optimizer in self.optimizers
            if any(parameter is member for group in optimizer.param_groups for member in group["params"])
        )

    def save(self, path: Path) -> None:
        self.check()
        # The checkpoint format fixes these prefixes.
        parts = {
            "network": self.network.state_dict(),
            "average": self.average.state_dict(),
            "mean": {} if self.kept is self.average else self.kept.state_dict(),
            "translator": self.objective.projection.state_dict(),
            "loss": {"norms": self.norms},
        }
        parts |= {f"optimiser:{name}": self._state_of(value) for name, value in self._parameters.items()}
        tensors = {f"{part}/{name}": tensor for part, state in parts.items() for name, tensor in state.items()}
        self.progress.scaler = self.scaler.state_dict()
        write_tensors(path, tensors, "checkpoint", CHECKPOINT_FORMAT, self.progress)

    def resume(self, path: Path) -> None:
        progress = TrainingState.read(path)
        progress.data = self.progress.data
        parts: dict[str, dict[str, Tensor]] = {}
        for key, tensor in read_tensors(path).items():
            part, name = key.split("/")
            parts.setdefault(part, {})[name] = tensor
        self.network.load_state_dict(parts["network"])
        self.average.load_state_dict(parts["average"])
        self.kept.load_state_dict(parts.get("mean", parts["average"]))
        self.objective.projection.load_state_dict(parts.get("translator", {}))
        self.norms = parts["loss"]["norms"].to(self.device)
        self.progress = progress
        for name, parameter in self._parameters.items():
            # The fused optimizer walks a parameter and its moments in memory order, so their layouts must match.
            self._state_of(parameter).update(
                (key, torch.empty_like(parameter).copy_(value) if value.ndim else value.to(self.device))
                for key, value in parts.get(f"optimiser:{name}", {}).items()
            )
        if progress.scaler:
            self.scaler.load_state_dict(progress.scaler)
