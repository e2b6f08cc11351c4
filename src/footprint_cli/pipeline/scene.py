"""What a model sees: imagery, heights, or both."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

import numpy as np

from footprint_cli.core.grid import Grid
from footprint_cli.core.settings import HeightSettings, ImagerySettings
from footprint_cli.core.tile import Tile
from footprint_cli.core.window import Window
from footprint_cli.elevation.files import Place
from footprint_cli.elevation.heights import Heights
from footprint_cli.model.card import COLOURS, HEIGHT, ModelCard
from footprint_cli.raster.file import bounded_gdal_cache
from footprint_cli.raster.imagery import open_imagery
from footprint_cli.raster.mosaic import Mosaic
from footprint_cli.raster.services.focus import NO_AREA, Focus
from footprint_cli.raster.working_grid import covering, working_grid


def place_of(grid: Grid, name: str = "the imagery") -> Place:
    return Place(name, grid.outline(), grid.crs)


def image_place(image: Mosaic) -> Place:
    return Place("the imagery", image.grid.outline(image.crs), image.crs)


def read_with_height(read: Callable[[Window], Tile] | None, heights: Heights, grid: Grid, window: Window) -> Tile:
    """A tile with a band of heights. Without imagery, it is black, and valid where there are heights."""
    metres = heights.above_ground(grid, window)
    return (read(window) if read else Tile(Tile.blank(window.shape).pixels, np.isfinite(metres))).with_height(metres)


class Scene:
    """The imagery gives the grid if there is any, and else the heights do."""

    def __init__(
        self, image: Mosaic | None, heights: Heights | None, resolution: float, bands: tuple[str, ...] = COLOURS
    ) -> None:
        """Put the imagery and the heights on one grid.

        `bands` are the model's. Heights that it does not see only measure the buildings.
        """
        self.image, self.heights, self.bands = image, heights, bands
        if image:
            self.grid, self.crs, self.resolution = image.grid, image.crs, image.resolution
            self.source_resolution = image.settings.res or image.source_grid.resolution
        else:
            assert heights
            self.grid, self.crs = working_grid(heights.grid, resolution), heights.files[0].grid.crs
            self.grid = covering(self.grid, self.sheet_outlines())
            self.resolution, self.source_resolution = self.grid.resolution, heights.grid.resolution

    @classmethod
    def of(cls, image: Mosaic | None, settings: HeightSettings, card: ModelCard) -> "Scene":
        place = image_place(image) if image else None
        return cls(image, Heights(settings, place) if settings else None, card.resolution, card.bands)

    @property
    def paths(self) -> list[str]:
        """The imagery's and the heights' files."""
        paths = [sheet.path for sheet in self.image.sheets] if self.image else []
        return [*paths, *self.heights.settings.surface, *self.heights.settings.terrain] if self.heights else paths

    def __getstate__(self) -> dict[str, object]:
        """A cluster's workers need the height files only if the model does."""
        return vars(self) | ({"heights": None} if self.bands == COLOURS else {})

    def read(self, window: Window) -> Tile:
        if self.image and self.bands == COLOURS:
            return self.image.read(window)
        assert self.heights
        colours = self.image.read if self.image and self.bands != HEIGHT else None
        return read_with_height(colours, self.heights, self.grid, window)

    def sheet_outlines(self) -> np.ndarray:
        if self.image:
            return self.image.sheet_outlines()
        assert self.heights
        layout = self.heights.grid
        return self.grid.to_pixels(layout.to_map(self.heights.surface.index.geometries), layout.crs)

    def stamp(self) -> str | None:
        """Height files have none, so a resumed run reads them again to see whether they changed."""
        return self.image.stamp() if self.image and self.bands == COLOURS else None


@contextmanager
def open_scene(
    images: tuple[str, ...],
    reading: ImagerySettings,
    heights: HeightSettings,
    card: ModelCard,
    skips_errors: bool = False,
    focus: Focus = NO_AREA,
) -> Iterator[Scene]:
    """The imagery and the heights, either of which may be missing, on the working grid of the card's model."""
    with (
        bounded_gdal_cache(),
        open_imagery(images, card.resolution, reading, focus, skips_errors) if images else nullcontext() as image,
    ):
        yield Scene.of(image, heights, card)
