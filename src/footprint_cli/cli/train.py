from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from footprint_cli.cli import options
from footprint_cli.cli.console import job, print_result
from footprint_cli.errors import require


def train(
    output: Annotated[Path, Option("--output", "-o", help="The model file to write.")] = Path("model.safetensors"),
    image: Annotated[Path | None, Option(help="A georeferenced image to train on, with --labels.")] = None,
    labels: Annotated[Path | None, Option(help="The image's buildings: a vector layer or a mask.")] = None,
    dataset: options.Dataset = None,
    root: Annotated[Path, Option(help="The data set's folder, and where a recipe's paths start.")] = Path("data"),
    recipe: Annotated[Path | None, Option(help="A TOML file of settings and sources.")] = None,
    preset: Annotated[Literal["compact", "paper"], Option(help="The network and settings to start from.")] = "compact",
    epochs: Annotated[int | None, Option(min=1)] = None,
    steps_per_epoch: Annotated[int | None, Option(min=1)] = None,
    batch_size: Annotated[int | None, Option(min=1)] = None,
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
    """Train a model. The same command resumes a run that was stopped."""
    import footprint_cli
    from footprint_cli.recipe import build_recipe, read_recipe

    require((image is None) == (labels is None), "--image and --labels go together.")
    sources = [{"dataset": dataset, "root": "."}] if dataset else []
    if image and labels:
        sources.append({"dataset": "scene", "image": str(image.absolute()), "labels": str(labels.absolute())})
    changes = _given(
        train=sources or None,
        architecture=_given(mask_branch=mask_branch, edge_branch=edge_branch, guidance=guidance),
        epochs=epochs,
        steps_per_epoch=steps_per_epoch,
        batch_size=batch_size,
        crop_size=crop_size,
        learning_rate=learning_rate,
        seed=seed,
        imagenet=imagenet,
    )
    settings = build_recipe(preset, read_recipe(recipe) if recipe else {}, changes)
    with job(quiet) as progress:
        summary = footprint_cli.train(
            settings, output, root=root, device=device, overwrite=overwrite, progress=progress
        )
    accuracy = "" if summary.validation_iou is None else f", validation IoU {summary.validation_iou:.3f}"
    print_result(summary, f"Wrote {output} after {summary.steps:,} steps{accuracy}.", as_json)


def _given(**values: object) -> dict[str, object]:
    return {name: value for name, value in values.items() if value is not None}
