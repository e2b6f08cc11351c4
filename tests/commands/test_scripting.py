"""What a shell script relies on: pipes, JSON on failure, variables, completion and a log with times."""

import json
import os
import re
import signal
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import geopandas as gpd
import numpy as np
import pytest
import shapely
import typer
from affine import Affine
from support import CHECKOUT, COMMAND, footprint, write_raster

import footprint_cli
from footprint_cli import errors
from footprint_cli.cli import app
from footprint_cli.core.footprints import Footprints
from footprint_cli.core.grid import WGS_84
from footprint_cli.util.workspace import workspace
from footprint_cli.vector.base_destination import RunLayer
from footprint_cli.vector.stream import StreamDestination

METRES = {"transform": Affine(1, 0, 500_000, 0, -1, 5_300_000)}


@pytest.fixture
def mask(tmp_path, monkeypatch):
    """A house of 100 m2 and one of 200, in the working folder."""
    monkeypatch.chdir(tmp_path)
    roofs = np.zeros((30, 70), np.uint8)
    roofs[10:20, 5:15] = roofs[10:20, 25:45] = 1
    return write_raster(tmp_path / "mask.tif", roofs, **METRES)


def through_ogr2ogr(text, output):
    return subprocess.run(["ogr2ogr", output, "/vsistdin/"], input=text, text=True, capture_output=True).returncode


@pytest.mark.parametrize("options", [[], ["--dst-crs", "EPSG:32633"]])
def test_ogr2ogr_reads_the_stream_as_the_files_layer(mask, options):
    done = footprint("polygonize", mask, "-o", "-", "--json", *options)
    assert json.loads(done.stderr)["buildings"] == 2 and list(mask.parent.iterdir()) == [mask]
    assert through_ogr2ogr(done.stdout, "piped.gpkg") == 0
    piped = gpd.read_file("piped.gpkg", layer="buildings")
    wanted = footprint_cli.polygonize(mask, dst_crs=options[-1] if options else "EPSG:4326")
    assert piped.crs == wanted.crs and list(piped.geometry) == list(wanted.geometry)
    assert piped[["score", "area_m2", "cut"]].equals(wanted[["score", "area_m2", "cut"]])


def test_features_leave_at_once_and_a_failed_stream_is_an_error_to_its_reader(capsys, tmp_path):
    """It is longer than the megabyte that GDAL can read twice from a pipe."""
    batch = Footprints(np.array([shapely.box(15, 48, 15.1, 48.1)] * 8000), {"score": np.full(8000, np.nan)})
    skipped = Footprints(np.array([None]), {"reason": np.array(["does not open"], object)})
    with StreamDestination("found").writer(RunLayer(WGS_84, {"score": "float"}, {}, lambda: skipped)) as append:
        append(batch)
        unfinished = capsys.readouterr().out
    whole = unfinished + capsys.readouterr().out
    assert len(unfinished) > 2**20 and unfinished.count("\n") == 8000
    assert json.loads(whole)["skipped"] == [["does not open", None]]
    assert through_ogr2ogr(whole, tmp_path / "whole.fgb") == 0
    assert through_ogr2ogr(unfinished, tmp_path / "part.fgb") != 0 and not (tmp_path / "part.fgb").exists()


def test_a_whole_layer_goes_to_standard_output_too(mask):
    footprint_cli.polygonize(mask, "houses.gpkg")
    write_raster("ndsm.tif", np.full((30, 70), 7, np.float32), **METRES)
    done = footprint("heights", "houses.gpkg", "--height", "ndsm.tif", "--terrain", 0, "-o", "-")
    assert [feature["properties"]["height_m"] for feature in json.loads(done.stdout)["features"]] == [7, 7]
    assert "2 of 2 buildings" in done.stderr


def test_changes_and_the_updated_register_go_to_standard_output(mask):
    houses = footprint_cli.polygonize(mask)[["geometry"]]
    houses.to_file("houses.gpkg")
    houses[:1].to_file("register.gpkg")
    Path("changes.geojson").write_text(footprint("changes", "register.gpkg", "houses.gpkg", "-o", "-").stdout)
    done = footprint("apply", "register.gpkg", "changes.geojson", "--min-priority", 1, "-o", "-", "--json")
    assert len(json.loads(done.stdout)["features"]) == 2 and json.loads(done.stderr)["new"] == 1


@pytest.mark.parametrize(
    ("arguments", "kind", "cause"),
    [
        (["polygonise"], "usage", "No such command"),
        (["polygonize", "mask.tif", "--no-such"], "usage", "--no-such"),
        (["polygonize", "mask.tif"], "usage", "--output"),
        (["polygonize", "mask.tif", "-o", "a.gpkg", "--threshold", "2"], "usage", "between 0 and 1"),
        (["polygonize", "none.tif", "-o", "a.gpkg"], "unreadable", "none.tif"),
        (["evaluate", "none.gpkg", "--truth", "none.gpkg"], "unreadable", "none.gpkg"),
        (["polygonize", "mask.tif", "-o", "none/a.gpkg"], "unwritable", "does not exist"),
        (["polygonize", "mask.tif", "-o", "old.geojson"], "exists", "--overwrite"),
        (["polygonize", "mask.tif", "-o", "taken.gpkg"], "busy", "Another run"),
        (["evaluate", "mask.tif", "--truth", "mask.tif", "--report", "mask.tif"], "refused", "also an input"),
    ],
)
def test_with_json_a_failure_is_one_object(mask, arguments, kind, cause):
    mask.with_name("old.geojson").touch()
    with workspace(mask.with_name("taken.gpkg")):
        done = footprint(*arguments, "--json", code=2 if kind == "usage" else 1)
    failure = json.loads(done.stdout)
    assert failure.keys() == {"error", "kind"} and failure["kind"] == kind
    assert cause in failure["error"] and f"Error: {failure['error']}" in done.stderr


def test_a_failure_stays_out_of_the_features_and_without_json_out_of_stdout(mask):
    done = footprint("polygonize", "none.tif", "-o", "-", "--json", code=1)
    assert not done.stdout and json.loads(done.stderr.splitlines()[-1])["kind"] == "unreadable"
    assert not footprint("polygonize", "--no-such", code=2).stdout


@pytest.mark.parametrize(
    ("fault", "status", "kind"),
    [
        ("signal.raise_signal(signal.SIGTERM)", 128 + signal.SIGTERM, "interrupted"),
        ("raise KeyboardInterrupt", 128 + signal.SIGINT, "interrupted"),
        ("raise OSError(errno.ENOSPC, 'No space')", 1, "unwritable"),
        ("raise KeyError('postgresql://me:s3/cret@host/gis')", 1, "internal"),
    ],
)
def test_signals_and_unforeseen_failures_have_a_kind_too(fault, status, kind):
    script = f"""
import errno, signal, footprint_cli, footprint_cli.cli
def export(*arguments, **options):
    {fault}
footprint_cli.export = export
footprint_cli.cli.main()"""
    command = [sys.executable, "-c", script, "export", "default", "-o", "model.onnx"]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"FOOTPRINT_JSON": "1"})
    assert (done.returncode, json.loads(done.stdout)["kind"]) == (status, kind)
    assert "cret" not in done.stdout + done.stderr


def test_the_manual_lists_every_kind_of_error():
    kinds = {error.kind for error in vars(errors).values() if hasattr(error, "kind")}
    listed = re.findall(r"^\| `([a-z_]+)` \| \d", (CHECKOUT / "docs/scripts.md").read_text("utf-8"), re.MULTILINE)
    assert set(listed) == kinds | {"system", "interrupted", "internal"}


def parsed(name, *arguments):
    return typer.main.get_command(app).commands[name].make_context(name, list(arguments)).params


def test_an_option_comes_from_the_line_then_the_commands_variable_then_the_general_one(monkeypatch):
    for name, value in {
        "OUTPUT": "a b.gpkg",
        "MIN_AREA": "1",
        "INFER_MIN_AREA": "2",
        "OVERWRITE": "yes",
        "TTA": "0",
        "LAYER": "",
        "BOUNDS": "1 2 3 4",
        "HEIGHT": "north sheets\r\nhttps://example.org/dsm.tif\n",
        "FROM": "default",
    }.items():
        monkeypatch.setenv(f"FOOTPRINT_{name}", value)
    options = parsed("infer")
    assert (options["output"], options["min_area"], options["layer"]) == ("a b.gpkg", 2, None)
    assert (options["overwrite"], options["tta"], options["bounds"]) == (True, False, (1, 2, 3, 4))
    assert list(options["height"]) == ["north sheets", "https://example.org/dsm.tif"]
    assert parsed("infer", "--min-area", "3")["min_area"] == 3
    assert parsed("polygonize", "mask.tif")["min_area"] == 1
    assert parsed("train")["start_from"] == "default"


@pytest.mark.parametrize(
    ("arguments", "options"),
    [
        (["changes", "houses.gpkg", "houses.gpkg"], {"min-area": 10, "device": "cpu", "scheduler": "a:1", "bands": 1}),
        (["roofs", "--buildings", "houses.gpkg", "--height", "ndsm.tif", "--terrain", 0], {"src-crs": "EPSG:32633"}),
        (["polygonize", "rasters"], {"src-crs": "EPSG:32633", "band": 1}),
    ],
)
def test_an_option_that_a_run_cannot_use_is_refused_if_typed_but_not_as_a_variable(
    arguments, options, mask, monkeypatch
):
    footprint_cli.polygonize(mask, "houses.gpkg")
    write_raster("ndsm.tif", np.full((30, 70), 7, np.float32), **METRES)
    if "rasters" in arguments:
        footprint_cli.infer(write_raster("lawn.tif", np.full((3, 64, 64), 90, np.uint8)), save_rasters="rasters")
    for name, value in options.items():
        monkeypatch.setenv(f"FOOTPRINT_{name.upper().replace('-', '_')}", str(value))
    footprint(*arguments, "-o", "a.gpkg")
    footprint(*arguments, "-o", "b.gpkg", f"--{name}", value, code=2)


def test_a_typed_format_wins_over_the_variable_for_json(mask, monkeypatch):
    monkeypatch.setenv("FOOTPRINT_JSON", "1")
    comparing = ["compare", mask, "--truth", mask]
    assert footprint(*comparing, "--format", "markdown").stdout.startswith("|")
    assert json.loads(footprint(*comparing).stdout)["entries"]


def test_every_option_has_a_variable_of_its_own():
    owners = {}
    for name, command in typer.main.get_command(app).commands.items():
        for option in (one for one in command.params if one.param_type_name == "option"):
            (flag,) = (flag for flag in option.opts if flag.startswith("--"))
            own, general = option.envvar
            assert general == "FOOTPRINT_" + flag[2:].upper().replace("-", "_")
            assert owners.setdefault(general, flag) == flag and owners.setdefault(own, (name, flag)) == (name, flag)
    assert len(owners) > 200


def test_a_usage_error_names_the_variables_and_help_shows_none_of_their_values(mask, monkeypatch):
    monkeypatch.setenv("FOOTPRINT_MIN_AREA", "large")
    monkeypatch.setenv("FOOTPRINT_OUTPUT", "s3cret.gpkg")
    assert "from FOOTPRINT_OUTPUT, FOOTPRINT_MIN_AREA." in footprint("polygonize", mask, code=2).stderr
    assert "s3cret" not in footprint("polygonize", "--help").stdout


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("footprint inf", ["infer", "info"]),
        ("footprint infer --min-a", ["--min-area"]),
        ("footprint infer --method a", ["asm", "acm"]),
    ],
)
def test_bash_completes_commands_options_and_choices(line, offered):
    script = f"""
        eval "$(footprint --show-completion)"
        COMP_WORDS=({line}) COMP_CWORD={line.count(" ")}
        $(complete -p footprint | grep -o '_footprint[a-z_]*') footprint
        echo "${{COMPREPLY[@]}}"
    """
    path = f"{Path(COMMAND).parent}{os.pathsep}{os.environ['PATH']}"
    assert (
        subprocess.check_output(["bash", "-c", script], text=True, env=os.environ | {"PATH": path}).split() == offered
    )


def test_notes_carry_the_time_in_a_file_and_not_in_a_pipe(tmp_path):
    command = [COMMAND, "export", "default", "-o", tmp_path / "model.txt", "-v"]
    with (tmp_path / "log").open("w") as log:
        subprocess.run(command, stderr=log)
    time, _, message = (tmp_path / "log").read_text().splitlines()[-1].partition(" ")
    assert abs(datetime.now(UTC) - datetime.fromisoformat(time)).days == 0
    assert message == footprint(*command[1:], code=2).stderr.splitlines()[-1]
