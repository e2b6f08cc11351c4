"""Training on imagery without outlines, and the painted hard cases."""

import json

import cv2
import geopandas as gpd
import numpy as np
import pytest
import shapely
import torch
from support import footprint, write_raster

import footprint_cli
from footprint_cli.core.window import Window
from footprint_cli.errors import FootprintError
from footprint_cli.model.model_file import read_card
from footprint_cli.model.storage import load_model, save_model
from footprint_cli.synthetic import generate_town
from footprint_cli.training.collage import fill_from
from footprint_cli.training.data import TrainingData, card_for
from footprint_cli.training.distributed import DistributedContext
from footprint_cli.training.hard_cases import in_false_colour, with_cast_shadows, with_cloud, with_shaded_slopes
from footprint_cli.training.presets import build_recipe
from footprint_cli.training.pseudo_labels import PseudoLabels, corrected_by_boxes, with_pseudo_labels
from footprint_cli.training.recipe import Augmentation, Targets
from footprint_cli.training.targets import draw_sample
from footprint_cli.training.walls import Walls
from footprint_cli.util.progress import silent

PLAIN = {"augmentation": dict.fromkeys(Augmentation.__struct_fields__, 0) | {"scale": 1.3}, "crop_size": 128}
FROM_BUNDLED = {"start_from": "default", "pseudo_labels": {"scales": [1, 1, 0.75]}}
QUICK = ["--epochs", 1, "--steps-per-epoch", 2, "--batch-size", 2, "--crop-size", 64]


@pytest.fixture(scope="module")
def village(tmp_path_factory):
    """Taller than the squares that the teacher labels, so that two of them meet."""
    folder, town = tmp_path_factory.mktemp("village"), generate_town(3, (900, 200))
    town.save(folder / "village.tif", folder / "village.gpkg")
    return folder, town


def crops_of(source, root, work, *changes, count=12):
    recipe = build_recipe("compact", PLAIN, FROM_BUNDLED, {"train": [source]}, *changes)
    with TrainingData(recipe, card_for(recipe), root).prepared(
        work, DistributedContext(torch.device("cpu")), silent
    ) as (crops, _):
        return [crops.drawn(index) for index in range(count)]


def test_stored_fields_turn_and_flip_with_the_crop(tmp_path, village):
    source = {"dataset": "scene", "image": "village.tif", "labels": "village.gpkg", "labelled_area": "all"}
    stored = {"teacher": "default", "store_teacher": True}
    labelled = crops_of(source, village[0], tmp_path, stored, {"pseudo_labels": {"share": 0, "mining": 0}})
    # Without mining both draw nearly the same places, and exactly the same views.
    taught = crops_of(
        {"dataset": "unlabelled", "image": "village.tif"}, village[0], tmp_path, {"pseudo_labels": {"mining": 0}}
    )
    pairs = [(true, own) for true, own in zip(labelled, taught, strict=True) if np.array_equal(true.pixels, own.pixels)]
    assert len(pairs) >= 6
    for true, own in pairs:
        assert abs(true.interior - own.interior)[true.valid > 0].mean() < 0.03
        on_wall = (true.edge > 0.9) & (true.vertex == 0) & (true.valid > 0)
        assert (true.tangent * own.tangent).sum(axis=0)[on_wall].mean() > 0.8


@pytest.mark.parametrize("form", ["pixels", "coco", "layer"])
def test_outside_the_boxes_is_ground_whatever_the_teacher_sees(tmp_path, village, form):
    folder, town = village
    bounds = shapely.bounds(town.polygons)
    boxes = tmp_path / ("boxes.gpkg" if form == "layer" else "boxes.json")

    def roof_share(kept):
        annotations = [{"image_id": 7, "bbox": [*box[:2], *(box[2:] - box[:2])]} for box in kept]
        coco = {"images": [{"id": 7, "file_name": "tiles/village.tif"}], "annotations": annotations}
        if form == "layer":
            gpd.GeoSeries(town.grid.to_map(shapely.box(*kept.T)), crs=town.grid.crs).to_crs(4326).to_file(boxes)
        else:
            boxes.write_text(json.dumps(coco if form == "coco" else {"village.tif": kept.tolist()}), "utf-8-sig")
        source = {"dataset": "boxes", "image": "village.tif", "boxes": str(boxes)}
        crops = crops_of(source, folder, tmp_path, {"pseudo_labels": {"scales": [1], "mining": 0}})
        assert np.mean([crop.interior_weight[crop.valid > 0].mean() for crop in crops]) > 0.95
        return np.mean([crop.interior.mean() for crop in crops])

    assert roof_share(bounds) > 0.15 > 0.01 > roof_share(np.array([[0.0, 0, 4, 4]]))


def test_boxes_lift_a_faint_roof_damp_its_ridge_and_give_an_empty_box_no_loss():
    interior, edge = np.zeros((2, 60, 200), np.float32)
    interior[10:40, 10:40], interior[10:40, 60:90], interior[10:40, 160:190] = 0.9, 0.25, 0.9
    edge[25, 10:40] = edge[10, 10:40] = 0.9
    boxes = [Window(10, left, 40, left + 30) for left in (10, 60, 110)]
    labels = corrected_by_boxes(PseudoLabels(interior, edge, edge.astype(complex), np.ones_like(edge)), boxes)
    sure, faint, missed, false = (np.s_[20, column] for column in (25, 75, 125, 175))
    assert labels.interior[sure] == pytest.approx(0.9) and labels.interior[faint] > 0.5
    assert labels.weight[missed] == 0 and labels.weight[faint] > 1
    assert (labels.interior[false], labels.weight[false]) == (0, 1)
    assert labels.edge[25, 25] < 0.5 < labels.edge[10, 25]


def test_a_teachers_faint_answer_away_from_roofs_carries_no_loss():
    interior = np.zeros((96, 96), np.float32)
    interior[10:30, 10:32], interior[10:30, 10:30], interior[60:80, 60:80] = 0.2, 0.9, 0.2
    labels = PseudoLabels(interior, 0 * interior, interior.astype(np.complex64), np.ones_like(interior))
    weight = with_pseudo_labels(house(), labels, 1).interior_weight
    assert weight[[20, 20, 50, 70], [20, 31, 50, 70]].tolist() == [1, 1, 1, 0]


def test_a_source_takes_a_pattern_and_a_teacher_of_its_own(tmp_path, village, unprepared):
    network, card = load_model("default")
    network.decoder.mask.output.bias.data += 1000
    save_model(tmp_path / "all-roof.safetensors", network, card)
    source = {"dataset": "unlabelled", "image": "vill*.tif", "teacher": str(tmp_path / "all-roof.safetensors")}
    crops = crops_of(source, village[0], tmp_path, {"pseudo_labels": {"scales": [1], "mining": 0}}, count=3)
    assert all(crop.interior[crop.valid > 0].mean() > 0.95 for crop in crops)


def test_a_gap_between_two_boxes_is_ground_though_the_teacher_joins_them():
    roof = np.full((40, 70), 0.9, np.float32)
    labels = PseudoLabels(roof, 0 * roof, roof.astype(complex), np.ones_like(roof))
    row = corrected_by_boxes(labels, [Window(5, 5, 35, 33), Window(5, 36, 35, 65)]).interior[20] > 0.5
    assert row[3:33].all() and not row[33:36].any() and row[36:67].all()


def test_ridge_weight_counts_only_deep_within_a_drawn_outline():
    walls, valid = Walls.of(np.array([shapely.box(20, 30, 76, 60)])), np.ones((96, 96), bool)
    for merged, expected in ((False, [0, 0, 2]), (True, [0, 0, 0])):
        plain, weighted = (
            draw_sample(np.zeros(()), valid, walls, merged, Targets(ridge_weight=weight)) for weight in (0, 2)
        )
        assert (weighted.edge_weight - plain.edge_weight)[[20, 31, 45], 48] == pytest.approx(expected)


def test_crops_are_drawn_where_the_starting_model_is_wrong(tmp_path, village):
    """Three tiles of grass and one of houses are all said to be empty."""
    (tmp_path / "tiles").mkdir()
    grass = np.full((192, 192, 3), (85, 115, 65), np.uint8)
    for number, pixels in enumerate([village[1].pixels[300:492, :192], grass, grass, grass]):
        cv2.imwrite(str(tmp_path / f"tiles/{number}.png"), pixels[..., ::-1])
    train = {"train": [{"dataset": "empty", "image": "tiles"}, {"dataset": "towns", "count": 1, "weight": 1e-9}]}
    shares = []
    for mining in (0, 20):
        settings = {"teacher": "default", "pseudo_labels": {"mining": mining}}
        crops = crops_of(None, tmp_path, tmp_path / "work", train, settings, count=60)
        assert not any(crop.interior.any() or crop.edge.any() for crop in crops)
        shares.append(np.mean([crop.pixels[crop.valid > 0].std(axis=0).max() > 15 for crop in crops]))
    assert shares[0] < 0.4 and shares[1] > 0.65


def test_the_options_add_each_kind_of_imagery(tmp_path, village, unprepared):
    folder, town = village
    write_raster(tmp_path / "field.tif", np.full((3, 96, 96), 90, np.uint8))
    write_raster(tmp_path / "more.tif", town.pixels[:128, :128].transpose(2, 0, 1))
    (tmp_path / "quick.toml").write_text("pseudo_labels = { scales = [1] }")
    sources = ["--image", folder / "village.tif", "--boxes", folder / "village.gpkg"]
    sources += ["--empty", "field.tif", "--unlabelled", "more.tif", "--recipe", "quick.toml"]
    footprint("train", *sources, "--from", "default", *QUICK, cwd=tmp_path, as_on_windows=True)
    assert read_card(tmp_path / "model.safetensors").training_steps == 2
    assert footprint_cli.infer(
        folder / "village.tif", tmp_path / "a.gpkg", model=tmp_path / "model.safetensors"
    ).buildings


@pytest.mark.parametrize(
    ("boxes", "cause"),
    [
        ('{"other.tif": []}', "does not list village.tif"),
        ('{"village.tif": [[50, 50, 20, 30]]}', "left, top, right, bottom"),
        ('{"village.tif": [[1, 2, 3]]}', "length 4"),
        ("[" * 100_000, "Cannot read the boxes"),
    ],
    ids=range(4),
)
def test_boxes_that_cannot_be_right_are_refused(tmp_path, village, boxes, cause):
    (tmp_path / "boxes.json").write_text(boxes)
    source = {"dataset": "boxes", "image": "village.tif", "boxes": str(tmp_path / "boxes.json")}
    with pytest.raises(FootprintError, match=cause):
        crops_of(source, village[0], tmp_path)


def test_empty_imagery_alone_is_refused(tmp_path, village):
    with pytest.raises(FootprintError, match="learns to find nothing"):
        crops_of({"dataset": "empty", "image": "village.tif"}, village[0], tmp_path)


def house(valid=None):
    """A grey roof on grass."""
    valid = np.ones((96, 96), bool) if valid is None else valid
    sample = draw_sample(np.zeros(()), valid, Walls.of(np.array([shapely.box(20, 30, 76, 60)])), False, Targets())
    pixels = np.where(sample.interior[..., None] > 0.5, 160, (70, 110, 60)).astype(np.uint8)
    return sample._replace(pixels=pixels * valid[..., None])


@pytest.mark.parametrize("seed", range(6))
def test_shade_changes_no_target_and_falls_on_one_slope_or_beside_the_roof(seed):
    plain, rng = house(), np.random.default_rng(seed)
    cast = with_cast_shadows(rng, plain)
    assert (cast.pixels[33:57, 23:73] == 160).all() and (cast.pixels[..., 1] < 80).sum() > 50
    sloped = next(one for _ in range(20) if ((one := with_shaded_slopes(rng, plain)).pixels != plain.pixels).any())
    shaded, lit = sorted(sloped.pixels[corner].mean() for corner in (np.s_[33:42, 23:44], np.s_[48:57, 52:73]))
    assert shaded < 135 and lit == 160 and np.array_equal(sloped.pixels[:27], plain.pixels[:27])
    assert all(one.edge is plain.edge and one.interior is plain.interior for one in (cast, sloped))


@pytest.mark.parametrize("seed", range(6))
def test_what_a_cloud_hides_is_ground(seed):
    plain = house()
    cloudy = with_cloud(np.random.default_rng(seed), plain)
    untouched = (cloudy.pixels == plain.pixels).all(axis=2)
    hidden = (cloudy.pixels.min(axis=2) > 185) & (plain.interior == 0)
    assert hidden.any() and (cloudy.interior_weight[hidden & (plain.edge == 0)] > 0).all()
    assert np.array_equal(cloudy.interior[untouched], plain.interior[untouched])
    assert (cloudy.pixels[cloudy.interior < plain.interior] > 165).all()


def test_in_false_colour_grass_is_red_and_a_grey_roof_is_not():
    pixels = in_false_colour(np.random.default_rng(0), house()).pixels.astype(int)
    assert pixels[5, 5, 0] > 1.5 * pixels[5, 5, 1] and pixels[45, 45, 0] <= pixels[45, 45, 1] == 160


def test_filling_keeps_the_imagery_and_brings_the_other_crops_targets():
    own = house(np.tri(96, dtype=bool))
    mixed = fill_from(np.random.default_rng(0), own, house())
    assert mixed.valid.all() and np.array_equal(mixed.pixels[own.valid > 0], own.pixels[own.valid > 0])
    assert np.array_equal(mixed.interior > 0.5, mixed.pixels[..., 0] == 160)
