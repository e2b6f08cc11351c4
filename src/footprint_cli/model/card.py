"""What a model file says about itself."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from footprint_cli.core.confidence import ConfidenceModel
from footprint_cli.core.settings import Filter
from footprint_cli.errors import require

MODEL_FORMAT = 3
"""Format 3 adds settings with defaults, so format 2 reads as it is."""
COLOURS, HEIGHT = ("red", "green", "blue"), ("height",)
INPUT_BANDS = {"imagery": COLOURS, "height": HEIGHT, "both": COLOURS + HEIGHT}
MEANS = {"red": 123.675, "green": 116.28, "blue": 103.53, "height": 80.0}
DEVIATIONS = {"red": 58.395, "green": 57.12, "blue": 57.375, "height": 40.0}
"""The colours' are ImageNet's."""

Count = Annotated[int, Meta(gt=0)]
Weight = Annotated[float, Meta(ge=0)]
# A card sizes what is built from it, so each size has a limit, well above the papers' own.
Repeats = Annotated[int, Meta(gt=0, le=64)]
TreeCount = Annotated[int, Meta(gt=0, le=1_000_000)]
STAGES = 4
InnerWidths = Annotated[tuple[Annotated[int, Meta(gt=0, le=512)], ...], Meta(max_length=STAGES)]
MAX_TOTAL_WIDTH = 4096
MAX_ROOF_SIZE = 2048


class ModelConfig(Struct, frozen=True, forbid_unknown_fields=True, tag_field="arch"):
    @property
    def name(self) -> str:
        return str(self.__struct_config__.tag)

    @property
    def size_multiple(self) -> int:
        """The model's coarsest stride, of which the sides of its input are multiples."""
        return 1


class EADBFFNConfig(ModelConfig, tag="ea-dbffn", frozen=True):
    """EA-DBFFN's size and switches. With the three switches off it is the FrameField baseline."""

    encoder: Literal["resnet18", "resnet34", "resnet50", "resnet101"] = "resnet34"
    upsampler: Literal["additive", "unet"] = "additive"
    width: Annotated[int, Meta(gt=0, le=1024)] = 32
    mask_branch: bool = True
    edge_branch: bool = True
    guidance: bool = True
    context: Literal["none", "dinov2-small", "dinov2-base"] = "none"
    inner_widths: InnerWidths = ()
    """For the encoder's first stages, the channels inside each residual block. The others keep ResNet's own."""

    @property
    def size_multiple(self) -> int:
        return 64 if self.upsampler == "unet" else 16

    def inner_width(self, stage: int) -> int:
        return self.inner_widths[stage] if stage < len(self.inner_widths) else 64 << stage


class PolyRoofConfig(ModelConfig, tag="polyroof", frozen=True):
    widths: Annotated[tuple[Annotated[int, Meta(gt=0, le=2048)], ...], Meta(min_length=3, max_length=10)] = (
        32,
        48,
        64,
        128,
        128,
    )
    """Of the backbone's levels, the finest first."""
    stride: Literal[1, 2] = 2
    """Of the finest level."""
    recurrences: Repeats = 1
    attention: bool = True
    """Gates on the skip connections: R2AU-Net instead of R2U-Net."""
    graph_heads: Repeats = 4
    graph_layers: Repeats = 2

    def __post_init__(self) -> None:
        require(sum(self.widths) <= MAX_TOTAL_WIDTH, f"The widths must add up to at most {MAX_TOTAL_WIDTH}.")

    @property
    def size_multiple(self) -> int:
        return self.stride << (len(self.widths) - 1)


class Trees(ModelConfig, frozen=True):
    """A classifier of single pixels. The settings that its subclasses add go to the library under the same names."""

    filters: tuple[Filter, ...] = ()
    boundary_mask: bool = False
    pixels: Annotated[int, Meta(ge=1000, le=1_000_000_000)] = 1_000_000
    """How many are sampled to train on."""


class RandomForest(Trees, tag="random-forest", frozen=True):
    n_estimators: TreeCount = 10
    min_samples_leaf: TreeCount = 50


class XGBoost(Trees, tag="xgboost", frozen=True):
    n_estimators: TreeCount = 100
    colsample_bytree: Annotated[float, Meta(gt=0, le=1)] = 0.9
    gamma: Weight = 8.3
    max_depth: TreeCount = 8
    min_child_weight: Weight = 5
    reg_alpha: Weight = 177
    reg_lambda: Weight = 0.04


class LightGBM(Trees, tag="lightgbm", frozen=True):
    n_estimators: TreeCount = 100
    learning_rate: Annotated[float, Meta(gt=0)] = 0.05
    num_leaves: Annotated[int, Meta(ge=2, le=131072)] = 100
    max_depth: TreeCount = 10


AnyModelConfig = EADBFFNConfig | PolyRoofConfig | RandomForest | XGBoost | LightGBM

PRESETS = {
    "compact": EADBFFNConfig(),
    "paper": EADBFFNConfig(encoder="resnet101", upsampler="unet", width=64),
}


class Credit(Struct, frozen=True, forbid_unknown_fields=True):
    data: str
    licence: str


class ModelCard(Struct, frozen=True):
    architecture: AnyModelConfig
    resolution: float
    """Ground metres a pixel."""
    bands: tuple[str, ...] = COLOURS
    mean: tuple[Annotated[float, Meta(ge=-1e4, le=1e4)], ...] = tuple(MEANS[band] for band in COLOURS)
    std: tuple[Annotated[float, Meta(ge=1e-3, le=1e4)], ...] = tuple(DEVIATIONS[band] for band in COLOURS)
    """A network sees (byte - mean) / std."""
    roof_size: int = 0
    """A model of roof faces sees one roof at a time, scaled to this many pixels. A model of buildings has 0."""
    licence: str = "unspecified"
    credits: tuple[Credit, ...] = ()
    training_steps: int = 0
    figures: dict[str, dict[str, float]] = {}
    """Measured figures, by the scene that they were measured on."""
    importances: dict[str, float] = {}
    """For trees: each feature's share of what their splits gain."""
    confidence: ConfidenceModel | None = None
    """Fitted to these very weights, on validation data."""
    confidence_of_views: ConfidenceModel | None = None
    """The same for fields that are averaged over views, which look less sharp and are more often right."""
    natural_colour: bool = False
    """It learnt from natural colour, so imagery in false colour is converted for it."""

    def __post_init__(self) -> None:
        multiple = self.architecture.size_multiple
        require(0.001 <= self.resolution <= 1000, "A model's resolution must be from 0.001 to 1000 metres.")
        require(self.bands in INPUT_BANDS.values(), "A model's bands must be red, green and blue, height, or all four.")
        require(len(self.mean) == len(self.std) == len(self.bands), "A model needs one mean and one std a band.")
        require(
            0 <= self.roof_size <= MAX_ROOF_SIZE and self.roof_size % multiple == 0,
            f"A roof model's size must be a multiple of {multiple}, up to {MAX_ROOF_SIZE} pixels.",
        )

    @property
    def needs_imagery(self) -> bool:
        return self.bands != HEIGHT

    @property
    def needs_height(self) -> bool:
        return self.bands != COLOURS


def band_range(bands: tuple[str, ...]) -> slice:
    """Where a model's bands lie among a tile's."""
    return slice(3, 4) if bands == HEIGHT else slice(len(bands))
