"""Progress and notes on stderr, results on stdout."""

import dataclasses
import json
import logging
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from footprint_cli.progress import Reporter, silent

if TYPE_CHECKING:
    from footprint_cli.pipeline.job import Summary

BAR = "{desc} {percentage:3.0f}%|{bar}| {elapsed} spent, {remaining} left"
LOG_LINE = "{desc} {percentage:3.0f}%, {elapsed} spent, {remaining} left"
LOG_SECONDS = 30


class _Progress:
    """A bar on a terminal. In a log file, a plain line now and then."""

    def __init__(self) -> None:
        self.bar: Any = None
        self.stage = ""

    def __call__(self, stage: str, done: int, total: int) -> None:
        from tqdm import tqdm

        if stage != self.stage:
            self.close()
            style = (
                {"bar_format": BAR}
                if sys.stderr.isatty()
                else {
                    "bar_format": LOG_LINE,
                    "file": self,
                    "delay": LOG_SECONDS,
                    "mininterval": LOG_SECONDS,
                    "maxinterval": LOG_SECONDS,
                }
            )
            self.stage, self.bar = (
                stage,
                tqdm(desc=stage, initial=done, total=total, leave=False, smoothing=0.05, miniters=1, **style),
            )
        self.bar.update(done - self.bar.n)

    def write(self, text: str) -> None:
        if text.strip():
            print(text.strip(), file=sys.stderr, flush=True)

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        tqdm.write(record.getMessage(), file=sys.stderr)


@contextmanager
def job(quiet: bool) -> Iterator[Reporter]:
    """Show a library call's notes and progress, and let it clean up when it is told to stop."""
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    log = logging.getLogger("footprint_cli")
    log.handlers = [_Notes()]
    log.setLevel(logging.WARNING if quiet else logging.INFO)
    progress = _Progress()
    try:
        yield silent if quiet else progress
    finally:
        progress.close()


def print_result(summary: Any, line: str, as_json: bool) -> None:
    print(json.dumps(dataclasses.asdict(summary)) if as_json else line)


def print_buildings(summary: "Summary", as_json: bool) -> None:
    found = f"{summary.buildings:,} building{'s' * (summary.buildings != 1)} in {summary.area_km2:.3g} km2"
    if not summary.area_km2:
        found = "no buildings, because the input has no valid pixels"
    print_result(summary, f"Wrote {summary.output}: {found} ({summary.seconds:.1f} s on {summary.device}).", as_json)
