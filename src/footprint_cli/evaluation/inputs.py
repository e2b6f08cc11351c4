"""What an evaluation scores on."""

from dataclasses import dataclass
from functools import partial

from footprint_cli.core.inputs import AnyLayer
from footprint_cli.core.settings import AreaSettings, HeightSettings, ImagerySettings, ReferenceSettings
from footprint_cli.errors import require
from footprint_cli.pipeline.area import read_area_of_interest
from footprint_cli.raster.services.focus import Focus


@dataclass(frozen=True)
class EvaluationInputs:
    """A reference, with the inputs that models need, or a data set."""

    truth: AnyLayer | None
    where: ReferenceSettings
    reading: ImagerySettings
    heights: HeightSettings

    def __post_init__(self) -> None:
        require(bool(self.truth) != bool(self.where.dataset), "Give the reference with either --truth or --dataset.")
        require(
            self.where.image or self.where.dataset or not self.reading,
            "--src-crs, --res, --bands, --stretch and --zoom need --image or --dataset.",
        )

    def check_suits(self, has_runs: bool, has_layers: bool) -> None:
        """Refuse entries that cannot be scored on these inputs. Runs are models and methods."""
        if self.where.dataset:
            is_unfit = has_layers and self.where.dataset != "roofopt"
            require(
                not (is_unfit or self.where.image or self.where.aoi or self.heights),
                "With --dataset, give only models and methods, and no area or heights.",
            )
        elif has_runs:
            require(self.where.image or self.heights, "A model or a method needs an --image or a --dataset.")

    @property
    def focus(self) -> Focus:
        """What to open of a tile service."""
        return Focus(partial(read_area_of_interest, AreaSettings(self.where.aoi)))

    @property
    def names(self) -> list[object]:
        """Everything that may name an input file."""
        heights = [*self.heights.surface, *self.heights.terrain, self.heights.crs]
        return [self.truth, self.where.aoi, *self.where.image, self.reading.src_crs, *heights]
