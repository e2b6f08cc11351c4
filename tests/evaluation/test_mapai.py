import numpy as np
import pytest
import shapely

from footprint_cli.evaluation.mapai import measure_mapai
from footprint_cli.evaluation.tiles import Tiles


def test_mapais_measures_by_hand():
    """The band is 3 pixels. The left half is building, and the prediction is 2 columns wider."""
    halves = (np.array([shapely.box(0, 0, right, 100)]) for right in (52, 50))
    found = measure_mapai(Tiles(np.array([[100, 100]]), np.ones(1), ["a"]), *halves)
    assert found["mapai_iou"] == pytest.approx([(50 / 52 + 48 / 50) / 2])
    assert found["mapai_boundary_iou"] == pytest.approx([((300 + 376) / (312 + 752) + (288 + 376) / (300 + 752)) / 2])


@pytest.mark.parametrize(("own", "true", "expected"), [(20, 0, (0.998, 0.935)), (0, 0, (1, 1)), (0, 500, (0, 0))])
def test_mapai_skips_a_class_that_the_truth_lacks(own, true, expected):
    squares = (np.array([shapely.Point(250, 250).buffer(side / 2, cap_style="square")]) for side in (own, true))
    found = measure_mapai(Tiles(np.array([[500, 500]]), np.ones(1), ["a"]), *squares)
    assert np.ravel(list(found.values())) == pytest.approx(expected, abs=0.001)
