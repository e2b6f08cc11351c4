"""The commands' options in groups, each with its default, its help and its checks."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Literal

from footprint_cli.core.inputs import (
    STANDARD_OUTPUT,
    AnyCrs,
    AnyLayer,
    AnyModel,
    AnyOutput,
    AnyRasters,
    BandNumbers,
    Names,
)
from footprint_cli.core.options import Only, Settings, Without, option
from footprint_cli.errors import require

Method = Literal["asm", "acm", "simple"]
DatasetName = Literal["folder", "inria", "crowdai", "whu", "spacenet", "mapai", "roofopt"]
Arch = Literal["ea-dbffn", "polyroof", "random-forest", "xgboost", "lightgbm"]
Filter = Literal["equalised", "clahe", "morphological", "gabor", "canny"]
ModelInputs = Literal["imagery", "height", "both"]
HeightUnit = Literal["m", "cm", "ft", "us-ft"]
Precision = Literal["auto", "float32"]
Quality = Literal["standard", "best"]
Bounds = tuple[float, float, float, float]

MIN_HEIGHT = 1.0
MAX_SHIFT = 20
MIN_TILE_SIZE = 256
MAX_TILE_SIZE = 8192
MAX_PREVIEW_SIZE = 16384


@dataclass(frozen=True)
class OutputSettings(Settings):
    heading = "Output"

    overwrite: bool = option(False, "Replace the output if it exists.")
    layer: str | None = option(None, "The layer to write. [default: buildings, or roofs]")
    dst_crs: AnyCrs | None = option(None, "The output's CRS. [default: the imagery's]")


OverwriteSetting = Annotated[OutputSettings, Only("overwrite")]


@dataclass(frozen=True)
class AreaSettings(Settings):
    heading = "Area of interest"

    aoi: AnyLayer | None = option(None, "Only the buildings within this layer's polygons.")
    bounds: Bounds | None = option(None, "Only this area, in the imagery's CRS.", metavar="WEST SOUTH EAST NORTH")

    def __post_init__(self) -> None:
        require(not (self.aoi and self.bounds), "Give --aoi or --bounds, not both.")


BoundsSetting = Annotated[AreaSettings, Only("bounds")]


@dataclass(frozen=True)
class RunSettings(Settings):
    heading = "Running"

    dry_run: bool = option(False, "Check the arguments, print the plan and stop.")
    threads: int | None = option(None, "CPU cores to use. [default: all]")
    skip_errors: bool = option(False, "Go on past unreadable imagery, and write its areas as a layer.")
    save_rasters: Path | None = option(None, "A folder for the segmentation and the frame field.")
    scheduler: str | None = option(None, "Run on the workers of this Dask scheduler.", metavar="ADDRESS")

    def __post_init__(self) -> None:
        require(self.threads is None or self.threads > 0, "--threads must be 1 or more.")


ThreadsSetting = Annotated[RunSettings, Only("threads")]


@dataclass(frozen=True)
class LayerSettings(Settings):
    heading = "Reading the buildings"

    layer: str | None = option(None, "The layer to read, if the file has several.")
    encoding: str | None = option(
        None, "The encoding of a Shapefile's text, such as cp1250. [default: as its files say]"
    )


EncodingSetting = Annotated[LayerSettings, Only("encoding")]


@dataclass(frozen=True)
class HeightSettings(Settings):
    heading = "Heights"

    surface: AnyRasters = option(
        (), "A surface model, or LAS, LAZ or COPC points: a file or a folder. It may be repeated.", keyword="height"
    )
    terrain: AnyRasters = option(
        (), "A ground model; or 0, if the heights are already above ground. [default: found in --height]"
    )
    crs: AnyCrs | None = option(
        None, "The CRS of the height files, if they give none or a wrong one.", keyword="height_crs"
    )
    unit: HeightUnit | None = option(
        None, "The unit of their heights. [default: as the files say]", keyword="height_unit"
    )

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


@dataclass(frozen=True)
class MinHeightSetting(Settings):
    heading = "Heights"

    min_height: float | None = option(
        None, f"Leave out buildings under this many metres high. [default: {MIN_HEIGHT:g} in infer, else 0]"
    )

    def __post_init__(self) -> None:
        require(self.min_height is None or self.min_height >= 0, "The minimum height must be 0 or more metres.")


@dataclass(frozen=True)
class ImagerySettings(Settings):
    """What the files do not say, or say wrongly."""

    heading = "Reading the imagery"

    src_crs: AnyCrs | None = option(None, "The imagery's CRS, such as EPSG:25832, or a file that holds it.")
    res: float | None = option(None, "Metres a pixel, for an image that is not georeferenced.")
    bands: BandNumbers | None = option(None, "The bands for red, green and blue, such as 3,2,1; or one for grey.")
    stretch: tuple[float, float] | None = option(None, "The values for black and white.", metavar="LOW HIGH")
    # The repr names training's cached data, which has no zoom.
    zoom: float | None = option(None, "A tile service's level. [default: nearest the model's resolution]", repr=False)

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
UnscaledImagerySettings = Annotated[ImagerySettings, Without("res")]
"""For the commands that need no scale for a plain picture."""
FileImagerySettings = Annotated[ImagerySettings, Without("zoom")]
"""For the commands that take no tile service."""
PlacementSettings = Annotated[ImagerySettings, Only("src_crs", "res")]


@dataclass(frozen=True)
class ProbabilitySettings(Settings):
    heading = "Another model's raster"

    band: int | None = option(None, "The buildings' band, in a raster that has several.")
    full_value: float | None = option(None, "The raster's value for a certain building.")


@dataclass(frozen=True)
class OutlineSettings(Settings):
    heading = "Outlines"

    method: Method = option("asm", "asm makes the best outlines; the others are for comparison.")
    threshold: float = option(0.5, "The probability above which a pixel is a building.")
    edge_threshold: float = option(0.65, "How clear a party wall must be. Lower it to part more buildings.")
    tolerance: float | None = option(None, "Metres of detail to smooth away. [default: one pixel, about 0.3]")
    min_area: float = option(4.0, "Leave out buildings under this many square metres.")
    min_score: float | None = option(None, "Leave out buildings with a lower score. [default: 0.65 at threshold 0.5]")

    @property
    def lowest_score(self) -> float:
        """The least score that is kept.

        By default it is somewhat above the threshold: a blob that barely passes that is seldom a building.
        """
        return 0.7 * self.threshold + 0.3 if self.min_score is None else self.min_score

    def __post_init__(self) -> None:
        require(0 < self.threshold < 1, "The threshold must lie between 0 and 1.")
        require(0 < self.edge_threshold <= 1, "The edge threshold must lie between 0 and 1.")
        require(0 <= self.lowest_score <= 1, "The minimum score must be from 0 to 1.")
        require(self.tolerance is None or self.tolerance > 0, "The tolerance must be above 0 metres.")
        require(self.min_area >= 0, "The minimum area must be 0 or more square metres.")


@dataclass(frozen=True)
class NetworkSettings(Settings):
    heading = "Model"

    model: AnyModel = option("default", "A model file, or 'default' for the bundled one.")
    device: str = option("auto", "auto, cpu, mps, cuda, cuda:N, or several such as cuda:0,cuda:1. auto prefers a GPU.")
    tile_size: int = option(1152, "The largest side of a tile, in pixels.")
    batch_size: int | None = option(None, "Tiles a batch on a GPU. [default: 4, if they fit]")
    quality: Quality = option(
        "standard", "best looks at the buildings again, in several views and finer pixels, at up to ten times the cost."
    )
    tta: bool = option(False, "Average eight turned and flipped views, at eight times the cost.")
    first_look: bool = option(True, "On the CPU, let the bundled model's small network rule out empty ground first.")
    precision: Precision = option("auto", "auto is int8 on the CPU and float16 on a GPU.")
    block_size: int | None = option(
        None, "Pixels a side of a unit of work, rounded down to whole tiles. [default: one tile; on a GPU, a batch]"
    )

    def __post_init__(self) -> None:
        require(
            MIN_TILE_SIZE <= self.tile_size <= MAX_TILE_SIZE,
            f"The tile size must be from {MIN_TILE_SIZE} to {MAX_TILE_SIZE} pixels.",
        )
        require(
            self.block_size is None or MIN_TILE_SIZE <= self.block_size <= MAX_TILE_SIZE,
            f"The block size must be from {MIN_TILE_SIZE} to {MAX_TILE_SIZE} pixels.",
        )
        require(not (self.tta and self.quality == "best"), "--quality best has views of its own. Leave out --tta.")
        require(self.batch_size is None or self.batch_size > 0, "The batch size must be 1 or more.")


QualitySettings = Annotated[NetworkSettings, Only("device", "quality")]
WarmSettings = Annotated[NetworkSettings, Only("model", "precision")]
NetworkSettingsWithoutModel = Annotated[NetworkSettings, Without("model")]
ChangeNetworkSettings = Annotated[NetworkSettings, Without("first_look")]


@dataclass(frozen=True)
class DeviceSettings(Settings):
    """The device of a command that runs on only one."""

    heading = "Running"

    device: str = option("auto", "auto, cpu, cuda, cuda:N or mps. auto tries CUDA, then MPS, then the CPU.")


@dataclass(frozen=True)
class RoofSettings(Settings):
    heading = "Reading the buildings"

    buildings: AnyLayer | None = option(None, "A layer of building polygons.")
    buildings_layer: str | None = option(None, "The layer to read, if the file has several.")
    id_field: str | None = option(None, "The buildings' field for building_id. [default: the feature id]")


@dataclass(frozen=True)
class PreviewSettings(Settings):
    heading = "Picture"

    layer: Names = option((), "The layer to draw, if a file has several. It may be repeated.")
    colour_by: str | None = option(None, "Colour the outlines by this field, such as confidence.", metavar="FIELD")
    window: tuple[int, int, int, int] | None = option(
        None, "Show only these pixels of the image.", metavar="COLUMN ROW WIDTH HEIGHT"
    )
    size: int = option(2000, "The picture's longer side, in pixels.")

    def __post_init__(self) -> None:
        require(0 < self.size <= MAX_PREVIEW_SIZE, f"The size must be from 1 to {MAX_PREVIEW_SIZE} pixels.")


@dataclass(frozen=True)
class ReferenceSettings(Settings):
    heading = "Where to score"

    image: AnyRasters = option((), "Score only where this image, or folder, has data. Models run on it.")
    aoi: AnyLayer | None = option(None, "Score only within this layer's polygons.")
    dataset: DatasetName | None = option(None, "The layout of the data set under --root.")
    root: Path = option(Path("data"), "The data set's folder.")


@dataclass(frozen=True)
class ScoringSettings(Settings):
    """Lengths and areas are ground metres, or pixels without georeferencing."""

    heading = "Scoring"

    layer: str | None = option(None, "The predictions' layer, if their file has several.")
    truth_layer: str | None = option(None, "The reference's layer, if its file has several.")
    dissolve: bool = option(False, "Merge touching predictions, for a reference traced from a mask.")
    min_area: float = option(0.0, "Leave out buildings under this many square metres.")
    boundary_width: float | None = option(None, "Boundary IoU's band. [default: 1 m, or 3 pixels]")
    align: bool = option(False, "Remove the systematic offset from the reference first, place by place.")

    def __post_init__(self) -> None:
        require(self.min_area >= 0, "The minimum area must be 0 or more.")
        require(self.boundary_width is None or self.boundary_width > 0, "The boundary width must be above 0.")


@dataclass(frozen=True)
class ReportSettings(Settings):
    heading = "Output"

    report: Path | None = option(None, "An HTML page to write, with curves and example crops.")
    errors: AnyOutput | None = option(None, "A GeoPackage or a table for the matched, missed and false buildings.")

    def __post_init__(self) -> None:
        require(self.errors != STANDARD_OUTPUT, "--errors has three layers, so it cannot go to standard output.")
        is_one_file = self.report and self.errors and self.report.resolve() == Path(self.errors).resolve()
        require(not is_one_file, "Give --errors and --report two files.")


PageSetting = Annotated[ReportSettings, Only("report")]


@dataclass(frozen=True)
class ChangeInputs(AreaSettings, LayerSettings):
    heading = "What to compare"

    image: AnyRasters = option((), "The newer imagery. Without a second layer, the model runs on it.")
    old_layer: str | None = option(None, "The register's layer, if its file has several.")
    new_layer: str | None = option(None, "The newer buildings' layer, if their file has several.")


ChangeInputSettings = Annotated[ChangeInputs, Without("layer")]


@dataclass(frozen=True)
class ChangeSettings(Settings):
    heading = "Changes"

    min_change: float = option(15.0, "The smallest change, in square metres. A doubtful one must be larger.")
    shift: float = option(6.0, "Metres that a roof may lie beside its ground plan. 0 compares them as they lie.")
    partitions: bool = option(False, "Also report splits and merges, which add no area.")
    min_iou: float | None = option(None, "Also call a building modified below this IoU, and give it the new outline.")
    report: Path | None = option(None, "An HTML page to write, with a picture of each change.")

    def __post_init__(self) -> None:
        require(0 <= self.shift <= MAX_SHIFT, f"The shift must be from 0 to {MAX_SHIFT} metres.")
        require(self.min_iou is None or 0.5 <= self.min_iou <= 1, "The minimum IoU must be from 0.5 to 1.")
        require(self.min_change > 0, "The smallest change must be above 0 square metres.")


ChangeRunSettings = Annotated[RunSettings, Only("threads", "skip_errors", "scheduler")]


@dataclass(frozen=True)
class ApplySettings(Settings):
    heading = "Applying"

    min_priority: int | None = option(None, "Also accept every change with at least this priority.")
    id_field: str | None = option(None, "A field of the register in which new buildings get the next numbers.")
    changes_layer: str | None = option(None, "The layer of changes, if it has been renamed. [default: changes]")

    def __post_init__(self) -> None:
        require(self.min_priority is None or 1 <= self.min_priority <= 100, "A priority is from 1 to 100.")
