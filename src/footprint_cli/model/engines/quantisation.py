"""From a network in float32 to one whose convolutions work on bytes."""

from typing import Any

import numpy as np

from footprint_cli.core.fields import CHANNELS, FRAME
from footprint_cli.model.engines.openvino_runtime import core, openvino, operations

LARGEST_WEIGHT = 63
"""Seven bits. With eight, a CPU without VNNI overflows as it sums pairs of products in sixteen."""
TAKE_BYTES = ("Convolution", "Add", "MaxPool")
MAX_MEAN_ERROR = 0.05
"""Of the probabilities, as a share of their mean."""


def _run(model: Any, pictures: list[np.ndarray]) -> Any:
    compiled = core.compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    return (list(compiled(picture[None]).values()) for picture in pictures)


def _ranges(model: Any, sources: list[Any], pictures: list[np.ndarray]) -> np.ndarray:
    everything = np.arange(4)
    extremes = [
        reduce(source, everything) for source in sources for reduce in (operations.reduce_min, operations.reduce_max)
    ]
    seen = np.reshape(list(_run(openvino.Model(extremes, model.get_parameters()), pictures)), (len(pictures), -1, 2))
    return np.column_stack([seen[..., 0].min(axis=0, initial=0), seen[..., 1].max(axis=0, initial=1e-3)])


def _in_bytes(kernel: np.ndarray) -> Any:
    step = np.abs(kernel).max(axis=(1, 2, 3), keepdims=True, initial=1e-12) / np.float32(LARGEST_WEIGHT)
    # Neighbouring activations are alike, so rounding errors that cancel along a kernel's taps do least harm.
    exact = (kernel / step).reshape(*kernel.shape[:2], -1)
    levels = np.rint(exact)
    errors = exact - levels
    owed = np.rint(errors.sum(axis=2, keepdims=True))
    ranks = np.argsort(np.argsort(-errors * np.sign(owed), axis=2), axis=2)
    levels += np.sign(owed) * (ranks < abs(owed))
    return operations.multiply(operations.convert(levels.reshape(kernel.shape).astype(np.int8), np.float32), step)


def quantised(model: Any, pictures: list[np.ndarray]) -> Any:
    """Each activation gets the range that it has on the pictures. Kernels get a scale for each output channel."""
    model, sources = model.clone(), {}
    for node in model.get_ordered_ops():
        if node.get_type_name() == "Convolution":
            node.input(1).replace_source_output(_in_bytes(node.input_value(1).get_node().data).output(0))
            source = node.input_value(0)
            # Pooling keeps bytes as they are, and is quicker on them.
            if source.get_node().get_type_name() == "MaxPool":
                source = source.get_node().input_value(0)
            sources[source.get_node().get_name()] = source
    for source, (low, high) in zip(sources.values(), _ranges(model, list(sources.values()), pictures), strict=True):
        # Zero must be a level, because it pads the borders.
        step = (high - low) / 255
        limits = [np.float32(step * (round(low / step) + level)) for level in (0, 255)]
        # A shortcut takes the same bytes as its block, so that the sum fuses into the convolution.
        users = [user for user in source.get_target_inputs() if user.get_node().get_type_name() in TAKE_BYTES]
        rounded = operations.fake_quantize(source, *limits, *limits, 256).output(0)
        for user in users:
            user.replace_source_output(rounded)
    return model


def agree(exact: Any, rough: Any, pictures: list[np.ndarray]) -> bool:
    first, second = (
        np.array(list(_run(model, pictures)))[..., : FRAME - CHANNELS].astype(np.float32) for model in (exact, rough)
    )
    return bool(np.abs(first - second).mean() <= MAX_MEAN_ERROR * max(first.mean(), 1))
