"""This checkout beside an earlier commit, in one run. Both use this Python's packages."""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

from measure import Run, make, measure

CHECKOUT = Path(__file__).resolve().parents[1]
KEPT = CHECKOUT / "runs/bench"
"""The earlier commit's files, and the caches of both."""


class Side:
    """One of the two versions, with caches of its own."""

    def __init__(self, checkout: Path, caches: Path) -> None:
        self.source, self.caches = checkout / "src", caches
        # An install does this.
        subprocess.run([sys.executable, "-m", "compileall", "-q", self.source], check=True)

    def run(self, *arguments: object) -> Run:
        environment = {"PYTHONPATH": self.source, "NUMBA_CACHE_DIR": self.caches, "XDG_CACHE_HOME": self.caches}
        command = ["env", *(f"{name}={value}" for name, value in environment.items()), sys.executable]
        return measure(*command, "-m", "footprint_cli", *arguments, "--overwrite", "--json", "--quiet")


def earlier_checkout(commit: str) -> Path:
    folder = KEPT / commit
    if not folder.exists():
        with tempfile.NamedTemporaryFile(suffix=".tar") as archive:
            subprocess.run(["git", "-C", CHECKOUT, "archive", "--output", archive.name, commit], check=True)
            shutil.unpack_archive(archive.name, folder)
    return folder


def report(name: str, before: Run, now: Run, note: str = "") -> None:
    cells = [f"{run.seconds:7.2f} {run.cpu_seconds:7.2f} {run.peak_gb:5.2f}" for run in (before, now)]
    ratios = f"{before.seconds / now.seconds:6.2f} {now.peak_gb / before.peak_gb:6.2f}"
    print(f"{name:10} {cells[0]}   {cells[1]}   {ratios}  {note}", flush=True)


def found(run: Run, key: str) -> float:
    return json.loads(run.printed)[key]


class Cases:
    def __init__(self, given: argparse.Namespace, folder: Path) -> None:
        self.given, self.folder = given, folder
        self.sides = [
            Side(earlier_checkout(given.commit), KEPT / f"caches-{given.commit}"),
            Side(CHECKOUT, KEPT / "caches"),
        ]

    def both(self, *arguments: object, repeats: int = 1) -> list[Run]:
        """Each side's median run. The two take turns, so that a change in the machine's speed meets both."""
        output = ("-o", self.folder / "out.gpkg")
        rounds = []
        for _ in range(repeats):
            rounds.append([])
            for side in self.sides:
                (self.folder / "out.gpkg").unlink(missing_ok=True)
                rounds[-1].append(side.run(*arguments, *output))
        return [sorted(runs)[len(runs) // 2] for runs in zip(*rounds, strict=True)]

    def infer(self, *arguments: object, repeats: int = 1) -> list[Run]:
        return self.both("infer", *arguments, "--device", "cpu", repeats=repeats)

    def compare(self, name: str, runs: list[Run]) -> None:
        report(name, *runs, " and ".join(f"{found(run, 'buildings'):,}" for run in runs) + " buildings")

    def compare_by_area(self, name: str, runs: list[Run]) -> None:
        # The earlier commit may count whole blocks, so both take today's area.
        area, city_area = (found(pair[1], "area_km2") for pair in (runs, self.city_runs))
        costs = (
            run.seconds / area / (city.seconds / city_area) for run, city in zip(runs, self.city_runs, strict=True)
        )
        report(name, *runs, " and ".join(f"{cost:.1f}" for cost in costs) + " times the city's time a km²")

    @cached_property
    def one_tile(self) -> Path:
        return make("town", 1000, self.folder)

    @cached_property
    def city_image(self) -> Path:
        return self.given.city or make("town", self.given.side, self.folder)

    @cached_property
    def city_runs(self) -> list[Run]:
        return self.infer(self.city_image, repeats=self.given.repeats)

    def first_run(self) -> None:
        """The extra time of a run without caches, on one tile."""
        for side in self.sides:
            shutil.rmtree(side.caches, ignore_errors=True)
        cold, warm = self.infer(self.one_tile), self.infer(self.one_tile)
        extra = [
            first._replace(seconds=first.seconds - later.seconds, cpu_seconds=first.cpu_seconds - later.cpu_seconds)
            for first, later in zip(cold, warm, strict=True)
        ]
        report("first-run", *extra, "beyond a later run")

    def small(self) -> None:
        self.compare("small", self.infer(self.one_tile, repeats=self.given.repeats))

    def city(self) -> None:
        self.compare("city", self.city_runs)

    def rural(self) -> None:
        image = self.given.rural or make("countryside", self.given.side, self.folder)
        self.compare("rural", self.infer(image, repeats=self.given.repeats))

    def sheets(self) -> None:
        sheets = self.given.sheets or make("scattered", 192 * self.given.side**2 // 5000**2, self.folder)
        self.compare_by_area("sheets", self.infer(sheets))

    def narrow(self) -> None:
        """A strip of 100 m along the diagonal of the city, repeated three by three."""
        side = 3 * self.given.side
        image = make("repeated", self.city_image, "vrt", side, side, self.folder)
        self.compare_by_area("narrow", self.infer(image, "--aoi", make("corridor", image, 100, self.folder)))

    def heights(self) -> None:
        make("surface", self.given.side, self.folder)
        self.compare("heights", self.both("heights", self.folder / "houses.gpkg", "--height", self.folder / "dsm.tif"))

    def tta(self) -> None:
        """On one tile, where no second block can keep a further core busy."""
        self.compare("tta", self.infer(self.one_tile, "--tta", repeats=self.given.repeats))


CASES: dict[str, Callable[[Cases], None]] = {
    "first-run": Cases.first_run,
    "small": Cases.small,
    "city": Cases.city,
    "rural": Cases.rural,
    "sheets": Cases.sheets,
    "narrow": Cases.narrow,
    "heights": Cases.heights,
    "tta": Cases.tta,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"Any of {', '.join(CASES)}. By default all.")
    for name in ("city", "rural", "sheets"):
        parser.add_argument(f"--{name}", type=lambda text: Path(text).absolute(), help="Instead of a generated one.")
    parser.add_argument("--commit", default="3fb459b", help="By default that of release 0.1.0.")
    parser.add_argument("--repeats", type=int, default=3, help="Of the short cases.")
    parser.add_argument("--side", type=int, default=5000, help="Pixels a side of the generated scenes.")
    given = parser.parse_args()
    if unknown := set(given.cases) - set(CASES):
        parser.error(f"There is no case {', '.join(unknown)}.")
    chosen = [name for name in CASES if name in given.cases or not given.cases]
    with tempfile.TemporaryDirectory() as folder:
        cases = Cases(given, Path(folder))
        print(f"{'':10} {given.commit:^21}   {'this checkout':^21}   {'ratios':^13}")
        print(f"{'':10} {'seconds   CPU s    GB   ' * 2} speed memory", flush=True)
        if "first-run" not in chosen:
            cases.infer(cases.one_tile)
        for name in chosen:
            CASES[name](cases)


if __name__ == "__main__":
    main()
