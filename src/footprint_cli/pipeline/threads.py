"""Running blocks side by side."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from typing import TypeVar

from footprint_cli.errors import require

Result = TypeVar("Result")


def core_count(threads: int | None) -> int:
    """By default, the cores that this process may use, which a scheduler may have limited."""
    require(threads is None or threads > 0, "The number of threads must be 1 or more.")
    return threads or (len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1)


def in_order(pool: Executor, tasks: Iterable[Callable[[], Result]], ahead: int) -> Iterator[Result]:
    """The tasks' results, with no more than `ahead` of them started and not yet taken."""
    running: deque[Future[Result]] = deque()
    for task in tasks:
        running.append(pool.submit(task))
        if len(running) >= ahead:
            yield running.popleft().result()
    while running:
        yield running.popleft().result()
