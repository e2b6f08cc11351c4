import json
import sqlite3
from contextlib import closing

import geopandas as gpd
import pandas as pd
import pyogrio
import pytest
import shapely
from shapely import box
from support import GROUND, footprint, write_layer

import footprint_cli
from footprint_cli import FootprintError
from footprint_cli.vector.read import read_table

OLD = [box(30 * step, 0, 30 * step + 12, 10) for step in range(5)]
NEW = [OLD[0], OLD[1] | box(30, 10, 38, 18), OLD[4], box(0, 30, 10, 40), box(30, 30, 50, 50)]
FIELDS = {"code_id": [f"B{step:03}" for step in (1, 2, 9, 4, 5)], "priority": ["x"] * 5}


@pytest.fixture
def register():
    return gpd.GeoDataFrame(FIELDS, geometry=OLD, crs=GROUND)


@pytest.fixture
def changes(register):
    rows = footprint_cli.changes(register, gpd.GeoSeries(NEW, crs=GROUND))
    assert rows.change.tolist() == ["unchanged", "modified", "demolished", "demolished", "unchanged", "new", "new"]
    return rows


def test_only_the_accepted_changes_are_made_and_the_rest_is_identical(tmp_path):
    floors = pd.array([2, None, 1, 1, 3], "Int64")
    write_layer(tmp_path / "old.gpkg", OLD, floors=floors, **FIELDS)
    footprint_cli.changes(tmp_path / "old.gpkg", gpd.GeoSeries(NEW, crs=GROUND), tmp_path / "changes.gpkg")
    with closing(sqlite3.connect(tmp_path / "changes.gpkg")) as database, database:
        for (trigger,) in database.execute("SELECT name FROM sqlite_master WHERE name GLOB 'rtree*update*'").fetchall():
            database.execute(f"DROP TRIGGER {trigger}")
        database.execute("UPDATE changes SET accept = 1 WHERE fid IN (2, 3, 6)")
        database.execute("UPDATE changes SET floors = 7, old_priority = 'Müller' WHERE fid = 6")
    done = footprint(
        "apply", "old.gpkg", "changes.gpkg", "-o", "new.gpkg", "--id-field", "code_id", "--json", cwd=tmp_path
    )
    summary = json.loads(done.stdout)
    assert [summary[key] for key in ("buildings", "modified", "demolished", "new", "not_accepted")] == [5, 1, 1, 1, 2]
    before, after = (pyogrio.read_arrow(tmp_path / name, return_fids=True)[1] for name in ("old.gpkg", "new.gpkg"))
    assert after.schema.equals(before.schema) and after.take([0, 2, 3]).equals(before.take([0, 3, 4]))
    extended, added = after.take([1, 4]).to_pylist()
    assert shapely.from_wkb(extended.pop("geom")).hausdorff_distance(NEW[1]) < 1e-3
    assert shapely.from_wkb(added.pop("geom")).hausdorff_distance(NEW[4]) < 1e-3
    assert extended == {"fid": 2, "floors": None, "code_id": "B002", "priority": "x"}
    assert added == {"fid": 6, "floors": 7, "code_id": "B010", "priority": "Müller"}


def test_changes_that_were_reviewed_as_a_shapefile_in_another_crs(tmp_path, register, changes):
    changes["accept"] = [None, "Yes", "no", "", None, "y", "n"]
    changes.drop(columns="old_priority").to_crs(4326).to_file(tmp_path / "reviewed.shp")
    updated = footprint_cli.apply(register, tmp_path / "reviewed.shp")
    assert updated.area.round(2).tolist() == [120, 184, 120, 120, 120, 400]


@pytest.mark.filterwarnings("ignore:Column names longer", "ignore:Normalized/laundered")
def test_what_was_entered_in_a_shapefile_survives_its_short_field_names(tmp_path, register, changes):
    changes.assign(accept=True, roof_material="tin", roof_material_old=None).to_file(tmp_path / "reviewed.shp")
    register["roof_material"] = "tile"
    assert footprint_cli.apply(register, tmp_path / "reviewed.shp").roof_material.tolist() == ["tile"] * 3 + ["tin"] * 2
    with pytest.raises(FootprintError, match="cut to 'roof_mater'"):
        footprint_cli.apply(register.assign(roof_material_old="reed"), tmp_path / "reviewed.shp")


def test_changes_saved_under_another_name_with_times_that_nobody_edited(tmp_path, register, caplog):
    register.assign(built=pd.Timestamp("2001-02-03")).to_file(old := tmp_path / "old.gpkg")
    footprint_cli.changes(old, gpd.GeoSeries(NEW, crs=GROUND), tmp_path / "changes.gpkg")
    assert footprint_cli.apply(old, tmp_path / "changes.gpkg", tmp_path / "a.gpkg", min_priority=1).modified == 1
    assert "another 'built'" not in caplog.text
    gpd.read_file(tmp_path / "changes.gpkg", layer="changes").to_file(tmp_path / "reviewed.gpkg")
    assert len(footprint_cli.apply(old, tmp_path / "reviewed.gpkg", min_priority=1)) == 5


def test_a_minimum_priority_accepts_the_head_of_the_list(register, changes):
    updated = footprint_cli.apply(register, changes, min_priority=int(changes.priority.max()))
    assert updated.area.round().tolist() == [120] * 5 + [400]


def test_an_outline_that_a_clerk_drew_over_a_neighbour_is_cut_back(register, changes):
    changes.loc[6, ["accept", "geometry"]] = True, box(0, 8, 12, 20)
    assert footprint_cli.apply(register, changes).geometry.iloc[-1].equals(box(0, 10, 12, 20))


def test_new_outlines_take_the_form_of_a_register_of_multipolygons_with_z(register):
    register.geometry = [shapely.MultiPolygon([shapely.force_3d(polygon, 40)]) for polygon in OLD]
    changes = footprint_cli.changes(register, gpd.GeoSeries(NEW, crs=GROUND))
    updated = footprint_cli.apply(register, changes, min_priority=1)
    assert len(updated) == 5 and set(updated.geom_type) == {"MultiPolygon"}
    assert set(updated.get_coordinates(include_z=True).z) == {40}


@pytest.mark.parametrize(("form", "extra"), [("M", "7"), ("ZM", "40 7")])
@pytest.mark.parametrize("min_priority", [1, 100])
def test_a_shapefile_with_measures_stays_one(tmp_path, changes, register, form, extra, min_priority):
    rings = (", ".join(f"{x} {y} {extra}" for x, y in polygon.exterior.coords) for polygon in OLD)
    register.geometry = shapely.from_wkt([f"POLYGON {form} (({ring}))" for ring in rings])
    footprint_cli.apply(register, changes, tmp_path / "updated.shp", min_priority=min_priority)
    updated = read_table(tmp_path / "updated.shp").geometries
    assert shapely.has_m(updated).all() and set(shapely.has_z(updated)) == {"Z" in form}
    assert shapely.area(updated).sum() == pytest.approx(600 if min_priority == 100 else 924, abs=0.1)


def test_changes_are_not_applied_twice_or_to_a_building_that_was_edited_since(register, changes):
    changes["accept"] = changes.change == "new"
    with pytest.raises(FootprintError, match="applied already"):
        footprint_cli.apply(footprint_cli.apply(register, changes), changes)
    changes["accept"] = changes.change == "demolished"
    register.loc[2, "geometry"] = box(60, 0, 70, 10)
    with pytest.raises(FootprintError, match=r"Change 3 .* no longer has"):
        footprint_cli.apply(register, changes)


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("code_id", "B001", "'code_id' of another"),
        ("accept", "maybe", "holds 'maybe'"),
        ("change", None, "set `change` to 'new'"),
        ("change", "demolished", "no change was proposed"),
    ],
)
def test_a_clerks_slip_is_named(register, changes, field, value, message):
    changes["accept"] = "yes"
    changes.loc[6, field] = value
    with pytest.raises(FootprintError, match=message):
        footprint_cli.apply(register, changes)


@pytest.mark.parametrize("swapped", [False, True])
def test_a_split_or_a_merge_is_accepted_whole_or_not_at_all(swapped):
    layers = [[box(0, 0, 30, 10)], [box(0, 0, 18, 10), box(18, 0, 30, 10)]]
    old, new = (gpd.GeoSeries(polygons, crs=GROUND) for polygons in layers[:: -1 if swapped else 1])
    changes = footprint_cli.changes(old, new, partitions=True, shift=0)
    assert footprint_cli.apply(old, changes, min_priority=1).area.round().tolist() == new.area.tolist()
    for accept in ([True, False], [False, True]):
        with pytest.raises(FootprintError, match="all of those rows, or none"):
            footprint_cli.apply(old, changes.assign(accept=accept))


def test_the_register_is_never_the_output(tmp_path, changes):
    path = write_layer(tmp_path / "old.gpkg", OLD)
    with pytest.raises(FootprintError, match="input"):
        footprint_cli.apply(path, changes, path, overwrite=True)
