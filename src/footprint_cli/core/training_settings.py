"""The options of `train`. Each one that is given changes the recipe, and None leaves the recipe as it is."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, get_args

from footprint_cli.core.inputs import AnyLayer, AnyModel, AnyPaths, AnyRaster, Words
from footprint_cli.core.options import Settings, Without, option
from footprint_cli.core.settings import Arch, DatasetName, Filter, ModelInputs
from footprint_cli.errors import require

MIN_CROP_SIZE = 32


@dataclass(frozen=True)
class TrainingDataSettings(Settings):
    heading = "Labelled data"

    image: AnyRaster | None = option(None, "A georeferenced image, with --labels.")
    labels: AnyLayer | None = option(None, "The image's buildings: a vector layer or a mask.")
    labelled_area: AnyLayer | None = option(
        None, "Polygons within which every building is labelled, or 'all'. [default: around the labels]"
    )
    align: bool | None = option(
        None,
        "Move --labels onto the roofs, and give no loss where they and the model clearly disagree. "
        "[default: with --from, if they lie beside the roofs]",
    )
    boxes: AnyLayer | None = option(
        None, "Instead of --labels: a box around each building of --image, as JSON or a layer."
    )
    empty: AnyPaths = option((), "An image, or a folder of them, without any building. It may be repeated.")
    unlabelled: AnyPaths = option((), "An image, or a folder of them, for the teacher to label. It may be repeated.")
    dataset: DatasetName | None = option(None, "The layout of the data set under --root.")
    root: Path | None = option(None, "The data set's folder, and where a recipe's paths start. [default: data]")


LabelledDataSettings = Annotated[TrainingDataSettings, Without("align", "boxes", "empty", "unlabelled")]


@dataclass(frozen=True)
class ModelSettings(Settings):
    heading = "Model"

    start_from: AnyModel | None = option(None, "Fine-tune this model file, or 'default'.", flag="--from")
    teacher: AnyModel | None = option(None, "Also learn from this model's predictions and features.")
    preset: Literal["compact", "paper"] = option("compact", "The network and settings to start from.")
    inputs: ModelInputs | None = option(
        None, "What the model sees. [default: what --image and --height give, or imagery]"
    )
    imagenet: bool | None = option(None, "Start the encoder from ImageNet weights (a download).")
    area_loss: bool | None = option(None, "PolyRoof: the area segmentation loss. [default: on]")


@dataclass(frozen=True)
class ScheduleSettings(Settings):
    """The fields have the names of a recipe's."""

    heading = "Schedule"

    max_minutes: float | None = option(None, "Fit the whole schedule into this time.")
    epochs: int | None = option(None, "Epochs to train for. Each ends with a validation.")
    steps_per_epoch: int | None = option(None, "Optimizer steps an epoch.")
    batch_size: int | None = option(None, "Crops a step, in each process.")
    crop_size: int | None = option(None, "A crop's side, in pixels.")
    learning_rate: float | None = option(None, "The highest learning rate of the schedule.")
    seed: int | None = option(None, "The seed of the first weights and of the crops.")

    def __post_init__(self) -> None:
        counts = self.epochs, self.steps_per_epoch, self.batch_size
        require(
            all(count is None or count > 0 for count in counts),
            "--epochs, --steps-per-epoch and --batch-size must be 1 or more.",
        )
        require(
            self.crop_size is None or self.crop_size >= MIN_CROP_SIZE, f"--crop-size must be {MIN_CROP_SIZE} or more."
        )


@dataclass(frozen=True)
class ArchitectureSettings(Settings):
    """The fields have the names of a recipe's `[architecture]`."""

    heading = "Architecture"

    arch: Arch | None = option(None, "The kind of model. [default: ea-dbffn]")
    mask_branch: bool | None = option(None, "EA-DBFFN: an ablation switch.")
    edge_branch: bool | None = option(None, "EA-DBFFN: an ablation switch.")
    guidance: bool | None = option(None, "EA-DBFFN: an ablation switch.")
    attention: bool | None = option(None, "PolyRoof: R2AU-Net instead of R2U-Net. [default: on]")
    filters: Words | None = option(None, f"Trees: further features, among {','.join(get_args(Filter))}.")
    boundary_mask: bool | None = option(None, "Trees: also train on the buildings' rims alone.")
