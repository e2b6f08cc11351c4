"""The network runs on parts of a tile, and no building is cut or moved by that."""

import cv2
import numpy as np
import pytest

from footprint_cli.core.fields import INTERIOR, Fields
from footprint_cli.core.tile import Tile
from footprint_cli.core.window import Window
from footprint_cli.pipeline.cropping import CELL, Cropper

SIDE = 1408
CORE = Window(96, 96, SIDE - 96, SIDE - 96)


class Painted:
    """Red is a roof, and green is what the first look notices."""

    runs_on_crops = True

    def __init__(self, size_multiple=16):
        self.size_multiple, self.computed = size_multiple, 0

    def predict_crop(self, tile):
        assert not np.mod(tile.valid.shape, self.size_multiple).any()
        self.computed += tile.valid.size
        return Fields(np.repeat(tile.pixels[..., :1], 6, axis=2), tile.valid)

    def first_look(self, tile):
        return tile.pixels[..., 1].reshape(len(tile.pixels) // CELL, CELL, -1, CELL).any(axis=(1, 3))


def roofs_in_core(fields):
    return fields.data[CORE.within(Window(0, 0, SIDE, SIDE))][..., INTERIOR]


@pytest.mark.parametrize("size_multiple", [16, 64])
def test_a_roof_that_is_noticed_at_one_pixel_comes_out_whole(size_multiple):
    cropped = 0
    for seed in range(20):
        rng, pixels = np.random.default_rng(seed), np.zeros((SIDE, SIDE, 3), np.uint8)
        for _ in range(rng.integers(1, 5)):
            x, y = rng.integers(96, SIDE - 96, 2).tolist()
            cv2.line(pixels, (x, y), (np.array([x, y]) + rng.integers(-120, 120, 2)).tolist(), (255, 0, 0), 20)
            pixels[y, x, 1] = 255
        predictor = Painted(size_multiple)
        fields = Cropper(predictor, looks_first=True).fields(Tile.all_valid(pixels), CORE)
        assert predictor.computed < SIDE**2
        if fields:
            cropped += 1
            assert np.array_equal(roofs_in_core(fields), roofs_in_core(Fields(pixels, None)))
    assert cropped >= 15


def test_empty_ground_costs_nothing_unless_the_first_look_is_off():
    predictor, tile = Painted(), Tile.all_valid(np.zeros((SIDE, SIDE, 3), np.uint8))
    assert not Cropper(predictor, looks_first=True).fields(tile, CORE).data.any()
    assert Cropper(predictor, looks_first=False).fields(tile, CORE) is None
    assert predictor.computed == 0


def test_a_small_sheet_costs_its_own_pixels():
    predictor, tile = Painted(), Tile.blank((SIDE, SIDE))
    tile.valid[307:819, 10:522] = True
    tile.pixels[tile.valid] = 255
    fields = Cropper(predictor, looks_first=False).fields(tile, CORE)
    assert np.array_equal(roofs_in_core(fields), roofs_in_core(Fields(tile.pixels, None)))
    assert predictor.computed <= 528**2
