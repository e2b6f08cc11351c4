"""The hard cases that the bundled model was taught, on a town that it has not seen."""

import numpy as np
import pytest
import shapely

import footprint_cli
from footprint_cli.synthetic import generate_town

TOWN = generate_town(7, (640, 640))


def built_up(pixels):
    found = footprint_cli.infer((pixels.transpose(2, 0, 1), TOWN.grid.transform, TOWN.grid.crs))
    return shapely.union_all(TOWN.grid.to_pixels(found.geometry.to_numpy()))


def iou_with_truth(found, within=None):
    truth = shapely.union_all(TOWN.polygons)
    if within:
        found, truth = found & within, truth & within
    return (found & truth).area / (found | truth).area


@pytest.mark.parametrize("order", ["infrared", "blue first"])
def test_unnamed_bands_in_another_order_give_the_buildings(order):
    red, green, blue = TOWN.pixels.transpose(2, 0, 1).astype(int)
    infrared = (0.85 * red + 4 * (green - np.maximum(red, blue)).clip(0)).clip(0, 255)
    bands = [infrared, red, green] if order == "infrared" else [blue, green, red]
    assert iou_with_truth(built_up(np.dstack(bands).astype(np.uint8))) > 0.93


def test_a_burnt_out_cloud_is_no_building():
    rows, columns = np.indices(TOWN.grid.shape)
    opacity = ((200 - np.hypot(rows - 300, columns - 280)) / 60).clip(0, 1)[..., None]
    found, centre = built_up((TOWN.pixels * (1 - opacity) + 255 * opacity).astype(np.uint8)), shapely.Point(280, 300)
    assert not found.intersects(centre.buffer(135))
    assert iou_with_truth(found, shapely.box(0, 0, 640, 640) - centre.buffer(200)) > 0.93
