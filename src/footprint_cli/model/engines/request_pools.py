"""An OpenVINO model that several threads run at once."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from queue import LifoQueue
from typing import Any

import numpy as np

from footprint_cli.model.engines.openvino_runtime import core, openvino, operations

KEPT_SHAPES = 4
ANY_SIDE = -1


def initialise_bindings() -> None:
    """Run one tiny inference. OpenVINO's bindings set up in the first, and deadlock if two threads make it."""
    pixels = operations.parameter([1, 1, 1, 3], np.uint8)
    compiled = core.compile_model(openvino.Model([pixels], [pixels]), "CPU")
    compiled.create_infer_request().infer(np.zeros((1, 1, 1, 3), np.uint8), share_inputs=True, share_outputs=True)


class RequestPools:
    """Each calling thread runs the whole model on one core, which wastes less than dividing each layer."""

    def __init__(self, model: Any, workers: int) -> None:
        self._model = model
        self._workers = workers
        self._lock = threading.Lock()
        self._pool = lru_cache(KEPT_SHAPES)(self._compile)

    def _compile(self, shape: tuple[int, ...]) -> LifoQueue:
        model = self._model.clone()
        model.reshape([1, *shape])
        # Pinned threads would pile up on the same cores when several runs share a machine.
        threads = {"NUM_STREAMS": self._workers, "INFERENCE_NUM_THREADS": self._workers, "ENABLE_CPU_PINNING": False}
        # Fused element-wise kernels are generated anew for each shape, which costs more than they save.
        fusion = {"SNIPPETS_MODE": "DISABLE"} if ANY_SIDE in shape else {}
        compiled = core.compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"} | threads | fusion)
        requests: LifoQueue = LifoQueue()
        for _ in range(self._workers):
            requests.put(compiled.create_infer_request())
        return requests

    @contextmanager
    def output(self, image: np.ndarray, shape_recurs: bool) -> Iterator[np.ndarray]:
        """The output for an (H, W, bands) image, as a view that is valid within the block.

        A shape that recurs gets a compilation of its own, which runs a quarter faster than the one for any shape.
        """
        with self._lock:
            requests = self._pool(image.shape if shape_recurs else (ANY_SIDE, ANY_SIDE, image.shape[2]))
        request = requests.get()
        try:
            yield request.infer(image[None], share_inputs=True, share_outputs=True)[0][0]
        finally:
            requests.put(request)
