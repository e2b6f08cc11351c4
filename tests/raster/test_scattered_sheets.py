"""Among scattered sheets, only the ground near them is read."""

import numpy as np
import pytest
from affine import Affine
from support import UTM, write_raster

from footprint_cli.core.window import Window
from footprint_cli.raster import resampling
from footprint_cli.raster.mosaic import Mosaic


@pytest.mark.parametrize("pixel", [0.15, 0.3, 0.5, 1.0])
def test_windows_read_as_in_one_file_and_blank_ground_is_not_resampled(tmp_path, town, monkeypatch, pixel):
    rng, side = np.random.default_rng(0), round(240 / pixel)
    whole, paths = np.zeros((3, side, side), np.uint8), []
    transform = UTM["transform"] @ Affine.scale(pixel / 0.3)
    for top, left in [(0, 0), (side - 40, side - 40), (side // 2, side // 4)]:
        bands = np.moveaxis(town.pixels[100:140, 100:140], -1, 0).clip(10, 245)
        whole[:, top : top + 40, left : left + 40] = bands
        place = transform @ Affine.translation(left, top)
        paths.append(str(write_raster(tmp_path / f"{top}.tif", bands, transform=place)))
    merged = write_raster(tmp_path / "merged.tif", whole, transform=transform, nodata=0)
    with Mosaic(paths, 0.3) as sheets, Mosaic(merged, 0.3) as one:
        for top, left in [(0, 0), *rng.integers(-100, 700, (12, 2)).tolist()]:
            window = Window(top, left, top + 400, left + 400)
            found, expected = sheets.read(window), one.read(window)
            assert np.array_equal(found.valid, expected.valid)
            assert abs(found.pixels.astype(int) - expected.pixels).max() <= 8
            assert np.mean(found.pixels != expected.pixels) < 0.01
        assert sheets.read(sheets.grid.window).valid.sum() == pytest.approx(3 * (40 * pixel / 0.3) ** 2, rel=0.05)
        monkeypatch.setattr(resampling, "to_source_pixels", None)
        assert not sheets.read(Window(0, 500, 300, 800)).valid.any()
