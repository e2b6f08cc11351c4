"""The recipe that the options of `train` ask for."""

from collections.abc import Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from footprint_cli.core.settings import HeightSettings, ImagerySettings
from footprint_cli.core.training_settings import (
    ArchitectureSettings,
    ModelSettings,
    ScheduleSettings,
    TrainingDataSettings,
)
from footprint_cli.datasets.source_settings import AnySource
from footprint_cli.errors import FootprintError, require
from footprint_cli.raster.remote import service_kind
from footprint_cli.training.presets import Changes, build_recipe, data_settings, merged, read_recipe
from footprint_cli.training.recipe import Recipe
from footprint_cli.util.files import absolute

WEAK_WEIGHTS = {"empty": 0.25, "unlabelled": 0.5, "boxes": 1.0}
"""Of the sources that options add, against 1 for the outlined ones."""


def recipe_from_options(
    files: Sequence[Path],
    root: Path,
    data: TrainingDataSettings,
    reading: ImagerySettings,
    heights: HeightSettings,
    model: ModelSettings,
    architecture: ArchitectureSettings,
    schedule: ScheduleSettings,
) -> Recipe:
    """The preset, changed by each recipe file in turn, and then by the options."""
    _check_sources(data, heights)
    seen = "both" if data.image else "height"
    changes = _given(
        architecture=_given(**vars(architecture)) or None,
        inputs=model.inputs or (seen if heights else None),
        losses=None if model.area_loss is None else {"area": float(model.area_loss)},
        start_from=model.start_from and str(model.start_from),
        teacher=model.teacher and str(model.teacher),
        imagenet=model.imagenet,
        **vars(schedule),
    )
    how = _given(**vars(reading) | {"src_crs": _located(reading.src_crs)})
    weak = [source | how for source in _weak_sources(data)]
    outlined = {}
    if data.dataset or data.labels or not weak:
        outlined = data_settings(data.dataset, root, _scene(data, heights) if data.labels else {}, **how)
    return build_recipe(model.preset, _with_more_sources(merged(*map(read_recipe, files), outlined), weak), changes)


def validation_recipe(
    files: Sequence[Path], root: Path, data: TrainingDataSettings, reading: ImagerySettings, heights: HeightSettings
) -> Recipe:
    """A recipe for its validation sources alone. Nothing trains on the options' image, so all of it validates."""
    defaults = ModelSettings(), ArchitectureSettings(), ScheduleSettings()
    recipe = recipe_from_options(files, root, data, reading, heights, *defaults)
    if not data.labels:
        return recipe
    *others, strip = recipe.validation
    return replace(recipe, validation=(*others, replace(strip, part="all")))


def _check_sources(data: TrainingDataSettings, heights: HeightSettings) -> None:
    require(
        not (data.dataset and heights and not data.labels),
        "A data set's heights are in its lidar folder. Pass --inputs both or --inputs height instead of --height.",
    )
    require(not service_kind(data.image or ""), "Training reads files. Save the service's imagery with gdal_translate.")
    require(not data.boxes or (data.image and not data.labels), "--boxes goes with --image, instead of --labels.")
    require(
        data.boxes or bool(data.image or heights) == bool(data.labels), "--labels goes with --image, --height or both."
    )
    require(data.labels or not data.labelled_area, "--labelled-area needs --labels.")
    require(data.labels or not data.align, "--align needs --labels.")


def _weak_sources(data: TrainingDataSettings) -> list[Changes]:
    """The sources for imagery without buildings, without labels, and with boxes. Each kind has one weight in all."""
    kinds = {
        "empty": [{"image": _located(image)} for image in data.empty],
        "unlabelled": [{"image": _located(image)} for image in data.unlabelled],
        "boxes": [{"image": _located(data.image), "boxes": _located(data.boxes)}] if data.boxes else [],
    }
    return [
        source | {"dataset": kind, "weight": WEAK_WEIGHTS[kind] / len(sources)}
        for kind, sources in kinds.items()
        for source in sources
    ]


def _with_more_sources(changes: Changes, sources: list[Changes]) -> Changes:
    """The changes with further training sources, whose weights count against all the others together."""
    own = changes.get("train", [])
    if not sources or not isinstance(own, list):
        return changes
    try:
        total = sum(source.weight for source in msgspec.convert(own, list[AnySource])) or 1
    except msgspec.ValidationError as error:
        raise FootprintError(f"Invalid training source: {error}.") from error
    return changes | {"train": own + [source | {"weight": source["weight"] * total} for source in sources]}


def _scene(data: TrainingDataSettings, heights: HeightSettings) -> Changes:
    area = data.labelled_area
    heights = heights.with_paths(absolute)
    return _given(
        image=_located(data.image),
        labels=_located(data.labels),
        labelled_area=area if area in ("all", "hull") else _located(area),
        align=data.align,
        height=heights.surface or None,
        terrain=heights.terrain or None,
        height_crs=heights.crs,
        height_unit=heights.unit,
    )


def _located(name: object) -> str | None:
    """A recipe's relative paths start at its root, and an option's at the working folder."""
    return absolute(str(name)) if name else None


def _given(**values: object) -> Changes:
    return {name: value for name, value in values.items() if value is not None}
