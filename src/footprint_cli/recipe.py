"""Every setting of a training run, and its TOML form."""

from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct, field

from footprint_cli.card import PRESETS, Architecture, Credit
from footprint_cli.errors import FootprintError

Positive = Annotated[float, Meta(gt=0)]
Weight = Annotated[float, Meta(ge=0)]
Share = Annotated[float, Meta(ge=0, le=1)]
Count = Annotated[int, Meta(gt=0)]


class Section(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    pass


class Source(Section, tag_field="dataset", frozen=True, kw_only=True):
    weight: Positive = 1.0
    """This source's share of the crops, relative to the others."""
    name: str = ""
    """Labels a validation source's figures on the model card."""


class DatasetSource(Source, tag="folder", frozen=True):
    root: str = "."

    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)


class InriaSource(DatasetSource, tag="inria", frozen=True):
    pass


class CrowdAiSource(DatasetSource, tag="crowdai", frozen=True):
    pass


class WhuSource(DatasetSource, tag="whu", frozen=True):
    pass


class SpaceNetSource(DatasetSource, tag="spacenet", frozen=True):
    pass


class MapAiSource(DatasetSource, tag="mapai", frozen=True):
    pass


class SceneSource(Source, tag="scene", frozen=True):
    image: str
    labels: str
    merged: bool = False
    """The polygons were traced from a mask, so they hide party walls."""
    labelled_area: str = "hull"
    """Where every building is labelled: the labels' convex `hull`, `all` of the image, or a file's polygons."""
    part: Literal["all", "kept", "held-out"] = "all"


class TownSource(Source, tag="towns", frozen=True):
    count: Count = 32
    first_seed: Annotated[int, Meta(ge=0)] = 1000


AnySource = (
    DatasetSource | InriaSource | CrowdAiSource | WhuSource | SpaceNetSource | MapAiSource | SceneSource | TownSource
)


class Augmentation(Section, frozen=True):
    scale: Annotated[float, Meta(ge=1)] = 1.3
    """Crops are enlarged or reduced by up to this factor."""
    colour: Share = 0.8
    blur: Share = 0.2
    noise: Share = 0.15
    grey: Share = 0.06
    haze: Share = 0.08
    stretch: Share = 0.08
    coarse: Share = 0.1
    blocky: Share = 0.08
    """The chance of coarse pixels that were enlarged by nearest neighbour, as gdalwarp does by default."""
    jpeg: Share = 0.08
    shadow: Share = 0.1
    seam: Share = 0.3
    """The chance that another crop takes over beyond a straight line, as in a mosaic."""
    collar: Share = 0.2
    """The chance that black stands for imagery without buildings, as where nodata is not declared."""
    paste: Share = 0.15
    """The chance of buildings from another crop on this one's open ground."""
    blend: Share = 0.0
    """The chance of a double exposure with another crop. It has no labels, so it needs a teacher."""


class Targets(Section, frozen=True):
    edge_width: Positive = 3.0
    balance_classes: bool = False
    gap_weight: Weight = 2.0
    gap_width: Positive = 5.0
    small_weight: Weight = 1.0


class LossWeights(Section, frozen=True):
    interior: Weight = 10.0
    edge: Weight = 1.5
    align: Weight = 1.0
    align90: Weight = 0.2
    smooth: Weight = 0.005
    interior_field: Weight = 0.2
    edge_field: Weight = 0.2
    interior_edge: Weight = 0.2
    teacher_interior: Weight = 10.0
    teacher_edge: Weight = 7.0
    teacher_field: Weight = 1.0
    teacher_features: Weight = 5.0
    dice: Weight = 0.2
    """The Dice loss's weight beside cross-entropy in `interior` and `edge`."""
    ramp_epochs: Weight = 5.0
    """The three coupling terms rise from zero over this many epochs."""


class Recipe(Section, frozen=True):
    train: tuple[AnySource, ...] = ()
    validation: tuple[AnySource, ...] = ()
    architecture: Architecture = PRESETS["compact"]
    imagenet: bool = True
    start_from: str = ""
    """A model to fine-tune. Its architecture and resolution are kept."""
    teacher: str = ""
    """A model whose predictions and features are learnt beside the labels."""
    resolution: Positive = 0.3
    epochs: Count = 20
    steps_per_epoch: Annotated[int, Meta(ge=0)] = 550
    """0 is one pass over the training pixels."""
    max_minutes: Positive | None = None
    validation_megapixels: Positive = 25.0
    batch_size: Count = 12
    crop_size: Count = 192
    learning_rate: Positive = 1.2e-3
    scale_rate: bool = False
    """Multiply the learning rate by the crops in a step, over all processes, up to 0.1."""
    schedule: Literal["cosine", "exponential"] = "cosine"
    optimiser: Literal["adam", "muon"] = "muon"
    weight_decay: Weight = 0.05
    compile: bool = False
    """On CUDA, compile the step and replay it as a graph."""
    averaging: Annotated[float, Meta(ge=0, lt=1)] = 0.998
    """The saved weights are a moving average with this decay a step."""
    keep: Literal["best", "last"] = "best"
    seed: Annotated[int, Meta(ge=0)] = 0
    augmentation: Augmentation = field(default_factory=Augmentation)
    targets: Targets = field(default_factory=Targets)
    losses: LossWeights = field(default_factory=LossWeights)
    licence: str = "unspecified"
    credits: tuple[Credit, ...] = ()


RECIPES = {
    # Party walls come from the edge map alone, and corners from the field, so both count for more than in the paper.
    "compact": Recipe(
        losses=LossWeights(
            edge=7, align=2, align90=0.4, dice=0.5, interior_field=0.1, edge_field=0.1, interior_edge=0.1
        )
    ),
    "paper": Recipe(
        architecture=PRESETS["paper"],
        epochs=150,
        batch_size=2,
        crop_size=512,
        steps_per_epoch=0,
        learning_rate=1e-3,
        scale_rate=True,
        schedule="exponential",
        optimiser="adam",
        weight_decay=0,
        averaging=0,
        augmentation=Augmentation(haze=0, stretch=0, coarse=0, blocky=0, jpeg=0, shadow=0, seam=0, collar=0, paste=0),
        targets=Targets(edge_width=4, balance_classes=True, gap_weight=50, gap_width=10),
    ),
}
FINE_TUNING: dict[str, object] = {
    "epochs": 10,
    "steps_per_epoch": 150,
    "learning_rate": 3e-4,
    "losses": {"ramp_epochs": 0},
}


def data_settings(
    dataset: str | None, root: Path, image: Path | None, labels: Path | None, labelled_area: str | None
) -> dict[str, object]:
    """The sources for a data set and for a user's own scene, each with its validation split."""
    train: list[dict[str, str]] = [{"dataset": dataset}] if dataset else []
    has_split = dataset and (dataset != "folder" or ((root / "val").is_dir() and (root / "train").is_dir()))
    validation: list[dict[str, str]] = [{"dataset": str(dataset), "name": f"{dataset} val"}] if has_split else []
    if image and labels:
        area = labelled_area or "hull"
        area = area if area in ("all", "hull") else str(Path(area).absolute())
        scene = {
            "dataset": "scene",
            "image": str(image.absolute()),
            "labels": str(labels.absolute()),
            "labelled_area": area,
        }
        train.append(scene | {"part": "kept"})
        validation.append(scene | {"part": "held-out", "name": "the held-out strip"})
    return {"train": train, "validation": validation} if train else {}


def read_recipe(path: Path) -> dict[str, object]:
    try:
        return msgspec.toml.decode(path.read_text("utf-8-sig"))
    except (OSError, ValueError, msgspec.DecodeError) as error:
        raise FootprintError(f"Cannot read the recipe {path}: {getattr(error, 'strerror', error)}.") from error


def build_recipe(preset: str, *changes: dict[str, object]) -> Recipe:
    """Lay each set of changes over the preset, key by key within a section."""
    if preset not in RECIPES:
        raise FootprintError(f"Unknown preset '{preset}'. Choose among: {', '.join(RECIPES)}.")
    settings = msgspec.to_builtins(RECIPES[preset])
    if any(change.get("start_from") for change in changes):
        if fixed := [key for change in changes for key in ("architecture", "resolution") if key in change]:
            raise FootprintError(f"A fine-tuned model keeps its {fixed[0]}. Leave that setting out, or --from.")
        changes = (FINE_TUNING, *changes)
    for change in changes:
        for key, value in change.items():
            merges = isinstance(value, dict) and isinstance(settings.get(key), dict)
            settings[key] = settings[key] | value if merges else value
    try:
        return msgspec.convert(settings, Recipe)
    except msgspec.ValidationError as error:
        raise FootprintError(f"Invalid training setting: {error}.") from error
