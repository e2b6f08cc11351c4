"""The figures of docs/register.md: register.py DATA [NAME ...] [--scene LABELS IMAGE] [--set KEY=VALUE ...]

DATA is the folder that models/README.md describes. The names are banepa, brazil, tartu, years and scaling.
"""

import argparse
import subprocess
import sys
from pathlib import Path

import geopandas as gpd
import pandas as pd
from accuracy import parse_option
from stale import make_stale, score

import footprint_cli

NAMES = ("banepa", "brazil", "tartu", "years", "scaling")
LABELLED = {
    "banepa": ("drone/val/banepa-east.geojson", "drone/val/banepa-east.tif"),
    "brazil": ("unseen/brazil.gpkg", "unseen/brazil"),
}
SEEDS = range(5)
SITE_STEP = 4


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
            case "scaling":
                subprocess.run([sys.executable, Path(__file__).with_name("scaling.py"), "register"], check=True)
            case _:
                parser.error(f"Choose among: {', '.join(NAMES)}.")


if __name__ == "__main__":
    main()
