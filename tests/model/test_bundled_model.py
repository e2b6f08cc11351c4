"""The hard cases that the bundled model was taught, on a town that it has not seen."""

import cv2
import numpy as np
import pytest
import shapely

import footprint_cli
from footprint_cli.model.engines.cpu_engine import CpuEngine
from footprint_cli.synthetic import generate_town

TOWN = generate_town(7, (640, 640))


def built_up(pixels, **options):
    found = footprint_cli.infer(
        (pixels.transpose(2, 0, 1), TOWN.grid.transform, TOWN.grid.crs), device="cpu", **options
    )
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


@pytest.mark.parametrize("first_look", [True, False])
def test_lone_buildings_in_a_field_are_found_at_a_fraction_of_the_pixels(first_look, monkeypatch):
    field = np.random.default_rng(0).normal((96, 118, 70), 3, (1400, 1400, 3))
    fade = cv2.GaussianBlur(np.pad(np.ones((140, 140)), 10), (0, 0), 3)[..., None]
    centres = [np.array(building.centroid.coords[0], int) for building in TOWN.polygons]
    central = [centre for centre in centres if centre.min() >= 80 and centre.max() <= 560]
    places = [(100, 90), (700, 1100), (1230, 400)]
    for (x, y), (row, column) in zip(central[::7], places, strict=False):
        square = field[row : row + 160, column : column + 160]
        square += fade * (TOWN.pixels[y - 80 : y + 80, x - 80 : x + 80] - square)
    computed, predict = [], CpuEngine.__call__

    def counting(engine, images, **options):
        computed.extend(image[..., 0].size for image in images)
        return predict(engine, images, **options)

    monkeypatch.setattr(CpuEngine, "__call__", counting)
    found = built_up(field.astype(np.uint8), first_look=first_look)
    assert all(found.contains(shapely.Point(column + 80, row + 80)) for row, column in places)
    assert (sum(computed) < 0.4 * 1400**2) == first_look
