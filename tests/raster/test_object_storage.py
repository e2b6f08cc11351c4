"""Imagery in an S3 bucket, behind a STAC item and in a zip by URL, from a server on the loopback address."""

import json
import os
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

import cv2
import numpy as np
import pytest
from affine import Affine
from support import UTM, footprint, write_layer, write_raster

from footprint_cli.raster.mosaic import Mosaic


class Bucket(BaseHTTPRequestHandler):
    """Serves `server.files` to any request that bears the key. It does not check S3's signatures."""

    def log_message(self, *_):
        pass

    def do_HEAD(self):
        self.do_GET()

    def do_GET(self):
        url, files = urlsplit(self.path), self.server.files
        key = unquote(url.path).removeprefix("/bucket/")
        if "SECRETID" not in self.headers.get("Authorization", "") + url.query:
            self.answer(403, b"<Error><Code>AccessDenied</Code><Message>Access Denied</Message></Error>")
        elif not key:
            self.answer(200, self.listing(parse_qs(url.query)))
        elif key not in files:
            self.answer(404, b"")
        elif span := self.headers.get("Range"):
            first, last = map(int, span.removeprefix("bytes=").split("-"))
            part = files[key][first : last + 1]
            self.answer(206, part, f"bytes {first}-{first + len(part) - 1}/{len(files[key])}")
        else:
            self.answer(200, files[key])

    def listing(self, query):
        (prefix,) = query.get("prefix", [""])
        keys = [key for key in self.server.files if key.startswith(prefix)]
        deeper = {key for key in keys if "delimiter" in query and "/" in key.removeprefix(prefix)}
        entries = [
            f"<Contents><Key>{key}</Key><Size>{len(self.server.files[key])}</Size></Contents>"
            for key in keys
            if key not in deeper
        ]
        folders = {prefix + key.removeprefix(prefix).partition("/")[0] for key in deeper}
        entries += [f"<CommonPrefixes><Prefix>{folder}/</Prefix></CommonPrefixes>" for folder in folders]
        return f"<ListBucketResult><Prefix>{prefix}</Prefix>{''.join(entries)}</ListBucketResult>".encode()

    def answer(self, status, content, span=None):
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        if span:
            self.send_header("Content-Range", span)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content)


@pytest.fixture
def bucket(town, tmp_path):
    """Two sheets in a folder, and zipped."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Bucket) as server:
        server.rgb, server.files = town.pixels[:128, :256].transpose(2, 0, 1).clip(8, 250), {}
        with zipfile.ZipFile(tmp_path / "all.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            for key, left in (("2024/west.tif", 0), ("2024/more/east.tif", 128)):
                place = UTM["transform"] @ Affine.translation(left, 0)
                sheet = write_raster(tmp_path / "sheet.tif", server.rgb[..., left : left + 128], transform=place)
                server.files[key] = sheet.read_bytes()
                archive.write(sheet, key)
        server.files["all.zip"] = (tmp_path / "all.zip").read_bytes()
        server.host = f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(autouse=True)
def settings(bucket, tmp_path, monkeypatch):
    """With these, neither GDAL nor boto3 asks any other host."""
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in {
        "AWS_S3_ENDPOINT": bucket.host,
        "AWS_HTTPS": "NO",
        "AWS_VIRTUAL_HOSTING": "FALSE",
        "AWS_ACCESS_KEY_ID": "SECRETID",
        "AWS_SECRET_ACCESS_KEY": "SECRETWORD",
        "AWS_EC2_METADATA_DISABLED": "true",
        "CPL_AWS_AUTODETECT_EC2": "NO",
    }.items():
        monkeypatch.setenv(name, value)
    write_layer("nothing.gpkg", [])


def read(name):
    """In another process, because GDAL can hold the interpreter's lock while it waits for the server."""
    footprint("preview", name, "nothing.gpkg", "-o", "a.png", "--size", 256, "--overwrite")
    return cv2.imread("a.png", cv2.IMREAD_COLOR_RGB).transpose(2, 0, 1)


def refusal(name):
    message = footprint("preview", name, "nothing.gpkg", "-o", "b.png", code=1).stderr
    assert "SECRET" not in message and len(message.splitlines()) == 1
    return message


def test_a_bucket_gives_its_sheets_and_folders(bucket):
    Path("list.txt").write_text("s3://bucket/2024/west.tif\n/vsis3/bucket/2024/more/east.tif")
    assert np.array_equal(read("@list.txt"), bucket.rgb)
    assert np.array_equal(read("s3://bucket/2024/"), bucket.rgb)


@pytest.mark.parametrize(("name", "cause"), [("2024/", "credentials"), ("2024/west.tif", "Access Denied")])
def test_a_refused_key_is_named_as_the_cause(monkeypatch, name, cause):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "SECRETOTHER")
    assert cause in refusal(f"s3://bucket/{name}")


def test_a_zip_by_a_signed_url_or_with_a_header(bucket, monkeypatch):
    assert np.array_equal(read(f"http://{bucket.host}/bucket/all.zip?sig=SECRETID"), bucket.rgb)
    monkeypatch.setenv("GDAL_HTTP_HEADERS", "Authorization: Bearer SECRETID")
    assert np.array_equal(read(f"http://{bucket.host}/bucket/all.zip"), bucket.rgb)


def stac_item(link, left, side=128):
    place = UTM["transform"] @ Affine.translation(left, 0)
    return {
        "type": "Feature",
        "stac_version": "1.0.0",
        "stac_extensions": ["https://stac-extensions.github.io/projection/v1.1.0/schema.json"],
        "properties": {"proj:epsg": 32633, "proj:shape": [side, side], "proj:transform": place[:6]},
        "assets": {"visual": {"href": link}},
    }


def stac_collection(items):
    Path("search.json").write_text(json.dumps({"type": "FeatureCollection", "features": items}))
    return "search.json"


def test_stac_items_with_signed_assets(bucket):
    links = [f"http://{bucket.host}/bucket/{key}?sig=SECRETID" for key in list(bucket.files)[:2]]
    items = [stac_item(links[0], 0), stac_item(links[1], 128)]
    items[0]["assets"]["infrared"] = {"href": links[1]}
    assert 'STACIT:"search.json":asset=visual' in refusal(stac_collection(items))
    assert np.array_equal(read('STACIT:"search.json":asset=visual'), bucket.rgb)
    del bucket.files["2024/more/east.tif"]
    assert "HTTP 404" in refusal('STACIT:"search.json":asset=visual')


def test_a_stac_item_and_a_collection_of_over_a_thousand():
    link = str(write_raster(Path("small.tif").absolute(), np.full((3, 8, 8), 99, np.uint8)))
    Path("item.json").write_text(json.dumps(stac_item(link, 0, 8)))
    assert Mosaic("item.json").grid.shape == (8, 8)
    assert Mosaic(stac_collection([stac_item(link, 8 * number, 8) for number in range(1001)])).grid.shape == (8, 8008)
