import os
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

import footprint_cli
from footprint_cli.cli import options
from footprint_cli.cli.console import job, print_result
from footprint_cli.errors import require


def train(
    output: Annotated[Path, Option("--output", "-o", help="The model file to write.")] = Path("model.safetensors"),
    image: Annotated[Path | None, Option(help="A georeferenced image to train on, with --labels.")] = None,
    labels: Annotated[Path | None, Option(help="The image's buildings: a vector layer or a mask.")] = None,
    labelled_area: Annotated[
        str | None,
        Option(help="Polygons within which every building is labelled, or 'all'. [default: around the labels]"),
    ] = None,
    dataset: options.Dataset = None,
    root: Annotated[Path, Option(help="The data set's folder, and where a recipe's paths start.")] = Path("data"),
    start_from: Annotated[str | None, Option("--from", help="Fine-tune this model file, or 'default'.")] = None,
    teacher: Annotated[str | None, Option(help="Also learn from this model's predictions and features.")] = None,
    recipe: Annotated[
        list[Path] | None, Option(help="A TOML file of settings and sources. A later one changes an earlier one.")
    ] = None,
    preset: Annotated[Literal["compact", "paper"], Option(help="The network and settings to start from.")] = "compact",
    max_minutes: Annotated[float | None, Option(help="Fit the whole schedule into this time.")] = None,
    epochs: Annotated[int | None, Option(min=1)] = None,
    steps_per_epoch: Annotated[int | None, Option(min=1)] = None,
    batch_size: Annotated[int | None, Option(min=1, help="Crops a step, in each process.")] = None,
    crop_size: Annotated[int | None, Option(min=32, help="In pixels.")] = None,
    learning_rate: float | None = None,
    seed: int | None = None,
    imagenet: Annotated[bool | None, Option(help="Start the encoder from ImageNet weights (a download).")] = None,
    mask_branch: Annotated[bool | None, Option(help="An ablation switch.")] = None,
    edge_branch: Annotated[bool | None, Option(help="An ablation switch.")] = None,
    guidance: Annotated[bool | None, Option(help="An ablation switch.")] = None,
    device: options.Device = "auto",
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
    quiet: options.Quiet = False,
) -> None:
    """Train or fine-tune a model. The same command resumes a run that was stopped."""
    from footprint_cli.recipe import build_recipe, data_settings, read_recipe

    require((image is None) == (labels is None), "--image and --labels go together.")
    require(image or not labelled_area, "--labelled-area needs --image and --labels.")
    changes = _given(
        architecture=_given(mask_branch=mask_branch, edge_branch=edge_branch, guidance=guidance) or None,
        start_from=start_from,
        teacher=teacher,
        max_minutes=max_minutes,
        epochs=epochs,
        steps_per_epoch=steps_per_epoch,
        batch_size=batch_size,
        crop_size=crop_size,
        learning_rate=learning_rate,
        seed=seed,
        imagenet=imagenet,
    )
    data = data_settings(dataset, root, image, labels, labelled_area)
    settings = build_recipe(preset, *map(read_recipe, recipe or []), data, changes)
    leads = os.environ.get("RANK", "0") == "0"
    with job(quiet or not leads) as progress:
        summary = footprint_cli.train(
            settings, output, root=root, device=device, overwrite=overwrite, progress=progress
        )
    figures = "".join(
        f"; IoU {found['iou']:.3f} and F1 {found['f1_50']:.3f} on {name}" for name, found in summary.figures.items()
    )
    if leads:
        print_result(summary, f"Wrote {output} after {summary.steps:,} steps{figures}.", as_json)


def _given(**values: object) -> dict[str, object]:
    return {name: value for name, value in values.items() if value is not None}
