"""Progress and notes on stderr, results on stdout."""

import dataclasses
import json
import logging
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from footprint_cli.errors import without_secrets
from footprint_cli.util.progress import Reporter, silent
from footprint_cli.util.timing import describe_stages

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
        self.bar.total = total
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

        tqdm.write(without_secrets(record.getMessage()), file=sys.stderr)


@contextmanager
def job(quiet: bool, verbose: bool = False) -> Iterator[Reporter]:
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
        if verbose:
            print(describe_stages(), file=sys.stderr)


def print_result(summary: Any, line: str, as_json: bool) -> None:
    print(json.dumps(dataclasses.asdict(summary)) if as_json else line)


def print_buildings(summary: Any, as_json: bool) -> None:
    found = f"{summary.buildings:,} building{'s' * (summary.buildings != 1)} in {summary.area_km2:.3g} km2"
    if not summary.area_km2:
        found = "no buildings, because the input has no valid pixels"
    if summary.heights:
        found += f"; {summary.heights}"
    print_result(summary, f"Wrote {summary.output}: {found} ({summary.seconds:.1f} s on {summary.device}).", as_json)


def print_record(record: object, as_json: bool) -> None:
    import msgspec

    def flat(value: object) -> str:
        if isinstance(value, dict):
            return ", ".join(f"{key} {flat(part)}" for key, part in value.items())
        return ", ".join(map(flat, value)) or "none" if isinstance(value, list | tuple) else str(value)

    fields = msgspec.to_builtins(record)
    if as_json:
        print(json.dumps(fields))
        return
    for key, value in fields.items():
        if value in ((), {}) or (key, value) == ("roof_size", 0):
            continue
        rows = [{name: part} for name, part in value.items()] if isinstance(value, dict) else value
        several = isinstance(rows, list | tuple) and rows and isinstance(rows[0], dict)
        for number, row in enumerate(rows if several else [value]):
            print(f"{'' if number else key.replace('_', ' '):20}{flat(row)}{' m' * key.endswith('resolution')}")
