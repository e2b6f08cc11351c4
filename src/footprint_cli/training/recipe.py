"""Every setting of a training run."""

from typing import Annotated, Literal

from msgspec import Meta, field

from footprint_cli.core.settings import ModelInputs
from footprint_cli.datasets.source_settings import AnySource, Positive, RoofOptSource, Section, Share, WeakSource
from footprint_cli.model.card import INPUT_BANDS, PRESETS, AnyModelConfig, Count, Credit, InnerWidths, Weight


class Augmentation(Section, frozen=True):
    scale: Annotated[float, Meta(ge=1)] = 1.3
    """Crops are enlarged or reduced by up to this factor."""
    colour: Share = 0.8
    blur: Share = 0.2
    noise: Share = 0.15
    grey: Share = 0.06
    haze: Share = 0.08
    stretch: Share = 0.08
    exposure: Share = 0.0
    """The chance of a picture so bright that pale roofs burn out, or far too dark."""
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
    decoys: Share = 0.0
    """The chance of painted swimming pools and tennis courts."""
    fill: Share = 0.0
    """The chance that other crops fill what a small image leaves of this one."""
    shaded_slopes: Share = 0.0
    cast_shadows: Share = 0.0
    clouds: Share = 0.0
    infrared: Share = 0.0
    """The chance of imitated false colour."""
    swapped: Share = 0.0
    """The chance that red and blue change places."""
    height_gap: Share = 0.1
    """The chance that a model of imagery and height has no height beyond a straight line."""
    blend: Share = 0.0
    """The chance of a double exposure with another crop. It has no labels, so it needs a teacher."""


class Targets(Section, frozen=True):
    edge_width: Positive = 3.0
    balance_classes: bool = False
    gap_weight: Weight = 2.0
    gap_width: Positive = 5.0
    small_weight: Weight = 1.0
    large_weight: Weight = 0.0
    ridge_weight: Weight = 0.0
    """Added to the edge loss's weight within a drawn outline, where a ridge could be taken for a wall."""


class PseudoLabelling(Section, frozen=True):
    """How a teacher's fields are made, when they are computed once and stored."""

    scales: Annotated[tuple[Annotated[float, Meta(ge=0.25, le=4)], ...], Meta(min_length=1)] = (1.0, 1.0, 0.75, 1.4)
    """The teacher sees the imagery once at each of these sizes, each time with another turn or flip."""
    share: Share = 0.5
    """The teacher's share of the targets where there are outlines too."""
    mining: Weight = 8.0
    """Added to the sampling weight of a place that the starting model gets wrong. Open ground has 1, and a town 4."""


class Pruning(Section, frozen=True):
    """Fewer channels for the model that is fine-tuned, which make it faster. Both are as in `architecture`."""

    inner_widths: InnerWidths
    width: Count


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
    vertex: Weight = 5.0
    matching: Weight = 10.0
    refinement: Weight = 0.5
    area: Weight = 1.0
    """These four are PolyRoof's. At 0, the area segmentation loss is not worked out."""
    dice: Weight = 0.2
    """The Dice loss's weight beside cross-entropy in `interior` and `edge`."""
    ramp_epochs: Weight = 5.0
    """The three coupling terms rise from zero over this many epochs."""


class Recipe(Section, frozen=True):
    train: tuple[AnySource, ...] = ()
    validation: tuple[AnySource, ...] = ()
    architecture: AnyModelConfig = PRESETS["compact"]
    inputs: ModelInputs = "imagery"
    natural_colour: bool = False
    """All the imagery is in natural colour, so false colour is to be converted for the model."""
    imagenet: bool = True
    start_from: str = ""
    """A model to fine-tune. Its architecture and resolution are kept."""
    prune_to: Pruning | None = None
    teacher: str = ""
    """A model whose predictions and features are learnt beside the labels."""
    teacher_views: bool = False
    """The teacher sees each crop turned or flipped, so that the student learns its mean over the views."""
    store_teacher: bool = False
    """Compute the teacher's fields once, instead of at every step. Any source without outlines implies this."""
    pseudo_labels: PseudoLabelling = field(default_factory=PseudoLabelling)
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
    keep: Literal["best", "last", "mean"] = "best"
    """`mean` averages the weights of every epoch, and those of a model that is fine-tuned."""
    seed: Annotated[int, Meta(ge=0)] = 0
    augmentation: Augmentation = field(default_factory=Augmentation)
    targets: Targets = field(default_factory=Targets)
    losses: LossWeights = field(default_factory=LossWeights)
    licence: str = "unspecified"
    credits: tuple[Credit, ...] = ()

    @property
    def bands(self) -> tuple[str, ...]:
        return INPUT_BANDS[self.inputs]

    @property
    def teachers(self) -> list[str]:
        """The teacher of each training source, or an empty name."""
        return [getattr(source, "teacher", "") or self.teacher for source in self.train]

    @property
    def parent_models(self) -> list[str]:
        """The models that the run starts from or learns from."""
        return [model for model in dict.fromkeys([self.start_from, *self.teachers]) if model]

    @property
    def has_stored_teacher(self) -> bool:
        is_stored = self.store_teacher or any(isinstance(source, WeakSource) for source in self.train)
        return bool(self.teacher) and is_stored

    @property
    def has_live_teacher(self) -> bool:
        return bool(self.teacher) and not self.has_stored_teacher

    @property
    def is_for_roofs(self) -> bool:
        return any(isinstance(source, RoofOptSource) for source in self.train)
