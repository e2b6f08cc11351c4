"""The reader: every encoding of one scene gives its pixels, on the right ground."""

import resource
import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import product

import cv2
import geopandas as gpd
import numpy as np
import pytest
import rasterio
import rasterio.shutil
import shapely
from affine import Affine
from pyproj import CRS
from rasterio.control import GroundControlPoint
from rasterio.enums import ColorInterp, Resampling
from rasterio.warp import calculate_default_transform, reproject
from shapely import affinity, box
from support import UTM, exact_image, run_exact, sorted_wkb, write_raster

from footprint_cli.core.grid import Grid
from footprint_cli.core.settings import ImagerySettings
from footprint_cli.errors import FootprintError
from footprint_cli.raster.mosaic import Mosaic

PLACE = UTM["transform"]


@pytest.fixture(scope="module")
def bands(town):
    return np.ascontiguousarray(town.pixels[:300, :400].transpose(2, 0, 1)).clip(8, 254)


def read(inputs, grid=None, **settings):
    with Mosaic(inputs, 0.3, ImagerySettings(**settings)) as image:
        image = image.on_grid(grid or image.grid)
        tile = image.read(image.grid.window)
    return tile.pixels.transpose(2, 0, 1), tile.valid


def edit(path, **properties):
    with rasterio.open(path, "r+") as file:
        for name, value in properties.items():
            setattr(file, name, value)
    return path


def with_band(bands, band):
    return np.concatenate([bands, np.broadcast_to(band, bands.shape[1:])[None].astype(bands.dtype)])


FOOT = 1200 / 3937
SAME_PIXELS = {
    "feet": lambda path, b: write_raster(
        path, b, crs="EPSG:2263", transform=Affine(0.3 / FOOT, 0, 1e6, 0, -0.3 / FOOT, 2e5)
    ),
    "south-up": lambda path, b: write_raster(path, b[:, ::-1], transform=PLACE @ Affine(1, 0, 0, 0, -1, 300)),
    "bgr tags": lambda path, b: edit(
        write_raster(path, b[::-1]), colorinterp=[ColorInterp.blue, ColorInterp.green, ColorInterp.red]
    ),
    "bgr names": lambda path, b: edit(write_raster(path, b[::-1]), descriptions=["Blue", "Green", "Red"]),
    "rgba": lambda path, b: write_raster(path, with_band(b, 255)),
    "infrared tagged as alpha": lambda path, b: write_raster(path, with_band(b, b[1] * (b[1] > 90))),
    "eight bands": lambda path, b: write_raster(path, b[[0, 2, 1, 1, 0, 0, 1, 2]]),
    "11 bits": lambda path, b: write_raster(path, b * np.uint16(8)),
    "16 bits": lambda path, b: write_raster(path, b * np.uint16(256)),
    "bytes in int16": lambda path, b: write_raster(path, b.astype(np.int16)),
    "float": lambda path, b: write_raster(path, b / np.float32(255)),
    "four times as fine": lambda path, b: write_raster(
        path, b.repeat(4, 1).repeat(4, 2), transform=PLACE @ Affine.scale(0.25)
    ),
}


@pytest.mark.parametrize("encoding", SAME_PIXELS)
def test_an_encoding_gives_the_same_pixels(tmp_path, bands, encoding):
    pixels, valid = read(SAME_PIXELS[encoding](tmp_path / "image.tif", bands))
    assert valid.all() and np.array_equal(pixels, bands)


def test_grey_palette_and_chosen_bands(tmp_path, bands):
    assert np.array_equal(read(write_raster(tmp_path / "grey.tif", bands[1]))[0], bands[[1, 1, 1]])
    assert np.array_equal(read(write_raster(tmp_path / "rgb.tif", bands), bands=(3, 2, 1))[0], bands[::-1])
    colours = np.random.default_rng(0).integers(9, 255, (256, 3))
    with rasterio.open(write_raster(tmp_path / "palette.tif", bands[0]), "r+") as file:
        file.write_colormap(1, {index: (*colour, 255) for index, colour in enumerate(colours.tolist())})
    assert np.array_equal(read(tmp_path / "palette.tif")[0], colours[bands[0]].transpose(2, 0, 1))


def test_raw_sensor_values_get_one_stretch_from_valid_pixels(tmp_path, bands):
    raw = bands * np.uint16(3) + 300
    raw[1] += 200
    raw[:, 100, 100], raw[..., :40] = 16000, 60000
    for name, columns in (("west", slice(0, 200)), ("east", slice(200, 400))):
        write_raster(
            tmp_path / f"{name}.tif",
            raw[..., columns],
            nodata=60000,
            transform=PLACE @ Affine.translation(columns.start, 0),
        )
    pixels, valid = read(tmp_path)
    assert np.percentile(pixels[:, valid], [0.2, 99.8], axis=1).tolist() == [[0] * 3, [255] * 3]
    assert all(len(np.unique(pixels[0][raw[0] == value])) == 1 for value in (540, 600, 660))


COLLARS = {
    "nodata 0": lambda path, b, v: write_raster(path, b * v, nodata=0),
    "nodata 255": lambda path, b, v: write_raster(path, np.where(v, b, 255), nodata=255),
    "NaN": lambda path, b, v: write_raster(path, np.where(v, b / np.float32(255), np.nan)),
    "lowest float": lambda path, b, v: write_raster(
        path, np.where(v, b, np.finfo("f4").min), nodata=np.finfo("f4").min
    ),
    "alpha": lambda path, b, v: write_raster(path, with_band(b, v * 255)),
    "undeclared": lambda path, b, v: write_raster(path, b * v),
    "undeclared in 11 bits": lambda path, b, v: write_raster(path, b * v * np.uint16(8)),
    "mask": lambda path, b, v: masked(write_raster(path, b), v),
}


def masked(path, valid):
    with rasterio.open(path, "r+") as file:
        file.write_mask(valid)
    return path


@pytest.mark.parametrize("kind", COLLARS)
def test_every_kind_of_collar_is_no_imagery_and_dark_roofs_are(tmp_path, bands, kind):
    imaged, dark = np.add(*np.indices((300, 400))) > 150, bands.copy()
    dark[0, 200:240, 200:240] = 0
    dark[:, 250:253, 300:303] = 0
    pixels, valid = read(COLLARS[kind](tmp_path / "image.tif", dark, imaged))
    assert np.array_equal(valid[3:, 3:], imaged[3:, 3:])
    assert np.array_equal(pixels[:, 3:, 3:], (dark * imaged)[:, 3:, 3:])


def test_a_black_roof_is_imagery_in_a_file_without_a_collar(tmp_path, bands):
    roofed = bands.copy()
    roofed[:, 100:160, 100:160] = 0
    assert read(write_raster(tmp_path / "image.tif", roofed))[1].all()


def warped(path, bands, crs, place=PLACE, zoom=1.3):
    bounds = rasterio.transform.array_bounds(*bands.shape[1:], place)
    transform, width, height = calculate_default_transform(UTM["crs"], crs, *bands.shape[:0:-1], *bounds)
    transform, target = (
        transform @ Affine.scale(1 / zoom),
        np.zeros((3, int(height * zoom) + 1, int(width * zoom) + 1), np.uint8),
    )
    reproject(
        bands,
        target,
        src_transform=place,
        src_crs=UTM["crs"],
        dst_transform=transform,
        dst_crs=crs,
        resampling=Resampling.cubic,
        dst_nodata=0,
        tolerance=0,
    )
    return write_raster(path, target, crs=crs, transform=transform, nodata=0)


@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:3857", "EPSG:32632"])
def test_a_reprojected_copy_lands_on_the_same_ground(tmp_path, bands, crs):
    pixels, valid = read(warped(tmp_path / "image.tif", bands, crs), Grid(PLACE, (300, 400), CRS(UTM["crs"])))
    inner = (1, slice(5, -5), slice(5, -5))
    assert valid[inner[1:]].all()
    assert np.hypot(*cv2.phaseCorrelate(pixels[inner].astype(float), bands[inner].astype(float))[0]) < 0.05
    assert abs(pixels[inner].astype(int) - bands[inner]).mean() < 2


def test_a_rotated_grid_is_turned_upright(tmp_path):
    turned = PLACE @ Affine.rotation(33)
    stripes = np.indices((200, 200))[::-1] + 0.5
    eastings = (turned @ tuple(stripes))[0] - 500_000
    pixels, valid = read(write_raster(tmp_path / "image.tif", (eastings * 2 + 80).astype(np.uint8), transform=turned))
    column = pixels[0, :, 130][valid[:, 130]][5:-5]
    assert len(column) > 150 and np.ptp(column) <= 2


@pytest.mark.parametrize("resolution", [0.075, 0.11, 0.2])
def test_fine_stripes_do_not_alias(tmp_path, resolution):
    stripes = np.broadcast_to(np.uint8([60, 200] * 300), (3, 600, 600))
    pixels, _ = read(write_raster(tmp_path / "fine.tif", stripes, transform=PLACE @ Affine.scale(resolution / 0.3)))
    assert pixels[:, 4:-4, 4:-4].std() < 0.35 * stripes.std()


def test_overviews_are_used(tmp_path):
    path = write_raster(
        tmp_path / "fine.tif", np.full((3, 512, 512), 200, np.uint8), transform=PLACE @ Affine.scale(0.25)
    )
    with rasterio.open(path, "r+") as file:
        file.build_overviews([4])
        file.write(np.full((3, 512, 512), 100, np.uint8))
    assert (read(path)[0] == 200).all()


def write_sheets(folder, bands, height, width, overlap=0, place=PLACE):
    folder.mkdir()
    for top, left in product(range(0, bands.shape[1], height), range(0, bands.shape[2], width)):
        sheet = bands[:, top : top + height + overlap, left : left + width + overlap].copy()
        sheet[:, height:, width:] = 0
        write_raster(folder / f"{top}-{left}.tif", sheet, transform=place @ Affine.translation(left, top))
    return folder


@pytest.mark.parametrize(("overlap", "scale"), [(0, 1), (30, 1), (0, 0.7), (0, 2)])
def test_sheets_read_as_their_merged_mosaic(tmp_path, bands, overlap, scale):
    place = PLACE @ Affine.scale(scale)
    sheets, merged = (
        write_sheets(tmp_path / "sheets", bands, 130, 170, overlap, place),
        write_raster(tmp_path / "merged.tif", bands, transform=place),
    )
    assert all(map(np.array_equal, read(sheets), read(merged)))


def test_sheets_of_other_projections_and_resolutions_share_their_buildings(tmp_path):
    truth = [affinity.rotate(box(170, 60, 250, 100), 20), box(60, 170, 340, 240)]
    exact = exact_image(truth, (300, 400))
    exact[1], exact[2] = 0, 9
    write_raster(tmp_path / "a.tif", exact[:, :200, :200])
    write_raster(
        tmp_path / "b.tif",
        exact[:, 200:, :200].repeat(3, 1).repeat(3, 2),
        transform=PLACE @ Affine.translation(0, 200) @ Affine.scale(1 / 3),
    )
    warped(tmp_path / "c.tif", exact[..., 200:], "EPSG:4326", PLACE @ Affine.translation(200, 0))
    found, columns = run_exact(tmp_path)
    assert len(found) == 2 and not columns["cut"].any()
    for polygon, true in zip(sorted(Grid(PLACE, (1, 1), None).to_pixels(found), key=shapely.area), truth, strict=True):
        assert len(polygon.exterior.coords) == 5 and polygon.hausdorff_distance(true) < 0.5


def test_the_gap_between_far_sheets_is_not_visited(tmp_path):
    house = exact_image([box(40, 40, 80, 70)], (120, 120))
    for name, metres in (("a", 0), ("b", 300_000)):
        write_raster(tmp_path / f"{name}.tif", house, transform=Affine.translation(metres, metres) @ PLACE)
    assert run_exact(tmp_path)[1]["area_m2"] == pytest.approx([108, 108], rel=0.003)
    write_raster(tmp_path / "c.tif", house, crs="EPSG:32618")
    with pytest.raises(FootprintError, match="too far apart"):
        run_exact(tmp_path)


def test_many_sheets_stay_under_the_open_file_limit(tmp_path, bands):
    sheets, limits = write_sheets(tmp_path / "sheets", bands, 20, 20), resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (128, limits[1]))
    try:
        assert np.array_equal(read(sheets)[0], bands)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


@pytest.mark.parametrize("in_two", [False, True])
def test_a_building_across_the_antimeridian_is_whole(tmp_path, in_two):
    grid = Grid(Affine(2.7e-6, 0, 180 - 100 * 2.7e-6, 0, -2.7e-6, -30), (200, 200), CRS(4326))
    exact = exact_image(grid.to_pixels(np.array([box(-10, -5, 10, 5)]), grid.local_crs), grid.shape)
    exact[1], exact[2] = 0, 9
    write_raster(tmp_path / "a.tif", exact[..., : 100 if in_two else 200], crs=grid.crs, transform=grid.transform)
    if in_two:
        write_raster(
            tmp_path / "b.tif", exact[..., 100:], crs=grid.crs, transform=Affine(2.7e-6, 0, -180, 0, -2.7e-6, -30)
        )
    (found,), columns = run_exact(tmp_path)
    assert columns["area_m2"] == pytest.approx([200], rel=0.01)
    assert 179.9998 < found.bounds[0] < 180 < found.bounds[2] < 180.0002


def test_files_that_lack_georeferencing_name_the_remedy_and_take_it(tmp_path, bands):
    for name in ("plain.png", "world.png"):
        cv2.imwrite(str(tmp_path / name), bands[::-1].transpose(1, 2, 0))
    (tmp_path / "world.pgw").write_text("0.3\n0\n0\n-0.3\n500000.15\n5299999.85\n")
    (tmp_path / "crs.prj").write_text(CRS(32633).to_wkt("WKT1_ESRI"))
    points = [GroundControlPoint(row, column, column, -row) for row, column in ((0, 0), (9, 0), (0, 9))]
    write_raster(tmp_path / "points.tif", bands, transform=None, gcps=points)
    for name, remedy in (("plain.png", "--res"), ("world.png", "--src-crs"), ("points.tif", "gdalwarp")):
        with pytest.raises(FootprintError, match=remedy):
            read(tmp_path / name)
    assert read(tmp_path / "plain.png", res=0.15)[1].shape == (150, 200)
    for crs in ("EPSG:32633", str(tmp_path / "crs.prj")):
        assert np.array_equal(read(tmp_path / "world.png", Grid(PLACE, (300, 400), CRS(32633)), src_crs=crs)[0], bands)


def test_a_vrt_whose_source_is_gone_is_an_error(tmp_path, bands):
    rasterio.shutil.copy(write_raster(tmp_path / "source.tif", bands), tmp_path / "image.vrt", driver="VRT")
    assert np.array_equal(read(tmp_path / "image.vrt")[0], bands)
    (tmp_path / "source.tif").unlink()
    with pytest.raises(FootprintError, match=r"source\.tif"):
        read(tmp_path / "image.vrt")


class Ranges(SimpleHTTPRequestHandler):
    def do_GET(self):
        if not self.path.endswith("cog.tif"):
            return self.send_error(404)
        content = self.server.content
        first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
        part = content[first : last + 1]
        self.server.sent += len(part)
        self.send_response(206)
        self.send_header("Content-Range", f"bytes {first}-{first + len(part) - 1}/{len(content)}")
        self.send_header("Content-Length", str(len(part)))
        self.end_headers()
        self.wfile.write(part)


def test_a_cog_by_url_is_read_in_parts(tmp_path, bands):
    large = np.tile(bands, (1, 8, 8))
    path = write_raster(tmp_path / "cog.tif", large, driver="COG", blocksize=128, compress="none")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Ranges, directory=tmp_path)) as server:
        server.content, server.sent = path.read_bytes(), 0
        threading.Thread(target=server.serve_forever, daemon=True).start()
        options = "bounds=(500030, 5299930, 500090, 5299990), tile_size=256"
        script = f"import sys, footprint_cli; print(footprint_cli.infer(*sys.argv[1:], {options}).buildings)"
        counts = [
            subprocess.check_output([sys.executable, "-c", script, image, tmp_path / name], timeout=120)
            for image, name in ((f"http://127.0.0.1:{server.server_port}/cog.tif", "remote.gpkg"), (path, "local.gpkg"))
        ]
        server.shutdown()
    assert int(counts[0]) == int(counts[1]) > 0
    assert 0 < server.sent < len(server.content) / 4


def test_areas_that_share_a_border_neither_repeat_nor_lose_a_building(tmp_path, town):
    across = box(20, 650, 680, 690)
    path = write_raster(tmp_path / "exact.tif", exact_image([*town.polygons, across], (700, 704)))
    whole, (x, y) = run_exact(path)[0], PLACE @ (350, 670)
    halves = [run_exact(path, bounds=bounds)[0] for bounds in ((0, 0, x, 9e6), (x, 0, 9e6, 9e6))]
    assert min(map(len, halves)) > 10 and sorted_wkb(np.concatenate(halves)) == sorted_wkb(whole)

    gpd.GeoSeries([box(x - 0.3, y - 3, x + 0.3, y + 3)], crs=UTM["crs"]).to_crs(4326).to_file(tmp_path / "thin.gpkg")
    assert sorted_wkb(run_exact(path, aoi=str(tmp_path / "thin.gpkg"))[0]) == sorted_wkb(
        [max(whole, key=shapely.length)]
    )
    with pytest.raises(FootprintError, match="does not meet"):
        run_exact(path, bounds=(1, 2, 3, 4))
