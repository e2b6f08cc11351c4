"""A model as ONNX: for other tools, and on the way to the CPU's runtime."""

import logging
import warnings
from pathlib import Path

import msgspec
import torch
from torch.export import Dim

from footprint_cli.model.engines.field_network import FieldNetwork, fuse_for_inference
from footprint_cli.model.engines.overflow import NotFiniteError
from footprint_cli.model.storage import load_model

ONNX_FORMAT = 1
OPSET = 18


def as_onnx(model: str | Path, by_cells: bool = False) -> bytes:
    """A model as serialised ONNX with its card. With `by_cells`, the graph ends at the decoder's resolution."""
    network, card = load_model(model)
    multiple = card.architecture.size_multiple
    example = torch.zeros(2, 4 * multiple, 5 * multiple, len(card.bands), dtype=torch.uint8)
    network = fuse_for_inference(network, torch.device("cpu"), torch.float32)
    # Other runtimes turn NaN into bytes without a sign.
    if not all(part.isfinite().all() for part in network(example)):
        raise NotFiniteError(f"The output of {model} is not a number, so its weights are unusable.")
    # The exporter's remarks are about torch's internals.
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            FieldNetwork(network, by_cells).eval(),
            (example,),
            input_names=["pixels"],
            output_names=["fields"],
            dynamic_shapes=({0: Dim("batch"), 1: multiple * Dim("rows"), 2: multiple * Dim("columns")},),
            opset_version=OPSET,
            verbose=False,
        )
    assert program
    for node in program.model.graph:
        # These are stack traces, with the paths of this machine.
        node.metadata_props.clear()
    program.model.metadata_props.update(
        footprint_onnx_format=str(ONNX_FORMAT), model=msgspec.json.encode(card).decode()
    )
    return program.model_proto.SerializeToString()
