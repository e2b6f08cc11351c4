import cv2
import geopandas as gpd
import numpy as np
import pytest
import shapely
from support import footprint, write_raster

HOUSE = shapely.box(500_009, 5_299_982, 500_021, 5_299_994)


@pytest.fixture
def folder(tmp_path):
    write_raster(tmp_path / "image.tif", np.full((3, 100, 200), 40, np.uint8))
    gpd.GeoSeries([HOUSE], crs=32633).to_crs(4326).to_file(tmp_path / "house.gpkg")
    return tmp_path


@pytest.mark.parametrize(
    ("arguments", "shape", "drawn"),
    [
        ("--size 400", (200, 400), (60, 40, 140, 120)),
        ("--size 100", (50, 100), (15, 10, 35, 30)),
        ("--size 240 --window 20 10 60 60", (240, 240), (40, 40, 200, 200)),
        ("--size 240 --bounds 500006 5299979 500024 5299997", (240, 240), (40, 40, 200, 200)),
    ],
)
def test_the_outline_lands_on_its_pixels(folder, arguments, shape, drawn):
    footprint("preview", "image.tif", "house.gpkg", "-o", "out.png", *arguments.split(), cwd=folder)
    picture = cv2.imread(str(folder / "out.png"))
    rows, columns = np.nonzero(picture[..., 2] > 120)
    assert picture.shape[:2] == shape
    assert (columns.min() + 0.5, rows.min() + 0.5, columns.max() + 0.5, rows.max() + 0.5) == pytest.approx(drawn, abs=1)
    assert (picture[round(rows.mean()), round(columns.mean())] == 40).all()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("house.gpkg --bounds 1 2 3 4", "not on the image"),
        ("absent.gpkg", "Cannot read"),
        ("house.gpkg --layer roads", "house"),
    ],
)
def test_a_mistake_is_named(folder, arguments, cause):
    assert cause in footprint("preview", "image.tif", "-o", "out.png", *arguments.split(), cwd=folder, code=1).stderr
    assert not (folder / "out.png").exists()
