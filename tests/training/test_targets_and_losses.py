from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import shapely
import torch
from shapely import affinity, box
from support import write_raster
from torch.utils.data import default_collate

from footprint_cli.datasets.labelled import labelled_image
from footprint_cli.model.networks.ea_dbffn import Prediction
from footprint_cli.training.augmentation import random_view, warp
from footprint_cli.training.collage import copy_paste, join_at_seam, label_fill_as_background, mixup
from footprint_cli.training.decoys import with_decoys
from footprint_cli.training.losses import TERMS, gradient, loss_terms, misalignment, term_weights
from footprint_cli.training.objective import from_other_views
from footprint_cli.training.recipe import Augmentation, LossWeights, Targets
from footprint_cli.training.targets import draw_sample
from footprint_cli.training.walls import Walls

SHAPE = (96, 96)
HOUSE = affinity.rotate(box(28, 33, 68, 61), 20)


def sample_of(polygons, merged=False, valid=None, view=None, shape=SHAPE):
    walls = Walls.of(np.array(polygons, dtype=object))
    valid = np.ones(shape, bool) if valid is None else valid
    return draw_sample(
        np.zeros((*shape, 3), np.uint8), valid, walls if view is None else walls.moved(view), merged, Targets()
    )


def test_interior_has_the_polygons_area_and_centre():
    court = HOUSE - affinity.scale(HOUSE, 0.4, 0.4)
    interior = sample_of([court]).interior
    rows, columns = np.indices(SHAPE) + 0.5
    assert interior.sum() == pytest.approx(court.area, rel=0.003)
    assert (np.average(columns, weights=interior), np.average(rows, weights=interior)) == pytest.approx(
        (48, 47), abs=0.02
    )


@pytest.mark.parametrize(("gap", "lowest"), [(0, 1), (0.8, 1), (3, 0)])
def test_walls_drawn_under_a_pixel_apart_are_one_party_wall(gap, lowest):
    sample = sample_of([box(10, 10, 40.2, 50), box(40.2 + gap, 10, 70, 50)])
    assert sample.interior[30, 15:65].min() == lowest
    assert sample.edge[30, 40] == 1
    assert sample.interior_weight[30, 40] > 1.5 * sample.interior_weight[30, 10]


def test_a_mask_hardly_teaches_that_a_large_block_has_no_inner_walls():
    block = [box(-100, 5, 200, 90)]
    assert sample_of(block, merged=True).edge_weight[48, 48] < 0.05 * sample_of(block).edge_weight[48, 48]
    assert sample_of(block, merged=True).edge_weight[5, 48] == sample_of(block).edge_weight[5, 48]


def test_a_mask_gives_true_directions_and_no_wall_along_the_border_or_padding(tmp_path):
    pixels = np.full((3, *SHAPE), 120, np.uint8)
    pixels[:, 80:] = 0
    mask = (sample_of([HOUSE, box(0, 0, 20, 20), box(75, 65, 90, 80)]).interior > 0.5).astype(np.uint8)
    unplaced = {"crs": None, "transform": None}
    files = (
        write_raster(tmp_path / "image.png", pixels, **unplaced),
        write_raster(tmp_path / "mask.png", mask, **unplaced),
    )
    with labelled_image(*files, 0.3).open() as example:
        sample = sample_of(example.polygons, example.merged, example.read(example.grid.window).valid)
    assert not sample.edge[0, :15].any() and not sample.edge[79, 79:86].any()
    assert not sample.interior_weight[80:].any()
    on_wall = (sample.edge * (1 - sample.vertex))[25:64, 22:72]
    frame = np.average((sample.tangent[0] + 1j * sample.tangent[1])[25:64, 22:72] ** 2, weights=on_wall)
    assert abs(frame) > 0.95
    assert np.angle(frame, deg=True) / 4 == pytest.approx(20, abs=2)


@pytest.mark.parametrize("seed", range(12))
def test_the_targets_turn_with_the_image(seed):
    roof = (sample_of([HOUSE]).interior * 255).astype(np.uint8)
    view = random_view(np.random.default_rng(seed), np.array([48.0, 47.0]), 96, Augmentation())
    crop, valid = warp(np.dstack([roof, roof, roof, np.full_like(roof, 255)]), view, 96)
    sample = sample_of([HOUSE], valid=valid, view=view)
    seen = crop[..., 0] / 255
    assert abs(seen - sample.interior).max() < 0.45
    smooth = cv2.GaussianBlur(seen, (0, 0), 1)
    along_wall = 1j * (cv2.Scharr(smooth, -1, 1, 0) + 1j * cv2.Scharr(smooth, -1, 0, 1))
    on_wall = (sample.edge > 0.9) & (sample.vertex == 0)
    difference = np.angle(along_wall**2 * (sample.tangent[0] - 1j * sample.tangent[1]), deg=True)[on_wall] / 2
    assert abs(difference).mean() < 2


def test_gradient_of_a_unit_step_is_one():
    step = torch.zeros(6, 6)
    step[:, 3:] = 1
    assert [part.abs().max().item() for part in gradient(step)] == [1, 0]
    assert [part.max().item() for part in gradient(step.T)] == [0, 1]


def test_misalignment_is_the_frame_polynomial():
    u, v, z = np.exp(1j * np.radians([10, 70, 33]))
    c0, c2 = u**2 * v**2, -(u**2 + v**2)
    frame = torch.tensor([c0.real, c0.imag, c2.real, c2.imag]).reshape(1, 4, 1, 1)
    for direction, expected in ((u, 0), (-v, 0), (z, abs((z**2 - u**2) * (z**2 - v**2)) ** 2)):
        squared = torch.tensor(direction**2)
        assert misalignment(frame, squared.real, squared.imag).item() == pytest.approx(expected, abs=1e-9)


def terms_of(sample, interior=None, edge=None, turn=0, noise=0.0):
    maps = np.stack([sample.interior if interior is None else interior, sample.edge if edge is None else edge])
    c0 = -np.exp(4j * np.radians(20 + turn))
    frame = torch.tensor([c0.real, c0.imag, 0, 0]).reshape(1, 4, 1, 1).expand(1, 4, *SHAPE)
    frame = frame + noise * torch.randn(frame.shape, generator=torch.Generator().manual_seed(0))
    values = loss_terms(Prediction(torch.from_numpy(maps)[None].logit(1e-4), frame), default_collate([sample]), 0.2)
    return dict(zip(TERMS, values.tolist(), strict=True))


def test_each_term_rises_with_the_fault_that_it_is_for():
    sample = sample_of([HOUSE])
    right, blank = terms_of(sample), np.zeros(SHAPE, np.float32)
    faults = {
        ("interior",): terms_of(sample, interior=blank),
        ("edge", "interior_edge"): terms_of(sample, edge=np.roll(sample.edge, 12, axis=(0, 1))),
        ("align", "align90", "interior_field", "edge_field"): terms_of(sample, turn=45),
        ("smooth",): terms_of(sample, noise=0.3),
    }
    assert max(right["align"], right["align90"], right["smooth"]) < 1e-6
    for names, wrong in faults.items():
        assert all(wrong[name] > 2 * right[name] + 1e-3 for name in names), names


def test_no_term_counts_pixels_without_imagery():
    valid = np.ones(SHAPE, bool)
    valid[:, 48:] = False
    sample = sample_of([HOUSE], valid=valid)
    junk = sample.interior.copy()
    junk[:, 50:] = np.random.default_rng(0).random((96, 46))
    assert terms_of(sample, interior=junk) == pytest.approx(terms_of(sample))


def test_an_empty_crop_has_finite_terms():
    assert np.isfinite(list(terms_of(sample_of(shapely.polygons(np.empty((0, 4, 2))))).values())).all()


def test_the_coupling_terms_ramp_up_over_five_epochs():
    for epoch, coupling in ((0, 0), (2.5, 0.1), (5, 0.2), (50, 0.2)):
        assert term_weights(TERMS, LossWeights(), epoch).tolist() == pytest.approx(
            [10, 1.5, 1, 0.2, 0.005, *[coupling] * 3]
        )


def painted(polygons, colour, valid=None):
    valid = np.ones((96, 96), bool) if valid is None else valid
    pixels = np.full((96, 96, 3), colour, np.uint8) * valid[..., None]
    return draw_sample(pixels, valid, Walls.of(np.array(polygons, dtype=object)), False, Targets())


def test_only_buildings_that_fit_on_open_ground_are_pasted_and_their_targets_come_along():
    own, free, clashing = shapely.box(5, 5, 30, 30), shapely.box(60, 60, 85, 80), shapely.box(32, 5, 50, 30)
    mixed, expected = copy_paste(painted([own], 50), painted([free, clashing], 200)), painted([own, free], 0)
    assert np.array_equal(mixed.interior, expected.interior) and np.array_equal(mixed.edge, expected.edge)
    assert (mixed.pixels[60:80, 60:85] == 200).all() and (mixed.pixels[:40] == 50).all()


@pytest.mark.parametrize("seed", range(5))
def test_across_a_seam_the_targets_follow_the_pixels(seed):
    roof, ground = painted([shapely.box(-9, -9, 105, 105)], 200), painted([], 50, np.tri(96, dtype=bool))
    mixed = join_at_seam(np.random.default_rng(seed), ground, roof)
    assert mixed.valid.all() and np.array_equal(mixed.interior == 1, mixed.pixels[..., 0] == 200)


def test_a_collar_is_taught_as_ground_and_a_double_exposure_as_nothing():
    valid = np.tri(96, dtype=bool)
    roof = painted([shapely.box(-9, -9, 105, 105)], 200, valid)
    labelled = label_fill_as_background(roof)
    assert np.array_equal(labelled.interior, valid) and labelled.interior_weight.all()
    double = mixup(np.random.default_rng(0), roof, painted([], 50))
    assert 125 <= double.pixels[50, 10, 0] < 200 and np.array_equal(double.valid, valid)
    assert not (double.interior_weight.any() or double.edge_weight.any() or double.edge.any())


def test_a_large_roof_counts_for_more_and_the_ground_beside_it_does_not():
    walls, valid = Walls.of(np.array([box(-100, -100, 40, 200), box(70, 40, 76, 46)])), np.ones(SHAPE, bool)
    plain, weighted = (
        draw_sample(np.zeros((*SHAPE, 3), np.uint8), valid, walls, False, Targets(large_weight=weight)).interior_weight
        for weight in (0, 2)
    )
    assert (weighted / plain)[43, [20, 45, 73]] == pytest.approx([2.81, 1, 1.01], abs=0.01)


def test_decoys_are_painted_only_on_open_ground_with_imagery():
    valid = np.ones(SHAPE, bool)
    valid[85:] = False
    sample, painted = sample_of([box(0, 0, 30, 96)], valid=valid), np.zeros(SHAPE, int)
    sample = sample._replace(pixels=np.full((*SHAPE, 4), 10, np.uint8))
    for seed in range(20):
        changed = with_decoys(np.random.default_rng(seed), sample, 0.5)
        assert changed.interior is sample.interior and (changed.pixels[..., 3] == 10).all()
        painted += changed.pixels.max(axis=2) > 90
    assert (sample.pixels == 10).all() and painted[:85, 30:].mean() > 1
    assert not painted[:, :30].any() and not painted[85:].any()


def test_a_teachers_other_views_are_turned_back():
    seen = []

    def forward_with_features(pixels):
        """It turns with its input. Its frame is not right-angled, so c2 counts."""
        seen.extend(pixels)
        maps = pixels.permute(0, 3, 1, 2)
        down, across = torch.gradient(maps, dim=(2, 3))
        u, v, _ = torch.complex(across, down).unbind(1)
        c0, c2 = u**2 * v**2, -(u**2) - v**2
        return Prediction(maps[:, :2], torch.stack([c0.real, c0.imag, c2.real, c2.imag], dim=1)), maps

    crops = torch.rand(1, 6, 6, 3, generator=torch.Generator().manual_seed(0)).expand(9, -1, -1, -1)
    lesson = from_other_views(SimpleNamespace(forward_with_features=forward_with_features), crops)
    assert len(torch.stack(seen).unique(dim=0)) == 8
    torch.testing.assert_close(lesson, forward_with_features(crops))
