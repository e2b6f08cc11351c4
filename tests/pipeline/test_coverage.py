import numpy as np
import pytest
import shapely
from pyproj import CRS
from support import UTM, write_layer, write_raster

import footprint_cli
from footprint_cli.vector.coverage import read_coverage
from footprint_cli.vector.editing import open_edit
from footprint_cli.vector.read import read_table

WEST, NORTH = UTM["transform"].c, UTM["transform"].f


def recorded(path, layer=None):
    return read_coverage(path, read_table(path, layer), CRS(UTM["crs"]))


@pytest.mark.parametrize("name", ["a.gpkg", "a!.shp", "a.geojson", "a.parquet"])
def test_a_run_records_the_imagery_within_its_area_of_interest(tmp_path, name):
    pixels = np.random.default_rng(0).integers(90, 110, (3, 200, 301), np.uint8)
    pixels[:, 100:, 200:] = 0
    image = write_raster(tmp_path / "image.tif", pixels, nodata=0)
    bounds = (WEST + 30, NORTH - 500, WEST + 500, NORTH + 500)
    footprint_cli.infer(image, tmp_path / name, bounds=bounds, tile_size=256)
    expected = shapely.box(WEST + 30, NORTH - 60, WEST + 90.3, NORTH) - shapely.box(WEST + 60, 0, 1e6, NORTH - 30)
    assert (recorded(tmp_path / name) ^ expected).area < 0.01 * expected.area


def test_each_layer_of_a_geopackage_has_its_own_record(tmp_path):
    image = write_raster(tmp_path / "image.tif", np.full((3, 100, 100), 100, np.uint8))
    project = write_layer(tmp_path / "project.gpkg", [shapely.box(0, 0, 9, 9)])
    for layer, width in (("a", 5), ("b", 20), ("a", 10)):
        footprint_cli.infer(image, project, layer=layer, bounds=(WEST, 0, WEST + width, NORTH), overwrite=True)
    assert [round(recorded(project, layer).area) for layer in "ab"] == [300, 600]
    assert recorded(project, "polygons") is None


def test_a_copy_with_heights_keeps_the_record_and_a_damaged_one_is_named(tmp_path):
    image = write_raster(tmp_path / "image.tif", np.full((3, 100, 100), 100, np.uint8))
    source = tmp_path / "a.shp"
    footprint_cli.infer(image, source)
    for name in ("b.shp", "c.gpkg", "d.parquet"):
        open_edit(source, None, None, tmp_path / name, False).write({"height_m": np.empty(0)})
        source = tmp_path / name
        assert round(recorded(source).area) == 900
    (tmp_path / "d.parquet.coverage").write_text('{"wkt": "POLY')
    with pytest.raises(footprint_cli.FootprintError, match="damaged"):
        recorded(source)
