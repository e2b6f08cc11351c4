"""Another model's probability raster or mask, with a frame field estimated from its outlines."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from rasterio.enums import ColorInterp

from footprint_cli.core.fields import Fields
from footprint_cli.core.frame_field import fields_of_probability
from footprint_cli.core.settings import ImagerySettings
from footprint_cli.core.window import Window
from footprint_cli.errors import FootprintError, require
from footprint_cli.raster import masks
from footprint_cli.raster.file import Raster
from footprint_cli.raster.mosaic import ASK_FOR_RES, Mosaic
from footprint_cli.raster.working_grid import USUAL_RESOLUTION

CONTEXT = 24
"""Pixels around a window from which its frame field is estimated."""
ASK_FOR_FULL_VALUE = (
    "Give the value of a certain building with --full-value: "
    "100 for percentages, or 1 if every value above 0 is a building."
)


class ProbabilityRaster(Mosaic):
    def __init__(
        self, path: str | Path, settings: ImagerySettings, full_value: float | None, tolerance: float | None
    ) -> None:
        require(full_value is None or full_value > 0, "The full value must be above 0.")
        with Raster(path) as raster:
            count = sum(role != ColorInterp.alpha for role in raster.dataset.colorinterp)
            (band,) = settings.bands or (1,)
            if not settings.bands and count > 1:
                raise FootprintError(
                    f"{path} has {count} bands. Choose the buildings' with --band, or run infer if it is imagery."
                )
            require(band in raster.dataset.indexes, f"{path} has no band {band}.")
            stretch = (0, full_value or masks.full_value(raster, band, ASK_FOR_FULL_VALUE))
        super().__init__(path, None, replace(settings, bands=(band,), stretch=stretch), zero_is_data=True)
        if not settings.res:
            self.check_georeferencing(ASK_FOR_RES)
        # A finer raster is averaged down.
        self.fit_to(max(settings.res or self.grid.resolution, min(tolerance or USUAL_RESOLUTION, USUAL_RESOLUTION)))

    def fields(self, window: Window) -> Fields:
        outer = window.grown(CONTEXT) & self.grid.window
        tile = self.read(outer)
        interior = tile.pixels[..., 0] / np.float32(255)
        estimated = fields_of_probability(interior, tile.valid)
        fields = Fields.blank(window.shape)
        inside = window & outer
        fields.data[inside.within(window)] = estimated.data[inside.within(outer)]
        fields.valid[inside.within(window)] = tile.valid[inside.within(outer)]
        return fields
