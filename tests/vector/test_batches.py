"""A layer in batches is the layer that is read or written whole."""

import pickle
from dataclasses import replace
from datetime import datetime

import geopandas as gpd
import numpy as np
import pyarrow
import pyogrio
import pytest
import shapely

from footprint_cli.errors import FootprintError
from footprint_cli.vector.batches import Batches, rebatched
from footprint_cli.vector.read import read_batches, read_table
from footprint_cli.vector.table import Table
from footprint_cli.vector.write import Destination


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    for module in ("batches", "ogr_reader", "parquet"):
        monkeypatch.setattr(f"footprint_cli.vector.{module}.BATCH_ROWS", 3)


def saved(path, count):
    squares = [shapely.box(number, 0, number + 1, 1) for number in range(count)]
    frame = gpd.GeoDataFrame({"number": np.arange(count)}, geometry=squares, crs="EPSG:4326")
    frame.to_parquet(path) if path.suffix == ".parquet" else frame.to_file(path)
    return path


@pytest.mark.parametrize("suffix", [".gpkg", ".shp", ".geojson", ".fgb", ".parquet"])
@pytest.mark.parametrize(("count", "sizes"), [(0, [0]), (6, [3, 3]), (7, [3, 3, 1])])
def test_batches_hold_every_row_once(tmp_path, suffix, count, sizes):
    batches = list(read_batches(saved(tmp_path / f"layer{suffix}", count)))
    assert list(map(len, batches)) == sizes
    table = Table.joined(batches)
    assert len(set(table.ids)) == count
    if count:
        numbers = table.columns["number"].to_pylist()
        assert sorted(numbers) == list(range(count)) and numbers == [shape.bounds[0] for shape in table.geometries]


def test_a_batch_does_not_carry_the_rest_of_its_table():
    table = Table(np.full(9, None), {"text": pyarrow.array(["x" * 10_000] * 9)}, None, np.arange(9))
    assert len(pickle.dumps(next(rebatched([table])))) < 40_000


@pytest.mark.parametrize(("fids", "id_column"), [([1, 2, 4, 5, 8, 9, 10], "fid"), ([1, 2, 4, 3, 8, 9, 10], "fid_")])
def test_a_geopackages_types_and_key_follow_from_all_of_its_batches(tmp_path, fids, id_column):
    table = read_table(saved(tmp_path / "layer.parquet", 7))
    times = [datetime(2020, 1, 2)] * 6 + [datetime(2020, 1, 2, microsecond=1)]
    wkb = np.append(table.wkb[:6], np.array([shapely.MultiPolygon(table.geometries[::2].tolist()).wkb], object))
    table = replace(table, wkb=wkb, columns={"fid": pyarrow.array(fids), "seen": pyarrow.array(times)})
    Destination(tmp_path / "copy.gpkg").write_tables([list(rebatched([table]))], overwrite=False)
    copy = read_table(tmp_path / "copy.gpkg")
    assert (list(copy.wkb), copy.id_column) == (list(wkb), id_column)
    assert copy.columns["seen"].to_pylist() == [time.isoformat() for time in times]


def test_ctrl_c_between_batches_is_not_taken_for_a_full_disk(tmp_path, monkeypatch):
    table = read_table(saved(tmp_path / "layer.gpkg", 7))
    write_arrow = pyogrio.write_arrow
    is_writing = []

    def watched(*arguments, **options):
        is_writing.append(True)
        write_arrow(*arguments, **options)

    def load():
        yield table
        if is_writing and is_writing.pop():
            raise KeyboardInterrupt

    monkeypatch.setattr(pyogrio, "write_arrow", watched)
    with pytest.raises(KeyboardInterrupt):
        Destination(tmp_path / "copy.gpkg").write_tables([Batches(load)], overwrite=False)
    assert not (tmp_path / "copy.gpkg").exists()


def test_a_value_that_the_format_changes_is_found_in_the_last_batch(tmp_path):
    table = read_table(saved(tmp_path / "layer.gpkg", 7))
    table = replace(table, columns={"text": pyarrow.array(["short"] * 6 + ["x" * 300])})
    with pytest.raises(FootprintError, match="every value of the field 'text'"):
        Destination(tmp_path / "copy.shp").write_tables([list(rebatched([table]))], overwrite=False)
