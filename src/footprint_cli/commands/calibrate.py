"""`footprint calibrate`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from footprint_cli.commands.arguments import takes_options
from footprint_cli.core.inputs import AnyModel, AnyPaths
from footprint_cli.core.settings import (
    FileImagerySettings,
    HeightSettings,
    OverwriteSetting,
    QualitySettings,
    ThreadsSetting,
)
from footprint_cli.core.training_settings import LabelledDataSettings
from footprint_cli.model.model_file import model_path
from footprint_cli.training.from_options import validation_recipe
from footprint_cli.training.saved_inputs import saved_inputs
from footprint_cli.util.files import check_output
from footprint_cli.util.progress import Reporter, silent
from footprint_cli.util.threads import thread_limit

if TYPE_CHECKING:
    from footprint_cli.training.calibration import CalibrationSummary


@takes_options
def calibrate(
    model: AnyModel,
    output: Path,
    recipe: AnyPaths = (),
    *,
    data: LabelledDataSettings,
    writing: OverwriteSetting,
    reading: FileImagerySettings,
    elevation: HeightSettings,
    network: QualitySettings,
    running: ThreadsSetting,
    progress: Reporter = silent,
) -> "CalibrationSummary":
    """Write a copy of a model whose `confidence` is fitted to reference buildings that it was not trained on.

    Example:
        >>> fit = footprint_cli.calibrate("default", "local.safetensors", image="sample.tif", labels="checked.gpkg")
        >>> fit.outlines > 100
        True

    Args:
        model: A model file, or 'default' for the bundled one.
        output: The model file to write.
        recipe: TOML files as for `train`, of which the validation sources are used.
        progress: Called with the stage's name, the units done and the units in all.
    """
    check_output(output, writing.overwrite, inputs=[str(model_path(str(model))), *recipe])
    root = data.root or Path("data")
    with thread_limit(running.threads), saved_inputs(data, elevation, output) as (data, elevation):
        sources = validation_recipe(list(map(Path, recipe)), root, data, reading, elevation)

        # torch takes a second to load, which a mistake in the arguments should not cost.
        from footprint_cli.training.calibration import calibrate_model

        return calibrate_model(replace(network, model=model), sources, root, output, progress)
