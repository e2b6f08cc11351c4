"""Imagery by URL: secrets stay in the process, and a failing server neither hangs a run nor hides the cause."""

import os
import signal
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import geopandas as gpd
import pytest
from support import COMMAND, footprint, heed_interrupts, write_raster

from footprint_cli.errors import without_secrets

QUICK = os.environ | {"GDAL_HTTP_RETRY_DELAY": "0.01", "GDAL_HTTP_LOW_SPEED_TIME": "1"}
HEADER = 16384


class Flaky(BaseHTTPRequestHandler):
    """`server.fault` says, from a request's first byte, how it fails: with a status, by stalling, or not."""

    def do_GET(self):
        content = self.server.content
        first, last = map(int, self.headers.get("Range", f"bytes=0-{len(content)}").removeprefix("bytes=").split("-"))
        fault = self.server.fault(first) if self.path.partition("?")[0].endswith(".tif") else 404
        if fault == "stall":
            self.server.stalled.set()
            self.server.closing.wait()
        elif fault:
            self.send_error(fault)
        else:
            part = content[first : last + 1]
            self.send_response(206 if "Range" in self.headers else 200)
            self.send_header("Content-Range", f"bytes {first}-{first + len(part) - 1}/{len(content)}")
            self.send_header("Content-Length", str(len(part)))
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(part)

    def do_HEAD(self):
        self.do_GET()


@pytest.fixture
def server(town, tmp_path_factory):
    bands = town.pixels[:256, :256].transpose(2, 0, 1)
    path = write_raster(tmp_path_factory.mktemp("served") / "cog.tif", bands, tiled=True, blockxsize=64, blockysize=64)
    with ThreadingHTTPServer(("127.0.0.1", 0), Flaky) as server:
        server.content, server.stalled, server.closing = path.read_bytes(), threading.Event(), threading.Event()
        server.url = f"http://me:SECRET@127.0.0.1:{server.server_port}/cog.tif?sig=SECRET/SECRET"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.closing.set()
        server.shutdown()


def test_a_busy_server_is_asked_again_and_no_output_holds_the_secret(server, tmp_path):
    refusals = [503] * 4
    server.fault = lambda first: refusals.pop() if first >= HEADER and refusals else None
    done = footprint("infer", server.url, "-o", "out.json", "--save-rasters", "rasters", cwd=tmp_path, env=QUICK)
    assert not refusals and '"file_name": "cog.tif"' in (tmp_path / "out.json").read_text()
    written = b"".join(file.read_bytes() for file in tmp_path.rglob("*.*"))
    assert b"segmentation" in written and b"SECRET" not in written + (done.stdout + done.stderr).encode()


def test_the_skipped_layer_holds_no_secret(server, tmp_path):
    server.content, server.fault = server.content[:120_000], lambda first: 416 if first >= 120_000 else None
    done = footprint("infer", server.url, "-o", "out.gpkg", "--skip-errors", cwd=tmp_path, env=QUICK)
    assert gpd.read_file(tmp_path / "out.gpkg", layer="buildings_skipped").reason.str.contains("/cog.tif near").all()
    assert b"SECRET" not in (tmp_path / "out.gpkg").read_bytes() + done.stderr.encode()


@pytest.mark.parametrize(("fault", "cause"), [(503, "HTTP 503"), (403, "HTTP 403"), ("stall", "sent nothing")])
def test_a_server_that_stops_serving_ends_the_run_with_the_cause(server, tmp_path, fault, cause):
    failing = threading.Event()

    def after_the_header(first):
        if first >= HEADER:
            failing.set()
        return fault if failing.is_set() else None

    server.fault = after_the_header
    message = footprint("infer", server.url, "-o", "out.gpkg", cwd=tmp_path, env=QUICK, code=1, timeout=300).stderr
    assert cause in message and "SECRET" not in message and len(message.splitlines()) == 1


@pytest.mark.parametrize(("number", "stalls_from"), [(signal.SIGINT, 0), (signal.SIGTERM, HEADER)])
def test_a_signal_ends_a_run_that_waits_for_a_server(server, tmp_path, number, stalls_from):
    server.fault = lambda first: "stall" if first >= stalls_from else None
    for_ever = os.environ | {"GDAL_HTTP_LOW_SPEED_TIME": "0"}
    command = [COMMAND, "infer", server.url, "-o", "out.gpkg"]
    with subprocess.Popen(command, cwd=tmp_path, env=for_ever, preexec_fn=heed_interrupts) as run:
        try:
            assert server.stalled.wait(300)
            run.send_signal(number)
            assert run.wait(120) == 128 + number
        finally:
            run.kill()
    assert not (tmp_path / "out.gpkg").exists()


@pytest.mark.parametrize(
    ("text", "public"),
    [
        ("https://host/a.tif?sv=1&sig=SE/CR%2BET==", "https://host/a.tif"),
        ("Cannot read https://me:SE@CRET@host/a.tif?SECRET: gone.", "Cannot read https://host/a.tif: gone."),
        ("'/vsicurl/https:/me:SECRET@host/a.tif?sig=SECRET'", "'/vsicurl/https:/host/a.tif'"),
        ("a.tif?sig=SECRET, band 1: failed", "a.tif, band 1: failed"),
        ("/vsicurl?cookie=SECRET&url=https%3A%2F%2Fhost", "/vsicurl"),
        ("PG:dbname=city password='SE CRET' user=me", "PG:dbname=city password=... user=me"),
        ("Is the disk full? See C:/me@work/what?.tif", "Is the disk full? See C:/me@work/what?.tif"),
    ],
)
def test_queries_and_passwords_are_taken_out_of_text(text, public):
    assert without_secrets(text) == public
