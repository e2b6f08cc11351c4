"""A network on torch's devices. Each batch goes to the one that is free first."""

import copy
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch

from footprint_cli.model.devices import choose_devices, fastest_precision, lock_of
from footprint_cli.model.engines.accelerator import Accelerator
from footprint_cli.model.engines.batching import BATCH_SIZE, Batcher
from footprint_cli.model.engines.field_network import CheckedFieldNetwork, fuse_for_inference, was_finite
from footprint_cli.model.engines.overflow import Float32Fallback, NotFiniteError, Runner
from footprint_cli.model.networks.ea_dbffn import EADBFFN

BATCHES_PER_DEVICE = 2
"""One runs while the next waits."""


def _predict(accelerator: Accelerator, images: Sequence[np.ndarray]) -> list[np.ndarray]:
    results = accelerator(images)
    if not all(map(was_finite, results)):
        raise NotFiniteError
    return results


def _start(network: EADBFFN, device: torch.device, padded_size: int, precision: torch.dtype) -> Runner:
    with lock_of(device):
        own = CheckedFieldNetwork(fuse_for_inference(copy.deepcopy(network), device, precision))
    bytes_per_pixel = network.upsampler.activations_per_pixel * precision.itemsize
    return partial(_predict, Accelerator(own, device, bytes_per_pixel, padded_size))


class TorchEngine:
    def __init__(self, network: EADBFFN, devices: str, in_float32: bool = False, batch_size: int = BATCH_SIZE) -> None:
        on_cpu = devices == "cpu"
        runners = [
            Float32Fallback(
                partial(_start, network, device, 0 if on_cpu else batch_size),
                torch.float32 if in_float32 else fastest_precision(device),
            )
            for device in choose_devices(devices)
        ]
        self._run = runners[0] if on_cpu else Batcher(runners * BATCHES_PER_DEVICE, batch_size)

    def __call__(self, images: Sequence[np.ndarray]) -> list[np.ndarray]:
        return self._run(images)
