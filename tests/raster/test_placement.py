"""Coordinate systems, and the files beside a raster that place it."""

import cv2
import geopandas as gpd
import numpy as np
import pytest
from affine import Affine
from pyproj import CRS
from support import UTM, footprint, write_raster

import footprint_cli
from footprint_cli.errors import FootprintError
from footprint_cli.raster.mosaic import Mosaic

PLACE = UTM["transform"]
MOVED = Affine.translation(15, -6) @ PLACE
WORLD_FILE = "0.3\n0\n0\n-0.3\n500015.15\n5299993.85\n"
LINKS = np.array([(500_010, 5_299_990), (500_080, 5_299_990), (500_010, 5_299_940), (500_070, 5_299_950)])


@pytest.fixture(scope="module")
def rgb(town):
    return np.ascontiguousarray(town.pixels[:256, :320].transpose(2, 0, 1))


@pytest.fixture(scope="module")
def clean(rgb, tmp_path_factory):
    folder = tmp_path_factory.mktemp("clean")
    footprint_cli.infer(write_raster(folder / "image.tif", rgb), folder / "out.gpkg")
    return gpd.read_file(folder / "out.gpkg")


def test_a_site_grid_gives_buildings_in_that_grid(rgb, clean, tmp_path):
    site, feet = 'LOCAL_CS["Site grid",UNIT["foot",0.3048]]', 0.3 / 0.3048
    path = write_raster(tmp_path / "site.tif", rgb, crs=site, transform=Affine(feet, 0, 1000, 0, -feet, 5000))
    footprint("infer", path, "-o", tmp_path / "out.gpkg")
    found = gpd.read_file(tmp_path / "out.gpkg")
    assert found.crs.is_engineering and found.within(gpd.GeoSeries.from_xy([1160], [4870]).buffer(210)[0]).all()
    assert len(clean) > 3 and found.area_m2.tolist() == pytest.approx(clean.area_m2.tolist(), rel=0.01)
    assert (found.area * 0.3048**2).tolist() == pytest.approx(found.area_m2.tolist(), abs=0.01)
    assert footprint_cli.evaluate(tmp_path / "out.gpkg", tmp_path / "out.gpkg", image=path).summary()["iou"] == 1
    with pytest.raises(FootprintError, match="site grid with no place on Earth"):
        footprint_cli.infer(path, tmp_path / "out.geojson")

    write_raster(path, rgb, crs=site, transform=Affine(feet, 0, 1000, 0, -feet, 5000) @ Affine.rotation(30))
    assert footprint_cli.info(path).working_resolution == 0.3


def test_a_compound_crs_gives_its_horizontal_code(rgb, tmp_path):
    footprint_cli.infer(write_raster(tmp_path / "image.tif", rgb, crs="EPSG:25833+7837"), tmp_path / "out.gpkg")
    assert gpd.read_file(tmp_path / "out.gpkg").crs.to_json_dict()["id"] == {"authority": "EPSG", "code": 25833}


def esri_links(source, target, order=1):
    numbers = ["".join(f"<Double>{number}</Double>" for number in points.ravel()) for points in (source, target)]
    return (
        '<PAMDataset><Metadata domain="xml:ESRI" format="xml"><GeodataXform xsi:type="typens:PolynomialXform" '
        f'xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"><PolynomialOrder>{order}</PolynomialOrder>'
        "<SourceGCPs>{}</SourceGCPs><TargetGCPs>{}</TargetGCPs></GeodataXform></Metadata></PAMDataset>".format(*numbers)
    )


def test_a_correction_from_arcgis_moves_the_buildings(rgb, clean, tmp_path):
    (tmp_path / "image.tfwx").write_text(WORLD_FILE)
    notes = footprint("infer", write_raster(tmp_path / "image.tif", rgb), "-o", tmp_path / "out.gpkg").stderr
    assert "image.tfwx" in notes
    assert gpd.read_file(tmp_path / "out.gpkg").geom_equals_exact(clean.translate(15, -6), 0.01).all()


@pytest.mark.parametrize(
    ("name", "text", "place"),
    [
        ("image.tif.aux.xml", esri_links(LINKS, LINKS + np.array([15, -6])), MOVED),
        ("image.tif.aux.xml", esri_links(LINKS[:1], LINKS[:1] + np.array([15, -6]), 0), MOVED),
        ("image.TFWX", WORLD_FILE.replace(".", ","), MOVED),
        ("image.tfw", WORLD_FILE, PLACE),
        ("image.tif.aux.xml", esri_links(LINKS, LINKS + np.array([[0], [0], [0], [9]]), 2), None),
        ("image.tfwx", "0.3", None),
    ],
    ids=["affine", "shift", "commas", "world file", "polynomial", "cut short"],
)
def test_a_sidecar_that_contradicts_the_header_is_named(rgb, tmp_path, caplog, name, text, place):
    path = write_raster(tmp_path / "image.tif", rgb)
    (tmp_path / name).write_text(text)
    if place:
        assert Mosaic(path).grid.transform.almost_equals(place, 1e-4) and name in caplog.text
    else:
        with pytest.raises(FootprintError, match=name):
            Mosaic(path)


def test_a_sidecar_that_gdal_passes_over_is_named_with_its_remedy(rgb, tmp_path):
    cv2.imwrite(str(tmp_path / "image.tif"), rgb.transpose(1, 2, 0))
    (tmp_path / "image.tfw").write_text(WORLD_FILE, "utf-16")
    assert "rejects its world file, image.tfw" in footprint("info", "image.tif", cwd=tmp_path, code=1).stderr
    (tmp_path / "image.tfw").write_text(WORLD_FILE)
    (tmp_path / "image.prj").write_text(CRS(32633).to_wkt("WKT1_ESRI"))
    with pytest.raises(FootprintError, match=r"--src-crs \S*image\.prj$"):
        footprint_cli.info(tmp_path / "image.tif")
    assert "32633" in footprint_cli.info(tmp_path / "image.tif", src_crs=str(tmp_path / "image.prj")).crs


def test_the_summary_gives_the_imaged_part_of_the_area_of_interest(rgb, tmp_path):
    west, north = PLACE @ (0, 0)
    triangle = f"POLYGON(({west - 30} {north}, {west + 60} {north}, {west - 30} {north - 90}, {west - 30} {north}))"
    gpd.GeoSeries.from_wkt([triangle], crs=UTM["crs"]).to_crs(4326).to_file(tmp_path / "area.gpkg")
    path = write_raster(tmp_path / "image.tif", rgb)
    summary = footprint_cli.infer(path, tmp_path / "out.gpkg", aoi=tmp_path / "area.gpkg", tile_size=256)
    assert summary.area_km2 == pytest.approx(60 * 60 / 2 / 1e6, rel=0.01)
