"""Each command at its usual size and at ten times that or more, on generated inputs: scaling.py [NAME ...]"""

import json
import math
import sys
import tempfile
from pathlib import Path

from measure import FOOTPRINT, make, measure, report


def timed(name: str, *arguments: object) -> None:
    report(name, measure(FOOTPRINT, *arguments, "--overwrite"))


def imagery(folder: Path) -> None:
    output = folder / "out.gpkg"
    for side in (512, 5000, 16000):
        scene = make("scene", side, folder)
        size = f"{side:,} px a side"
        report(f"info, {size}", measure(FOOTPRINT, "info", scene))
        timed(f"infer, {size}", "infer", scene, "-o", output, "--quiet")
        timed(f"preview, {size}", "preview", scene, output, "-o", folder / "out.png")


def formats(folder: Path) -> None:
    for side in (1600, 5000):
        scene = make("scene", side, folder)
        rasters = folder / f"rasters-{side}"
        timed(
            f"infer --save-rasters, {side:,} px", "infer", scene, "-o", folder / "out.gpkg", "--save-rasters", rasters
        )
        timed(f"infer to COCO, {side:,} px", "infer", scene, "-o", folder / "out.json")
        for suffix in ("gpkg", "shp", "geojson", "fgb", "parquet"):
            timed(f"polygonize to .{suffix}, {side:,} px", "polygonize", rasters, "-o", folder / f"{side}.{suffix}")


def encodings(folder: Path) -> None:
    for side in (1600, 5000):
        for form in ("striped", "reprojected", "fine", "jpeg2000"):
            image = make("encoded", make("scene", side, folder), form, folder)
            timed(f"infer, {form}, {side:,} px of 0.3 m", "infer", image, "-o", folder / "out.gpkg")


def sheets(folder: Path) -> None:
    for count in (500, 5000):
        make("sheets", count, folder)
        timed(f"infer --dry-run, {count:,} sheets", "infer", folder / "sheets", "-o", folder / "out.gpkg", "--dry-run")


def terraces(folder: Path) -> None:
    for houses in (5000, 50_000, 200_000):
        make("terraces", houses, folder)
        timed(
            f"polygonize, one group of {houses:,} houses",
            "polygonize",
            folder / "rasters",
            "-o",
            folder / "out.gpkg",
            "--quiet",
        )


def layers(folder: Path) -> None:
    truth, first, second = (folder / f"{name}.gpkg" for name in ("truth", "first", "second"))
    for count in (5000, 50_000, 500_000):
        make("layers", count, folder)
        timed(f"evaluate, {count:,} buildings", "evaluate", first, "--truth", truth)
        if count < 500_000:
            timed(
                f"compare with a report, {count:,} buildings",
                "compare",
                first,
                second,
                "--truth",
                truth,
                "--report",
                folder / "r.html",
            )


def register(folder: Path) -> None:
    old, new, changes = (folder / f"{name}.gpkg" for name in ("register", "found", "changes"))
    script = Path(__file__).with_name("changes_without_inference.py")
    for count in (50_000, 500_000):
        make("register", count, folder)
        # The houses are 80 pixels apart.
        image = make("scene", 80 * (math.isqrt(count) + 3), folder)
        run = measure(sys.executable, script, old, new, image, changes)
        report(f"changes --image, {count:,} buildings", run, run.printed.strip())
        timed(f"changes, two layers, {count:,} buildings", "changes", old, new, "-o", changes)
        timed(f"apply, {count:,} buildings", "apply", old, changes, "--min-priority", 1, "-o", folder / "updated.gpkg")


def heights(folder: Path) -> None:
    houses = folder / "houses.gpkg"
    output = ("-o", folder / "out.gpkg", "--quiet")
    for millions in (5, 50):
        make("points", millions, folder)
        timed(f"heights, {millions} million points", "heights", houses, "--height", folder / "points.laz", *output)
    for side in (5000, 16000):
        make("surface", side, folder)
        height = ("--height", folder / "dsm.tif")
        timed(f"heights, a surface of {side:,} px a side", "heights", houses, *height, *output)
        timed(f"infer --height, {side:,} px a side", "infer", make("scene", side, folder), *height, *output)


def roofs(folder: Path) -> None:
    model = Path(__file__).parents[1] / "models/roofs.safetensors"
    output = ("-o", folder / "out.gpkg", "--quiet")
    for side in (4000, 14000):
        make("fine_town", side, folder)
        inputs = (folder / "fine.vrt", "--buildings", folder / "houses.gpkg", "--model", model)
        run = measure(FOOTPRINT, "roofs", *inputs, *output, "--json", "--overwrite")
        report(f"roofs, {json.loads(run.printed)['roofs']:,} buildings", run)


def datasets(folder: Path) -> None:
    """Inria's full size needs 16 GB of disk."""
    for name, count in (("inria", 18), ("inria", 180), ("crowdai", 28_000), ("crowdai", 280_000)):
        with tempfile.TemporaryDirectory(dir=folder) as root:
            make(name, count, Path(root))
            data = ("--dataset", name, "--root", root)
            steps = ("--epochs", 1, "--steps-per-epoch", 10)
            output = ("-o", f"{root}/model.safetensors", "--quiet")
            timed(f"train for 10 steps, {name}, {count:,} images", "train", *data, *steps, "--from", "default", *output)


if __name__ == "__main__":
    for benchmark in (imagery, formats, encodings, sheets, terraces, layers, register, heights, roofs, datasets):
        if benchmark.__name__ in sys.argv[1:] or not sys.argv[1:]:
            with tempfile.TemporaryDirectory() as name:
                benchmark(Path(name))
