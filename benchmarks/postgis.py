"""Buildings into PostGIS and back, against ogr2ogr: python benchmarks/postgis.py [BUILDINGS]

It starts a server of its own, with the default settings but for autovacuum, and reads the server's CPU time in /proc.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

from measure import measure, report

sys.path.append(str(Path(__file__).parents[1] / "tests"))

TYPES = {"score": "float", "confidence": "float", "area_m2": "float", "cut": "bool"}


def make(count: str, file: str) -> None:
    """Buildings with 4 to 12 corners, and the fields of `infer`."""
    import geopandas
    import numpy as np
    import shapely

    random, size = np.random.default_rng(0), int(count)
    rows, columns = np.divmod(np.arange(size), 1000)
    owners = np.repeat(np.arange(size), random.integers(4, 13, size))
    corners = np.bincount(owners)
    turns = (np.arange(len(owners)) - (corners.cumsum() - corners)[owners]) / corners[owners]
    points = 500_000 + 5_300_000j + 30 * (columns + 1j * rows)[owners]
    points += random.uniform(5, 12, len(owners)) * np.exp(2j * np.pi * turns)
    polygons = shapely.polygons(shapely.linearrings(points.real, points.imag, indices=owners))
    fields = {"score": random.random(size), "confidence": random.random(size), "area_m2": shapely.area(polygons)}
    geopandas.GeoDataFrame(fields | {"cut": columns == 0}, geometry=polygons, crs=32633).to_file(file)


def load(file: str, url: str) -> None:
    """Through the writer that `infer` uses, a batch at a time."""
    from pyproj import CRS

    from footprint_cli.core.database import DatabaseTable
    from footprint_cli.core.footprints import Footprints
    from footprint_cli.vector.base_destination import RunLayer
    from footprint_cli.vector.destinations import destination_at
    from footprint_cli.vector.read import read_batches

    with destination_at(DatabaseTable.parse(url)).writer(RunLayer(CRS(32633), TYPES, {})) as append:
        for batch in read_batches(file):
            columns = {name: batch.columns[name].to_numpy(zero_copy_only=False) for name in TYPES}
            append(Footprints(batch.geometries, columns))


def dump(url: str, file: str) -> None:
    """As `heights` copies a layer: read whole, written, and read back as a proof."""
    from footprint_cli.core.database import DatabaseTable
    from footprint_cli.vector.destinations import destination_at
    from footprint_cli.vector.read import read_table

    destination_at(Path(file)).write_tables([read_table(DatabaseTable.parse(url))], overwrite=False)


def compare(first: str, second: str) -> None:
    """Exit with an error unless two files have the same ids, values, WKB and CRS."""
    import pyogrio

    (about, rows), (other, copies) = (pyogrio.read_arrow(file, return_fids=True) for file in (first, second))
    sys.exit(about["crs"] != other["crs"] or not rows.equals(copies))


def main(count: int) -> None:
    import postgis_server

    def step(function, *arguments: object) -> list[object]:
        return [sys.executable, __file__, function.__name__, *arguments]

    programs = postgis_server.find_programs() or sys.exit("This needs PostgreSQL with PostGIS.")
    with postgis_server.running(programs, ["autovacuum=off"]) as server, tempfile.TemporaryDirectory() as folder:
        source, ours, theirs = (Path(folder, f"{name}.gpkg") for name in ("source", "ours", "theirs"))
        measure(*step(make, count, source))
        postmaster = server.sql("SELECT pg_read_file('postmaster.pid')")[0][0].split()[0]

        def server_seconds() -> float:
            """Of the server's processes that have ended."""
            time.sleep(1)
            ticks = Path(f"/proc/{postmaster}/stat").read_text().split()[15:17]
            return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")

        totals = {}
        for name, commands in {
            "footprint": [step(load, source, server.url("ours")), step(dump, server.url("ours"), ours)],
            "ogr2ogr": [
                ["ogr2ogr", "-f", "PostgreSQL", server.url(), source, "-nln", "theirs"],
                ["ogr2ogr", theirs, server.url(), "theirs"],
            ],
        }.items():
            seconds = cpu_seconds = 0.0
            for way, command in zip(("into PostGIS", "and back"), commands, strict=True):
                before = server_seconds()
                run = measure(*command)
                on_server = server_seconds() - before
                report(f"{name}: {count:,} {way}", run, f"and {on_server:.2f} CPU s of the server")
                seconds += run.seconds
                cpu_seconds += run.cpu_seconds + on_server
            totals[name] = seconds, cpu_seconds
        measure(*step(compare, source, ours))
    wall, cpu = (own / other for own, other in zip(totals["footprint"], totals["ogr2ogr"], strict=True))
    print(f"Unchanged, in {wall:.2f} times ogr2ogr's time and {cpu:.2f} times its CPU time, with the server's.")


if __name__ == "__main__":
    if len(sys.argv) > 2:
        {step.__name__: step for step in (make, load, dump, compare)}[sys.argv[1]](*sys.argv[2:])
    else:
        main(int(sys.argv[1]) if sys.argv[1:] else 1_000_000)
