import logging
import re
import subprocess
import sys

import geopandas as gpd
import numpy as np
import pytest
import shapely
from affine import Affine
from support import UTM, write_raster

import footprint_cli
from footprint_cli.model.predictor import NetworkPredictor
from footprint_cli.pipeline.stream import Pipeline
from footprint_cli.training.data import TrainingData, card_for
from footprint_cli.training.presets import build_recipe
from footprint_cli.training.registers import Registers
from footprint_cli.util.progress import silent

OFFSET = (1.3, -0.9)
WEST, NORTH = UTM["transform"].c, UTM["transform"].f
DIE_WHILE_COMPARING = """
import os, sys, footprint_cli

def die(stage, done, total):
    if stage == "Comparing":
        os._exit(9)

footprint_cli.changes(sys.argv[1], image=sys.argv[2], output=sys.argv[3], tile_size=448, threads=1, progress=die)
"""


class Stop(Exception):
    pass


@pytest.fixture(scope="module")
def stale(town, town_files, tmp_path_factory):
    """A register that lies beside the roofs, lacks a house and has one too many; its file; and the house it lacks."""
    truth = gpd.read_file(town_files[1])
    inner = town.grid.outline().buffer(-15)
    missing = truth[(truth.kind == "house") & truth.within(inner)].area.idxmax()
    free = shapely.maximum_inscribed_circle(inner - truth.union_all()).coords[0]
    outlines = [*truth.geometry.drop(missing), shapely.Point(free).buffer(5, cap_style="square")]
    names = [f"<i>{number}" for number in range(len(outlines))]
    register = gpd.GeoDataFrame({"name_id": names}, geometry=outlines, crs=truth.crs)
    register.geometry = register.translate(*OFFSET)
    register.to_file(path := tmp_path_factory.mktemp("stale") / "register.gpkg")
    return register, path, truth.geometry[missing]


def test_a_killed_or_stopped_run_resumes_and_lists_the_true_changes_first(stale, town_files, tmp_path, monkeypatch):
    register, path, missing = stale
    options = {"image": town_files[0], "output": tmp_path / "changes.gpkg", "tile_size": 448, "threads": 1}

    def stop(stage, done, total):
        if done == total:
            raise Stop

    killed = subprocess.run([sys.executable, "-c", DIE_WHILE_COMPARING, path, options["image"], options["output"]])
    assert killed.returncode == 9 and [file.name for file in tmp_path.iterdir()] == ["changes.gpkg.work"]
    monkeypatch.setattr(NetworkPredictor, "__call__", lambda *_: pytest.fail("A finished block ran again."))
    with pytest.raises(Stop):
        footprint_cli.changes(path, progress=stop, **options)
    summary = footprint_cli.changes(path, report=tmp_path / "changes.html", **options)
    assert sorted(file.name for file in tmp_path.iterdir()) == ["changes.gpkg", "changes.html"]
    assert summary.new == 1 and summary.modified <= 1 and summary.unchanged > 0.8 * len(register)

    rows = gpd.read_file(tmp_path / "changes.gpkg", layer="changes", fid_as_index=True)
    assert rows.name_id[rows.change == "demolished"].tolist() == [register.name_id.iloc[-1]]
    assert rows.geometry.iloc[-1].centroid.distance(shapely.affinity.translate(missing, *OFFSET).centroid) < 0.5
    page, listed = (tmp_path / "changes.html").read_text("utf-8"), rows.dropna(subset="priority")
    order = listed.sort_values(["priority", "changed_m2"], ascending=False).index
    assert list(map(int, re.findall(r"fid (\d+)", page))) == order.tolist()
    assert page.count("data:image/jpeg") == len(listed) and "<i>" not in page and "&lt;i&gt;" in page


def test_the_order_in_which_roofs_are_found_changes_no_row(stale, town_files, monkeypatch):
    register, run = stale[0][::3], Pipeline.run
    usual = footprint_cli.changes(register, image=town_files[0])
    monkeypatch.setattr(Pipeline, "run", lambda *arguments: (found[::-1] for found in run(*arguments)))
    assert usual.priority[usual.change == "new"].duplicated().any()
    assert footprint_cli.changes(register, image=town_files[0]).to_wkb().equals(usual.to_wkb())


def test_the_first_look_does_not_decide_what_is_demolished(stale, town_files, monkeypatch):
    monkeypatch.setattr(NetworkPredictor, "first_look", lambda *_: pytest.fail("The first look ran."))
    rows = footprint_cli.changes(stale[0], image=town_files[0], tile_size=448)
    assert rows.change.tolist().count("demolished") == 1


def test_a_building_that_the_register_has_twice_is_demolished_twice(stale, town_files):
    register = stale[0].iloc[[*range(len(stale[0])), -1]]
    area = register.geometry.iloc[-1].buffer(5).bounds
    rows = footprint_cli.changes(register.reset_index(), image=town_files[0], bounds=area)
    assert rows.change.tolist().count("demolished") == 2


def test_what_lay_outside_infers_area_is_not_checked(stale, town_files, tmp_path):
    register, path, _ = stale
    footprint_cli.infer(town_files[0], tmp_path / "found.shp", bounds=(WEST, 0, WEST + 100, NORTH))
    rows = footprint_cli.changes(path, tmp_path / "found.shp").iloc[: len(register) - 1]
    assert set(rows.change[rows.bounds.maxx > WEST + 105]) == {"not_checked"}
    assert "demolished" not in set(rows.change) and (rows.change == "unchanged").sum() > 5


def test_the_buildings_of_a_damaged_sheet_are_not_checked(stale, town, tmp_path):
    register, path, _ = stale
    (sheets := tmp_path / "sheets").mkdir()
    for name, left in (("west.tif", 0), ("east.tif", 352)):
        place = UTM["transform"] @ Affine.translation(left, 0)
        write_raster(sheets / name, town.pixels[:, left : left + 352].transpose(2, 0, 1), transform=place)
    (sheets / "east.tif").write_bytes((sheets / "east.tif").read_bytes()[:20_000])
    rows = footprint_cli.changes(path, image=sheets, skip_errors=True).iloc[: len(register) - 1]
    assert set(rows.change[rows.bounds.minx > WEST + 110]) == {"not_checked"}
    assert "demolished" not in set(rows.change) and (rows.change == "unchanged").sum() > 5


def test_an_area_of_interest_checks_the_buildings_on_its_border_too(stale, town, town_files):
    register, path, _ = stale
    area = shapely.box(WEST, NORTH - 60, WEST + 60, NORTH)
    rows = footprint_cli.changes(path, image=town_files[0], bounds=area.bounds).iloc[: len(register)]
    belongs = rows.representative_point().within(area) & rows.within(town.grid.outline().buffer(-3))
    assert "not_checked" not in set(rows.change[belongs]) and not rows[belongs].within(area).all()
    assert set(rows.change[rows.disjoint(area)]) == {"not_checked"}


def test_evaluate_reports_an_offset_and_removes_it(stale, town_files):
    plain, aligned = (footprint_cli.evaluate(town_files[1], stale[1], align=align) for align in (False, True))
    for metrics in (plain.summary(), aligned.summary()):
        assert (-metrics["offset_x"], -metrics["offset_y"]) == pytest.approx(OFFSET, abs=0.02)
    assert plain.summary()["polis"] > 0.5 and aligned.summary()["polis"] < 0.02
    assert "1.58 m beside" in plain.notes()[0] and "was moved" in aligned.notes()[0]


def training_example(image, labels, **settings):
    source = {"dataset": "scene", "image": str(image), "labels": str(labels), "labelled_area": "all"} | settings
    recipe = build_recipe("compact", {"train": [source], "start_from": "default"})
    data = TrainingData(recipe, card_for(recipe), image.parent)
    (entry,) = Registers(recipe, data.card, data.root, "cpu", silent).for_training(recipe.train[0], data.sources[0])
    return entry, data.sources[0][0]


def test_a_register_as_labels_is_moved_and_its_faults_have_no_loss(stale, town, town_files, caplog):
    register, path, missing = stale
    caplog.set_level(logging.INFO, "footprint_cli")
    with training_example(town_files[0], path)[0].open() as example:
        gone = shapely.affinity.translate(register.geometry.iloc[-1], -OFFSET[0], -OFFSET[1])
        places = shapely.get_coordinates(example.grid.to_pixels(shapely.point_on_surface([missing, gone]))).astype(int)
        valid, labels = example.read(example.grid.window).valid, shapely.union_all(example.polygons)
    assert not valid[places[:, 1], places[:, 0]].any() and valid.mean() > 0.97
    assert np.median(shapely.area(shapely.intersection(town.polygons, labels)) / shapely.area(town.polygons)) > 0.96
    assert re.search(r"typically by 1\.[5-7] m", caplog.text)


def test_labels_that_lie_on_the_roofs_are_left_alone_and_so_is_a_register_on_request(stale, town_files):
    for labels, settings in ((town_files[1], {}), (stale[1], {"align": False})):
        used, given = training_example(town_files[0], labels, **settings)
        assert used is given
