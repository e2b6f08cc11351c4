"""`footprint train`."""

import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from footprint_cli.commands.arguments import takes_options
from footprint_cli.core.settings import DeviceSettings, FileImagerySettings, HeightSettings, OverwriteSetting
from footprint_cli.core.training_settings import (
    ArchitectureSettings,
    ModelSettings,
    ScheduleSettings,
    TrainingDataSettings,
)
from footprint_cli.errors import require
from footprint_cli.training.from_options import recipe_from_options
from footprint_cli.training.recipe import Recipe
from footprint_cli.training.saved_inputs import saved_inputs
from footprint_cli.util.files import check_not_input
from footprint_cli.util.progress import Reporter, silent

if TYPE_CHECKING:
    from footprint_cli.training.loop import TrainingSummary


@takes_options
def train(
    recipe: Any = None,
    output: Path = Path("model.safetensors"),
    *,
    data: TrainingDataSettings,
    model: ModelSettings,
    schedule: ScheduleSettings,
    writing: OverwriteSetting,
    reading: FileImagerySettings,
    elevation: HeightSettings,
    architecture: ArchitectureSettings,
    hardware: DeviceSettings,
    progress: Reporter = silent,
) -> "TrainingSummary":
    """Train or fine-tune a model, and return a summary. The same call resumes a run that was stopped.

    Example:
        >>> summary = footprint_cli.train(
        ...     image="city.tif", labels="reference.gpkg", start_from="default", output="tuned.safetensors",
        ...     epochs=1, steps_per_epoch=2, batch_size=2, crop_size=64,
        ... )
        >>> summary.steps
        2

    Args:
        recipe: A TOML file of settings and sources, or a list of them, of which a later one changes an earlier one.
            Or a whole `Recipe`, whose paths start at `root` or else at the working folder.
        output: The model file to write.
        progress: Called with the stage's name, the units done and the units in all.
    """
    is_whole = isinstance(recipe, Recipe)
    changes = replace(data, root=None), model, schedule, reading, elevation, architecture
    require(
        not is_whole or all(group == type(group)() for group in changes),
        "A Recipe is whole, so of the options it takes only root, device and overwrite.",
    )
    root = data.root or Path("." if is_whole else "data")
    with saved_inputs(data, elevation, output) as (data, elevation):
        if not is_whole:
            files = _recipe_files(recipe)
            check_not_input(output, files)
            recipe = recipe_from_options(files, root, data, reading, elevation, model, architecture, schedule)

        # torch takes a second to load, which a mistake in the arguments should not cost.
        from footprint_cli.training.run import run_training

        return run_training(recipe, output, root, hardware.device, writing.overwrite, progress)


def _recipe_files(recipe: Any) -> list[Path]:
    names = recipe if isinstance(recipe, list | tuple) else [recipe]
    are_paths = all(isinstance(name, str | os.PathLike | None) for name in names)
    require(are_paths, "'recipe' must be a path, a list of paths or a Recipe.")
    return [Path(name) for name in names if name]
