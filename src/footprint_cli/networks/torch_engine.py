"""A network on torch's devices. Each batch goes to the one that is free first."""

import copy
from collections.abc import Sequence
from queue import SimpleQueue

import numpy as np
import torch

from footprint_cli.networks.accelerator import Accelerator
from footprint_cli.networks.devices import choose_devices, fastest_precision
from footprint_cli.networks.ea_dbffn import EADBFFN
from footprint_cli.networks.field_network import FieldNetwork, ready

BATCHES_A_DEVICE = 2
"""One runs while the next waits."""


class TorchEngine:
    def __init__(self, network: EADBFFN, devices: str, in_float32: bool = False) -> None:
        accelerators = []
        for device in choose_devices(devices):
            precision = torch.float32 if in_float32 else fastest_precision(device)
            own = FieldNetwork(ready(copy.deepcopy(network), device, precision))
            accelerators.append(Accelerator(own, device, network.upsampler.values_a_pixel * precision.itemsize))
        self._on_cpu = accelerators[0] if devices == "cpu" else None
        self._free: SimpleQueue[Accelerator] = SimpleQueue()
        for accelerator in accelerators * BATCHES_A_DEVICE:
            self._free.put(accelerator)

    def __call__(self, pictures: Sequence[np.ndarray]) -> list[np.ndarray]:
        if self._on_cpu:
            return self._on_cpu(pictures)
        accelerator = self._free.get()
        try:
            return accelerator(pictures)
        finally:
            self._free.put(accelerator)
