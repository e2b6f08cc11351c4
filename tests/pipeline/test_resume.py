"""Runs that are stopped, imagery that is damaged or changed, and runs that meet."""

import json
import os
import resource
import shutil
import signal
import subprocess
import time

import geopandas as gpd
import numpy as np
import pytest
import rasterio
import shapely
from affine import Affine
from msgspec.structs import replace
from support import COMMAND, UTM, footprint, heed_interrupts, sorted_wkb, write_raster

import footprint_cli
from footprint_cli.errors import FootprintError
from footprint_cli.model.model_file import BUNDLED_MODEL, copy_with_card, read_card

SMALL_BLOCKS = {"tile_size": 256, "device": "cpu"}
CORNER = (500_000, 5_299_990, 500_010, 5_300_000)


class Stop(Exception):
    pass


def stopped_after(blocks, *arguments, **options):
    def stop(stage, done, total):
        if done >= blocks:
            raise Stop

    with pytest.raises(Stop):
        footprint_cli.infer(*arguments, progress=stop, **SMALL_BLOCKS | options)


def write_sheets(folder, pixels):
    """Four sheets, named by row and column."""
    folder.mkdir(exist_ok=True)
    for row, column in np.ndindex(2, 2):
        part = pixels[320 * row : 320 * (row + 1), 352 * column : 352 * (column + 1)].transpose(2, 0, 1)
        place = UTM["transform"] @ Affine.translation(352 * column, 320 * row)
        write_raster(folder / f"{row}{column}.tif", part, transform=place, tiled=True, blockxsize=64, blockysize=64)
    return folder


def truncate(path):
    whole = path.read_bytes()
    path.write_bytes(whole[: len(whole) * 3 // 4])
    return whole


@pytest.fixture
def sheets(town, tmp_path):
    return write_sheets(tmp_path / "sheets", town.pixels)


@pytest.fixture(scope="module")
def unbroken(town_files, tmp_path_factory):
    path = tmp_path_factory.mktemp("unbroken") / "out.gpkg"
    assert footprint_cli.infer(town_files[0], path, **SMALL_BLOCKS).blocks == 16
    return gpd.read_file(path)


@pytest.fixture(scope="module")
def large(town, tmp_path_factory):
    folder = tmp_path_factory.mktemp("large")
    image = write_raster(folder / "large.tif", np.tile(town.pixels.transpose(2, 0, 1), (1, 2, 2)), tiled=True)
    footprint_cli.infer(image, folder / "whole.gpkg", **SMALL_BLOCKS)
    return ["infer", image, "-o", "out.gpkg", "--tile-size", 256, "--device", "cpu"], gpd.read_file(
        folder / "whole.gpkg"
    )


def start(arguments, folder):
    """Returns once the run has saved some work, in a folder that has none."""
    command = [COMMAND, *map(str, arguments)]
    run = subprocess.Popen(command, cwd=folder, preexec_fn=heed_interrupts)
    while run.poll() is None and not any(file.stat().st_size > 50_000 for file in folder.glob("*.work/*-wal")):
        time.sleep(0.005)
    return run


def test_a_resumed_run_does_only_the_unfinished_blocks(sheets, unbroken, tmp_path, monkeypatch):
    stopped_after(9, sheets, tmp_path / "out.gpkg")
    read, windows = footprint_cli.raster.mosaic.Mosaic.read, []
    monkeypatch.setattr("footprint_cli.raster.mosaic.Mosaic.read", lambda *call: windows.append(call) or read(*call))
    summary = footprint_cli.infer(sheets, tmp_path / "out.gpkg", **SMALL_BLOCKS)
    assert (summary.blocks, summary.resumed_blocks, len(windows)) == (16, 9, 7)
    assert gpd.read_file(tmp_path / "out.gpkg").equals(unbroken)
    assert sorted(file.name for file in tmp_path.iterdir()) == ["out.gpkg", "sheets"]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_the_same_command_finishes_a_run_that_a_signal_stopped(large, tmp_path, stop):
    with start(large[0], tmp_path) as run:
        run.send_signal(stop)
    assert run.returncode == (-stop if stop == signal.SIGKILL else 128 + stop)
    assert [file.name for file in tmp_path.iterdir()] == ["out.gpkg.work"]
    summary = json.loads(footprint(*large[0], "--json", cwd=tmp_path).stdout)
    assert 0 < summary["resumed_blocks"] < summary["blocks"]
    assert gpd.read_file(tmp_path / "out.gpkg").equals(large[1])
    assert [file.name for file in tmp_path.iterdir()] == ["out.gpkg"]


def test_a_run_goes_on_once_a_full_disk_has_room(large, tmp_path):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))

    assert "disk full" in footprint(*large[0], cwd=tmp_path, code=1, preexec_fn=limit_file_size).stderr
    assert json.loads(footprint(*large[0], "--json", cwd=tmp_path).stdout)["resumed_blocks"]
    assert gpd.read_file(tmp_path / "out.gpkg").equals(large[1])


def test_a_second_run_at_one_output_is_refused_and_harms_nothing(large, town_files, tmp_path):
    with start(large[0], tmp_path) as run:
        run.send_signal(signal.SIGSTOP)
        try:
            second = footprint("infer", town_files[0], "-o", "out.gpkg", "--overwrite", cwd=tmp_path, code=1)
        finally:
            run.send_signal(signal.SIGCONT)
    assert "Another run" in second.stderr and run.returncode == 0
    assert gpd.read_file(tmp_path / "out.gpkg").equals(large[1])


@pytest.mark.parametrize(
    "change",
    [
        {"threshold": 0.4},
        {"tile_size": 400},
        {"block_size": 512},
        {"dst_crs": "EPSG:25833"},
        {"bands": (3, 2, 1)},
        {"bounds": (500_000, 5_299_850, 500_200, 5_300_000)},
        {"layer": "other"},
    ],
    ids=str,
)
def test_other_settings_start_anew(sheets, tmp_path, change):
    stopped_after(9, sheets, tmp_path / "out.gpkg")
    assert not footprint_cli.infer(sheets, tmp_path / "out.gpkg", **SMALL_BLOCKS | change).resumed_blocks
    assert (tmp_path / "out.gpkg.work").exists() == ("layer" in change)


def test_a_run_with_a_mistyped_setting_loses_no_work(sheets, tmp_path):
    stopped_after(9, sheets, tmp_path / "out.gpkg")
    stopped_after(2, sheets, tmp_path / "out.gpkg", threshold=0.05)
    assert footprint_cli.infer(sheets, tmp_path / "out.gpkg", **SMALL_BLOCKS).resumed_blocks == 9
    assert not (tmp_path / "out.gpkg.work").exists()


@pytest.mark.parametrize("replaced", [False, True])
def test_another_model_under_the_same_name_starts_anew(sheets, tmp_path, unprepared, replaced):
    model = shutil.copy(BUNDLED_MODEL, tmp_path / "m.safetensors")
    options = SMALL_BLOCKS | {"model": model, "bounds": CORNER}
    stopped_after(1, sheets, tmp_path / "out.gpkg", **options)
    if replaced:
        copy_with_card(BUNDLED_MODEL, model, replace(read_card("default"), training_steps=1))
    assert bool(footprint_cli.infer(sheets, tmp_path / "out.gpkg", **options).resumed_blocks) != replaced


@pytest.mark.parametrize("through_vrt", [False, True])
def test_only_the_blocks_whose_pixels_changed_are_done_again(sheets, tmp_path, through_vrt):
    image = tmp_path / "all.vrt" if through_vrt else sheets
    if through_vrt:
        subprocess.run(["gdalbuildvrt", "-q", image, *sheets.iterdir()], check=True)
    stopped_after(12, image, tmp_path / "out.gpkg")
    before = (sheets / "00.tif").stat()
    with rasterio.open(sheets / "00.tif", "r+") as file:
        file.write(np.full((3, 100, 100), 90, np.uint8), window=((20, 120), (20, 120)))
    os.utime(sheets / "00.tif", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert footprint_cli.infer(image, tmp_path / "out.gpkg", **SMALL_BLOCKS).resumed_blocks == 11
    footprint_cli.infer(image, tmp_path / "fresh.gpkg", **SMALL_BLOCKS)
    assert gpd.read_file(tmp_path / "out.gpkg").equals(gpd.read_file(tmp_path / "fresh.gpkg"))


def test_saved_rasters_are_whole_after_a_resume(sheets, unbroken, tmp_path):
    stopped_after(9, sheets, tmp_path / "out.gpkg", save_rasters=tmp_path / "rasters")
    summary = footprint_cli.infer(sheets, tmp_path / "out.gpkg", save_rasters=tmp_path / "rasters", **SMALL_BLOCKS)
    footprint_cli.polygonize(tmp_path / "rasters", tmp_path / "again.gpkg")
    assert summary.resumed_blocks == 9
    assert sorted_wkb(gpd.read_file(tmp_path / "again.gpkg").geometry) == sorted_wkb(unbroken.geometry)


def test_damaged_work_is_named(sheets, tmp_path):
    stopped_after(9, sheets, tmp_path / "out.gpkg")
    next(tmp_path.glob("*.work/*.blocks")).write_bytes(b"x" * 9000)
    with pytest.raises(FootprintError, match=r"out\.gpkg\.work is damaged"):
        footprint_cli.infer(sheets, tmp_path / "out.gpkg", **SMALL_BLOCKS)


def test_a_damaged_sheet_stops_the_run_and_its_repair_keeps_the_work(sheets, unbroken, tmp_path):
    whole, arguments = truncate(sheets / "11.tif"), ["infer", "sheets", "-o", "out.gpkg", "--tile-size", 256, "--json"]
    done = footprint(*arguments, cwd=tmp_path, code=1)
    assert "11.tif near (500" in done.stderr and "are kept" in done.stderr and not (tmp_path / "out.gpkg").exists()
    (sheets / "11.tif").write_bytes(whole)
    assert json.loads(footprint(*arguments, cwd=tmp_path).stdout)["resumed_blocks"] >= 8
    assert gpd.read_file(tmp_path / "out.gpkg").equals(unbroken)


@pytest.mark.parametrize(("output", "listing"), [("out.gpkg", "out.gpkg"), ("out.fgb", "out.fgb.skipped.gpkg")])
def test_skipped_areas_are_a_layer_and_the_rest_is_whole(sheets, unbroken, tmp_path, output, listing):
    whole = truncate(sheets / "11.tif")
    (sheets / "junk.tif").write_text("no raster")
    done = footprint("infer", "sheets", "-o", output, "--tile-size", 256, "--skip-errors", cwd=tmp_path)
    skipped = gpd.read_file(tmp_path / listing, layer="buildings_skipped")
    assert f"Skipped {len(skipped)} " in done.stderr
    assert skipped.geometry[0] is None and "junk.tif" in skipped.reason[0]
    assert 0 < len(skipped[1:]) < 8 and skipped.reason[1:].str.contains("11.tif").all()

    found, gap = gpd.read_file(tmp_path / output, layer="buildings"), shapely.union_all(skipped.geometry)
    assert sorted_wkb(found[found.distance(gap) > 77].geometry) == sorted_wkb(
        unbroken[unbroken.distance(gap) > 77].geometry
    )
    assert (found.distance(gap) > 77).sum() > 10
    touching = found[found.distance(gap) < 0.1]
    assert len(touching) and touching.cut.all() and found.intersection(gap).area.sum() < 0.5

    (sheets / "11.tif").write_bytes(whole)
    (sheets / "junk.tif").unlink()
    footprint_cli.infer(sheets, tmp_path / output, overwrite=True, **SMALL_BLOCKS)
    assert sorted(file.name for file in tmp_path.iterdir() if file.suffix != ".coverage") == [output, "sheets"]
    assert gpd.list_layers(tmp_path / output).dropna().name.tolist() == ["buildings"]


@pytest.mark.parametrize("fault", ["gone", "no raster", "gone from a nested VRT"])
def test_a_vrt_with_a_bad_source_has_no_quiet_hole(sheets, tmp_path, fault):
    sources = [f"sheets/{file.name}" for file in sheets.iterdir()]
    for name in ("inner.vrt", "all.vrt")["nested" not in fault :]:
        subprocess.run(["gdalbuildvrt", "-q", name, *sources], check=True, cwd=tmp_path)
        sources = [name]
    (sheets / "11.tif").unlink()
    if fault == "no raster":
        (sheets / "11.tif").write_text(fault)
    with pytest.raises(FootprintError, match=r"11\.tif"):
        footprint_cli.infer(tmp_path / "all.vrt", tmp_path / "out.gpkg", **SMALL_BLOCKS)
    footprint_cli.infer(tmp_path / "all.vrt", tmp_path / "out.gpkg", skip_errors=True, **SMALL_BLOCKS)
    gone = shapely.box(*UTM["transform"] @ (352, 640), *UTM["transform"] @ (704, 320))
    skipped = gpd.read_file(tmp_path / "out.gpkg", layer="buildings_skipped").union_all()
    assert skipped.buffer(0.01).contains(gone) and skipped.area < 1.01 * gone.area


def test_only_unreadable_pixels_are_skipped_and_a_run_that_reads_none_fails(sheets, town_files, tmp_path):
    whole = footprint_cli.infer(town_files[0], tmp_path / "whole.gpkg")
    truncate(sheets / "11.tif")
    summary = footprint_cli.infer(sheets, tmp_path / "out.gpkg", skip_errors=True)
    lost = gpd.read_file(tmp_path / "out.gpkg", layer="buildings_skipped").area.sum() / 1e6
    assert summary.blocks == 1 and summary.buildings > 0.7 * whole.buildings
    assert 0 < lost < 0.2 * whole.area_km2 and summary.area_km2 + lost == pytest.approx(whole.area_km2, rel=0.002)

    (sheets / "11.tif").write_bytes((sheets / "11.tif").read_bytes()[:2000])
    message = footprint("infer", sheets / "11.tif", "-o", tmp_path / "none.gpkg", "--skip-errors", code=1).stderr
    assert "None of the imagery could be read" in message and not (tmp_path / "none.gpkg").exists()


def test_the_block_size_changes_no_feature(town_files, unbroken, tmp_path):
    assert footprint_cli.infer(town_files[0], tmp_path / "out.gpkg", block_size=768, **SMALL_BLOCKS).blocks == 4
    assert sorted_wkb(gpd.read_file(tmp_path / "out.gpkg").geometry) == sorted_wkb(unbroken.geometry)
