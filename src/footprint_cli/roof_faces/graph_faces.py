"""Faces from PolyRoof."""

import copy
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch

from footprint_cli.core.footprints import Footprints
from footprint_cli.model.devices import choose_devices, fastest_precision, lock_of, mixed_precision, torch_threads
from footprint_cli.model.engines.overflow import Float32Fallback, NotFiniteError
from footprint_cli.model.networks.polyroof import PolyRoof
from footprint_cli.roof_faces.assignment import faces_of


class GraphFaces:
    def __init__(self, network: PolyRoof, device: str, threads: int, in_float32: bool = False) -> None:
        self.device = choose_devices(device)[0]
        self.threads = threads
        self.network = copy.deepcopy(network).to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        precision = torch.float32 if in_float32 else fastest_precision(self.device)
        self._faces = Float32Fallback(lambda precision: partial(self._faces_in, precision), precision)

    def _graph(self, images: Sequence[np.ndarray]) -> list[np.ndarray]:
        """The vertices and their pairs' scores. Nothing on the device outlives this call."""
        features = self.network.forward_backbone(torch.from_numpy(np.stack(images)).to(self.device))
        if not features.logits.isfinite().all():
            raise NotFiniteError
        return [part.cpu().double().numpy() for part in self.network.forward_graph(features)]

    def _faces_in(self, precision: torch.dtype, images: Sequence[np.ndarray]) -> list[Footprints]:
        with (
            lock_of(self.device),
            torch_threads(self.threads),
            torch.inference_mode(),
            mixed_precision(self.device, precision),
        ):
            points, scores = self._graph(images)
        if not (np.isfinite(points).all() and np.isfinite(scores).all()):
            raise NotFiniteError
        return list(map(faces_of, points, scores))

    def __call__(self, images: Sequence[np.ndarray]) -> list[Footprints]:
        return self._faces(images)
