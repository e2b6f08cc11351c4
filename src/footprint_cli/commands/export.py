"""`footprint export`."""

from pathlib import Path

from footprint_cli.commands.arguments import takes_options
from footprint_cli.core.inputs import AnyModel
from footprint_cli.core.settings import OverwriteSetting
from footprint_cli.errors import FootprintError, require
from footprint_cli.model.card import EADBFFNConfig
from footprint_cli.model.model_file import read_card
from footprint_cli.util.files import check_output, staged


@takes_options
def export(model: AnyModel, output: Path, *, writing: OverwriteSetting) -> Path:
    """Write a model as ONNX, and return the file's path.

    Example:
        >>> footprint_cli.export("default", "model.onnx").name
        'model.onnx'

    Args:
        model: A model file, or 'default' for the bundled one.
        output: The .onnx file to write.
    """
    name = str(model)
    require(output.suffix.lower() == ".onnx", f"The name of {output} must end in .onnx.")
    check_output(output, writing.overwrite, inputs=[name])
    if not isinstance(config := read_card(name).architecture, EADBFFNConfig):
        raise FootprintError(f"Only EA-DBFFN can be exported, and {name} is {config.name}.")

    # torch takes a second to load, which a mistake in the arguments should not cost.
    from footprint_cli.model.engines.onnx_export import as_onnx

    with staged(output) as draft:
        draft.write_bytes(as_onnx(name))
    return output
