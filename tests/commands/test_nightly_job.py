"""The manual's nightly job, run as it is printed; and a stopped run into a table."""

import json
import os
import re
import subprocess
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import geopandas as gpd
import pytest
import rasterio
from rasterio.windows import Window
from support import CHECKOUT, COMMAND, write_raster

import footprint_cli
from footprint_cli.errors import FootprintError

PAGE = (CHECKOUT / "docs/nightly-job.md").read_text("utf-8")


def block(language):
    (text,) = re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)
    return text


@pytest.fixture
def contractor(town_files, tmp_path):
    """The folder and the URL of a web server with the town's two halves, each as a zip of two sheets."""
    folder = tmp_path / "served"
    folder.mkdir()
    with rasterio.open(town_files[0]) as town:
        for top, name in [(0, "north"), (320, "south")]:
            with zipfile.ZipFile(folder / f"{name}.zip", "w") as delivery:
                for left in (0, 352):
                    window = Window(left, top, 352, 320)
                    place = {"crs": town.crs, "transform": town.window_transform(window)}
                    sheet = write_raster(tmp_path / "sheet.tif", town.read(window=window), **place)
                    delivery.write(sheet, f"ortho/{left}.tif")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield folder, f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_two_nights_and_a_morning(postgis, contractor, town_files, tmp_path):
    served, address = contractor
    postgis.sql(f"CREATE SCHEMA cadastre; {block('sql')}")
    subprocess.run(
        ["ogr2ogr", "-f", "PostgreSQL", postgis.url(), town_files[1], "-nln", "cadastre.register"], check=True
    )
    truth = gpd.read_file(town_files[1])
    missing = truth.area.idxmax() + 1
    postgis.sql(f"DELETE FROM cadastre.register WHERE fid = {missing}")
    (tmp_path / "deliveries.txt").write_text(f"south-2027 {address}/south.zip\n\nnorth-2027 {address}/north.zip\n")
    variables = {
        "DB": postgis.url(),
        "PATH": f"{Path(COMMAND).parent}{os.pathsep}{os.environ['PATH']}",
        "no_proxy": "*",
    }

    def run(script):
        with (tmp_path / "nightly.log").open("a") as log:
            return subprocess.run(
                ["bash", "-c", script], cwd=tmp_path, env=os.environ | variables, stderr=log
            ).returncode

    whole = (served / "south.zip").read_bytes()
    (served / "south.zip").write_bytes(whole[: len(whole) // 2])
    assert run(block("bash")) == 1
    assert json.loads((tmp_path / "results/south-2027.json").read_text())["kind"] == "unreadable"
    found, compared = map(json.loads, (tmp_path / "finished/north-2027.json").read_text().splitlines())
    assert postgis.sql("SELECT count(*) FROM detected") == [(found["buildings"],)]
    assert compared["unchanged"] > 5 and compared["not_checked"] > 5 and compared["demolished"] <= 1

    postgis.sql("""UPDATE review."north-2027" SET accept = true WHERE change = 'new'""")
    (served / "south.zip").write_bytes(whole)
    assert run(block("bash")) == 0
    assert footprint_cli.evaluate(postgis.url("detected"), town_files[1]).summary()["iou"] > 0.85

    assert run(block("sh")) == 0
    assert compared["new"] >= 1
    assert postgis.sql("SELECT count(*) FROM cadastre.updated") == [(len(truth) - 1 + compared["new"],)]
    assert not list((tmp_path / "incoming").iterdir())
    assert not [file for file in tmp_path.rglob("*") if file.is_file() and b"s3cret" in file.read_bytes()]


def test_a_run_that_the_database_refuses_resumes_from_any_folder(postgis, town_files, tmp_path, monkeypatch):
    postgis.sql("CREATE TABLE picky (geom geometry CONSTRAINT never CHECK (false))")
    run = partial(footprint_cli.infer, town_files[0], overwrite=True, tile_size=512, device="cpu")
    with pytest.raises(FootprintError, match="violates check constraint"):
        run(postgis.url("picky"))
    postgis.sql("ALTER TABLE picky DROP CONSTRAINT never")
    monkeypatch.chdir(tmp_path)
    summary = run(postgis.url("picky"))
    assert summary.resumed_blocks == summary.blocks > 1
    assert postgis.sql("SELECT count(*) FROM picky") == [(summary.buildings,)] and summary.buildings > 20
    assert not list(tmp_path.iterdir())
