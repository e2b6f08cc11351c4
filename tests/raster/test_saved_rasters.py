import resource

import numpy as np
import pytest
from pyproj import CRS
from support import UTM

from footprint_cli.core.fields import Fields
from footprint_cli.core.grid import Grid
from footprint_cli.errors import FootprintError
from footprint_cli.raster.saved_fields import fields_writer


@pytest.mark.parametrize("noisy", [slice(0, 2), slice(2, 6)], ids=["segmentation", "cross field"])
def test_rasters_that_lack_room_for_their_last_bytes_replace_nothing(tmp_path, noisy):
    grid, fields = Grid(UTM["transform"], (64, 300), CRS(UTM["crs"])), Fields.blank((64, 300))
    fields.data[..., noisy] = np.random.default_rng(0).integers(0, 255, fields.data[..., noisy].shape)
    fields.valid[:, 40:] = True

    def save():
        with fields_writer(tmp_path, grid, grid.crs, 0.3) as write:
            write(grid.window, fields)

    save()
    whole, limits = {file: file.read_bytes() for file in tmp_path.iterdir()}, resource.getrlimit(resource.RLIMIT_FSIZE)
    for short in (1, 2, 8, 50, 200, 1000, 4096, 20_000):
        resource.setrlimit(resource.RLIMIT_FSIZE, (max(map(len, whole.values())) - short, limits[1]))
        try:
            with pytest.raises(FootprintError, match="Cannot write the rasters"):
                save()
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert {file: file.read_bytes() for file in tmp_path.iterdir()} == whole
