"""Running blocks side by side."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from contextlib import AbstractContextManager, ExitStack, contextmanager
from queue import Empty, SimpleQueue
from typing import Generic, TypeVar

from footprint_cli.errors import require

Result = TypeVar("Result")
Handle = TypeVar("Handle", covariant=True)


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


class Handles(ExitStack, Generic[Handle]):
    """Open files that threads take turns with, because a GDAL handle serves one thread at a time."""

    def __init__(self, opener: Callable[[], AbstractContextManager[Handle]]) -> None:
        super().__init__()
        self._opener = opener
        self._idle: SimpleQueue[Handle] = SimpleQueue()

    @contextmanager
    def borrowed(self) -> Iterator[Handle]:
        try:
            handle = self._idle.get_nowait()
        except Empty:
            handle = self.enter_context(self._opener())
        try:
            yield handle
        finally:
            self._idle.put(handle)
