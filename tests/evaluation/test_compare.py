import csv
import io
import json
from concurrent.futures import ThreadPoolExecutor
from html.parser import HTMLParser

import numpy as np
import pytest
import shapely
from shapely import affinity, box
from support import footprint, write_layer

import footprint_cli

HOUSES = [box(30 * x, 30 * y, 30 * x + 12, 30 * y + 9) for x in range(20) for y in range(20)]
AWKWARD = "=cmd|<img src=x onerror=alert(1)>[bold].gpkg"


def jittered(seed, metres):
    rng = np.random.default_rng(seed)
    return [affinity.translate(house, *rng.normal(0, metres, 2)) for house in HOUSES]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compare")
    for name, polygons in {
        "a.gpkg": jittered(0, 1),
        "twin.gpkg": jittered(1, 1),
        AWKWARD: jittered(2, 0.4),
        "t.gpkg": HOUSES,
    }.items():
        write_layer(folder / name, polygons, score=np.random.default_rng(len(name)).random(400))
    return folder


def compare(folder, *arguments):
    return footprint("compare", "a.gpkg", "twin.gpkg", AWKWARD, "--truth", "t.gpkg", *arguments, cwd=folder).stdout


def test_intervals_tell_a_real_gain_from_noise(folder):
    first, twin, better = json.loads(compare(folder, "--json"))["entries"]
    assert first["differences"] == {} and better["name"] == AWKWARD
    for key, sign in (("iou", 1), ("ap", 1), ("f1_75", 1), ("polis", -1)):
        assert twin["differences"][key]["low"] < 0 < twin["differences"][key]["high"]
        assert min(sign * better["differences"][key][end] for end in ("low", "high")) > 0
        assert better["differences"][key]["difference"] == pytest.approx(better[key] - first[key], abs=1e-5)
        assert key in better["best"] and key not in first["best"]


def test_the_interval_is_as_wide_as_the_binomial_one(tmp_path):
    found = np.random.default_rng(0).random(400) < 0.7
    files = [
        write_layer(tmp_path / name, polygons)
        for name, polygons in (("all.gpkg", HOUSES), ("some.gpkg", np.array(HOUSES)[found]))
    ]
    interval = footprint_cli.compare(files, files[0]).intervals[1]["recall_50"]
    assert interval.high - interval.low == pytest.approx(2 * 1.96 * np.sqrt(0.7 * 0.3 / 400), rel=0.25)


def test_regions_that_span_many_places_do_not_widen_the_interval(tmp_path):
    rows = [
        shapely.union_all([house.buffer(10, join_style="mitre") for house in HOUSES[at : at + 20]]).buffer(
            -9.9, join_style="mitre"
        )
        for at in range(0, 400, 20)
    ]
    cut = [piece for row in rows for piece in (row - box(-9, 300, 999, 300.01)).geoms]
    files = [
        write_layer(tmp_path / f"{name}.gpkg", polygons) for name, polygons in (("a", rows), ("b", cut), ("t", HOUSES))
    ]
    interval = footprint_cli.compare(files[:2], files[2]).intervals[1]["iou"]
    assert interval.high - interval.low < 0.01


def test_names_stay_text_in_the_table_the_csv_and_markdown(folder):
    table = compare(folder)
    assert AWKWARD in table and "\x1b" not in table
    assert "*" in next(line for line in table.splitlines() if line.split()[0] == "IoU")
    rows = list(csv.DictReader(io.StringIO(compare(folder, "--format", "csv"))))
    assert {row["entry"]: row["best"] for row in rows if row["figure"] == "iou"} == {
        "a.gpkg": "0",
        "twin.gpkg": "0",
        f"'{AWKWARD}": "1",
    }
    header = compare(folder, "--format", "markdown").splitlines()[0]
    assert header.replace(r"\|", "").count("|") == 5 and r"\<img" in header


def test_the_report_is_self_contained_and_keeps_names_as_text(folder):
    compare(folder, "--report", "report.html")
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag, parser.handle_data = (
        lambda tag, attributes: tags.append((tag, dict(attributes))),
        texts.append,
    )
    parser.feed((folder / "report.html").read_text())
    assert AWKWARD in texts and not {"img", "script", "link"} & {tag for tag, _ in tags}
    assert all(attributes.get("href", "#").startswith(("#", "data:")) for _, attributes in tags)
    assert {"Precision and recall at IoU 0.5", "Accuracy against cost", "Worst: the poorest matches"} <= set(texts)
    assert (
        "--overwrite"
        in footprint("compare", "a.gpkg", "--truth", "t.gpkg", "--report", "report.html", cwd=folder, code=1).stderr
    )


def test_models_and_methods_on_an_image_gain_their_costs(town_files, tmp_path):
    footprint_cli.infer(town_files[0], tmp_path / "saved.gpkg")
    result = footprint_cli.compare(["simple", "default", tmp_path / "saved.gpkg"], town_files[1], image=town_files[0])
    simple, model, saved = (score.metrics for score in result.scores)
    assert saved.items() <= model.items() and "seconds" not in saved
    assert model["f1_50"] > simple["f1_50"] and model["right_angles"] > simple["right_angles"]
    assert 8e6 < model["parameters"] < 9e6 and 120 < model["gflops_per_megapixel"] < 200 and model["seconds"] > 0


@pytest.mark.parametrize(
    ("arguments", "cause"), [("a.gpkg twin.gpkg", "--truth"), ("asm simple --truth t.gpkg", "--image")]
)
def test_wrong_usage_is_named(folder, arguments, cause):
    assert cause in footprint("compare", *arguments.split(), cwd=folder, code=2).stderr


def test_threads_bounds_the_workers(folder, monkeypatch):
    monkeypatch.setattr("footprint_cli.evaluation.geometry.CHUNK", 100)
    pools = []
    monkeypatch.setattr(
        "footprint_cli.evaluation.geometry.ThreadPoolExecutor", lambda size: pools.append(size) or ThreadPoolExecutor(1)
    )
    footprint_cli.compare([folder / "a.gpkg"], folder / "t.gpkg", threads=7)
    assert set(pools) == {7}
