"""The figures of docs/register.md: register.py DATA [NAME ...] [--scene LABELS IMAGE] [--set KEY=VALUE ...]

DATA is the folder that models/README.md describes.
The names are banepa, brazil, tartu, years, tuning and scaling.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import geopandas as gpd
import pandas as pd
import shapely
from accuracy import parse_option
from stale import make_stale, score

import footprint_cli
from footprint_cli.training.presets import build_recipe

NAMES = ("banepa", "brazil", "tartu", "years", "tuning", "scaling")
LABELLED = {
    "banepa": ("drone/val/banepa-east.geojson", "drone/val/banepa-east.tif"),
    "brazil": ("unseen/brazil.gpkg", "unseen/brazil"),
}
SEEDS = range(5)
SITE_STEP = 4
SCHEDULE = {"epochs": 1, "steps_per_epoch": 100, "batch_size": 4, "crop_size": 256}


def in_both_forms(
    registers: list[gpd.GeoDataFrame], image: Path | list[Path], options: dict[str, object]
) -> dict[str, list[gpd.GeoDataFrame]]:
    """The changes to each register, by the model's own run and from a layer of its buildings."""
    found = footprint_cli.infer(image, **options)
    return {
        "--image": [footprint_cli.changes(register, image=image, **options) for register in registers],
        "two layers": [footprint_cli.changes(register, found, image=image) for register in registers],
    }


def planted(name: str, labels: Path, image: Path, options: dict[str, object]) -> None:
    stales = [make_stale(labels, image, seed) for seed in SEEDS]
    for form, results in in_both_forms([stale.layer for stale in stales], image, options).items():
        scores = pd.DataFrame(map(score, stales, results)).agg(["mean", "min", "max"])
        print(f"{name}, {form}, {len(stales)} registers\n{scores.round(3)}", flush=True)


def real(name: str, register: gpd.GeoDataFrame, image: Path | list[Path], options: dict[str, object]) -> None:
    for form, (rows,) in in_both_forms([register], image, options).items():
        counts = rows.change.value_counts()
        shares = ", ".join(f"{count} {kind} ({count / len(register):.1%})" for kind, count in counts.items())
        print(f"{name}, {form}, {len(register)} buildings: {shares}", flush=True)


def tuning(labels: Path, image: Path, start: object, folder: Path) -> None:
    """Fine-tune on the western half, and score the eastern. Nothing validates, so each run keeps its last weights."""
    drawn = gpd.read_file(labels)
    left, bottom, right, top = drawn.total_bounds
    middle = drawn.centroid.x.median()
    west, east = (gpd.GeoSeries([shapely.box(x, bottom, middle, top)], crs=drawn.crs) for x in (left, right))
    west.to_file(area := folder / "west.gpkg")

    def f1_75(model: object) -> float:
        return footprint_cli.evaluate(footprint_cli.infer(image, model=model), drawn, aoi=east).summary()["f1_75"]

    def tuned(layer: Path, seed: int, align: bool | None = None) -> Path:
        scene = {"dataset": "scene", "image": str(image), "labels": str(layer), "labelled_area": str(area)}
        settings = {"train": [scene | {"align": align}], "start_from": start, "seed": seed}
        footprint_cli.train(build_recipe("compact", SCHEDULE, settings), folder / "tuned.safetensors", overwrite=True)
        return folder / "tuned.safetensors"

    print(f"tuning, no labels: f1_75 {f1_75(start):.3f}", flush=True)
    rows = []
    for seed in SEEDS:
        make_stale(labels, image, seed).layer.to_file(stale := folder / f"stale-{seed}.gpkg")
        cases = {"drawn": (labels, seed), "stale": (stale, seed), "stale, not aligned": (stale, seed, False)}
        rows.append({name: f1_75(tuned(*case)) for name, case in cases.items()})
    print(f"tuning, f1_75 of {len(rows)} runs\n{pd.DataFrame(rows).agg(['mean', 'min', 'max']).round(3)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("names", nargs="*", help="all by default, and none with --scene")
    parser.add_argument("--scene", nargs=2, type=Path, metavar=("LABELS", "IMAGE"), help="any other labelled scene")
    parser.add_argument("--set", action="append", default=[], help="an option of infer, such as model=FILE")
    arguments = parser.parse_args()
    data, options = arguments.data, dict(map(parse_option, arguments.set))
    if arguments.scene:
        planted(arguments.scene[1].name, *arguments.scene, options)
    for name in arguments.names or (() if arguments.scene else NAMES):
        match name:
            case "banepa" | "brazil":
                planted(name, *(data / path for path in LABELLED[name]), options)
            case "tartu":
                real(name, gpd.read_file(data / "register/tartu.gpkg"), data / "register/tartu.tif", options)
            case "years":
                before, after = (
                    sorted((data / "years" / year).glob("*.tif"))[::SITE_STEP] for year in ("2018", "2020")
                )
                real(name, footprint_cli.infer(before, **options), after, options)
            case "tuning":
                with tempfile.TemporaryDirectory() as folder:
                    tuning(*(data / path for path in LABELLED["brazil"]), options.get("model", "default"), Path(folder))
            case "scaling":
                subprocess.run([sys.executable, Path(__file__).with_name("scaling.py"), "register"], check=True)
            case _:
                parser.error(f"Choose among: {', '.join(NAMES)}.")


if __name__ == "__main__":
    main()
