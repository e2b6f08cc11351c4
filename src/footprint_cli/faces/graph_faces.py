"""Faces from PolyRoof."""

import copy
import threading
from collections.abc import Sequence

import numpy as np
import torch

from footprint_cli.faces.assignment import faces_of
from footprint_cli.footprints import Footprints
from footprint_cli.networks.devices import choose_devices, fastest_precision, mixed_precision, torch_threads
from footprint_cli.networks.polyroof import PolyRoof


class GraphFaces:
    def __init__(self, network: PolyRoof, device: str, threads: int, in_float32: bool = False) -> None:
        self.device, self.threads, self._lock = choose_devices(device)[0], threads, threading.Lock()
        self.precision = torch.float32 if in_float32 else fastest_precision(self.device)
        self.network = copy.deepcopy(network).to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def __call__(self, pictures: Sequence[np.ndarray]) -> list[Footprints]:
        with (
            self._lock,
            torch_threads(self.threads),
            torch.inference_mode(),
            mixed_precision(self.device, self.precision),
        ):
            graph = self.network(torch.from_numpy(np.stack(pictures)).to(self.device))
        points, scores = (part.cpu().double().numpy() for part in graph)
        return list(map(faces_of, points, scores))
