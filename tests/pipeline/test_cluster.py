"""A real Dask scheduler and two worker processes, on loopback."""

import json
import logging
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import geopandas as gpd
import numpy as np
import pytest
from support import footprint, free_port, sorted_wkb, write_raster

import footprint_cli
from footprint_cli.errors import FootprintError
from footprint_cli.pipeline import cluster as cluster_module

DASK = str(Path(sys.executable).with_name("dask"))


@pytest.fixture
def cluster(tmp_path):
    address, folder = f"tcp://127.0.0.1:{free_port()}", tmp_path / "elsewhere"
    folder.mkdir()
    quiet = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with ExitStack() as stack:

        def start(*arguments):
            process = stack.enter_context(subprocess.Popen([DASK, *arguments, *quiet], cwd=folder))
            stack.callback(process.kill)
            return process

        scheduler = start("scheduler", "--host", address)
        workers = [start("worker", address, "--host", "127.0.0.1", "--nthreads", "1", "--no-nanny") for _ in range(2)]
        with cluster_module.distributed.Client(address, timeout=60, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=60)
        yield address, scheduler, workers


@pytest.fixture(scope="module")
def scene(town, tmp_path_factory):
    folder = tmp_path_factory.mktemp("scene")
    image = write_raster(folder / "scene.tif", np.tile(town.pixels.transpose(2, 0, 1), (1, 3, 3)), tiled=True)
    footprint_cli.infer(image, folder / "local.gpkg", tile_size=256, device="cpu")
    return image, sorted_wkb(gpd.read_file(folder / "local.gpkg").geometry)


def test_a_cluster_that_loses_a_worker_gives_the_features_of_a_local_run(cluster, scene, tmp_path, monkeypatch):
    (address, _, workers), submit, counts = cluster, cluster_module.ClusterWorkers.submit, {"sent": 0, "most": 0}

    def counted(*call):
        counts["sent"] += 1
        return submit(*call)

    def kill_one_midway(stage, done, total):
        counts["most"] = max(counts["most"], counts["sent"] - done)
        if done == total // 3:
            workers[0].kill()

    monkeypatch.setattr(cluster_module.ClusterWorkers, "submit", counted)
    options = {"tile_size": 256, "device": "cpu", "scheduler": address}
    summary = footprint_cli.infer(scene[0], tmp_path / "out.gpkg", progress=kill_one_midway, **options)
    assert workers[0].wait(5) == -9 and counts["sent"] == summary.blocks > 30 and 1 < counts["most"] <= 6
    assert sorted_wkb(gpd.read_file(tmp_path / "out.gpkg").geometry) == scene[1]

    whole = scene[0].read_bytes()
    (tmp_path / "cut.tif").write_bytes(whole[: len(whole) // 8])
    arguments = ["infer", "cut.tif", "-o", "cut.gpkg", "--tile-size", 256, "--scheduler", address, "--json"]
    assert "cut.tif near" in footprint(*arguments, cwd=tmp_path, code=1).stderr
    assert json.loads(footprint(*arguments, "--skip-errors", cwd=tmp_path).stdout)["skipped"] > 20


def test_a_lost_scheduler_stops_the_run_and_keeps_its_work(cluster, scene, tmp_path, monkeypatch, caplog):
    def kill_the_scheduler(stage, done, total):
        if done == 3:
            cluster[1].kill()
            time.sleep(0.1)

    monkeypatch.setattr(cluster_module, "CONNECT_SECONDS", 2)
    monkeypatch.setattr(logging.getLogger("distributed"), "propagate", True)
    options = {"tile_size": 256, "scheduler": cluster[0]}
    with pytest.raises(FootprintError, match="was lost"):
        footprint_cli.infer(scene[0], tmp_path / "out.gpkg", progress=kill_the_scheduler, **options)
    with pytest.raises(FootprintError, match="Cannot reach"):
        footprint_cli.infer(scene[0], tmp_path / "out.gpkg", **options)
    assert list(tmp_path.glob("out.gpkg.work/*.blocks"))
    assert "Traceback" not in caplog.text


def test_without_dask_the_install_command_is_named(town_files, tmp_path):
    script = "import sys; sys.modules['distributed'] = None; from footprint_cli.cli import main; main()"
    command = [sys.executable, "-c", script, "infer", town_files[0], "-o", "out.gpkg", "--scheduler", "127.0.0.1:1"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1 and "[cluster]" in done.stderr and done.stderr.count("\n") == 1
