import json
from itertools import pairwise

import fiona
import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from affine import Affine
from shapely import affinity, box
from support import GROUND, footprint, write_layer, write_raster

import footprint_cli

OLD = {
    "same": box(0, 0, 12, 10),
    "gone": box(20, 0, 30, 10),
    "extended": box(40, 0, 70, 20),
    "divided": box(80, 0, 100, 10),
    "left half": box(110, 0, 122, 10),
    "right half": box(122, 0, 130, 10),
    "shed": box(140, 0, 143, 3),
    "no outline": None,
    "two parts": box(150, 0, 160, 10) | box(162, 0, 170, 10),
}
NEW = [
    OLD["same"],
    box(40, 0, 70, 20) | box(45, 20, 51, 25),
    box(80, 0, 90, 10),
    box(90, 0, 100, 10),
    box(110, 0, 130, 10),
    OLD["shed"],
    OLD["two parts"],
    box(0, 30, 10, 40),
]


@pytest.mark.parametrize("lean", [(0, 0), (1.6, -1.2)])
def test_every_kind_of_change_with_the_old_attributes(tmp_path, lean):
    floors = pd.array([2, None, *range(7)], "Int64")
    write_layer(tmp_path / "old.gpkg", list(OLD.values()), name=list(OLD), floors=floors, change="x", code="007")
    gpd.GeoSeries(NEW, crs=GROUND).translate(*lean).to_crs(4326).to_file(tmp_path / "new.shp")
    summary = json.loads(
        footprint("changes", "old.gpkg", "new.shp", "-o", "out.gpkg", "--json", "--partitions", cwd=tmp_path).stdout
    )
    rows = gpd.read_file(tmp_path / "out.gpkg", layer="changes")
    assert list(zip(rows.name.fillna(""), rows.change, rows.current, strict=True)) == [
        ("same", "unchanged", True),
        ("gone", "demolished", False),
        ("extended", "modified", True),
        ("divided", "split", True),
        ("", "split", True),
        ("left half", "merged", True),
        ("right half", "merged", False),
        ("shed", "unchanged", True),
        ("no outline", "not_checked", True),
        ("two parts", "unchanged", True),
        ("", "new", True),
    ]
    assert (summary["unchanged"], summary["demolished"], summary["new"]) == (3, 1, 1)
    assert rows.geometry[0].equals(OLD["same"]) and rows.geometry[1].equals(OLD["gone"])
    assert rows[rows.current].area.sum() == pytest.approx(shapely.area(NEW).sum(), abs=0.5)
    parts = gpd.read_file(tmp_path / "out.gpkg", layer="changed_parts")
    assert list(zip(parts.part, parts.change_fid, parts.area.round(), strict=True)) == [
        ("added", 11, 100),
        ("removed", 2, 100),
        ("added", 3, 30),
    ]
    assert (
        rows.changed_m2[[1, 2, 10]].tolist() == pytest.approx([100, 30, 100], abs=0.2)
        and rows.priority[1] > rows.priority[2] > 0
    )
    assert rows.new_fid[5] == rows.new_fid[6] and rows.old_fid[:3].tolist() == [1, 2, 3]
    with fiona.open(tmp_path / "out.gpkg", layer="changes") as layer:
        assert layer.schema["properties"]["floors"].startswith("int")
        assert [(row.properties["floors"], row.properties["old_change"], row.properties["code"]) for row in layer][
            :2
        ] == [(2, "x", "007"), (None, "x", "007")]


def test_a_leaning_terrace_keeps_each_house_and_loses_the_right_one(tmp_path):
    houses = [box(left, 0, right, 10) for left, right in pairwise(range(0, 55, 5))]
    write_layer(tmp_path / "old.gpkg", houses)
    write_layer(tmp_path / "new.gpkg", [affinity.translate(house, 2, 0.5) for house in houses[:4] + houses[5:]])
    footprint_cli.changes(tmp_path / "old.gpkg", tmp_path / "new.gpkg", tmp_path / "out.gpkg")
    assert (
        gpd.read_file(tmp_path / "out.gpkg", layer="changes").change.tolist()
        == ["unchanged"] * 4 + ["demolished"] + ["unchanged"] * 5
    )


@pytest.mark.parametrize(("collar", "nodata"), [(0, 0), (0, None), (255, None)])
def test_nothing_is_demolished_or_modified_where_there_was_no_imagery(tmp_path, collar, nodata):
    pixels = np.full((3, 60, 200), 120, np.uint8)
    pixels[..., 120:] = collar
    image = write_raster(
        tmp_path / "image.tif", pixels, nodata=nodata, crs=GROUND, transform=Affine(0.5, 0, -5, 0, -0.5, 20)
    )
    write_layer(tmp_path / "old.gpkg", [box(x, 0, x + 10, 10) for x in (0, 20, 50, 70, 200)])
    write_layer(tmp_path / "new.gpkg", [box(0, 0, 10, 10), box(50, 0, 55, 10)])
    footprint_cli.changes(tmp_path / "old.gpkg", tmp_path / "new.gpkg", tmp_path / "out.gpkg", image=image)
    rows = gpd.read_file(tmp_path / "out.gpkg", layer="changes")
    assert rows.change.tolist() == ["unchanged", "demolished", "not_checked", "not_checked", "not_checked"]
    assert rows.area.tolist() == [100] * 5


@pytest.mark.parametrize(("old", "new", "kinds"), [(0, 1, ["new"]), (1, 0, ["demolished"]), (0, 0, [])])
def test_empty_layers(tmp_path, old, new, kinds):
    files = [
        write_layer(tmp_path / name, [box(0, 0, 9, 9)] * count) for name, count in (("a.gpkg", old), ("b.gpkg", new))
    ]
    footprint_cli.changes(*files, tmp_path / "out.gpkg")
    assert gpd.read_file(tmp_path / "out.gpkg", layer="changes").change.tolist() == kinds


def test_layers_of_different_places_are_not_all_demolished(tmp_path):
    write_layer(tmp_path / "old.gpkg", [box(0, 0, 9, 9)])
    write_layer(tmp_path / "new.gpkg", [box(9000, 0, 9009, 9)])
    assert (
        "do not overlap" in footprint("changes", "old.gpkg", "new.gpkg", "-o", "out.gpkg", cwd=tmp_path, code=1).stderr
    )


def compared(old, new, **options):
    layers = (gpd.GeoDataFrame(geometry=list(polygons), crs=GROUND) for polygons in (old, new))
    return footprint_cli.changes(*layers, **options)


def street(count=12):
    """Houses of different sizes, south of the origin."""
    return [box(25 * step, -60, 25 * step + 9 + step % 4, -50 + step % 3) for step in range(count)]


def moved(polygons, x, y):
    return [affinity.translate(polygon, x, y) for polygon in polygons]


def test_splits_and_merges_that_add_no_area_are_no_changes_by_default():
    old = [OLD[name] for name in ("same", "divided", "left half", "right half")]
    assert set(compared(old, [NEW[0], *NEW[2:5]]).change) == {"unchanged"}


def test_a_minimum_iou_gives_the_new_outline_to_a_building_that_differs_a_little():
    old, new = [*street(), box(0, 0, 10, 10)], [*street(), box(-1, -1, 11, 11)]
    assert set(compared(old, new).change) == {"unchanged"}
    rows = compared(old, new, min_iou=0.75)
    assert rows.change.tolist() == ["unchanged"] * 12 + ["modified"] and rows.area.iloc[-1] == pytest.approx(144)


def test_roofs_with_eaves_and_a_leaning_tower_are_unchanged_and_a_new_house_gets_its_walls():
    tower, house = box(0, 0, 40, 25), box(100, 0, 112, 10)
    roofs = shapely.buffer([*moved([*street(), house], 2, 1), *moved([tower], 2, 5.5)], 0.6, join_style="mitre")
    rows = compared([*street(), tower], roofs)
    assert rows.change.tolist() == ["unchanged"] * 13 + ["new"]
    assert rows.geometry.iloc[-1].hausdorff_distance(house) < 0.15
    assert "modified" in compared([*street(), tower], roofs, shift=0).change.tolist()


@pytest.mark.parametrize("gone", [box(8, 0, 40, 10), box(12, 0, 40, 10)])
def test_the_part_that_still_stands_of_a_building_that_is_mostly_gone_stays(gone):
    left = box(0, 0, 8, 10)
    old, new = (gpd.GeoSeries([*street(), outline], crs=GROUND) for outline in (left | gone, left))
    row = footprint_cli.changes(old, new).iloc[-1]
    assert row.change == "modified" and row.geometry.hausdorff_distance(left) < 0.05


def test_a_house_that_a_model_joined_to_a_smaller_neighbour_is_new():
    terrace = [box(0, 0, 8, 10), box(8, 0, 16, 10)]
    found = gpd.GeoDataFrame({"score": 0.95}, index=range(13), geometry=[*street(), box(0, 0, 26, 10)], crs=GROUND)
    rows = footprint_cli.changes(gpd.GeoSeries([*street(), *terrace], crs=GROUND), found)[12:]
    assert rows.change.tolist() == ["unchanged", "unchanged", "new"]


def test_a_house_that_is_gone_does_not_slide_onto_a_new_neighbour():
    rows = compared([*street(), box(0, 0, 6, 10)], [*street(), box(5, 0, 17, 12)])
    assert rows.change.tolist()[12:] == ["demolished", "new"]


@pytest.mark.parametrize("gap", [-0.4, 0.4])
def test_a_new_building_shares_its_neighbours_wall(gap):
    rows = compared([*street(), box(0, 0, 10, 10)], [*street(), box(0, 0, 10 + gap, 10), box(10 + gap, 0, 20, 10)])
    assert rows.change.tolist()[12:] == ["unchanged", "new"]
    assert rows.geometry.iloc[-1].hausdorff_distance(box(10, 0, 20, 10)) < 0.05


@pytest.mark.parametrize("seed", range(6))
def test_any_choice_among_the_changes_adds_no_overlap_and_repeats_no_id(seed):
    rng = np.random.default_rng(seed)
    corners = np.cumsum(rng.uniform(6, 14, (2, 9)), axis=1)
    lots = np.array([box(w, s, e, n) for w, e in pairwise(corners[0]) for s, n in pairwise(corners[1])])
    angle = rng.uniform(0, 90)
    lots = np.array([affinity.rotate(lot, angle, (0, 0)) for lot in lots])
    register = gpd.GeoDataFrame({"lot_id": range(64)}, geometry=lots, crs=GROUND)[rng.random(64) < 0.7]
    register = register.to_crs([4326, 32633, 3857][seed % 3])
    roofs = [
        affinity.translate(
            affinity.scale(lot, *rng.uniform(0.7, 1.6, 2) ** (rng.random() < 0.4)), *rng.normal(1, 0.3, 2)
        )
        for lot in lots[rng.random(64) < 0.8]
    ]
    options = {"partitions": True, "min_iou": 0.75} if seed % 2 else {}
    rows = footprint_cli.changes(register, gpd.GeoSeries(roofs, crs=GROUND), **options)
    assert {"new", "demolished", "modified"} <= set(rows.change)
    rows["accept"] = (rng.random(len(rows)) < 0.6) | rows.change.isin(["split", "merged"])
    for result in (rows[rows.current], footprint_cli.apply(register, rows)):
        polygons = result.to_crs(GROUND).geometry
        assert result.is_valid.all() and result.lot_id.dropna().is_unique
        assert polygons.area.sum() - shapely.union_all(polygons.make_valid(), grid_size=1e-6).area < 0.01


def test_neighbouring_areas_of_interest_share_no_change_and_lose_none():
    old, new = street(), [*street()[::2], box(100, 0, 110, 10)]
    west, east = (compared(old, new, bounds=bounds) for bounds in ((-50, -99, 105, 99), (105, -99, 999, 99)))
    assert west.change[:12].tolist()[:5] == ["unchanged", "demolished", "unchanged", "demolished", "unchanged"]
    assert ((west.change[:12] == "not_checked") == (east.change[:12] != "not_checked")).all()
    assert [*west.change, *east.change].count("new") == 1


def test_a_building_under_trees_in_shadow_or_burnt_out_is_not_demolished(tmp_path):
    rng = np.random.default_rng(0)
    pixels = np.full((200, 600, 3), (120, 150, 90), np.uint8)
    crowns = np.kron(rng.random((16, 16)) < 0.6, np.ones((5, 5), bool))
    pixels[60:140, 160:240] = np.where(crowns[..., None], (60, 100, 50), (18, 28, 20))
    pixels[60:140, 260:340] = (25, 28, 35)
    pixels[75:125, 375:425] = 255
    image = write_raster(
        tmp_path / "image.tif", pixels.transpose(2, 0, 1), crs=GROUND, transform=Affine(0.3, 0, 0, 0, -0.3, 60)
    )
    old = [box(x - 6, 24, x + 6, 36) for x in (30, 60, 90, 120, 150)]
    rows = compared(old, old[-1:], image=image)
    assert rows.change.tolist() == ["demolished", "not_checked", "not_checked", "unchanged", "unchanged"]
    assert "trees" in rows.remark.iloc[1] and "white" in rows.remark.iloc[3]


def test_a_doubtful_roof_must_be_larger_to_be_listed_and_ranks_lower():
    roofs = [*street(), box(0, 0, 6, 6), box(20, 0, 26, 6), box(40, 0, 60, 20)]
    found = gpd.GeoDataFrame({"score": [0.95] * 13 + [0.8, 0.8]}, geometry=roofs, crs=GROUND)
    rows = footprint_cli.changes(gpd.GeoSeries(street(), crs=GROUND), found)[12:]
    assert rows.changed_m2.tolist() == [36, 400] and rows.priority.iloc[0] > rows.priority.iloc[1]


@pytest.mark.parametrize(
    ("new", "options", "message"),
    [
        (None, {}, "--image"),
        ("b.gpkg", {"tta": True}, "no model runs"),
        ("b.gpkg", {"bands": "3,2,1"}, "--image, which is missing"),
        ("b.gpkg", {"report": "a.gpkg"}, ".html"),
    ],
)
def test_options_that_cannot_be_honoured_are_refused(new, options, message):
    with pytest.raises(footprint_cli.FootprintError, match=message):
        footprint_cli.changes("a.gpkg", new, **options)


def test_a_faint_roof_is_listed_last_if_it_is_large():
    roofs = [*street(), box(0, 0, 6, 6), box(20, 0, 27, 7), box(40, 0, 50, 8)]
    found = gpd.GeoDataFrame({"score": [0.95] * 13 + [0.7, 0.7]}, geometry=roofs, crs=GROUND)
    rows = footprint_cli.changes(gpd.GeoSeries(street(), crs=GROUND), found)[12:]
    assert rows.changed_m2.tolist() == [36, 80] and rows.priority.iloc[-1] < 15 < rows.priority.iloc[0]


def test_layers_that_lie_further_apart_than_the_shift_get_a_warning(caplog):
    compared(street(), moved(street(), 0, 9))
    assert "--shift" in caplog.text
    assert set(compared(street(), moved(street(), 0, 9), shift=10).change) == {"unchanged"}
