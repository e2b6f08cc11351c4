"""A model on the CPU, through OpenVINO. It is shipped or derived from the torch network once; runs need no torch."""

import logging
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from footprint_cli.core.fields import FIRST_LOOK_CELL, FRAME
from footprint_cli.model.engines.cpu_cache import cached_model, shipped_model, weights_name
from footprint_cli.model.engines.openvino_runtime import core
from footprint_cli.model.engines.request_pools import RequestPools, initialise_bindings
from footprint_cli.model.model_file import read_card

log = logging.getLogger(__name__)

INT8, FIRST_LOOK = "int8", "first-look"
FIRST_LOOK_SIZE_STEP = 96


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


def _upsample_cells(cells: np.ndarray, image: np.ndarray) -> np.ndarray:
    """The network's last step, a pixel shuffle and a bilinear enlargement, for which OpenVINO is ten times as slow."""
    height, width = image.shape[:2]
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


class CpuEngine:
    """(H, W, bands) images to (H, W, 6) field bytes."""

    def __init__(self, model: Path, digest: str, precision: str, workers: int) -> None:
        weights = weights_name(model)
        graph = shipped_model(precision, weights)
        graph = graph or cached_model(f"{digest[:24]}-{precision}", partial(_derive, model, precision))
        is_quantised = any(node.get_type_name() == "FakeQuantize" for node in graph.get_ops())
        self.precision = INT8 if is_quantised else "float32"
        if self.precision != precision:
            log.warning("%s loses too much in int8, so it runs in float32.", model)
        initialise_bindings()
        self._network = RequestPools(graph, workers)
        first_look = shipped_model(FIRST_LOOK, weights)
        self._first_look = first_look and RequestPools(first_look, workers)

    def __call__(self, images: Sequence[np.ndarray], shape_recurs: bool = True) -> list[np.ndarray]:
        results = []
        for image in images:
            with self._network.output(image, shape_recurs) as cells:
                results.append(_upsample_cells(cells, image))
        return results

    def first_look(self, image: np.ndarray) -> np.ndarray | None:
        """Whether each square of `FIRST_LOOK_CELL` pixels may hold a building. None without a first look."""
        if not self._first_look:
            return None
        with self._first_look.output(first_look_input(image), shape_recurs=False) as logits:
            return logits[0, : len(image) // FIRST_LOOK_CELL, : image.shape[1] // FIRST_LOOK_CELL] > 0


def first_look_input(image: np.ndarray) -> np.ndarray:
    """The first look's input: half the size, padded to one of few shapes."""
    half = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    below, right = (-side % FIRST_LOOK_SIZE_STEP for side in half.shape[:2])
    return cv2.copyMakeBorder(half, 0, below, 0, right, cv2.BORDER_REFLECT)
