"""The sources of a recipe: where their files lie, and how they are read."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from footprint_cli.core.settings import HeightUnit, ImagerySettings
from footprint_cli.model.card import Count

Positive = Annotated[float, Meta(gt=0)]
Share = Annotated[float, Meta(ge=0, le=1)]


class Section(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    pass


class Source(Section, tag_field="dataset", frozen=True, kw_only=True):
    weight: Positive = 1.0
    """This source's share of the crops, relative to the others."""
    name: str = ""
    """Labels a validation source's metrics on the model card."""


class FileSource(Source, frozen=True, kw_only=True):
    src_crs: str | None = None
    res: Positive | None = None
    bands: tuple[int, ...] | None = None
    stretch: tuple[float, float] | None = None

    @property
    def reading(self) -> ImagerySettings:
        return ImagerySettings(self.src_crs, self.res, self.bands, self.stretch)


class DatasetSource(FileSource, tag="folder", frozen=True):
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


class RoofOptSource(DatasetSource, tag="roofopt", frozen=True):
    pass


class SceneSource(FileSource, tag="scene", frozen=True, kw_only=True):
    image: str = ""
    labels: str
    height: tuple[str, ...] = ()
    terrain: tuple[str, ...] = ()
    height_crs: str | None = None
    height_unit: HeightUnit | None = None
    merged: bool = False
    """The polygons were traced from a mask, so they hide party walls."""
    labelled_area: str = "hull"
    """Where every building is labelled: the labels' convex `hull`, `all` of the image, or a file's polygons."""
    part: Literal["all", "kept", "held-out"] = "all"
    align: bool | None = None
    """Whether the labels are a register, to be moved onto the roofs. None: if they lie beside the starting model's."""


class WeakSource(FileSource, frozen=True, kw_only=True):
    """Imagery without outlines."""

    image: str
    """One image, or a folder of them."""


class EmptySource(WeakSource, tag="empty", frozen=True, kw_only=True):
    """Imagery that is known to hold no buildings."""


class UnlabelledSource(WeakSource, tag="unlabelled", frozen=True, kw_only=True):
    """Imagery that the teacher labels."""

    teacher: str = ""
    """A model that labels this imagery better than the recipe's teacher does."""


class BoxSource(WeakSource, tag="boxes", frozen=True, kw_only=True):
    """Imagery with a box around each building, within which the teacher finds the outline."""

    boxes: str


class TownSource(Source, tag="towns", frozen=True):
    count: Count = 32
    first_seed: Annotated[int, Meta(ge=0)] = 1000


AnySource = (
    DatasetSource
    | InriaSource
    | CrowdAiSource
    | WhuSource
    | SpaceNetSource
    | MapAiSource
    | RoofOptSource
    | SceneSource
    | EmptySource
    | UnlabelledSource
    | BoxSource
    | TownSource
)
