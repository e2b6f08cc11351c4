"""Where the time goes."""

import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

_seconds: dict[str, float] = defaultdict(float)
_lock = threading.Lock()


@contextmanager
def stage(name: str) -> Iterator[None]:
    started = time.perf_counter()
    yield
    with _lock:
        _seconds[name] += time.perf_counter() - started


def describe_stages() -> str:
    """Of all that this process has done."""
    return "Seconds, summed over threads: " + ", ".join(f"{name} {total:.2f}" for name, total in _seconds.items()) + "."
