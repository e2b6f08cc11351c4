"""Each command at its usual size and at ten times that or more, on generated inputs: scaling.py [NAME ...]"""

import sys
import tempfile
from pathlib import Path

from measure import FOOTPRINT, measure, report

INPUTS = Path(__file__).with_name("inputs.py")


def make(kind: str, size: int, folder: Path) -> None:
    """In a process of its own, because a child's peak memory counts what its parent holds."""
    measure(sys.executable, INPUTS, kind, size, folder)


def timed(name: str, *arguments: object) -> None:
    report(name, measure(FOOTPRINT, *arguments, "--overwrite"))


def imagery(folder: Path) -> None:
    for side in (512, 5000, 16000):
        make("scene", side, folder)
        timed(f"infer, {side:,} px a side", "infer", folder / "scene.vrt", "-o", folder / "out.gpkg", "--quiet")
        timed(
            f"preview, {side:,} px a side",
            "preview",
            folder / "scene.vrt",
            folder / "out.gpkg",
            "-o",
            folder / "out.png",
        )


def sheets(folder: Path) -> None:
    for count in (500, 5000):
        make("sheets", count, folder)
        timed(f"infer --dry-run, {count:,} sheets", "infer", folder / "sheets", "-o", folder / "out.gpkg", "--dry-run")


def terraces(folder: Path) -> None:
    for houses in (5000, 50_000):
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
            timed(f"changes, {count:,} buildings", "changes", truth, first, "-o", folder / "changes.gpkg")


if __name__ == "__main__":
    for benchmark in (imagery, sheets, terraces, layers):
        if benchmark.__name__ in sys.argv[1:] or not sys.argv[1:]:
            with tempfile.TemporaryDirectory() as name:
                benchmark(Path(name))
