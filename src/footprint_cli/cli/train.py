import os
from pathlib import Path
from typing import Annotated

from typer import Option

import footprint_cli
from footprint_cli.cli.command import command
from footprint_cli.cli.console import Console
from footprint_cli.core import settings, training_settings

HEADLINES = {"iou": "IoU", "f1_50": "F1", "segment_f1": "roof segment F1", "reconstruction": "reconstruction"}


@command(
    training_settings.TrainingDataSettings,
    training_settings.ModelSettings,
    training_settings.ScheduleSettings,
    settings.OverwriteSetting,
    settings.FileImagerySettings,
    settings.HeightSettings,
    training_settings.ArchitectureSettings,
    settings.DeviceSettings,
    example="footprint train --image city.tif --labels register.gpkg --from default -o tuned.safetensors",
)
def train(
    console: Console,
    output: Annotated[Path, Option("--output", "-o", help="The model file to write.")] = Path("model.safetensors"),
    recipe: Annotated[
        list[Path] | None, Option(help="A TOML file of settings and sources. A later one changes an earlier one.")
    ] = None,
    **options: object,
) -> None:
    """Train or fine-tune a model. The same command resumes a run that was stopped."""
    is_main = os.environ.get("RANK", "0") == "0"
    if not is_main:
        console.silence()
    summary = footprint_cli.train(recipe, output, progress=console.progress, **options)
    metrics = "".join(
        f"; {' and '.join(f'{label} {found[key]:.3f}' for key, label in HEADLINES.items() if key in found)} on {name}"
        for name, found in summary.figures.items()
    )
    steps = f" after {summary.steps:,} steps" if summary.steps else ""
    if is_main:
        console.report(summary, f"Wrote {output}{steps}{metrics}.")
