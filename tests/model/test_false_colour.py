"""False colour is converted for a model that learnt from natural colour, and for no other."""

import cv2
import numpy as np
import pytest
from msgspec.structs import replace

import footprint_cli
from footprint_cli.core.tile import Tile
from footprint_cli.model.false_colour import is_false_colour, to_natural_colour
from footprint_cli.model.storage import load_model, save_model
from footprint_cli.synthetic import generate_town

TOWN = generate_town(7, (640, 640))
CRIMSON = (200, 70, 90)


def in_infrared(pixels):
    red, green, blue = pixels.transpose(2, 0, 1).astype(int)
    infrared = red + 6 * (green - np.maximum(red, blue)).clip(0)
    return np.dstack([infrared, red, green]).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize("seed", range(4))
def test_infrared_is_told_from_other_orders_also_on_a_small_sheet(seed):
    pixels = generate_town(seed, (320, 320)).pixels
    for bands, expected in ((pixels, False), (pixels[..., ::-1], False), (in_infrared(pixels), True)):
        sheet = Tile.all_valid(bands)
        assert is_false_colour(sheet) == expected
        assert is_false_colour(sheet.crop(TOWN.grid.window.grown(200))) == expected


def test_crimson_halls_bare_soil_and_no_imagery_are_natural():
    halls = np.full((400, 400, 3), 110, np.uint8)
    for left in (20, 220):
        cv2.rectangle(halls, (left, 40), (left + 120, 200), CRIMSON, cv2.FILLED)
    soil = np.random.default_rng(0).normal((190, 100, 70), (15, 3, 3), (400, 400, 3)).astype(np.uint8)
    assert not any(map(is_false_colour, [Tile.all_valid(halls), Tile.all_valid(soil), Tile.blank((64, 64))]))


def test_leaves_turn_green_and_grey_and_heights_stay():
    tile = Tile.all_valid(np.array([[[*CRIMSON, 9], [128, 128, 128, 77]]], np.uint8))
    assert to_natural_colour(tile).pixels.tolist() == [[[70, 90, 68, 9], [128, 128, 128, 77]]]


@pytest.mark.parametrize("natural_colour", [True, False])
def test_the_card_says_whether_a_model_gets_converted_pixels(tmp_path, natural_colour):
    network, card = load_model("default")
    save_model(tmp_path / "model.safetensors", network, replace(card, natural_colour=natural_colour))
    false = in_infrared(TOWN.pixels)
    as_given, converted = (
        footprint_cli.infer(
            (pixels.transpose(2, 0, 1), TOWN.grid.transform, TOWN.grid.crs),
            model=tmp_path / "model.safetensors",
            device="cpu",
        ).geometry.to_wkb()
        for pixels in (false, to_natural_colour(Tile.all_valid(false)).pixels)
    )
    assert len(converted) > 10
    assert as_given.equals(converted) == natural_colour
