"""`footprint export`."""

from pathlib import Path

from footprint_cli.errors import FootprintError, require
from footprint_cli.model.card import EADBFFNConfig
from footprint_cli.model.model_file import read_card
from footprint_cli.util.files import check_output, staged


def export(model: str | Path, output: str | Path, *, overwrite: bool = False) -> Path:
    """Write a model, or the bundled one for `default`, as ONNX."""
    path = Path(output)
    require(path.suffix.lower() == ".onnx", f"The name of {path} must end in .onnx.")
    check_output(path, overwrite, inputs=[model])
    if not isinstance(config := read_card(model).architecture, EADBFFNConfig):
        raise FootprintError(f"Only EA-DBFFN can be exported, and {model} is {config.name}.")

    # torch takes a second to load, which a mistake in the arguments should not cost.
    from footprint_cli.model.engines.onnx_export import as_onnx

    with staged(path) as draft:
        draft.write_bytes(as_onnx(model))
    return path
