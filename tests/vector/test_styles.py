import sqlite3
from contextlib import closing
from xml.etree.ElementTree import fromstring

import numpy as np
import pytest
from pyproj import CRS
from shapely import box

from footprint_cli.core.footprints import Footprints
from footprint_cli.vector.read import read_table
from footprint_cli.vector.styles import BY_CONFIDENCE, Categorised, Category
from footprint_cli.vector.table import Table
from footprint_cli.vector.write import Destination

ODD = Categorised('"kind" <&>', (Category("a & 'b'", "<A>", (1, 2, 3)),))


def write(path, name, style):
    buildings = Footprints(np.array([box(0, 0, 1, 1)]), {"confidence": np.array([0.4])}, CRS(32633))
    Destination(path).write_tables([Table.of(buildings, name)], True, {name: style} if style else {})


def run_sql(path, statement):
    with closing(sqlite3.connect(path)) as database, database:
        return database.execute(statement).fetchall()


def styles_in(path):
    return run_sql(path, "SELECT f_table_name, styleName, useAsDefault FROM layer_styles ORDER BY 1, 2")


def test_a_style_comes_and_goes_with_its_layer_and_never_displaces_the_users_own(tmp_path):
    path = tmp_path / "out.gpkg"
    write(path, "one", None)
    write(path, "two", BY_CONFIDENCE)
    write(path, "one", ODD)
    write(path, "one", BY_CONFIDENCE)
    assert styles_in(path) == [("one", "footprint", 1), ("two", "footprint", 1)]
    run_sql(path, "UPDATE layer_styles SET styleName = 'mine' WHERE f_table_name = 'two'")
    write(path, "two", BY_CONFIDENCE)
    write(path, "one", None)
    assert styles_in(path) == [("two", "footprint", 0), ("two", "mine", 1)]


def test_a_styled_file_still_has_one_layer_to_read_and_its_text_stays_text(tmp_path):
    write(tmp_path / "out.gpkg", "houses", ODD)
    assert len(read_table(tmp_path / "out.gpkg")) == 1
    ((qml,),) = run_sql(tmp_path / "out.gpkg", "SELECT styleQML FROM layer_styles")
    renderer = fromstring(qml).find("renderer-v2")
    assert renderer.get("attr") == ODD.field
    assert [category.get("value") for category in renderer.iter("category")] == ["a & 'b'", ""]


@pytest.mark.parametrize(("value", "index"), [(0, 0), (0.25, 0), (0.26, 1), (1, 4), (1.1, -1), (-1, -1), (np.nan, -1)])
def test_a_range_holds_its_upper_limit(value, index):
    assert BY_CONFIDENCE.classify(np.array([value])) == [index]
