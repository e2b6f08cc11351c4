import cv2
import geopandas as gpd
import numpy as np
import pytest
import shapely
from support import footprint, write_raster

import footprint_cli
from footprint_cli.previews.colouring import BESIDE_CLASSES, DISTINCT, RAMP
from footprint_cli.vector.styles import BY_CONFIDENCE, OTHER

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
        ("house.gpkg --colour-by kind", "No layer has a field 'kind'"),
    ],
)
def test_a_mistake_is_named(folder, arguments, cause):
    assert cause in footprint("preview", "image.tif", "-o", "out.png", *arguments.split(), cwd=folder, code=1).stderr
    assert not (folder / "out.png").exists()


def row_of_houses(count, **columns):
    """Their west walls run down the middles of the image's pixel columns 10, 25, 40 and so on."""
    wests = 500_000 + 0.3 * (10.5 + 15 * np.arange(count))
    return gpd.GeoDataFrame(columns, geometry=shapely.box(wests, 5_299_982, wests + 3, 5_299_994), crs=32633)


def colours_of(path, count, choices):
    """The choice nearest to each house's colour, and those that the legend shows."""
    picture = cv2.imread(str(path))[..., ::-1].astype(int)
    walls = picture[40, 10 + 15 * np.arange(count)]
    nearest = [choices[abs(np.array(choices) - wall).sum(axis=1).argmin()] for wall in walls]
    return nearest, {colour for colour in choices if (picture[:, 200:] == colour).all(axis=2).sum() > 100}


def test_each_layer_has_its_colour_and_its_line_in_the_legend(folder):
    houses = row_of_houses(2)
    houses[:1].to_file(folder / "both.gpkg", layer="first")
    houses[1:].to_file(folder / "both.gpkg", layer="second")
    arguments = "image.tif both.gpkg --layer first --layer second --size 200 -o out.png"
    footprint("preview", *arguments.split(), cwd=folder)
    assert colours_of(folder / "out.png", 2, DISTINCT) == (list(DISTINCT[:2]), set(DISTINCT[:2]))


CLASSES = tuple(one.colour for one in BY_CONFIDENCE.classes)


@pytest.mark.parametrize(
    ("field", "values", "palette", "expected"),
    [
        ("Confidence", [0, 0.3, 0.6, 0.8, 1, None], CLASSES, [0, 1, 2, 3, 4, -1]),
        ("kind", ["Müller $\\x$", "_barn", None, "_barn", "屋"], DISTINCT[:3], [0, 1, -1, 1, 2]),
        ("storeys", [2, 1, 2], DISTINCT[:2], [1, 0, 1]),
        ("height", np.arange(11) ** 2 / 3, RAMP, [0, 0, 0, 1, 1, 2, 2, 3, 3, 4, 4]),
    ],
)
def test_a_field_gives_the_colours_beside_a_layer_without_it(folder, field, values, palette, expected):
    houses = row_of_houses(len(values) + 1, **{field: [*values, values[0]]})
    layers = [houses[:-1], houses[-1:].geometry]
    footprint_cli.preview(folder / "image.tif", layers, folder / "out.png", colour_by=field.lower(), size=200)
    colours = [*((*palette, OTHER)[index] for index in expected), BESIDE_CLASSES[0]]
    nearest, in_legend = colours_of(folder / "out.png", len(colours), (*palette, OTHER, BESIDE_CLASSES[0]))
    assert nearest == colours
    assert in_legend == set(colours)
