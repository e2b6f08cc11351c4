"""Make `models/cpu` for the bundled weights: make_cpu_models.py DATA WORK RECIPE [RECIPE ...] [--from M] [--teacher M]

It holds their int8 form and their first look, both calibrated on the recipes' training crops.
"""

import argparse
import io
from pathlib import Path

import numpy as np
import torch
from msgspec.structs import replace
from torch import Tensor, nn
from torch.nn import functional

from footprint_cli.core.fields import FIRST_LOOK_CELL as CELL
from footprint_cli.model.engines.cpu_cache import ship
from footprint_cli.model.engines.cpu_engine import FIRST_LOOK, INT8, first_look_input
from footprint_cli.model.engines.field_network import fold_batch_norms
from footprint_cli.model.engines.onnx_export import as_onnx
from footprint_cli.model.engines.openvino_runtime import core
from footprint_cli.model.engines.quantisation import quantised
from footprint_cli.model.networks.ea_dbffn import EADBFFN
from footprint_cli.model.storage import load_model
from footprint_cli.training.crops import Samples
from footprint_cli.training.data import TrainingData, card_for
from footprint_cli.training.distributed import DistributedContext
from footprint_cli.training.muon import Muon
from footprint_cli.training.presets import build_recipe, read_recipe
from footprint_cli.training.pruning import pruned_weights
from footprint_cli.util.allocator import keep_freed_memory
from footprint_cli.util.progress import silent

CALIBRATING_CROPS = 48
UNCLIPPED_SHARE = 0.75
"""Clipping the rarest activations leaves finer steps for the others."""
BLOCKS_A_STAGE, INNER_WIDTHS = 2, (48, 96, 128)
SHED_WEIGHT = 15
BATCH, STEPS, LEARNING_RATE = 6, 3000, 6e-4
WARM_UP_STEPS = 50
FIRST_CROP = 1_000_000
"""The weights themselves learnt from the crops before this."""
THRESHOLD = 0.55
"""As high as `benchmarks/first_look.py` allows."""


class FirstLook(nn.Module):
    """(N, H, W, 3) bytes at half the resolution to (N, 1, H / 8, W / 8) logits, by the encoder's first blocks."""

    def __init__(self, pictures: list[np.ndarray]) -> None:
        """It starts from the bundled weights, pruned on the pictures."""
        super().__init__()
        bundled, card = load_model("default")
        network = EADBFFN(replace(card, architecture=replace(card.architecture, inner_widths=INNER_WIDTHS))).eval()
        network.load_state_dict(pruned_weights(bundled, network, torch.from_numpy(np.stack(pictures)).split(BATCH)))
        fold_batch_norms(network)
        self.mean, self.std, self.encoder = network.mean, network.std, network.encoder
        for stage in (self.encoder.layer1, self.encoder.layer2, self.encoder.layer3):
            del stage[BLOCKS_A_STAGE:]
        self.fine, self.coarse = (nn.Conv2d(width, 64, 1) for width in self.encoder.widths[-2:])
        self.output = nn.Conv2d(64, 1, 3, padding=1)

    def forward(self, pixels: Tensor) -> Tensor:
        *_, fine, coarse = self.encoder(((pixels - self.mean) / self.std).permute(0, 3, 1, 2))
        return self.output((self.fine(fine) + functional.interpolate(self.coarse(coarse), scale_factor=2)).relu())


def first_look_loss(logits: Tensor, interior: Tensor, weight: Tensor) -> Tensor:
    """Cross-entropy by cell. Any cell beside a roof may find it, and a lone shed counts for many cells of a town."""
    roofs = (functional.max_pool2d(functional.avg_pool2d(interior * (weight > 0), 4), CELL // 4) > 0.6).float()
    near_roofs = functional.max_pool2d(functional.max_pool2d(interior, CELL), 3, 1, 1)
    ground = (near_roofs < 0.1) * (functional.avg_pool2d(weight.clamp(max=1), CELL) > 0.9)
    neighbours = 49 * functional.avg_pool2d(roofs, 7, 1, 3)
    misses = (
        functional.softplus(-functional.max_pool2d(logits, 3, 1, 1)) * roofs * SHED_WEIGHT / neighbours.clamp(min=1)
    )
    return (misses + functional.softplus(logits) * ground).mean()


def train(network: FirstLook, crops: Samples, steps: int) -> None:
    keep_freed_memory()
    network.to(memory_format=torch.channels_last)
    kernels = [value for value in network.encoder.parameters() if value.shape[2:] == (3, 3)]
    others = [value for value in network.parameters() if not any(value is kernel for kernel in kernels)]
    optimizers = [Muon(kernels, 0, torch.bfloat16), torch.optim.AdamW(others, fused=True)]
    losses = []
    for step in range(steps):
        batch = [crops.drawn(FIRST_CROP + step * BATCH + index) for index in range(BATCH)]
        pixels = torch.from_numpy(np.stack([first_look_input(crop.pixels) for crop in batch]))
        interior, weight = (
            torch.from_numpy(np.stack([getattr(crop, name) for crop in batch]))[:, None].float()
            for name in ("interior", "interior_weight")
        )
        with torch.autocast("cpu"):
            logits = network(pixels)
        loss = first_look_loss(logits.float(), interior, weight)
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1)
        for optimizer in optimizers:
            for group in optimizer.param_groups:
                group["lr"] = LEARNING_RATE * min((step + 1) / WARM_UP_STEPS, 1 - step / steps)
            optimizer.step()
            optimizer.zero_grad()
        losses.append(loss.item())
        if len(losses) % 100 == 0:
            print(f"Step {len(losses)} of {steps}: loss {np.mean(losses[-100:]):.3f}", flush=True)


def first_look_graph(network: FirstLook, threshold: float) -> object:
    """An OpenVINO model whose logits are above 0 where the network's probability is above the threshold."""
    network.requires_grad_(False).output.bias -= np.log(threshold / (1 - threshold))
    sides = {axis: 16 * torch.export.Dim(name) for axis, name in ((1, "rows"), (2, "columns"))}
    example = torch.zeros(1, 64, 96, 3, dtype=torch.uint8)
    program = torch.onnx.export(network.eval(), (example,), dynamic_shapes=(sides,), verbose=False)
    return core.read_model(io.BytesIO(program.model_proto.SerializeToString()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path, help="keeps the decoded data and the first look's weights")
    parser.add_argument("recipes", type=Path, nargs="+")
    parser.add_argument("--from", dest="start_from", default="default")
    parser.add_argument("--teacher", default="default")
    parser.add_argument("--steps", type=int, default=STEPS)
    parser.add_argument("--threshold", type=float, default=THRESHOLD)
    arguments = parser.parse_args()
    models = {"start_from": arguments.start_from, "teacher": arguments.teacher}
    recipe = replace(build_recipe("compact", *map(read_recipe, arguments.recipes), models), validation=())
    data = TrainingData(recipe, card_for(recipe), arguments.data)
    weights = arguments.work / "first-look.pt"
    with data.prepared(arguments.work / "cache", DistributedContext(torch.device("cpu")), silent) as (crops, _):
        pictures = [crops.drawn(index).pixels for index in range(CALIBRATING_CROPS)]
        halves = list(map(first_look_input, pictures))
        torch.manual_seed(0)
        network = FirstLook(halves)
        if not weights.exists():
            train(network, crops, arguments.steps)
            torch.save(network.state_dict(), weights)
    network.load_state_dict(torch.load(weights))
    ship(quantised(first_look_graph(network, arguments.threshold), halves), FIRST_LOOK)
    ship(quantised(core.read_model(as_onnx("default", by_cells=True)), pictures, UNCLIPPED_SHARE), INT8)


if __name__ == "__main__":
    main()
