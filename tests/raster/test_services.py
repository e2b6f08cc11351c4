"""Tile services give a file's pixels and buildings, through faults, and keep their secrets."""

import logging
import pickle
import traceback
from functools import partial
from pathlib import Path

import geopandas as gpd
import numpy as np
import pytest
import shapely
import tile_server
from affine import Affine
from pyproj import CRS
from support import footprint, iou, write_raster

import footprint_cli
from footprint_cli.core.grid import reproject, transformer
from footprint_cli.core.settings import AreaSettings, ImagerySettings
from footprint_cli.errors import FootprintError, OutageError, ReadError
from footprint_cli.pipeline.area import focus_on
from footprint_cli.pipeline.tile_layout import Axis
from footprint_cli.raster.imagery import open_imagery
from footprint_cli.raster.mosaic import Mosaic
from footprint_cli.raster.salvage import salvaging
from footprint_cli.raster.services import tiles

XYZ = "/xyz/{z}/{x}/{y}.png"


@pytest.fixture
def server(town_files, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GDAL_HTTP_RETRY_DELAY", "0.001")
    with tile_server.serving(town_files[0]) as server:
        yield server


@pytest.fixture(scope="module")
def grid(town_files):
    return Mosaic(town_files[0]).grid


def area_file(grid, shape=None, name="area.gpkg"):
    gpd.GeoSeries([shape or grid.outline()], crs=grid.crs).to_file(name)
    return name


def opened(url, grid, **settings):
    return open_imagery([url], 0.3, ImagerySettings(**settings), focus_on(AreaSettings(area_file(grid)), margin=20))


def pixels(image, grid):
    return image.on_grid(grid).read(grid.window)


def test_a_server_that_fails_a_third_of_first_requests_gives_the_files_buildings(server, town_files, grid):
    server.fault, server.latency = tile_server.a_third_of_first_requests, 0.02
    url = server.root.replace("//", "//me:SECRETWORD@") + "/SECRETPATH/xyz/{z}/{x}/{y}.jpg?key=SECRETKEY"
    done = footprint(
        "infer",
        url,
        "--aoi",
        area_file(grid),
        "-o",
        "out.gpkg",
        "--save-rasters",
        "rasters",
        "--json",
        "--tile-size",
        512,
    )
    expected = footprint_cli.infer(town_files[0], tile_size=512)
    found = gpd.read_file("out.gpkg", layer="buildings").to_crs(expected.crs)
    assert iou(found.geometry, expected.geometry) >= 0.9
    assert "at zoom 18:" in done.stderr and all("/18/" in path for path in server.asked)
    assert set(server.asked.values()) == {1, 2} and set(server.sent.values()) == {1}
    assert 1 < server.most_busy <= tiles.CONNECTIONS + 1
    assert server.headers["Authorization"].startswith("Basic ")
    written = b"".join(file.read_bytes() for file in Path().rglob("*.*"))
    assert b"SECRET" not in written + (done.stdout + done.stderr).encode()


@pytest.mark.parametrize(
    ("address", "code"),
    [
        ("{root}/xyz/%7Bz%7D/%7Bx%7D/%7By%7D.png", 3857),
        ("{root}/tms/${z}/${x}/${-y}.png", 3857),
        ("{root}/sharp/{z}/{x}/{y}{r}.png", 3857),
        ("{root}/rest/WMTSCapabilities.xml?key=1", 3857),
        ("{root}/wmts?service=wmts&request=GetCapabilities&layer=ortho&TileMatrixSet=degrees&key=1", 4326),
        ("WMTS:{root}/wmts?key=1,layer=ortho,tilematrixset=national", 32633),
        ("WMS:{root}/wms?key=1", 32633),
        ("{root}/wms?SERVICE=WMS&LAYERS=ortho&CRS=EPSG:4326&key=1", 4326),
        ("{root}/wms?SERVICE=WMS&VERSION=1.1.1&SRS=EPSG:4326&key=1", 4326),
    ],
)
def test_each_kind_of_service_puts_the_pixels_in_their_place(server, town, grid, address, code):
    image = opened(address.replace("{root}", server.root), grid)
    assert image.crs == CRS(code) and 0.3 / 2**0.5 < image.source_grid.resolution < 0.3 * 2**0.5
    assert 0.24 < image.resolution < 0.375 and not image.grid.crs.is_geographic
    shown, wanted = pixels(image, grid).pixels[8:-8, 8:-8, 1].astype(float), town.pixels[..., 1]
    errors = {
        (down, across): abs(shown - wanted[8 + down : -8 + down, 8 + across : -8 + across]).mean()
        for down, across in [(0, 0), (0, 1), (1, 0), (0, -1), (-1, 0)]
    }
    assert min(errors, key=errors.get) == (0, 0) and errors[0, 0] < 4
    assert image.imaged_area(grid.crs).area == pytest.approx(grid.outline().area, rel=0.02)
    assert set(server.sent.values()) == {1}
    assert "key=1" not in address or all("key=1" in path for path in server.asked)


def test_adjoining_areas_give_the_buildings_of_one_job(server, grid):
    """The far patch makes the second job's grid start elsewhere."""
    west, south, east, north = grid.outline().bounds
    first, second = shapely.Polygon([(west, south), (east, north), (west, north)]), grid.outline()
    areas = [first, (second - first) | shapely.box(west - 1900, north + 1300, west - 1890, north + 1310), second]
    run = partial(footprint_cli.infer, server.root + XYZ, tile_size=512)
    *parts, whole = (run(aoi=gpd.GeoSeries([area], crs=grid.crs)).geometry for area in areas)
    assert min(map(len, parts)) > 5 and sum(map(len, parts)) == len(whole)
    assert iou([*parts[0], *parts[1]], whole) > 0.9999


def test_anchored_tiles_lie_alike_however_the_grid_is_cut():
    random = np.random.default_rng(0)
    for _ in range(200):
        size, anchor, length = random.integers(256, 2048), 4096 * random.integers(50), random.integers(1, 20_000)
        part, whole = Axis.covering(length, size, 16, anchor), Axis.covering(anchor + length, size, 16, 0)
        assert [anchor + cut for cut in part.cuts[1:]] == [cut for cut in whole.cuts if cut > anchor]
        assert part.tile == whole.tile >= max(np.diff(part.cuts)) + 2 * part.margin - 16


def test_an_area_across_a_change_of_zoom_is_told_to_fix_it(server, town, tmp_path, caplog):
    place = {"crs": "EPSG:4326", "transform": Affine(4e-6, 0, 15, 0, -3e-6, 44.6)}
    path = write_raster(tmp_path / "south.tif", town.pixels.transpose(2, 0, 1), **place)
    area = gpd.GeoSeries([shapely.box(15, 44.5985, 15.002, 44.6), shapely.box(15, 45.3, 15.001, 45.301)], crs=4326)
    with tile_server.serving(path) as server:
        footprint_cli.info(server.root + XYZ, aoi=area, zoom=19)
        assert "--zoom" not in caplog.text
        footprint_cli.info(server.root + XYZ, aoi=area)
    assert "give them all one --zoom" in caplog.text


@pytest.mark.parametrize(
    ("address", "options", "cause"),
    [
        (XYZ, {}, "over 1,000 km². Give an area with --aoi or --bounds"),
        ("/wms?SERVICE=WMS", {}, "Give an area"),
        (XYZ, {"bounds": (15, 47.8, 15.1, 47.9)}, "look like degrees.*EPSG:3857"),
        (XYZ, {"bounds": (0, 1e6, 3e6, 2e6)}, "over 1,000 km long"),
        (XYZ, {"bounds": (1e6, 1e6, 1.001e6, 1.001e6), "zoom": 30}, "zooms from 0 to 24"),
        ("/xyz/{z}/{x}/{y}.png?key={apikey}", {}, "Fill in any other field"),
        ("/wmts?SERVICE=WMTS", {}, "Set LAYER= .*: roads, ortho"),
        ("/wms?SERVICE=WMS&LAYERS=orto", {}, "Set LAYERS= .*: ortho"),
        ("/wms?SERVICE=WMS", {"bounds": (500_000, 1e6, 501_000, 1.001e6)}, "does not meet"),
        ("/other?SERVICE=WMS", {}, "has no WMS at that URL"),
    ],
)
def test_a_wrong_request_is_refused_before_any_tile_is_fetched(server, address, options, cause):
    with pytest.raises(FootprintError, match=cause):
        footprint_cli.infer(server.root + address, **options)
    assert all("GetCapabilities" in path for path in server.asked)


def gdal_xml(server, zoom):
    """GDAL's description of a service that is as large as the tile at this zoom that holds the town."""
    side = 2 * tile_server.HALF_WORLD / 2**zoom
    pixels = 256 << (18 - zoom)
    x, y = transformer(CRS(32633), CRS(3857)).transform(*server.bounds[:2])
    column, row = int((tile_server.HALF_WORLD + x) // side), int((tile_server.HALF_WORLD - y) // side)
    west, north = column * side - tile_server.HALF_WORLD, tile_server.HALF_WORLD - row * side
    Path("service.xml").write_text(
        f'<GDAL_WMS><Service name="TMS"><ServerUrl>{server.root}{XYZ.replace("{", "${")}</ServerUrl></Service>'
        f"<DataWindow><UpperLeftX>{west}</UpperLeftX><UpperLeftY>{north}</UpperLeftY>"
        f"<LowerRightX>{west + side}</LowerRightX><LowerRightY>{north - side}</LowerRightY>"
        f"<TileLevel>18</TileLevel><SizeX>{pixels}</SizeX><SizeY>{pixels}</SizeY></DataWindow>"
        "<Projection>EPSG:3857</Projection><BlockSizeX>256</BlockSizeX><BlockSizeY>256</BlockSizeY></GDAL_WMS>"
    )
    return "service.xml"


def test_a_large_service_in_gdals_xml_needs_an_area_too(server, grid):
    for zoom in (0, 8):
        with pytest.raises(FootprintError, match=r"service\.xml is a tile service of over 1,000 km². Give an area"):
            footprint_cli.infer(gdal_xml(server, zoom))
    assert 0 < footprint_cli.info(gdal_xml(server, 8), aoi=area_file(grid)).blocks <= 4
    assert footprint_cli.info(gdal_xml(server, 12)).blocks > 4
    assert not server.asked


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (503, "HTTP 503"),
        (401, "HTTP 401"),
        (404, "no imagery in the area at zoom 18"),
        ("xml", r"not a whole picture \(The key \.\.\. has expired\)"),
        ("hang up", "the connection failed"),
    ],
)
def test_a_service_that_is_down_is_no_empty_result(server, grid, caplog, fault, cause):
    caplog.set_level(logging.DEBUG)
    server.fault = lambda path, count: fault
    with pytest.raises(ReadError, match=cause) as failure:
        footprint_cli.infer(f"{server.root}/SECRETPATH{XYZ}?key=SECRETKEY", aoi=area_file(grid), skip_errors=True)
    assert "SECRET" not in "".join(traceback.format_exception(failure.value)[-1:]) + caplog.text
    assert failure.value.__cause__ is None


def test_half_a_password_is_not_taken_for_the_host():
    with pytest.raises(FootprintError, match="Percent-encode") as failure:
        footprint_cli.info("http://me:SECRET/WORD@127.0.0.1" + XYZ)
    assert "SECRET" not in str(failure.value)


def test_one_picture_everywhere_is_no_imagery(server, grid, monkeypatch):
    picture = tile_server.Handler.picture
    monkeypatch.setattr(tile_server.Handler, "picture", lambda self, *_: picture(self, grid.crs, grid.outline().bounds))
    with pytest.raises(ReadError, match="no imagery in the area"):
        opened(server.root + XYZ, grid)


@pytest.mark.parametrize("fault", [503, 404, "xml"])
def test_a_service_that_goes_down_stops_a_run_that_skips_errors(server, grid, fault):
    image = pickle.loads(pickle.dumps(opened(server.root + XYZ, grid)))
    server.fault = lambda path, count: fault
    with salvaging([]), pytest.raises(OutageError, match="has stopped serving"):
        pixels(image, grid)


def test_a_missing_tile_is_no_data_and_a_failing_one_is_an_error(server, grid):
    whole = pixels(opened(server.root + XYZ, grid), grid).valid
    one = list(server.sent)[-1]
    server.fault = lambda path, count: 404 if path == one else None
    without = pixels(opened(server.root + XYZ, grid), grid).valid
    assert whole.mean() > 0.99 and 0.5 < without.mean() < whole.mean()
    server.fault = lambda path, count: 500 if path == one else None
    image = opened(server.root + XYZ, grid)
    with pytest.raises(ReadError, match=r"near \(.*HTTP 500"):
        pixels(image, grid)
    with salvaging(losses := []):
        assert np.array_equal(pixels(image, grid).valid, without) and losses


def test_a_stopped_run_resumes_without_fetching_its_finished_blocks(server, grid):
    def go_down(stage, done, total):
        if done == 2:
            server.fault = lambda path, count: 503

    run = partial(footprint_cli.infer, server.root + XYZ, "out.gpkg", aoi=area_file(grid), tile_size=512, threads=1)
    with pytest.raises(OutageError):
        run(progress=go_down)
    assert not Path("out.gpkg").exists()
    server.fault, first = lambda path, count: None, min(server.asked)
    server.asked.clear()
    summary = run()
    assert summary.resumed_blocks >= 2 and summary.buildings > 10 and first not in server.asked


def test_old_tiles_make_room(server, grid, monkeypatch):
    expected = pixels(opened(server.root + XYZ, grid), grid).pixels
    monkeypatch.setattr(tiles, "MAX_KEPT_TILES", 20)
    image = opened(server.root + XYZ, grid)
    image.imaged_area(grid.crs)
    assert np.array_equal(pixels(image, grid).pixels, expected)


def test_gdals_settings_send_a_token(server, grid, monkeypatch):
    monkeypatch.setenv("GDAL_HTTP_BEARER", "abc")
    monkeypatch.setenv("GDAL_HTTP_HEADERS", "X-Key: 1,2, X-Other: 3")
    opened(server.root + XYZ, grid)
    assert [server.headers[name] for name in ("Authorization", "X-Key", "X-Other")] == ["Bearer abc", "1,2", "3"]


@pytest.mark.parametrize("address", [XYZ, "/wms?SERVICE=WMS"])
def test_a_service_is_refused_as_heights(server, town_files, address):
    with pytest.raises(FootprintError, match="cannot give heights"):
        footprint_cli.heights(town_files[1], height=server.root + address)
    assert not server.asked


def test_a_service_is_no_image_for_coco(server, grid):
    with pytest.raises(FootprintError, match="pixels of one image"):
        footprint_cli.infer(server.root + XYZ, "found.json", aoi=area_file(grid))


def test_the_other_commands_take_a_service(server, town_files, grid):
    url, area, truth = (
        f"{server.root}/SECRETPATH{XYZ}",
        area_file(grid, grid.outline().centroid.buffer(50)),
        town_files[1],
    )
    (outline,) = reproject(np.array([grid.outline()]), grid.crs, CRS(3857))
    assert footprint_cli.preview(url, truth, "town.png", bounds=outline.bounds, size=200).width == 200
    assert all("/16/" in path or "/17/" in path for path in server.asked)
    changes = footprint_cli.changes(truth, truth, image=url, aoi=area, report="changes.html")
    assert (changes.change == "unchanged").sum() > 3
    assert (
        footprint_cli.evaluate(
            "default", truth=truth, image=url, aoi=area, report="scores.html", tile_size=512
        ).summary()["iou"]
        > 0.8
    )
    assert not any(b"SECRET" in file.read_bytes() for file in Path().glob("*.*"))
