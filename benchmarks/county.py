"""Large runs: flat memory, tile borders, kills and a cluster. county.py [IMAGE [NAME ...]]

IMAGE is 5000 pixels a side, and by default a generated town. It prints the manual's table, and then the checks.
"""

import json
import random
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

from measure import FOOTPRINT, Run, make, measure, print_row, report

AGREEMENT_SCRIPT = Path(__file__).with_name("agreement.py")


def command(image: Path, output: Path, *options: object) -> list[str]:
    return list(map(str, [FOOTPRINT, "infer", image, "-o", output, "--overwrite", "--json", "--quiet", *options]))


def print_against(one: Run, name: str, area: str, run: Run) -> None:
    print_row(name, area, f"{run.seconds / one.seconds:.1f} times", f"{run.peak_gb / one.peak_gb:.2f} times")


def agreement(*arguments: object) -> str:
    return measure(sys.executable, AGREEMENT_SCRIPT, *arguments).printed.strip()


def growth(image: Path, folder: Path, one: Run) -> None:
    for name, kind, width, height in (
        ("A VRT", "vrt", 20_000, 20_000),
        ("A VRT", "vrt", 200_000, 1000),
        ("A striped GeoTIFF", "strips", 200_000, 1000),
    ):
        run = measure(*command(make("repeated", image, kind, width, height, folder), folder / "large.gpkg"))
        print_against(one, f"{name} of {width:,}x{height:,} pixels", f"{width * height / 5000**2:.0f} times", run)


def sparse(image: Path, folder: Path, one: Run) -> None:
    run = measure(*command(make("sparse", image, 200_000, folder), folder / "sparse.gpkg"))
    print_against(one, "A sparse GeoTIFF of 200,000x200,000 pixels that holds the scene once", "", run)


def borders(image: Path, folder: Path, one: Run) -> None:
    measure(*command(image, folder / "other.gpkg", "--block-size", 3072))
    print("--block-size 3072:", agreement(folder / "one.gpkg", folder / "other.gpkg"))
    measure(*command(image, folder / "other.gpkg", "--tile-size", 512))
    print("--tile-size 512:", agreement(folder / "one.gpkg", folder / "other.gpkg", image, 512, 1152))


def kills(image: Path, folder: Path, one: Run) -> None:
    """The scene is repeated, so that the run outlasts ten kills."""
    image = make("repeated", image, "vrt", 10_000, 10_000, folder)
    rng = random.Random(0)
    unbroken = measure(*command(image, folder / "unbroken.gpkg"))
    for _ in range(10):
        with subprocess.Popen(command(image, folder / "killed.gpkg")) as run:
            time.sleep(rng.uniform(0.02, 0.18) * unbroken.seconds)
            assert run.poll() is None
            run.kill()
    with closing(sqlite3.connect(next(folder.glob("killed.gpkg.work/*.blocks")))) as database:
        (block_bytes,) = database.execute("SELECT avg(length(block)) FROM blocks").fetchone()
    assert block_bytes, "Every run was killed before its first block."
    summary = json.loads(measure(*command(image, folder / "killed.gpkg")).printed)
    result = agreement(folder / "unbroken.gpkg", folder / "killed.gpkg")
    print(f"Killed ten times, {summary['resumed_blocks']} of {summary['blocks']} blocks resumed: {result}")
    print(f"The work folder holds {block_bytes * summary['blocks'] / 10_000**2:.2f} GB a gigapixel.")


def cluster(image: Path, folder: Path, one: Run) -> None:
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"tcp://127.0.0.1:{server.getsockname()[1]}"
    with ExitStack() as stack:

        def dask(*arguments: str) -> subprocess.Popen:
            quiet = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
            process = subprocess.Popen([FOOTPRINT.with_name("dask"), *arguments, *quiet], stderr=subprocess.DEVNULL)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        dask("scheduler", "--host", address)
        workers = [dask("worker", address, "--host", "127.0.0.1", "--nthreads", "1", "--no-nanny") for _ in range(2)]
        on_cluster = command(image, folder / "cluster.gpkg", "--scheduler", address)
        measure(*on_cluster)
        run = measure(*on_cluster)
        report("two Dask workers, the client's share", run)
        with subprocess.Popen(on_cluster, stdout=subprocess.DEVNULL) as client:
            time.sleep(run.seconds / 2)
            workers[0].kill()
        assert client.returncode == 0
    print("A worker killed halfway:", agreement(folder / "one.gpkg", folder / "cluster.gpkg"))


def main(image: str = "", *names: str) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        scene = Path(image).absolute() if image else make("town", 5000, folder)
        one = measure(*command(scene, folder / "one.gpkg"), repeats=3)
        print("| Input | Area | Time | Peak memory |\n|---|---|---|---|")
        print_row("The scene", "", f"{one.seconds:.1f} s", f"{one.peak_gb:.2f} GB")
        for benchmark in (growth, sparse, borders, kills, cluster):
            if benchmark.__name__ in names or not names:
                benchmark(scene, folder, one)


if __name__ == "__main__":
    main(*sys.argv[1:])
