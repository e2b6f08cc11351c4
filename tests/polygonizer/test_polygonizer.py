from itertools import pairwise, product

import cv2
import numpy as np
import pytest
import shapely
from numba import njit
from pyproj import CRS
from shapely import Polygon, affinity, box
from support import assert_coverage, best_match, corners, exact_maps, iou, outline, turns

from footprint_cli.core.grid import reproject
from footprint_cli.polygonizer.active_skeleton import field_gradient
from footprint_cli.synthetic import generate_town

SHAPE = (200, 200)
compiled_field_gradient = njit(lambda segment, c0, c2: field_gradient(segment, c0, c2))


def turned(polygons, angle):
    return [affinity.rotate(polygon, angle, (100, 100)) for polygon in polygons]


def blurred(maps, sigma=1.2):
    interior, edge, frame = maps
    return cv2.GaussianBlur(interior, (0, 0), sigma), cv2.GaussianBlur(edge, (0, 0), sigma / 2), frame


def smooth_noise(rng, shape, grain):
    noise = cv2.GaussianBlur(rng.standard_normal(shape), (0, 0), grain) if grain else rng.standard_normal(shape)
    return noise / noise.std()


@pytest.mark.parametrize("seed", range(10))
def test_exact_fields_give_every_building_of_a_town_with_its_true_corners(seed):
    town = generate_town(seed)
    found = outline(*exact_maps(town.polygons, town.grid.shape)).polygons
    assert len(found) == len(town.polygons)
    assert_coverage(found)
    for polygon, kind in zip(town.polygons, town.kinds, strict=True):
        match = best_match(polygon, found)
        assert match.hausdorff_distance(polygon) < 0.3
        if kind != "tank":
            own, true = corners(match), corners(polygon)
            assert len(own) == len(true)
            assert np.linalg.norm(own[:, None] - true, axis=2).min(axis=0).max() < 0.3


@pytest.mark.parametrize("angle", [0, 7, 31, 45, 68])
def test_a_blurred_terrace_has_exact_right_angles_and_identical_shared_walls(angle):
    truth = turned([box(left, 80, right, 118) for left, right in pairwise([40, 62, 87, 110, 136, 160])], angle)
    found = outline(*blurred(exact_maps(truth, SHAPE))).polygons
    houses = [best_match(house, found) for house in truth]
    assert len(found) == 5
    for house, true in zip(houses, truth, strict=True):
        assert turns(house) == pytest.approx([90] * 4, abs=1e-6)
        assert house.hausdorff_distance(true) < 0.5
    for first, second in pairwise(houses):
        assert len(set(first.exterior.coords) & set(second.exterior.coords)) == 2
    assert len(corners(shapely.union_all(found))) == 4


SHAPES = {
    "wedge": Polygon([(50, 70), (150, 70), (150 - 60 / np.sqrt(3), 130), (50, 130)]),
    "triangle": Polygon([(50, 60), (150, 60), (100, 60 + 50 * np.sqrt(3))]),
    "bay": Polygon([(50, 70), (150, 70), (150, 120), (120, 120), (110, 130), (90, 130), (80, 120), (50, 120)]),
    "courtyard": box(45, 50, 155, 150) - box(75, 80, 125, 120),
}


@pytest.mark.parametrize(("name", "angle"), list(product(SHAPES, [0, 23, 61])))
def test_shapes_are_not_squared(name, angle):
    (truth,) = turned([SHAPES[name]], angle)
    (found,) = outline(*blurred(exact_maps([truth], SHAPE), 0.8)).polygons
    assert len(found.interiors) == len(truth.interiors)
    assert sorted(turns(found)) == pytest.approx(sorted(turns(truth)), abs=4)
    assert found.hausdorff_distance(truth) < 0.8


def test_each_wing_of_a_bent_building_has_its_own_exact_right_angles():
    truth = shapely.LineString([(30, 80), (100, 80), (160, 115)]).buffer(16, cap_style="flat", join_style="mitre")
    (found,) = outline(*blurred(exact_maps([truth], SHAPE))).polygons
    assert sorted(turns(found))[2:] == pytest.approx([90] * 4, abs=1e-6)
    assert found.hausdorff_distance(truth) < 0.6


@pytest.mark.parametrize("radius", [8, 20, 70])
def test_a_round_tank_stays_round(radius):
    truth = shapely.Point(100.3, 99.6).buffer(radius, quad_segs=32)
    (found,) = outline(*blurred(exact_maps([truth], SHAPE), 0.8)).polygons
    assert found.hausdorff_distance(truth) < 0.3
    assert turns(found).max() < 31


@pytest.mark.parametrize(("gap", "houses"), [(0, 2), (5, 2), (36, 1)])
def test_a_small_gap_in_a_party_wall_is_bridged(gap, houses):
    interior, edge, frame = exact_maps([box(50, 80, 100, 124), box(100, 80, 150, 124)], SHAPE)
    edge[102 - gap // 2 : 102 + (gap + 1) // 2, 96:104] = 0
    found = outline(interior, edge, frame).polygons
    assert [len(corners(house)) for house in found] == [4] * houses
    assert shapely.area(found) == pytest.approx([4400 / houses] * houses, rel=0.01)


@pytest.mark.parametrize(("lowest", "touching"), [(0.87, True), (0.78, False), (0.58, False)])
def test_a_wall_along_which_the_interior_sags_is_an_alley(lowest, touching):
    interior, edge, frame = exact_maps([box(50, 80, 100, 124), box(100, 80, 150, 124)], SHAPE)
    interior[80:124, 98:102] = lowest
    first, second = outline(interior, edge, frame).polygons
    assert (first.intersects(second), len(corners(first)), len(corners(second))) == (touching, 4, 4)


def test_the_edge_threshold_decides_on_faint_party_walls():
    interior, edge, frame = exact_maps([box(50, 80, 100, 124), box(100, 80, 150, 124)], SHAPE)
    assert [len(outline(interior, edge / 2, frame, edge_threshold=level)) for level in (0.4, 0.65)] == [2, 1]


@pytest.mark.parametrize("angle", [0, 20, 45])
def test_squares_that_touch_at_a_corner_are_two_squares(angle):
    truth = turned([box(60, 60, 100, 100), box(100, 100, 140, 140)], angle)
    found = outline(*exact_maps(truth, SHAPE)).polygons
    assert_coverage(found)
    assert [len(corners(square)) for square in found] == [4, 4]
    assert iou(found, truth) > 0.97


@pytest.mark.parametrize("fault", [5, 10, 20, 45, "noise", "none"])
@pytest.mark.parametrize("seed", range(2))
def test_a_wrong_field_is_no_worse_than_plain_simplification(seed, fault):
    town = generate_town(seed, (512, 512))
    interior, edge, frame = blurred(exact_maps(town.polygons, (512, 512)))
    if fault == "noise":
        frame = np.exp(2j * np.pi * np.random.default_rng(seed).random(frame.shape))
    else:
        frame = frame * (0 if fault == "none" else np.exp(4j * np.radians(fault)))
    found, plain = (outline(interior, edge, frame, method=method).polygons for method in ("asm", "simple"))
    assert iou(found, town.polygons) >= iou(plain, town.polygons)
    for polygon in town.polygons[town.kinds != "tank"]:
        match = best_match(polygon, found)
        assert match.hausdorff_distance(polygon) < 1.5
        assert len(corners(match)) == len(corners(polygon))


def random_maps(seed, shape):
    rng = np.random.default_rng(seed)
    grains = rng.choice([0, 0.7, 1.5, 3, 6], 4)
    interior = (0.5 + rng.uniform(-0.3, 0.8) + smooth_noise(rng, shape, grains[0]) * rng.uniform(0.2, 1)).clip(0, 1)
    edge = (rng.uniform(0.5, 1.5) - abs(smooth_noise(rng, shape, grains[1])) * rng.uniform(1, 4)).clip(0, 1)
    frame = smooth_noise(rng, shape, grains[2]) + 1j * smooth_noise(rng, shape, grains[2])
    valid = smooth_noise(rng, shape, grains[3]) < rng.choice([0.8, 2, 9])
    settings = {
        "method": rng.choice(["asm"] * 5 + ["acm", "simple"]),
        "tolerance": rng.choice([0.05, 0.3, 0.3, 0.45, 1]),
    }
    return interior, edge, frame, valid, settings


@pytest.mark.parametrize("seed", range(80))
def test_any_fields_give_a_valid_coverage_also_after_reprojection_and_rounding(seed):
    *maps, settings = random_maps(seed, (90, 117))
    found = outline(*maps, **settings).polygons
    assert_coverage(found)
    assert shapely.covers(box(0, 0, 117, 90), found).all()
    on_map = shapely.transform(found, lambda points: points * [0.3, -0.3] + [500_000, 5_300_000])
    rounded = shapely.transform(reproject(on_map, CRS(32633), CRS(4326)), lambda points: points.round(7))
    assert_coverage(rounded)
    assert all(turns(polygon).max() < 169 for polygon in found)


@pytest.mark.parametrize(("seed", "quarters", "flip"), list(product(range(2), range(4), [False, True])))
def test_turning_or_flipping_the_fields_turns_or_flips_the_buildings(seed, quarters, flip):
    town = generate_town(seed, (384, 384))
    maps = blurred(exact_maps(town.polygons, (384, 384)))
    moved = [np.rot90(layer[:, ::-1].conj() if flip else layer, quarters) for layer in maps]
    found = outline(*moved).polygons
    expected = outline(*maps).polygons
    assert len(found) == len(expected)
    for polygon in expected:
        mirrored = affinity.scale(polygon, -1 if flip else 1, 1, origin=(192, 192))
        there = affinity.rotate(mirrored, -90 * quarters, (192, 192))
        assert iou([best_match(there, found)], [there]) >= 0.98


def test_one_group_of_5000_touching_houses():
    xs, ys = np.arange(101) * 14 + 10.3, np.arange(51) * 18 + 10.6
    truth = [box(left, top, right, bottom) for (left, right), (top, bottom) in product(pairwise(xs), pairwise(ys))]
    found = outline(*exact_maps(truth, (930, 1430))).polygons
    assert shapely.get_num_coordinates(found).tolist() == [5] * 5000
    assert shapely.area(found) == pytest.approx(14 * 18, rel=0.03)
    assert_coverage(found)


def test_a_larger_tolerance_smooths_small_steps_away():
    maps = blurred(exact_maps([box(60, 80, 140, 120) | box(60, 77, 85, 100)], SHAPE), 0.8)
    assert [len(corners(outline(*maps, tolerance=metres).polygons[0])) for metres in (0.3, 0.9)] == [6, 4]


@pytest.mark.parametrize("method", ["simple", "acm"])
def test_the_methods_for_comparison_follow_the_mask_and_do_not_part_terraces(town, method):
    found = outline(*blurred(exact_maps(town.polygons, town.grid.shape)), method=method).polygons
    assert len(found) == len(shapely.union_all(shapely.buffer(town.polygons, 0.01)).geoms) < len(town.polygons)
    assert iou(found, town.polygons) > 0.95


@pytest.mark.parametrize("seed", range(5))
def test_the_hand_written_field_gradient_matches_finite_differences(seed):
    segment, c0, c2 = np.random.default_rng(seed).normal(0, 1, (3, 2)) @ [1, 1j] + [3, 0, 0]

    def energy(vector):
        return abs((vector / abs(vector)) ** 4 + c2 * (vector / abs(vector)) ** 2 + c0) ** 2

    expected = sum(axis * (energy(segment + 1e-6 * axis) - energy(segment - 1e-6 * axis)) / 2e-6 for axis in (1, 1j))
    assert compiled_field_gradient(segment, c0, c2) == pytest.approx(expected, abs=1e-5)
