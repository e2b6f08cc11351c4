"""The seconds that each stage of a run takes, for `--verbose`."""

import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

_seconds: dict[str, float] = defaultdict(float)
_lock = threading.Lock()


@contextmanager
def stage(name: str) -> Iterator[None]:
    """Add the time that the block takes to the named stage's total."""
    started = time.perf_counter()
    yield
    with _lock:
        _seconds[name] += time.perf_counter() - started


def describe_stages() -> str:
    """One line with each stage's total seconds since this process started."""
    return "Seconds, summed over threads: " + ", ".join(f"{name} {total:.2f}" for name, total in _seconds.items()) + "."
