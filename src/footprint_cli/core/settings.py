"""The settings of inference and polygonization, with their defaults."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, get_args

from footprint_cli.errors import require

Method = Literal["asm", "acm", "simple"]
DatasetName = Literal["folder", "inria", "crowdai", "whu", "spacenet", "mapai", "roofopt"]
Arch = Literal["ea-dbffn", "polyroof", "random-forest", "xgboost", "lightgbm"]
Filter = Literal["equalised", "clahe", "morphological", "gabor", "canny"]
ModelInputs = Literal["imagery", "height", "both"]
HeightUnit = Literal["m", "cm", "ft", "us-ft"]
Precision = Literal["auto", "float32"]
Inputs = str | Path | Sequence[str | Path]
Bounds = tuple[float, float, float, float]

MAX_SHIFT = 20
MIN_TILE_SIZE = 256
MAX_TILE_SIZE = 8192
PREVIEW_SIZE = 2000
MAX_PREVIEW_SIZE = 16384


def as_names(inputs: Inputs | None) -> tuple[str, ...]:
    return tuple(map(str, [inputs] if isinstance(inputs, str | Path | int) else inputs or ()))


@dataclass(frozen=True)
class HeightSettings:
    surface: tuple[str, ...] = ()
    terrain: tuple[str, ...] = ()
    crs: str | None = None
    unit: HeightUnit | None = None

    @classmethod
    def of(
        cls, surface: Inputs | None, terrain: Inputs | None, crs: str | None, unit: HeightUnit | None
    ) -> "HeightSettings":
        return cls(as_names(surface), as_names(terrain), crs, unit)

    @property
    def is_above_ground(self) -> bool:
        return self.terrain == ("0",)

    def with_paths(self, locate: Callable[[str], str]) -> "HeightSettings":
        terrain = self.terrain if self.is_above_ground else tuple(map(locate, self.terrain))
        return replace(self, surface=tuple(map(locate, self.surface)), terrain=terrain)

    def __bool__(self) -> bool:
        return bool(self.surface)

    def __post_init__(self) -> None:
        require(self or not (self.terrain or self.crs or self.unit), "The options about heights need --height.")
        require(
            self.unit in (None, *get_args(HeightUnit)), f"The unit must be one of: {', '.join(get_args(HeightUnit))}."
        )


@dataclass(frozen=True)
class ImagerySettings:
    """What the files do not say, or say wrongly."""

    src_crs: str | None = None
    res: float | None = None
    bands: tuple[int, ...] | None = None
    stretch: tuple[float, float] | None = None

    def __bool__(self) -> bool:
        return any(vars(self).values())

    def __post_init__(self) -> None:
        require(self.res is None or 0 < self.res < math.inf, "The resolution must be above 0 metres.")
        require(
            not self.bands or (len(self.bands) in (1, 3) and min(self.bands) > 0),
            "Give one band or three, counted from 1.",
        )
        require(not self.stretch or self.stretch[0] < self.stretch[1], "The stretch must run from low to high.")


AS_SAVED = ImagerySettings()


@dataclass(frozen=True)
class OutlineSettings:
    method: Method = "asm"
    threshold: float = 0.5
    edge_threshold: float = 0.65
    tolerance: float | None = None
    """Ground metres. None is one pixel of the working grid."""
    min_area: float = 4.0
    """Ground square metres."""
    min_score: float | None = None

    @property
    def lowest_score(self) -> float:
        """By default somewhat above the threshold: a blob that barely passes it is seldom a building."""
        return 0.7 * self.threshold + 0.3 if self.min_score is None else self.min_score

    def __post_init__(self) -> None:
        require(self.method in get_args(Method), f"The method must be one of: {', '.join(get_args(Method))}.")
        require(0 < self.threshold < 1, "The threshold must lie between 0 and 1.")
        require(0 < self.edge_threshold <= 1, "The edge threshold must lie between 0 and 1.")
        require(0 <= self.lowest_score <= 1, "The minimum score must be from 0 to 1.")
        require(self.tolerance is None or self.tolerance > 0, "The tolerance must be above 0 metres.")
        require(self.min_area >= 0, "The minimum area must be 0 or more square metres.")


@dataclass(frozen=True)
class NetworkSettings:
    model: str = "default"
    device: str = "auto"
    tile_size: int = 1024
    batch_size: int | None = None
    """On a GPU. None is 4, or as many of those as its free memory holds."""
    tta: bool = False
    precision: Precision = "auto"
    """`auto` is int8 on the CPU and float16 on a GPU."""
    block_size: int | None = None
    """In pixels. None is one tile on the CPU, and else as many as fill a batch."""

    def __post_init__(self) -> None:
        require(
            MIN_TILE_SIZE <= self.tile_size <= MAX_TILE_SIZE,
            f"The tile size must be from {MIN_TILE_SIZE} to {MAX_TILE_SIZE} pixels.",
        )
        require(self.precision in get_args(Precision), "The precision must be auto or float32.")
        require(
            self.block_size is None or MIN_TILE_SIZE <= self.block_size <= MAX_TILE_SIZE,
            f"The block size must be from {MIN_TILE_SIZE} to {MAX_TILE_SIZE} pixels.",
        )
        require(self.batch_size is None or self.batch_size > 0, "The batch size must be 1 or more.")


@dataclass(frozen=True)
class ScoringSettings:
    """Lengths and areas are ground metres, or pixels without georeferencing."""

    layer: str | None = None
    truth_layer: str | None = None
    dissolve: bool = False
    min_area: float = 0.0
    boundary_width: float | None = None

    def __post_init__(self) -> None:
        require(self.min_area >= 0, "The minimum area must be 0 or more.")
        require(self.boundary_width is None or self.boundary_width > 0, "The boundary width must be above 0.")


@dataclass(frozen=True)
class EvaluationInputs:
    """What is scored on: a reference, with the inputs that models need, or a data set."""

    truth: str | Path | None
    image: str | Path | None
    reading: ImagerySettings
    aoi: str | Path | None
    heights: HeightSettings
    dataset: str | None
    root: Path

    def __post_init__(self) -> None:
        require((self.truth is None) != (self.dataset is None), "Give the reference with either --truth or --dataset.")
        require(
            self.image or self.dataset or not self.reading,
            "--src-crs, --res, --bands and --stretch need --image or --dataset.",
        )


@dataclass(frozen=True)
class ChangeSettings:
    shift: float = 2.5
    min_iou: float = 0.75
    min_change: float = 15.0

    def __post_init__(self) -> None:
        require(0 <= self.shift <= MAX_SHIFT, f"The shift must be from 0 to {MAX_SHIFT} metres.")
        require(0.5 <= self.min_iou <= 1, "The minimum IoU must be from 0.5 to 1.")
        require(self.min_change > 0, "The smallest change must be above 0 square metres.")
