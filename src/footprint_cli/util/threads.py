"""Running tasks on a thread pool, with results in order and bounded memory."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

Result = TypeVar("Result")

_limit: ContextVar[int | None] = ContextVar("threads", default=None)


def core_count(threads: int | None) -> int:
    """The number of threads to use: as given, or as in `thread_limit`, or else the cores that this process may use."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return threads or _limit.get() or cores or 1


@contextmanager
def thread_limit(threads: int | None) -> Iterator[None]:
    """Within this block, the pools that this thread starts have so many threads, or with None one a core."""
    token = _limit.set(threads)
    try:
        yield
    finally:
        _limit.reset(token)


def finished(result: Result) -> Future[Result]:
    """A future that already holds its result."""
    future: Future[Result] = Future()
    future.set_result(result)
    return future


def results_in_order(futures: Iterable[Future[Result]], ahead: Callable[[], int]) -> Iterator[Result]:
    """Yield the results of lazily made futures in order, with at most `ahead()` of them pending."""
    running: deque[Future[Result]] = deque()
    for future in futures:
        running.append(future)
        while running and (running[0].done() or len(running) >= ahead()):
            yield running.popleft().result()
    while running:
        yield running.popleft().result()


def in_threads(tasks: Iterable[Callable[[], Result]], threads: int) -> Generator[Result, None, None]:
    """Run tasks on a pool of their own, and yield their results in order."""
    pool = ThreadPoolExecutor(threads)
    try:
        yield from results_in_order(map(pool.submit, tasks), lambda: 2 * threads)
    finally:
        pool.shutdown(cancel_futures=True)
