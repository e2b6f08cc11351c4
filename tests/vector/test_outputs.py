"""Each format, as GIS tools see it."""

import json
import shutil
import subprocess
from dataclasses import make_dataclass
from pathlib import Path

import cv2
import geopandas as gpd
import numpy as np
import pyarrow.parquet
import pyogrio
import pytest
import shapely
from pycocotools.coco import COCO
from support import SHARED, assert_coverage, exact_maps, footprint, iou, write_raster

import footprint_cli
from footprint_cli.core.footprints import Footprints
from footprint_cli.core.settings import NetworkSettings
from footprint_cli.errors import FootprintError
from footprint_cli.vector.base_destination import RunLayer
from footprint_cli.vector.destinations import MemoryDestination

VALIDATOR = ["/usr/bin/python3", "-m", "osgeo_utils.samples.validate_gpkg"]
FORMATS = SHARED / "data/formats"


@pytest.fixture(scope="module")
def folder(town_files, tmp_path_factory):
    folder = tmp_path_factory.mktemp("outputs")
    footprint_cli.infer(town_files[0], folder / "first.gpkg", save_rasters=folder / "rasters")
    return folder


def read(path):
    return gpd.read_parquet(path) if path.suffix == ".parquet" else gpd.read_file(path)


@pytest.mark.parametrize("suffix", [".gpkg", ".shp", ".geojson", ".fgb", ".parquet"])
def test_a_format_holds_the_buildings_and_repeats_itself(folder, tmp_path, suffix):
    paths = [tmp_path / f"{name}{suffix}" for name in ("out", "again", "empty")]
    for path, threads, min_area in zip(paths, (1, 2, 1), (4, 4, 1e9), strict=True):
        footprint_cli.polygonize(folder / "rasters", path, threads=threads, min_area=min_area)
    written, expected = read(paths[0]), read(folder / "first.gpkg")
    assert written.equals(read(paths[1])) and read(paths[2]).empty
    assert written.crs.to_epsg() == (4326 if suffix == ".geojson" else 32633)
    assert_coverage(written.geometry)
    assert iou(written.to_crs(32633).geometry, expected.geometry) > 0.999
    assert sorted(written[["area_m2", "score", "cut"]].values.tolist()) == sorted(
        expected[["area_m2", "score", "cut"]].values.tolist()
    )
    assert footprint_cli.evaluate(paths[0], folder / "first.gpkg").summary()["f1_75"] == 1
    if suffix == ".geojson":
        assert "crs" not in json.loads(paths[0].read_text()) and written.exterior.is_ccw.all()
    if suffix != ".shp":
        stored = (
            pyarrow.parquet.read_schema(paths[0]).metadata[b"footprint"]
            if suffix == ".parquet"
            else pyogrio.read_info(paths[0])["layer_metadata"]["DESCRIPTION"]
        )
        assert json.loads(stored)["threshold"] == 0.5


def test_the_model_is_recorded_without_its_path(folder):
    recorded = json.loads(pyogrio.read_info(folder / "first.gpkg")["layer_metadata"]["DESCRIPTION"])
    assert (recorded["model"], len(recorded["model_sha256"]), recorded["tile_size"]) == (
        "buildings.safetensors",
        64,
        NetworkSettings.tile_size,
    )


def test_coco_is_in_the_images_pixels_and_keeps_courtyards(tmp_path):
    truth = [
        shapely.box(10, 10, 90, 70) - shapely.box(20, 20, 40, 50) - shapely.box(55, 30, 75, 60),
        shapely.box(100, 20, 130, 50),
    ]
    image = write_raster(tmp_path / "mask.tif", exact_maps(truth, (80, 140))[0])
    for name in ("out.json", "out.gpkg"):
        footprint_cli.polygonize(image, tmp_path / name)
    file = COCO(tmp_path / "out.json")
    assert np.array_equal(sum(map(file.annToMask, file.anns.values())), exact_maps(truth, (80, 140))[0])
    figures = footprint_cli.evaluate(tmp_path / "out.json", tmp_path / "out.gpkg", image=image).summary()
    assert figures["iou"] > 0.999 and figures["invalid_ratio"] == 0


def test_a_named_layer_in_another_crs_joins_a_geopackage(folder, tmp_path):
    path = Path(shutil.copy(folder / "first.gpkg", tmp_path))
    arguments = ["polygonize", folder / "rasters", "-o", path, "--layer", "Gebäude 2027", "--dst-crs", "EPSG:3035"]
    footprint(*arguments)
    assert "--overwrite" in footprint(*arguments, code=1).stderr
    old, new = (gpd.read_file(path, layer=name) for name in ("buildings", "Gebäude 2027"))
    assert new.crs == "EPSG:3035" and new.to_crs(old.crs).geom_equals_exact(old.geometry, 0.01).all()
    assert "threshold" in pyogrio.read_info(path, layer="Gebäude 2027")["layer_metadata"]["DESCRIPTION"]


@pytest.mark.skipif(not shutil.which("ogrinfo"), reason="needs GDAL's programs")
def test_gdals_own_programs_accept_the_files(folder, tmp_path):
    count = len(read(folder / "first.gpkg"))
    for name in ("out.shp", "out.geojson", "out.fgb", "out.gpkg", "out.gpkg"):
        footprint_cli.polygonize(folder / "rasters", tmp_path / name, overwrite=True)
        done = subprocess.run(["ogrinfo", "-al", "-so", tmp_path / name], capture_output=True, text=True, check=True)
        assert f"Feature Count: {count}\n" in done.stdout and "Geometry: Polygon" in done.stdout and not done.stderr
    for path in (folder / "first.gpkg", tmp_path / "out.gpkg"):
        subprocess.run([*VALIDATOR, path], check=True)
        assert "= 1" in subprocess.check_output(
            ["ogrinfo", path, "-sql", "SELECT HasSpatialIndex('buildings', 'geom')"], text=True
        )


def test_a_plain_picture_gives_pixel_coordinates_and_ground_areas(town, tmp_path):
    cv2.imwrite(str(tmp_path / "plain.png"), cv2.resize(town.pixels[..., ::-1], None, fx=2, fy=2))
    footprint("infer", "plain.png", "--res", 0.15, "-o", "out.gpkg", "--save-rasters", "rasters", cwd=tmp_path)
    layer = gpd.read_file(tmp_path / "out.gpkg")
    assert layer.crs is None and iou(layer.scale(0.5, 0.5, origin=(0, 0)), town.polygons) > 0.9
    assert layer.area_m2.to_numpy() == pytest.approx(layer.area.to_numpy() * 0.15**2, abs=0.01)
    footprint_cli.polygonize(tmp_path / "rasters", tmp_path / "again.gpkg")
    assert gpd.read_file(tmp_path / "again.gpkg").equals(layer)
    assert footprint_cli.preview(tmp_path / "plain.png", tmp_path / "out.gpkg", tmp_path / "out.png").buildings == len(
        layer
    )
    with pytest.raises(FootprintError, match="no CRS"):
        footprint_cli.infer(tmp_path / "plain.png", tmp_path / "out.geojson", res=0.15)


def test_info_and_a_dry_run_say_what_is_assumed_and_write_nothing(town, tmp_path):
    write_raster(tmp_path / "image.tif", town.pixels.transpose(2, 0, 1)[[0, 2, 1, 1, 0, 0, 1, 2]] * np.uint16(8))
    plan = json.loads(footprint("infer", "image.tif", "-o", "out.gpkg", "--dry-run", "--json", cwd=tmp_path).stdout)
    assert (plan["bands"], plan["stretch"], plan["ground_resolution"], plan["blocks"]) == (
        "5,3,2",
        "uint16 0 to 2040",
        0.3001,
        1,
    )
    assert "EPSG:32633" in footprint("info", "image.tif", cwd=tmp_path).stdout
    assert [file.name for file in tmp_path.iterdir()] == ["image.tif"]
    assert "OpenStreetMap" in footprint("info", "default").stdout


@pytest.mark.skipif(not FORMATS.exists(), reason="needs the samples of real files")
def test_real_files_give_a_layer_or_one_line(tmp_path):
    refused = []
    for path in sorted(set(FORMATS.iterdir()) - {FORMATS / "autzen.wld", FORMATS / "autzen-srs.wkt"}):
        try:
            footprint_cli.infer(path, tmp_path / "out.gpkg", overwrite=True)
            assert_coverage(gpd.read_file(tmp_path / "out.gpkg").geometry)
        except FootprintError as error:
            assert "\n" not in str(error) and path.name in str(error)
            refused.append(path.name)
    assert "test_img.tif" not in refused and {"TCI.jp2", "no_geo2.jpg", "autzen.jpg"} <= set(refused)


def test_long_ids_beside_a_null_stay_exact_in_memory():
    destination, ids = MemoryDestination(), np.array([2**60 + 1, None, 3], object)
    with destination.writer(RunLayer(None, {"building_id": "int"}, {})) as append:
        append(Footprints(shapely.box(np.arange(3), 0, 9, 1), {"building_id": ids}))
    found = destination.result(make_dataclass("Summary", [])()).building_id
    assert found.dropna().tolist() == [2**60 + 1, 3] and found.isna().tolist() == [False, True, False]
