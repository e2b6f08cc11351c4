import json
import re
import resource
import subprocess
import sys

import geopandas as gpd
import numpy as np
import pytest
import rasterio
import shapely
from affine import Affine
from support import assert_coverage, best_match, footprint, iou, sorted_wkb, write_raster

import footprint_cli
from footprint_cli.errors import FootprintError


@pytest.fixture(scope="module")
def result(town_files, tmp_path_factory):
    folder = tmp_path_factory.mktemp("result") / "a folder, été"
    folder.mkdir()
    done = footprint("infer", town_files[0], "-o", folder / "out.gpkg", "--save-rasters", folder / "rasters", "--json")
    return folder, done


@pytest.fixture(scope="module")
def buildings(result):
    return gpd.read_file(result[0] / "out.gpkg", layer="buildings")


def test_the_bundled_model_finds_the_buildings_of_a_town(result, buildings, town_files):
    truth = gpd.read_file(town_files[1])
    assert buildings.crs.to_epsg() == 32633
    assert buildings.dtypes.astype(str).to_dict() == {
        "score": "float64",
        "area_m2": "float64",
        "cut": "bool",
        "confidence": "float64",
        "geometry": "geometry",
    }
    assert iou(buildings.geometry, truth.geometry) > 0.9
    matches = [iou([best_match(polygon, buildings.geometry.to_numpy())], [polygon]) for polygon in truth.geometry]
    assert np.mean(np.greater(matches, 0.75)) > 0.85
    assert_coverage(buildings.geometry)
    assert buildings.score.between(0.5, 1).all()
    assert buildings.area_m2.to_numpy() == pytest.approx(buildings.area.to_numpy() / 0.9996**2, abs=0.01)
    summary = json.loads(result[1].stdout)
    assert (summary["buildings"], summary["area_km2"]) == (len(buildings), pytest.approx(640 * 704 * 0.09e-6, rel=0.01))
    assert not {"\r", "\x1b"} & set(result[1].stderr)
    assert sorted(file.name for file in result[0].iterdir()) == ["out.gpkg", "rasters"]


def test_saved_rasters_give_the_same_buildings_without_torch(result, buildings, tmp_path):
    script = "import sys, footprint_cli; footprint_cli.polygonize(*sys.argv[1:]); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", script, result[0] / "rasters", tmp_path / "again.gpkg"], check=True)
    assert gpd.read_file(tmp_path / "again.gpkg").equals(buildings)
    for name, count in (("segmentation.tif", 2), ("crossfield.tif", 4)):
        with rasterio.open(result[0] / "rasters" / name) as raster:
            assert (raster.count, raster.profile["tiled"], raster.profile["compress"]) == (count, True, "deflate")


def test_saved_rasters_of_a_reprojected_scene_in_many_tiles_give_the_same_buildings(town, tmp_path):
    place = {"crs": "EPSG:4326", "transform": Affine(4e-6, 0, 15, 0, -2.6e-6, 48)}
    image = write_raster(tmp_path / "degrees.tif", town.pixels.transpose(2, 0, 1), **place)
    footprint_cli.infer(image, tmp_path / "first.gpkg", tile_size=300, batch_size=3, save_rasters=tmp_path / "rasters")
    footprint_cli.polygonize(tmp_path / "rasters", tmp_path / "second.gpkg")
    first, second = (gpd.read_file(tmp_path / name) for name in ("first.gpkg", "second.gpkg"))
    assert first.crs == second.crs == "EPSG:4326" and len(first) > 30
    assert sorted_wkb(first.geometry) == sorted_wkb(second.geometry)


def test_a_shapefile_holds_the_same_and_loses_a_stale_index(buildings, town_files, tmp_path):
    buildings.iloc[:1].to_crs(4326).to_file(tmp_path / "out.shp")
    (tmp_path / "out.qix").touch()
    done = footprint("infer", town_files[0], "-o", tmp_path / "out.shp", "--overwrite", "--min-area", 100)
    written, expected = gpd.read_file(tmp_path / "out.shp"), buildings[buildings.area_m2 >= 100]
    assert 0 < len(expected) < len(buildings)
    assert done.stdout.count("\n") == 1 and f"{len(expected)} buildings" in done.stdout
    assert written.crs == buildings.crs and not (tmp_path / "out.qix").exists()
    assert sorted_wkb(written.normalize()) == sorted_wkb(expected.normalize())
    assert written.cut.tolist() == expected.cut.tolist()


def test_overwriting_keeps_the_other_layers_of_a_geopackage(buildings, town_files, tmp_path):
    for layer in ("parcels", "buildings"):
        buildings.iloc[:2].to_file(tmp_path / "project.gpkg", layer=layer)
    footprint_cli.infer(town_files[0], tmp_path / "project.gpkg", overwrite=True)
    assert gpd.read_file(tmp_path / "project.gpkg", layer="parcels").equals(buildings.iloc[:2])
    assert gpd.read_file(tmp_path / "project.gpkg", layer="buildings").equals(buildings)
    assert [file.name for file in tmp_path.iterdir()] == ["project.gpkg"]


def test_black_fill_inside_an_image_has_no_buildings(town, tmp_path):
    bands = town.pixels.transpose(2, 0, 1).copy()
    bands[:, 100:220, 40:600] = 0
    footprint_cli.infer(write_raster(tmp_path / "holed.tif", bands), tmp_path / "out.gpkg", tile_size=300)
    found, fill = gpd.read_file(tmp_path / "out.gpkg"), town.grid.to_map([shapely.box(40, 100, 600, 220)])[0]
    assert found.intersection(fill).area.sum() < 1 and found.cut[found.distance(fill) < 0.01].all() and found.cut.any()


@pytest.mark.parametrize(("value", "line"), [(0, "no valid pixels"), (70, "0 buildings")])
def test_a_small_empty_scene_gives_a_valid_empty_layer(tmp_path, value, line):
    write_raster(tmp_path / "empty.tif", np.full((3, 37, 53), value, np.uint8), nodata=0)
    assert line in footprint("infer", "empty.tif", "-o", "out.gpkg", cwd=tmp_path).stdout
    layer = gpd.read_file(tmp_path / "out.gpkg")
    assert (len(layer), layer.crs.to_epsg(), list(layer)) == (
        0,
        32633,
        ["score", "area_m2", "cut", "confidence", "geometry"],
    )


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        ("absent.tif -o out.gpkg", 1, "No such file"),
        ("kept.gpkg -o out.gpkg", 1, "Cannot read kept.gpkg"),
        ("unplaced.tif -o out.gpkg", 1, "no CRS"),
        ("mislabelled.tif -o out.gpkg", 1, "no place on Earth"),
        ("coarse.tif -o out.gpkg", 1, "too coarse"),
        ("good.tif -o kept.gpkg", 1, "--overwrite"),
        ("good.tif -o table.shp", 1, "table.dbf exists"),
        ("good.tif -o absent/out.gpkg", 1, "does not exist"),
        ("good.tif -o out.gpkg --model good.tif", 1, "not a footprint model"),
        ("good.tif -o out.gpkg --device cuda:99", 1, "no device"),
        ("good.tif -o out.gpkg --device cpu,cpu", 2, "Only CUDA"),
        ("good.tif -o out.gpkg --block-size 9", 2, "block size"),
        ("good.tif -o out.docx", 2, ".gpkg"),
        ("good.tif -o out.gpkg --threshold 50", 2, "between 0 and 1"),
    ],
)
def test_a_mistake_gets_one_line_and_changes_nothing(tmp_path, arguments, code, cause):
    pixels = np.full((3, 32, 32), 90, np.uint8)
    write_raster(tmp_path / "good.tif", pixels)
    write_raster(tmp_path / "unplaced.tif", pixels, crs=None)
    write_raster(tmp_path / "mislabelled.tif", pixels, crs="EPSG:4326")
    write_raster(tmp_path / "coarse.tif", pixels, transform=Affine(10, 0, 500_000, 0, -10, 5_300_000))
    (tmp_path / "kept.gpkg").write_text("the user's")
    (tmp_path / "table.dbf").write_text("the user's")
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    done = footprint("infer", *arguments.split(), cwd=tmp_path, code=code)
    assert cause in done.stderr and done.stderr.count("\n") == 1 and not done.stdout
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


def test_a_truncated_image_fails_with_its_place_and_leaves_the_old_output(town_files, tmp_path):
    whole = town_files[0].read_bytes()
    (tmp_path / "cut.tif").write_bytes(whole[: len(whole) * 3 // 4])
    (tmp_path / "out.gpkg").write_text("old")
    with pytest.raises(FootprintError, match=r"Cannot read .*cut.tif near \(500\d{3}"):
        footprint_cli.infer(
            tmp_path / "cut.tif",
            tmp_path / "out.gpkg",
            tile_size=256,
            overwrite=True,
            save_rasters=tmp_path / "rasters",
        )
    assert sorted(file.name for file in tmp_path.iterdir()) == ["cut.tif", "out.gpkg", "out.gpkg.work"]
    assert (tmp_path / "out.gpkg").read_text() == "old"


@pytest.mark.parametrize(
    ("arguments", "limit"),
    [
        ("-o out.gpkg", 20_000),
        ("-o out.gpkg", 100_000),
        ("-o out.shp", 3_000),
        ("-o out.gpkg --save-rasters r", 200_000),
    ],
)
def test_a_full_disk_fails_and_leaves_no_output(result, town_files, tmp_path, arguments, limit):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    done = footprint("infer", town_files[0], *arguments.split(), cwd=tmp_path, code=1, preexec_fn=limit_file_size)
    assert "Cannot write" in done.stderr
    assert not [file for file in tmp_path.iterdir() if file.suffix != ".work"]


def test_help_loads_no_heavy_library():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "footprint_cli", "--help"],
        capture_output=True,
        text=True,
        check=True,
    )
    loaded = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "typer" in loaded and "infer" in done.stdout
    assert not loaded & {"torch", "rasterio", "numpy", "numba", "shapely"}


def test_verbose_names_the_stages(town_files, tmp_path):
    last_line = footprint("infer", town_files[0], "-o", tmp_path / "out.gpkg", "-v").stderr.splitlines()[-1]
    assert re.findall(r"(\w+) \d+\.\d\d", last_line) == ["importing", "reading", "network", "polygonizing", "writing"]
