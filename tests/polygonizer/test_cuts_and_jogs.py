import cv2
import numpy as np
import pytest
import shapely
from shapely import affinity, box
from support import assert_coverage, best_match, corners, exact_maps, outline

from footprint_cli.core.confidence import FEATURES

SHAPE = (200, 200)


def with_party_wall(polygons, probability):
    """Exact maps, in which the walls within the block have this edge probability."""
    interior, edge, frame = exact_maps(polygons, SHAPE)
    outer = exact_maps([shapely.union_all(polygons)], SHAPE)[1]
    return interior, np.maximum(outer, edge * probability), frame


def blurred(polygons, sigma, angle=0):
    interior, edge, frame = exact_maps([affinity.rotate(one, angle, (100, 100)) for one in polygons], SHAPE)
    return cv2.GaussianBlur(interior, (0, 0), sigma), edge, frame


def feature(found, name):
    return found.columns["features"][:, FEATURES.index(name)]


HALVES_OF_A_HOUSE = [box(80, 80, 97, 106), box(97, 80, 114, 106)]
OFFSET_HOUSES = [box(60, 70, 90, 105), box(90, 90, 120, 125)]


@pytest.mark.parametrize(
    ("parts", "probability", "count"),
    [(HALVES_OF_A_HOUSE, 0.75, 1), (HALVES_OF_A_HOUSE, 1, 2), (OFFSET_HOUSES, 0.75, 2), (OFFSET_HOUSES, 0.45, 1)],
)
def test_a_cut_through_one_small_rectangle_needs_a_clearer_wall(parts, probability, count):
    assert len(outline(*with_party_wall(parts, probability))) == count


@pytest.mark.parametrize(
    ("beside", "probability", "count"),
    [(box(130, 80, 148, 98), 0.7, 1), (box(130, 80, 148, 98), 1, 2), (box(130, 80, 168, 118), 0.7, 2)],
    ids=["annex", "clear wall", "house"],
)
def test_an_annex_needs_a_clearer_wall_than_a_house_beside_a_hall(beside, probability, count):
    assert len(outline(*with_party_wall([box(20, 40, 130, 160), beside], probability))) == count


@pytest.mark.parametrize(("lowest_score", "count"), [(None, 1), (0, 2)])
def test_a_faint_yard_beyond_a_wall_is_no_annex(lowest_score, count):
    house = box(40, 40, 120, 140)
    interior, edge, frame = with_party_wall([house, box(120, 70, 136, 90)], 0.7)
    interior[:, 120:] *= 0.56
    found = outline(interior, edge, frame, min_score=lowest_score).polygons
    assert len(found) == count
    assert best_match(house, found).hausdorff_distance(house) < 1


@pytest.mark.parametrize("addition", [box(100, 60, 105, 120), box(100, 80, 109, 90)], ids=["sliver", "porch"])
def test_a_scrap_joins_its_building(addition):
    house = box(50, 60, 100, 120)
    (found,) = outline(*exact_maps([house, addition], SHAPE)).polygons
    assert found.area == pytest.approx(house.area + addition.area, rel=0.02)


@pytest.mark.parametrize("width", [3, 4, 5])
def test_a_sliver_between_two_houses_does_not_join_them(width):
    parts = [box(50, 80, 95, 120), box(95, 80, 95 + width, 120), box(95 + width, 80, 145, 120)]
    assert len(outline(*exact_maps(parts, SHAPE))) == 2


@pytest.mark.parametrize("angle", [0, 17, 45])
@pytest.mark.parametrize(("step", "sigma", "count"), [(2, 0.3, 6), (2, 1.8, 4), (5, 1.8, 6)])
def test_a_short_step_stays_only_where_the_rasters_are_sharp(step, sigma, count, angle):
    (found,) = outline(*blurred([box(75, 80, 125, 120) | box(75, 80 - step, 100, 100)], sigma, angle)).polygons
    assert len(corners(found)) == count


@pytest.mark.parametrize("bend", [8, 12, 16])
def test_walls_at_a_slight_angle_meet_without_a_step(bend):
    rise = 70 * np.tan(np.radians(bend))
    hall = shapely.Polygon([(30, 130), (30, 70), (100, 70), (100, 72), (170, 72 + rise), (170, 130)])
    (found,) = outline(*blurred([hall], 1.5)).polygons
    assert len(corners(found)) == 5


def crowded_terrace(angle):
    """Six houses, and a hall across an alley that narrows to a pixel. The hall's straight wall would cut into them."""
    houses = [box(left, 60, left + 20, 100) for left in range(40, 160, 20)]
    hall = affinity.rotate(box(40, 102, 160, 140), -4, (100, 102)) - box(0, 0, 200, 101.3)
    return outline(*blurred([*houses, hall], 0.6, angle))


@pytest.mark.parametrize("angle", [0, 10, 25])
def test_a_party_wall_stays_regular_while_a_neighbour_backs_away_from_it(angle):
    found = crowded_terrace(angle)
    assert_coverage(found.polygons)
    assert feature(found, "fallback_share").tolist() == [0] * 7


def test_a_lasting_fault_makes_staircases_only_of_the_walls_at_fault(monkeypatch):
    monkeypatch.setattr("footprint_cli.polygonizer.outline.PATIENT_ROUNDS", 1)
    found = crowded_terrace(10)
    assert_coverage(found.polygons)
    assert 1 <= np.count_nonzero(feature(found, "fallback_share")) <= 3


def test_a_step_between_two_neighbours_fronts_is_no_jog():
    truth = [box(70, 80, 100, 120), box(100, 78, 130, 120)]
    found = outline(*blurred(truth, 1.2)).polygons
    assert_coverage(found)
    for house in truth:
        assert best_match(house, found).hausdorff_distance(house) < 0.5


@pytest.mark.parametrize("side", [-1, 1], ids=["shadow", "tree"])
def test_a_long_wall_stays_one_line_past_a_vague_stretch(side):
    interior, edge, frame = exact_maps([box(40, 80, 160, 120)], SHAPE)
    vague = cv2.GaussianBlur(exact_maps([box(40, 80 + 2 * side, 160, 120)], SHAPE)[0], (0, 0), 3)
    interior[60:100, 90:112] = vague[60:100, 90:112]
    edge[60:100, 90:112] *= 0.2
    (found,) = outline(interior, edge, frame).polygons
    assert len(corners(found)) == 4
    assert found.hausdorff_distance(box(40, 80, 160, 120)) < 0.5


def test_the_features_show_what_was_nearly_decided_otherwise():
    clear, doubtful, merged, whole = (outline(*with_party_wall(OFFSET_HOUSES, level)) for level in (1, 0.62, 0.5, 0))
    assert [len(found) for found in (clear, doubtful, merged, whole)] == [2, 2, 1, 1]
    assert feature(clear, "cut_doubt").max() < 0.05 < 0.3 < feature(doubtful, "cut_doubt").min()
    assert feature(whole, "merge_doubt") < 0.2 < 0.3 < feature(merged, "merge_doubt")
    assert feature(clear, "shared_share") == pytest.approx(15 / 130, abs=0.02)
    assert np.exp(feature(clear, "log_area")) == pytest.approx(30 * 35 * 0.09, rel=0.03)
    sharp, soft = (outline(*blurred(HALVES_OF_A_HOUSE[:1], sigma)) for sigma in (0.3, 2))
    assert feature(soft, "sharpness") < 0.6 < 0.9 < feature(sharp, "sharpness")
