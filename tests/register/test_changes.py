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
    summary = json.loads(footprint("changes", "old.gpkg", "new.shp", "-o", "out.gpkg", "--json", cwd=tmp_path).stdout)
    rows = gpd.read_file(tmp_path / "out.gpkg", layer="changes")
    assert list(zip(rows.name.fillna(""), rows.change, rows.current, strict=True)) == [
        ("same", "unchanged", True),
        ("gone", "demolished", False),
        ("extended", "modified", True),
        ("divided", "split", True),
        ("divided", "split", True),
        ("left half", "merged", True),
        ("right half", "merged", False),
        ("shed", "unchanged", True),
        ("no outline", "not_checked", True),
        ("two parts", "unchanged", True),
        ("", "new", True),
    ]
    assert (summary["unchanged"], summary["demolished"], summary["new"]) == (3, 1, 1)
    assert rows.geometry[0].equals(OLD["same"]) and rows.geometry[1].equals(OLD["gone"])
    assert rows[rows.current].area.sum() == pytest.approx(shapely.area(NEW).sum())
    assert rows.new_fid[5] == rows.new_fid[6] and rows.old_fid[:3].tolist() == [1, 2, 3]
    with fiona.open(tmp_path / "out.gpkg") as layer:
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
        gpd.read_file(tmp_path / "out.gpkg").change.tolist() == ["unchanged"] * 4 + ["demolished"] + ["unchanged"] * 5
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
    rows = gpd.read_file(tmp_path / "out.gpkg")
    assert rows.change.tolist() == ["unchanged", "demolished", "not_checked", "not_checked", "not_checked"]
    assert rows.area.tolist() == [100] * 5


@pytest.mark.parametrize(("old", "new", "kinds"), [(0, 1, ["new"]), (1, 0, ["demolished"]), (0, 0, [])])
def test_empty_layers(tmp_path, old, new, kinds):
    files = [
        write_layer(tmp_path / name, [box(0, 0, 9, 9)] * count) for name, count in (("a.gpkg", old), ("b.gpkg", new))
    ]
    footprint_cli.changes(*files, tmp_path / "out.gpkg")
    assert gpd.read_file(tmp_path / "out.gpkg").change.tolist() == kinds


def test_layers_of_different_places_are_not_all_demolished(tmp_path):
    write_layer(tmp_path / "old.gpkg", [box(0, 0, 9, 9)])
    write_layer(tmp_path / "new.gpkg", [box(9000, 0, 9009, 9)])
    assert (
        "do not overlap" in footprint("changes", "old.gpkg", "new.gpkg", "-o", "out.gpkg", cwd=tmp_path, code=1).stderr
    )
