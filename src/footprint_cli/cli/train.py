import os
from pathlib import Path
from typing import Annotated, Literal, get_args

from typer import Option

import footprint_cli
from footprint_cli.cli import options
from footprint_cli.cli.console import job, print_result
from footprint_cli.core.settings import Arch, Filter, HeightSettings, ModelInputs
from footprint_cli.errors import require
from footprint_cli.util.files import absolute, check_not_input

HEADLINES = {"iou": "IoU", "f1_50": "F1", "segment_f1": "roof segment F1", "reconstruction": "reconstruction"}


def train(
    output: Annotated[Path, Option("--output", "-o", help="The model file to write.")] = Path("model.safetensors"),
    image: Annotated[Path | None, Option(help="A georeferenced image to train on, with --labels.")] = None,
    labels: Annotated[Path | None, Option(help="The image's buildings: a vector layer or a mask.")] = None,
    labelled_area: Annotated[
        str | None,
        Option(help="Polygons within which every building is labelled, or 'all'. [default: around the labels]"),
    ] = None,
    boxes: Annotated[
        Path | None, Option(help="Instead of --labels: a box around each building of --image, as JSON or a layer.")
    ] = None,
    empty: Annotated[
        list[Path] | None, Option(help="An image, or a folder of them, without any building. It may be repeated.")
    ] = None,
    unlabelled: Annotated[
        list[Path] | None, Option(help="An image, or a folder of them, for the teacher to label. It may be repeated.")
    ] = None,
    src_crs: options.SourceCrs = None,
    res: options.Resolution = None,
    bands: options.Bands = None,
    stretch: options.Stretch = None,
    height: options.Height = None,
    terrain: options.Terrain = None,
    height_crs: options.HeightCrs = None,
    height_unit: options.VerticalUnit = None,
    inputs: Annotated[
        ModelInputs | None, Option(help="What the model sees. [default: what --image and --height give, or imagery]")
    ] = None,
    dataset: options.Dataset = None,
    root: Annotated[Path, Option(help="The data set's folder, and where a recipe's paths start.")] = Path("data"),
    arch: Annotated[Arch | None, Option(help="The kind of model. [default: ea-dbffn]")] = None,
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
    mask_branch: Annotated[bool | None, Option(help="EA-DBFFN: an ablation switch.")] = None,
    edge_branch: Annotated[bool | None, Option(help="EA-DBFFN: an ablation switch.")] = None,
    guidance: Annotated[bool | None, Option(help="EA-DBFFN: an ablation switch.")] = None,
    attention: Annotated[bool | None, Option(help="PolyRoof: R2AU-Net instead of R2U-Net. [default: on]")] = None,
    area_loss: Annotated[bool | None, Option(help="PolyRoof: the area segmentation loss. [default: on]")] = None,
    filters: Annotated[str | None, Option(help=f"Trees: further features, among {','.join(get_args(Filter))}.")] = None,
    boundary_mask: Annotated[bool | None, Option(help="Trees: also train on the buildings' rims alone.")] = None,
    device: options.Device = "auto",
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
    quiet: options.Quiet = False,
) -> None:
    """Train or fine-tune a model. The same command resumes a run that was stopped."""
    from footprint_cli.training.presets import (
        build_recipe,
        data_settings,
        merged,
        read_recipe,
        weak_sources,
        with_more_sources,
    )

    require(
        not (dataset and height and not labels),
        "A data set's heights are in its lidar folder. Pass --inputs both or --inputs height instead of --height.",
    )
    require(not boxes or (image and not labels), "--boxes goes with --image, instead of --labels.")
    require(boxes or bool(image or height) == bool(labels), "--labels goes with --image, --height or both.")
    require(labels or not labelled_area, "--labelled-area needs --labels.")
    HeightSettings.of(height, terrain, height_crs, height_unit)
    config = _given(
        arch=arch,
        mask_branch=mask_branch,
        edge_branch=edge_branch,
        guidance=guidance,
        attention=attention,
        filters=filters and filters.replace(",", " ").split(),
        boundary_mask=boundary_mask,
    )
    changes = _given(
        architecture=config or None,
        inputs=inputs or (("both" if image else "height") if height else None),
        losses=None if area_loss is None else {"area": float(area_loss)},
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
    scene = _given(
        image=image and absolute(image),
        labels=labels and absolute(labels),
        labelled_area=labelled_area if labelled_area in (None, "all", "hull") else absolute(str(labelled_area)),
        height=height and list(map(absolute, height)),
        terrain=terrain and list(map(absolute, terrain)),
        height_crs=height_crs,
        height_unit=height_unit,
    )
    reading = _given(src_crs=src_crs and absolute(src_crs), res=res, bands=options.band_numbers(bands), stretch=stretch)
    boxed = [(absolute(image), absolute(boxes))] if image and boxes else []
    weak = weak_sources(list(map(absolute, empty or [])), list(map(absolute, unlabelled or [])), boxed, **reading)
    data = data_settings(dataset, root, scene if labels else {}, **reading) if dataset or labels or not weak else {}
    check_not_input(output, recipe or [])
    settings = build_recipe(preset, with_more_sources(merged(*map(read_recipe, recipe or []), data), weak), changes)
    is_main = os.environ.get("RANK", "0") == "0"
    with job(quiet or not is_main) as progress:
        summary = footprint_cli.train(
            settings, output, root=root, device=device, overwrite=overwrite, progress=progress
        )
    figures = "".join(
        f"; {' and '.join(f'{label} {found[key]:.3f}' for key, label in HEADLINES.items() if key in found)} on {name}"
        for name, found in summary.figures.items()
    )
    steps = f" after {summary.steps:,} steps" if summary.steps else ""
    if is_main:
        print_result(summary, f"Wrote {output}{steps}{figures}.", as_json)


def _given(**values: object) -> dict[str, object]:
    return {name: value for name, value in values.items() if value is not None}
