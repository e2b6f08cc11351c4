"""Progress and notes on stderr, results on stdout."""

import dataclasses
import json
import logging
import os
import signal
import stat
import sys
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any, Self, TextIO

from footprint_cli.core.inputs import STANDARD_OUTPUT
from footprint_cli.errors import without_secrets
from footprint_cli.util.progress import Reporter, silent
from footprint_cli.util.timing import describe_stages

BAR = "{desc} {percentage:3.0f}%|{bar}| {elapsed} spent, {remaining} left"
LOG_LINE = "{desc} {percentage:3.0f}%, {elapsed} spent, {remaining} left"
LOG_SECONDS = 30


def as_note(text: str) -> str:
    """The text without secrets and, if stderr is a file, after the time. What reads a pipe can add its own."""
    text = without_secrets(text)
    # A stream that stands in for stderr may have no descriptor.
    with suppress(OSError):
        if stat.S_ISREG(os.fstat(sys.stderr.fileno()).st_mode):
            return f"{datetime.now().astimezone().isoformat(timespec='seconds')} {text}"
    return text


def note(text: str) -> None:
    print(as_note(text), file=sys.stderr, flush=True)


def results_stream(output: str | Path | None) -> TextIO:
    """stdout, unless the command's features go there."""
    return sys.stderr if output and Path(output) == STANDARD_OUTPUT else sys.stdout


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
            self.stage = stage
            self.bar = tqdm(desc=stage, initial=done, total=total, leave=False, smoothing=0.05, miniters=1, **style)
        self.bar.total = total
        self.bar.update(done - self.bar.n)

    def write(self, text: str) -> None:
        if text.strip():
            note(text.strip())

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        tqdm.write(as_note(record.getMessage()), file=sys.stderr)


class Console:
    """Shows a command's notes and progress while it runs, and prints its result."""

    def __init__(self, as_json: bool, quiet: bool, verbose: bool, output: Any) -> None:
        self._results = results_stream(output)
        self._quiet = quiet
        self.as_json = as_json
        self._verbose = verbose
        self._bar = _Progress()
        self._log = logging.getLogger("footprint_cli")
        self._log.handlers = [_Notes()]
        self._log.setLevel(logging.WARNING if quiet else logging.INFO)
        self.progress: Reporter = silent if quiet else self._bar

    def __enter__(self) -> Self:
        # As an exception, the signal lets the command clean up.
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.close()
        if self._verbose:
            note(describe_stages())

    def silence(self) -> None:
        self._log.setLevel(logging.WARNING)
        self.progress = silent

    def print(self, text: str) -> None:
        self._bar.close()
        if self.as_json or self._results is sys.stdout:
            print(text, file=self._results)
        elif not self._quiet:
            note(text)

    def report(self, result: Any, text: str) -> None:
        """Print the result's fields with --json, and else the text."""
        import msgspec

        fields = dataclasses.asdict(result) if hasattr(result, "__dataclass_fields__") else msgspec.to_builtins(result)
        self.print(json.dumps(fields) if self.as_json else text)
