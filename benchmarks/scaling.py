"""Each command at a small size, its usual one and ten times that, on generated inputs. It prints the manual's rows."""

import argparse
import json
import math
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from measure import FOOTPRINT, Run, make, measure, print_row

IN_MEMORY = """
import sys, rasterio, footprint_cli
with rasterio.open(sys.argv[1]) as file:
    footprint_cli.infer((file.read(), file.transform, file.crs))
"""


class Table:
    """Rows of the manual's table, which has a column for each of three sizes."""

    def __init__(self, is_trial: bool) -> None:
        self._is_trial = is_trial
        self._column = self._size = 0
        self._rows: dict[str, dict[int, tuple[int, Run]]] = defaultdict(dict)

    def at_sizes(self, *sizes: int | None, unit: str) -> Iterator[int]:
        """Yield each size, and then print the commands that were added meanwhile. None leaves a column empty."""
        columns = [(column, size) for column, size in enumerate(sizes) if size]
        for column, size in columns[:1] if self._is_trial else columns:
            self._column, self._size = column, size
            yield size
        for name, runs in self._rows.items():
            measured = "; ".join(f"{size:,}" for size, _ in runs.values())
            print_row(name, f"{measured} {unit}", *(cell(runs[at][1]) if at in runs else "" for at in range(3)))
        self._rows.clear()

    def add(self, name: str, run: Run, size: int | None = None) -> None:
        self._rows[name][self._column] = size or self._size, run
        print(f"  {name}, {size or self._size:,}: {cell(run)}, {run.cpu_seconds:.1f} CPU s", file=sys.stderr)


def cell(run: Run) -> str:
    return f"{run.seconds:.{0 if run.seconds >= 10 else 1}f}, {run.peak_gb:.2f}"


def footprint(*arguments: object) -> Run:
    return measure(FOOTPRINT, *arguments, "--overwrite", "--quiet")


def imagery(table: Table, folder: Path) -> None:
    output = folder / "out.gpkg"
    for side in table.at_sizes(512, 5000, 16_000, unit="pixels a side"):
        scene = make("scene", side, folder)
        table.add("`infer`", footprint("infer", scene, "-o", output))
        table.add("`infer` in Python, from an array to a GeoDataFrame", measure(sys.executable, "-c", IN_MEMORY, scene))
        table.add("`preview`", footprint("preview", scene, output, "-o", folder / "out.png"))
        table.add("`info`", measure(FOOTPRINT, "info", scene))


def encodings(table: Table, folder: Path) -> None:
    forms = {
        "striped": "striped",
        "reprojected": "in degrees",
        "jpeg2000": "JPEG 2000",
        "fine": "JPEG at 7.5 cm, no overviews",
    }
    for side in table.at_sizes(1600, 5000, unit="pixels of 0.3 m a side"):
        scene = make("scene", side, folder)
        for form, name in forms.items():
            image = make("encoded", scene, form, folder)
            table.add(f"`infer`, {name}", footprint("infer", image, "-o", folder / "out.gpkg"))


def formats(table: Table, folder: Path) -> None:
    rasters = folder / "rasters"
    for side in table.at_sizes(1600, 5000, unit="pixels a side"):
        scene = make("scene", side, folder)
        saving = ("-o", folder / "out.gpkg", "--save-rasters", rasters)
        table.add("`infer --save-rasters`", footprint("infer", scene, *saving))
        table.add("`infer` to COCO", footprint("infer", scene, "-o", folder / "out.json"))
        for suffix in (".gpkg", ".shp", ".geojson", ".fgb", ".parquet"):
            table.add(f"`polygonize` to `{suffix}`", footprint("polygonize", rasters, "-o", folder / f"{side}{suffix}"))


def sheets(table: Table, folder: Path) -> None:
    for count in table.at_sizes(None, 500, 5000, unit="sheets"):
        make("sheets", count, folder)
        table.add("`infer --dry-run`", footprint("infer", folder / "sheets", "-o", folder / "out.gpkg", "--dry-run"))


def terraces(table: Table, folder: Path) -> None:
    for houses in table.at_sizes(5000, 50_000, 200_000, unit="touching houses in one group"):
        make("terraces", houses, folder)
        table.add("`polygonize`", footprint("polygonize", folder / "rasters", "-o", folder / "out.gpkg"))


def layers(table: Table, folder: Path) -> None:
    truth, first, second = (folder / f"{name}.gpkg" for name in ("truth", "first", "second"))
    for count in table.at_sizes(5000, 50_000, 500_000, unit="buildings"):
        make("layers", count, folder)
        table.add("`evaluate`", footprint("evaluate", first, "--truth", truth))
        if count < 500_000:
            run = footprint("compare", first, second, "--truth", truth, "--report", folder / "report.html")
            table.add("`compare` of two, with a report", run)


def register(table: Table, folder: Path) -> None:
    old, new, changes, updated = (folder / f"{name}.gpkg" for name in ("register", "found", "changes", "updated"))
    script = Path(__file__).with_name("changes_without_inference.py")
    for count in table.at_sizes(5000, 50_000, 500_000, unit="buildings"):
        make("register", count, folder)
        # The houses are 80 pixels apart.
        image = make("scene", 80 * (math.isqrt(count) + 3), folder)
        run = measure(sys.executable, script, old, new, image, changes)
        table.add("`changes --image`, with a stand-in for the model", run)
        print(f"  {run.printed.strip()}", file=sys.stderr)
        table.add("`changes` of two layers", footprint("changes", old, new, "-o", changes))
        table.add("`apply`", footprint("apply", old, changes, "--min-priority", 1, "-o", updated))


def heights(table: Table, folder: Path) -> None:
    houses, output = folder / "houses.gpkg", folder / "out.gpkg"
    for millions in table.at_sizes(None, 5, 50, unit="million points in no order, as LAZ"):
        make("points", millions, folder)
        table.add("`heights`", footprint("heights", houses, "--height", folder / "points.laz", "-o", output))
    for side in table.at_sizes(1600, 5000, 16_000, unit="pixels a side"):
        make("surface", side, folder)
        options = ("--height", folder / "dsm.tif", "-o", output)
        table.add("`heights`, estimating the ground", footprint("heights", houses, *options))
        table.add("`infer --height`", footprint("infer", make("scene", side, folder), *options))


def roofs(table: Table, folder: Path) -> None:
    model = Path(__file__).parents[1] / "models/roofs.safetensors"
    houses = ("--buildings", folder / "houses.gpkg")
    for side in table.at_sizes(None, 4000, 14_000, unit="buildings at 0.1 m"):
        make("fine_town", side, folder)
        run = footprint("roofs", folder / "fine.vrt", *houses, "--model", model, "-o", folder / "out.gpkg", "--json")
        table.add("`roofs --model`", run, size=json.loads(run.printed)["roofs"])
    for count in table.at_sizes(None, 300, 3000, unit="houses, as LAZ"):
        make("surveyed_town", count, folder)
        heights = [part for file in folder.glob("*.laz") for part in ("--height", file)]
        table.add("`roofs --height` to CityJSON", footprint("roofs", *houses, *heights, "-o", folder / "out.city.json"))


def models(table: Table, folder: Path) -> None:
    for side in table.at_sizes(1600, 5000, 16_000, unit="pixels a side"):
        data = ("--image", make("labelled_scene", side, folder), "--labels", folder / "houses.gpkg")
        table.add("`calibrate`", footprint("calibrate", "default", *data, "-o", folder / "fitted.safetensors"))
    for _ in table.at_sizes(None, 1, unit="model"):
        table.add("`export`", footprint("export", "default", "-o", folder / "model.onnx"))


def datasets(table: Table, folder: Path) -> None:
    """Inria's full size needs 16 GB of disk."""
    for name, sizes in (("inria", (18, 180)), ("crowdai", (28_000, 280_000))):
        for count in table.at_sizes(None, *sizes, unit="images"):
            with tempfile.TemporaryDirectory(dir=folder) as root:
                make(name, count, root)
                data = ("--dataset", name, "--root", root, "--from", "default")
                run = footprint("train", *data, "--epochs", 1, "--steps-per-epoch", 10, "-o", f"{root}/out.safetensors")
                table.add(f"`train --dataset {name}` for ten steps", run)


def main() -> None:
    every = (imagery, encodings, formats, sheets, terraces, layers, register, heights, roofs, models, datasets)
    cases = {case.__name__: case for case in every}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="CASE", help=f"Of {', '.join(cases)}. The default is all.")
    parser.add_argument("--trial", action="store_true", help="Run only each command's smallest size.")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(cases):
        parser.error(f"There is no case '{min(unknown)}'.")
    measure(FOOTPRINT, "warm", "--quiet")
    print("| Command | Size | Small | Usual | Large |\n|---|---|---|---|---|")
    for name in arguments.names or cases:
        started = time.monotonic()
        with tempfile.TemporaryDirectory() as folder:
            cases[name](Table(arguments.trial), Path(folder))
        print(f"The case {name} took {time.monotonic() - started:.0f} s, with its inputs.", file=sys.stderr)


if __name__ == "__main__":
    main()
