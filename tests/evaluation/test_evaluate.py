import json
import math
import subprocess
import sys

import geopandas as gpd
import numpy as np
import pytest
import shapely
from affine import Affine
from shapely import Polygon, affinity, box
from support import GROUND, SHARED, exact_maps, footprint, write_layer, write_raster

import footprint_cli
from footprint_cli.errors import FootprintError
from footprint_cli.synthetic import generate_town

SQUARE = box(0, 0, 10, 10)
SCORER = SHARED / "tools/score.py"


@pytest.fixture
def score(tmp_path):
    def run(predicted, truth, scores=None, **options):
        columns = {} if scores is None else {"score": scores}
        files = (
            write_layer(tmp_path / "predicted.gpkg", predicted, **columns),
            write_layer(tmp_path / "truth.gpkg", truth),
        )
        return footprint_cli.evaluate(*files, **options).summary()

    return run


def assert_figures(figures, **expected):
    assert {key: figures[key] for key in expected} == pytest.approx(expected, abs=2e-3)


def test_a_layer_against_itself_is_perfect(score, town):
    figures = score(town.polygons, town.polygons)
    assert_figures(
        figures, **dict.fromkeys(["iou", "boundary_iou", "f1_50", "f1_75", "ap", "ar", "c_iou", "vertex_ratio"], 1)
    )
    assert_figures(figures, **dict.fromkeys(["mta", "polis", "corner_rmse", "line_distance", "invalid_ratio"], 0))


def test_a_square_moved_by_one_metre(score):
    # The bands of 36 m² share 9 m² along the top and along the bottom. Two corners of each lie on the other's outline.
    assert_figures(
        score([box(1, 0, 11, 10)], [SQUARE]),
        iou=90 / 110,
        boundary_iou=18 / 54,
        polis=0.5,
        corner_rmse=1,
        line_distance=1,
        c_iou=90 / 110,
        ap=0.7,
        ar=0.7,
        ap75=1,
        right_angles=1,
        edge_smoothness=0,
    )


def test_a_square_with_one_corner_cut_off(score):
    cut = Polygon([(0, 0), (5, 0), (10, 0), (10, 8), (8, 10), (0, 10)])
    assert_figures(
        score([cut], [SQUARE]),
        iou=0.98,
        mta=45,
        vertex_ratio=5 / 4,
        c_iou=0.98 * (1 - 1 / 9),
        polis=math.sqrt(2) / 8,
        corner_rmse=math.sqrt(4 / 4),
        line_distance=math.sqrt(2),
        right_angles=3 / 5,
        edge_smoothness=np.std([90, 90, 90, 135, 135]),
    )


def test_max_tangent_angle_is_the_mean_of_predictions_that_lie_mostly_on_the_truth(score):
    sloping = Polygon([(0, 0), (40, 0), (40, 10 + 40 * math.tan(math.radians(3))), (0, 10)])
    truth = [box(0, 0, 40, 10), box(100, 0, 140, 40), box(200, 0, 210, 10)]
    figures = score([sloping, truth[1], affinity.rotate(box(207, 0, 217, 10), 30)], truth)
    assert figures["mta"] == pytest.approx(3 / 2, abs=0.01)


def test_the_line_distance_sees_the_order_along_the_outline(score):
    # Slots 8 m deep from opposite walls: no point is over 1 m from the other ring, but walkers must part by 8 m.
    up, down = box(0, 0, 40, 10) - box(19.9, 0, 20.1, 8), box(0, 0, 40, 10) - box(19.9, 2, 20.1, 10)
    assert score([up], [down])["line_distance"] == pytest.approx((1 + 8) / 2, abs=0.002)


def test_detection_figures_by_threshold_size_and_score(score):
    truth = [box(0, 0, 5, 5), box(20, 0, 40, 20), box(50, 0, 70, 20), box(100, 0, 140, 40)]
    predicted = [box(20, 0, 40, 20), box(200, 0, 205, 5), box(50, 0, 70, 12.5), box(20, 0, 40, 19)]
    figures = score(predicted, truth, scores=[0.9, 0.8, 0.7, 0.6])
    assert_figures(
        figures,
        precision_50=2 / 4,
        recall_50=2 / 4,
        f1_75=1 / 4,
        precision_50_medium=2 / 3,
        recall_50_medium=1,
        f1_50_medium=0.8,
        f1_50_small=0,
        recall_50_large=0,
        ap50=(26 + 25 * 2 / 3) / 101,
        ap75=26 / 101,
        ar=(3 * 0.5 + 7 * 0.25) / 10,
        iou=650 / 2450,
    )
    assert figures["precision_50_large"] is None


def test_a_large_scene_has_no_cap_of_100_detections(score):
    houses = [box(20 * x, 20 * y, 20 * x + 9, 20 * y + 9) for x in range(40) for y in range(40)]
    assert_figures(score(houses, houses), ap=1, ar=1, boundary_iou=1, predicted=1600)


def test_faulty_geometries_are_repaired_and_counted(score):
    bow_tie = Polygon([(20, 0), (30, 10), (30, 0), (20, 10)])
    thin_l = box(100, 0, 120, 20) - box(102, 2, 120, 20)
    truth = [shapely.force_3d(SQUARE, 5), None, bow_tie, box(40, 0, 50, 10) | box(60, 0, 70, 10), thin_l]
    figures = score([SQUARE, bow_tie, box(40, 0, 50, 10), box(60, 0, 70, 10), thin_l], truth)
    assert_figures(figures, truth_null=1, truth_3d=1, truth_invalid=1, truth_multipart=1, truth=6)
    assert_figures(figures, iou=1, f1_75=1, invalid_ratio=1 / 5, abnormal_hull_ratio=1 / 6)


@pytest.mark.parametrize(("predicted", "truth"), [([], [SQUARE]), ([SQUARE], []), ([], [])])
def test_empty_layers_give_valid_json_a_report_and_error_layers(tmp_path, predicted, truth):
    write_layer(tmp_path / "p.gpkg", predicted)
    write_layer(tmp_path / "t.gpkg", truth)
    done = footprint(
        "evaluate", "p.gpkg", "--truth", "t.gpkg", "--json", "--report", "r.html", "--errors", "e.gpkg", cwd=tmp_path
    )
    figures = json.loads(done.stdout, parse_constant=pytest.fail)
    assert figures["iou"] == figures["f1_50"] == (0 if predicted or truth else None)
    assert (figures["mta"], figures["ap"]) == (None, 0 if truth else None) and "Warning" not in done.stderr
    assert [len(gpd.read_file(tmp_path / "e.gpkg", layer=name)) for name in ("missed", "false")] == [
        len(truth),
        len(predicted),
    ]


@pytest.mark.parametrize("crs", [4326, 3857, 2263])
def test_distances_are_ground_metres_in_any_crs(tmp_path, crs):
    new_york = "+proj=tmerc +lat_0=40.7 +lon_0=-74 +datum=WGS84"
    gpd.GeoSeries([box(1, 0, 11, 10)], crs=new_york).to_crs(32618).to_file(tmp_path / "p.shp")
    gpd.GeoSeries([SQUARE], crs=new_york).to_crs(crs).to_file(tmp_path / "t.gpkg")
    assert_figures(
        footprint_cli.evaluate(tmp_path / "p.shp", tmp_path / "t.gpkg").summary(), corner_rmse=1, iou=90 / 110
    )


@pytest.mark.parametrize("geometry", [None, shapely.Point(1, 1)])
def test_a_layer_without_any_polygon_is_refused(score, geometry):
    with pytest.raises(FootprintError, match="none with a readable polygon"):
        score([geometry], [SQUARE])


def test_layers_that_do_not_overlap_show_both_extents(tmp_path):
    write_layer(tmp_path / "p.gpkg", [box(5000, 0, 5010, 10)])
    write_layer(tmp_path / "t.gpkg", [box(1, 1, 10, 10)])
    message = footprint("evaluate", "p.gpkg", "--truth", "t.gpkg", cwd=tmp_path, code=1).stderr
    assert "p.gpkg spans 5000 0 5010 10" in message and "t.gpkg spans 1 1 10 10" in message


@pytest.mark.filterwarnings("ignore:'crs' was not provided")
def test_layers_without_a_crs_are_in_pixels_and_cannot_meet_a_map(tmp_path):
    gpd.GeoSeries([SQUARE]).to_file(tmp_path / "pixels.shp")
    assert footprint_cli.evaluate(tmp_path / "pixels.shp", tmp_path / "pixels.shp").summary()["unit"] == "px"
    with pytest.raises(FootprintError, match=r"pixels\.shp has none"):
        footprint_cli.evaluate(tmp_path / "pixels.shp", write_layer(tmp_path / "t.gpkg", [SQUARE]))


def test_only_the_area_of_interest_or_the_imagery_is_scored(score, tmp_path):
    predicted, truth = [SQUARE, box(20, 0, 25, 10)], [SQUARE, box(20, 0, 40, 10), box(50, 0, 60, 10)]
    gpd.GeoSeries([box(-5, -5, 25, 15)], crs=GROUND).to_crs(4326).to_file(tmp_path / "aoi.gpkg")
    pixels = np.full((3, 20, 70), 99, np.uint8)
    pixels[..., 30:] = 0
    write_raster(tmp_path / "image.tif", pixels, nodata=0, crs=GROUND, transform=Affine(1, 0, -5, 0, -1, 15))
    assert_figures(score(predicted, truth), iou=150 / 400)
    assert_figures(score(predicted, truth, aoi=tmp_path / "aoi.gpkg"), iou=1, truth=2, f1_75=1)
    assert_figures(score(predicted, truth, image=tmp_path / "image.tif"), iou=1, truth=2, f1_75=1)
    assert_figures(score(predicted, truth, image=tmp_path, min_area=60), truth=1, predicted=1)


@pytest.mark.parametrize(("value", "nodata"), [(1, None), (255, 0), (1, 255)])
def test_against_a_mask_touching_predictions_are_merged_and_the_table_says_so(tmp_path, value, nodata):
    mask = np.zeros((60, 2200), np.uint8)
    mask[10:50, 2000:2100] = value
    write_raster(tmp_path / "mask.tif", mask, nodata=nodata, crs=GROUND, transform=Affine(0.5, 0, 0, 0, -0.5, 30))
    write_layer(tmp_path / "p.gpkg", [box(1000, 5, 1020, 25), box(1020, 5, 1050, 25), box(0, 100, 10, 110)])
    assert_figures(
        footprint_cli.evaluate(tmp_path / "p.gpkg", tmp_path / "mask.tif").summary(),
        predicted=1,
        truth=1,
        iou=1,
        vertex_ratio=1,
    )
    assert "were merged" in footprint("evaluate", "p.gpkg", "--truth", "mask.tif", cwd=tmp_path).stdout


def test_the_error_layers_are_in_the_references_crs(tmp_path):
    write_layer(tmp_path / "p.gpkg", [box(1, 0, 11, 10), box(20, 0, 24, 10)], score=[0.9, 0.6])
    gpd.GeoSeries([SQUARE, box(20, 0, 30, 10)], crs=GROUND).to_crs(3857).to_file(tmp_path / "t.gpkg")
    for _ in range(2):
        footprint_cli.evaluate(tmp_path / "p.gpkg", tmp_path / "t.gpkg", errors=tmp_path / "e.gpkg", overwrite=True)
    for name, iou, bounds in (
        ("matched", 0.818, (1, 0, 11, 10)),
        ("missed", 0.4, (20, 0, 30, 10)),
        ("false", 0.4, (20, 0, 24, 10)),
    ):
        layer = gpd.read_file(tmp_path / "e.gpkg", layer=name)
        assert (layer.crs, layer.iou.tolist()) == ("EPSG:3857", [iou])
        assert layer.to_crs(GROUND).total_bounds == pytest.approx(bounds, abs=1e-4)


@pytest.mark.parametrize(
    ("place", "suffix", "unit"), [({}, "tif", "m"), ({"crs": None, "transform": None}, "png", "px")]
)
def test_a_model_on_a_data_sets_validation_split(tmp_path, place, suffix, unit):
    for folder in ("images", "gt"):
        (tmp_path / "val" / folder).mkdir(parents=True)
    regions = 0
    for seed, shape in enumerate([(300, 300), (270, 330)]):
        town = generate_town(seed, shape)
        mask = exact_maps(town.polygons, shape)[0] > 0.5
        write_raster(tmp_path / f"val/images/{seed}.{suffix}", town.pixels.transpose(2, 0, 1), **place)
        write_raster(tmp_path / f"val/gt/{seed}.{suffix}", mask * np.uint8(255), **place)
        regions += shapely.get_num_geometries(shapely.union_all(shapely.buffer(town.polygons, 0.01)))
    files = {"errors": tmp_path / "e.gpkg", "report": tmp_path / "r.html"}
    figures = footprint_cli.evaluate(model="default", dataset="folder", root=tmp_path, **files).summary()
    assert (figures["unit"], figures["merged"], figures["truth"]) == (unit, True, regions)
    assert figures["iou"] > 0.9 and figures["recall_75"] > 0.9
    assert set(gpd.read_file(files["errors"], layer="matched").image) == {f"0.{suffix}", f"1.{suffix}"}
    assert "data:image/jpeg" in files["report"].read_text()


@pytest.mark.skipif(not SCORER.exists(), reason="needs the independent scorer")
@pytest.mark.parametrize("flags", [[], ["--dissolve"]])
def test_figures_agree_with_the_independent_scorer(tmp_path, town, town_files, flags):
    rng = np.random.default_rng(0)
    moved = [
        affinity.rotate(affinity.translate(polygon, *rng.normal(0, 2.5, 2)), rng.normal(0, 4))
        for polygon in town.polygons[5:]
    ]
    gpd.GeoSeries(town.grid.to_map(np.array(moved)), crs=town.grid.crs).to_file(tmp_path / "p.gpkg")
    expected = json.loads(subprocess.check_output([sys.executable, SCORER, tmp_path / "p.gpkg", town_files[1], *flags]))
    figures = footprint_cli.evaluate(tmp_path / "p.gpkg", town_files[1], min_area=5, dissolve=bool(flags)).summary()
    assert_figures(figures, **{key: expected[key] for key in ("iou", "f1_50", "f1_75", "polis", "right_angles")})
