"""A model on the CPU, through OpenVINO. It is derived from the torch network once, and later runs need no torch."""

import logging
import threading
from collections.abc import Sequence
from functools import lru_cache, partial
from pathlib import Path
from queue import LifoQueue
from typing import Any

import cv2
import numpy as np

from footprint_cli.core.fields import FRAME
from footprint_cli.model.engines.cpu_cache import cached_model
from footprint_cli.model.engines.openvino_runtime import core, openvino, operations
from footprint_cli.model.model_file import read_card

log = logging.getLogger(__name__)

KEPT_SHAPES = 3


def _derive(model: Path, precision: str) -> Any:
    from footprint_cli.model.engines.calibration import calibration_images
    from footprint_cli.model.engines.onnx_export import as_onnx
    from footprint_cli.model.engines.quantisation import agree, quantised
    from footprint_cli.model.storage import load_model

    # A model that is refused should get its one line alone.
    load_model(model)
    log.info("Preparing the model for the CPU. Later runs skip this.")
    exact = core.read_model(as_onnx(model, by_cells=True))
    if precision == "float32":
        return exact
    *images, held_out = calibration_images(read_card(model).bands)
    int8 = quantised(exact, images)
    return int8 if agree(exact, int8, [held_out]) else exact


def _infer(request: Any, image: np.ndarray) -> np.ndarray:
    """Run one (H, W, bands) image. The result is a view that the request's next inference overwrites."""
    return request.infer(image[None], share_inputs=True, share_outputs=True)[0][0]


def _upsample_cells(cells: np.ndarray, image: np.ndarray) -> np.ndarray:
    """The network's last step, a pixel shuffle and a bilinear enlargement, for which OpenVINO is ten times as slow."""
    (height, width) = image.shape[:2]
    stride = len(image) // len(cells)
    planes = cv2.split(cells)
    probabilities = planes[: FRAME * stride**2]
    frame = planes[FRAME * stride**2 :]
    rows = [
        cv2.merge(probabilities[first : first + stride]).reshape(-1, width)
        for first in range(0, len(probabilities), stride)
    ]
    interior, edge = (np.hstack(part).reshape(height, width) for part in (rows[:stride], rows[stride:]))
    return cv2.merge([interior, edge, *(cv2.resize(plane, (width, height)) for plane in frame)])


def _initialise_bindings() -> None:
    """Run one tiny inference. OpenVINO's bindings set up in the first, and deadlock if two threads make it."""
    pixels = operations.parameter([1, 1, 1, 3], np.uint8)
    compiled = core.compile_model(openvino.Model([pixels], [pixels]), "CPU")
    _infer(compiled.create_infer_request(), np.zeros((1, 1, 3), np.uint8))


class CpuEngine:
    """(H, W, bands) images to (H, W, 6) field bytes.

    Each calling thread runs the whole network on one core, which wastes less than dividing each layer.
    """

    def __init__(self, model: Path, digest: str, precision: str, workers: int) -> None:
        self._model = cached_model(f"{digest[:24]}-{precision}", partial(_derive, model, precision))
        self._workers = workers
        self._lock = threading.Lock()
        is_quantised = any(node.get_type_name() == "FakeQuantize" for node in self._model.get_ops())
        self.precision = "int8" if is_quantised else "float32"
        if self.precision != precision:
            log.warning("%s loses too much in int8, so it runs in float32.", model)
        _initialise_bindings()
        self._requests = lru_cache(KEPT_SHAPES)(self._compile)

    def _compile(self, shape: tuple[int, ...]) -> LifoQueue:
        """A pool of infer requests compiled for one static shape, which is a quarter faster than a dynamic one."""
        model = self._model.clone()
        model.reshape([1, *shape])
        # Pinned threads would pile up on the same cores when several runs share a machine.
        threads = {"NUM_STREAMS": self._workers, "INFERENCE_NUM_THREADS": self._workers, "ENABLE_CPU_PINNING": False}
        compiled = core.compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"} | threads)
        requests: LifoQueue = LifoQueue()
        for _ in range(self._workers):
            requests.put(compiled.create_infer_request())
        return requests

    def __call__(self, images: Sequence[np.ndarray]) -> list[np.ndarray]:
        with self._lock:
            requests = self._requests(images[0].shape)
        request = requests.get()
        try:
            return [_upsample_cells(_infer(request, image), image) for image in images]
        finally:
            requests.put(request)
