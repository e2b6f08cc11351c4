"""Post-training int8 quantisation of an OpenVINO model's convolutions."""

from typing import Any

import numpy as np

from footprint_cli.core.fields import CHANNELS, FRAME
from footprint_cli.model.engines.openvino_runtime import core, openvino, operations

LARGEST_WEIGHT = 63
"""Seven bits. With eight, a CPU without VNNI overflows as it sums pairs of products in sixteen."""
INT8_OPERATIONS = ("Convolution", "Add", "Subtract", "Multiply", "MaxPool")
MAX_MEAN_ERROR = 0.05
"""The largest mean error of the int8 probabilities, as a share of their mean."""


def _run(model: Any, images: list[np.ndarray]) -> Any:
    compiled = core.compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    return (list(compiled(image[None]).values()) for image in images)


def _ranges(model: Any, sources: list[Any], images: list[np.ndarray], share: float) -> np.ndarray:
    everything = np.arange(4)
    extremes = [
        reduce(source, everything) for source in sources for reduce in (operations.reduce_min, operations.reduce_max)
    ]
    seen = np.reshape(list(_run(openvino.Model(extremes, model.get_parameters()), images)), (len(images), -1, 2))
    low, high = np.quantile(seen[..., 0], 1 - share, axis=0), np.quantile(seen[..., 1], share, axis=0)
    return np.column_stack([low.clip(max=0), high.clip(min=1e-3)])


def _quantise_kernel(kernel: np.ndarray) -> Any:
    step = np.abs(kernel).max(axis=(1, 2, 3), keepdims=True, initial=1e-12) / np.float32(LARGEST_WEIGHT)
    # Neighbouring activations are alike, so rounding errors that cancel along a kernel's taps do least harm.
    exact = (kernel / step).reshape(*kernel.shape[:2], -1)
    levels = np.rint(exact)
    errors = exact - levels
    owed = np.rint(errors.sum(axis=2, keepdims=True))
    ranks = np.argsort(np.argsort(-errors * np.sign(owed), axis=2), axis=2)
    levels += np.sign(owed) * (ranks < abs(owed))
    return operations.multiply(operations.convert(levels.reshape(kernel.shape).astype(np.int8), np.float32), step)


def quantised(model: Any, images: list[np.ndarray], share: float = 1) -> Any:
    """An int8 copy of a model. Activations' ranges hold that share of the images; kernels are scaled by channel."""
    model = model.clone()
    sources = {}
    for node in model.get_ordered_ops():
        if node.get_type_name() == "Convolution":
            node.input(1).replace_source_output(_quantise_kernel(node.input_value(1).get_node().data).output(0))
            source = node.input_value(0)
            # Pooling keeps bytes as they are, and is quicker on them.
            if source.get_node().get_type_name() == "MaxPool":
                source = source.get_node().input_value(0)
            sources[source.get_node().get_name()] = source
    ranges = _ranges(model, list(sources.values()), images, share)
    for source, (low, high) in zip(sources.values(), ranges, strict=True):
        # Zero must be a level, because it pads the borders.
        step = (high - low) / 255
        limits = [np.float32(step * (round(low / step) + level)) for level in (0, 255)]
        # A shortcut takes the same bytes as its block, so that the sum fuses into the convolution.
        consumers = [
            consumer
            for consumer in source.get_target_inputs()
            if consumer.get_node().get_type_name() in INT8_OPERATIONS
        ]
        rounded = operations.fake_quantize(source, *limits, *limits, 256).output(0)
        for consumer in consumers:
            consumer.replace_source_output(rounded)
    return model


def agree(exact: Any, int8: Any, images: list[np.ndarray]) -> bool:
    """Whether the int8 model's probabilities on the images are close enough to the float32 model's."""
    first, second = (
        np.array(list(_run(model, images)))[..., : FRAME - CHANNELS].astype(np.float32) for model in (exact, int8)
    )
    return bool(np.abs(first - second).mean() <= MAX_MEAN_ERROR * max(first.mean(), 1))
