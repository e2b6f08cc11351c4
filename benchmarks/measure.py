"""Timing a whole process."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

FOOTPRINT = Path(sys.executable).with_name("footprint")


class Run(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_gb: float
    printed: str


def measure(*command: object, repeats: int = 1) -> Run:
    """Run a command, and return its time and peak memory. Of several repeats, the one with the median time counts."""
    runs = []
    for _ in range(repeats):
        started = time.perf_counter()
        with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True) as process:
            printed = process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"Failed: {command}")
        peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
        runs.append(Run(time.perf_counter() - started, usage.ru_utime + usage.ru_stime, peak, printed))
    return sorted(runs)[len(runs) // 2]


def make(kind: str, *arguments: object) -> Path:
    """An input from inputs.py. That runs by itself, because a child's peak memory counts what its parent holds."""
    return Path(measure(sys.executable, Path(__file__).with_name("inputs.py"), kind, *arguments).printed.strip())


def report(name: str, run: Run, note: str = "") -> None:
    print(f"{name:44} {run.seconds:7.2f} s {run.cpu_seconds:7.2f} CPU s {run.peak_gb:5.2f} GB  {note}", flush=True)


def print_row(*cells: str) -> None:
    """Print a row of one of the manual's tables."""
    print(f"| {' | '.join(cells)} |".replace("  |", " |"), flush=True)
