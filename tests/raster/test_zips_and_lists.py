"""Deliveries as zips and as lists of names read as their folders do."""

import io
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from affine import Affine
from support import UTM, footprint, write_raster

import footprint_cli
from footprint_cli.errors import FootprintError, ReadError
from footprint_cli.raster.mosaic import Mosaic
from footprint_cli.raster.name_lists import with_lists_read

NAMES = ["Süd ost/west #1.tif", "north/2024/east.tif"]


@pytest.fixture
def rgb(town, tmp_path, monkeypatch):
    """The picture, whose two halves are in the working folder under NAMES."""
    monkeypatch.chdir(tmp_path)
    bands = town.pixels[:128, :256].transpose(2, 0, 1).clip(8, 250)
    for name, left in zip(NAMES, (0, 128), strict=True):
        (tmp_path / name).parent.mkdir(parents=True)
        write_raster(name, bands[..., left : left + 128], transform=UTM["transform"] @ Affine.translation(left, 0))
    return bands


def zipped(path, files):
    """`files` gives, for each name in the zip, a file or the bytes."""
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            (archive.writestr(name, content) if isinstance(content, bytes) else archive.write(content, name))
    return str(path)


def read(inputs, **options):
    with Mosaic(inputs, 0.3, **options) as image:
        return image.read(image.grid.window).pixels.transpose(2, 0, 1)


def test_a_zip_reads_as_its_folder(rgb, caplog):
    write_raster("dtm.tif", np.float32(100) + np.indices((128, 256), np.float32)[1])
    clutter = {
        "__MACOSX/._east.tif": b"\0\5",
        "empty/": b"",
        "notes.pdf": b"%PDF",
        "old.ecw": b"",
        "dtm.tif": "dtm.tif",
    }
    archive = zipped("delivery {1}!.ZIP", {f"./{NAMES[0]}": NAMES[0], "a\\b\\east.tif": NAMES[1]} | clutter)
    assert np.array_equal(read(archive), rgb)
    assert "old.ecw" in caplog.text and "dtm.tif (heights" in caplog.text
    assert footprint_cli.info(archive).sheets == 2


def test_zips_are_found_in_folders_and_in_zips(rgb, tmp_path):
    (tmp_path / "drop").mkdir()
    sheets = {f"{number}.zip": zipped(f"drop/{number}.zip", {"a/sheet.tif": name}) for number, name in enumerate(NAMES)}
    zipped("drop/index.zip", {"index.shp": b""})
    assert np.array_equal(read("drop"), rgb)
    assert np.array_equal(read(zipped("all.zip", sheets)), rgb)
    for depth in range(2):
        zipped(f"{depth + 1}.zip", {"inner.zip": f"{depth}.zip" if depth else "all.zip"})
    with pytest.raises(FootprintError, match=r"2\.zip has zips over 3 deep"):
        read("2.zip")


def test_a_correction_beside_a_zipped_sheet_is_applied(rgb):
    archive = zipped("a.zip", {"a/sheet.tif": NAMES[0], "a/sheet.tfwx": b"0.3\n0\n0\n-0.3\n500015.15\n5299999.85\n"})
    assert Mosaic(archive).grid.transform.c == pytest.approx(500_015)


def test_a_resumed_run_can_tell_whether_the_zip_changed(rgb):
    stamp = Mosaic(zipped("a.zip", {"sheet.tif": NAMES[0]})).stamp()
    assert stamp and Mosaic("a.zip").stamp() == stamp
    assert Mosaic(zipped("a.zip", {"sheet.tif": NAMES[1]})).stamp() != stamp


def test_a_model_trains_on_one_zip_of_imagery_and_heights(town, town_files, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_raster("dsm.tif", town.above_ground() + 100)
    delivery = zipped("delivery.zip", {"ortho.tif": town_files[0], "dsm.tif": "dsm.tif"})
    Path("small.toml").write_text("architecture = { arch = 'lightgbm', pixels = 20000, n_estimators = 20 }")
    summary = footprint_cli.train("small.toml", image=delivery, height=delivery, labels=town_files[1])
    assert summary.figures["the held-out strip"]["iou"] > 0.8


def test_a_zip_that_is_cut_short_or_has_no_imagery_is_named(rgb, tmp_path):
    zipped("cut.zip", {"sheet.tif": NAMES[1]})
    (tmp_path / "cut.zip").write_bytes((tmp_path / "cut.zip").read_bytes()[:9000])
    with pytest.raises(ReadError, match=r"cut\.zip.*whole zip"):
        read([NAMES[0], "cut.zip"])
    assert list(Mosaic([NAMES[0], "cut.zip"], skips_errors=True).unopened) == ["cut.zip"]
    with pytest.raises(FootprintError, match=r"The zip papers\.zip holds no rasters"):
        read(zipped("papers.zip", {"notes.pdf": b"%PDF"}))


@pytest.mark.parametrize(
    ("layout", "encoding"),
    [
        ("{}\n{}", "utf-8"),
        ("{}\r\n{}\r\n\x1a", "utf-8-sig"),
        ("{}\r\n{}\r\n", "utf-16"),
        ("# Week 12\r\r  {}\t\r{} \r", "utf-8"),
        ("\"{}\"\n'{}'\n\n", "utf-8"),
        ("{}\0{}\0", "utf-8"),
    ],
)
def test_a_list_as_people_save_it(tmp_path, monkeypatch, layout, encoding):
    content = layout.format(*NAMES).encode(encoding)
    (tmp_path / "list.txt").write_bytes(content)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    assert with_lists_read([f"@{tmp_path}/list.txt", "other.tif", "-"]) == (*NAMES, "other.tif", *NAMES)


def test_a_list_on_standard_input_reaches_a_command(rgb):
    assert '"sheets": 2' in footprint("info", "-", "--json", input="\n".join(NAMES)).stdout


def test_relative_names_start_here_or_beside_the_list(rgb, tmp_path):
    (tmp_path / "north/list.txt").write_text(f"{NAMES[0]}\n2024\\east.tif\n", "utf-8")
    assert footprint_cli.info("@north/list.txt").working_width == 256
    (tmp_path / "north/list.txt").write_text("2024\n")
    (tmp_path / "2024").mkdir()
    with pytest.raises(FootprintError, match="both here and beside the list"):
        footprint_cli.info("@north/list.txt")


@pytest.mark.parametrize(
    ("content", "name", "cause"),
    [
        (b"# nothing\n", "@list.txt", "lists no names"),
        (NAMES[0].encode("cp1252"), "@list.txt", "Save it as UTF-8"),
        (b"a.tif\n", "@lost.txt", "Cannot read the list lost.txt"),
        (b"a.tif\n", "list.txt", "give it as @list.txt"),
    ],
)
def test_an_unusable_list_names_the_cause(tmp_path, monkeypatch, content, name, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "list.txt").write_bytes(content)
    with pytest.raises(FootprintError, match=cause):
        footprint_cli.info(name)
