"""Progress and notes on stderr, results on stdout."""

import dataclasses
import json
import logging
import signal
import sys
from typing import Any, Self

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
            self.stage = stage
            self.bar = tqdm(desc=stage, initial=done, total=total, leave=False, smoothing=0.05, miniters=1, **style)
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


class Console:
    """Shows a command's notes and progress while it runs, and prints its result."""

    def __init__(self, as_json: bool = False, quiet: bool = False, verbose: bool = False) -> None:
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
            print(describe_stages(), file=sys.stderr)

    def silence(self) -> None:
        self._log.setLevel(logging.WARNING)
        self.progress = silent

    def print(self, text: str) -> None:
        self._bar.close()
        print(text)

    def report(self, result: Any, text: str) -> None:
        """Print the result's fields with --json, and else the text."""
        import msgspec

        fields = dataclasses.asdict(result) if hasattr(result, "__dataclass_fields__") else msgspec.to_builtins(result)
        self.print(json.dumps(fields) if self.as_json else text)


def counted(summary: Any) -> str:
    """A summary's counts, such as `3 new, 1 not checked`."""
    counts = {name: count for name, count in dataclasses.asdict(summary).items() if isinstance(count, int)}
    return ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in counts.items())
