"""Batches that fill with the pictures of all calling threads, so across blocks, sheets and a data set's tiles."""

import threading
from collections import defaultdict, deque
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field

import numpy as np

from footprint_cli.model.tta import Engine

BATCH_SIZE = 4
PATIENCE = 0.01
"""Seconds that a picture waits for a full batch while a runner is free."""


@dataclass(eq=False)
class _Request:
    picture: np.ndarray
    fields: Future[np.ndarray] = field(default_factory=Future)
    is_taken: bool = False


class Batcher:
    """An engine over several runners, each of which has one batch at a time. Pictures of one shape share a batch.

    It has no thread of its own: a caller runs a batch for all that are in it.
    """

    def __init__(self, runners: Sequence[Engine], batch_size: int) -> None:
        self._free = deque(runners)
        self._batch_size = batch_size
        self._waiting: dict[tuple[int, ...], list[_Request]] = defaultdict(list)
        self._changed = threading.Condition()

    def __call__(self, pictures: Sequence[np.ndarray]) -> list[np.ndarray]:
        requests = [_Request(picture) for picture in pictures]
        with self._changed:
            queue = self._waiting[pictures[0].shape]
            queue += requests
        while turn := self._take_turn(queue, requests):
            self._run(*turn)
        return [request.fields.result() for request in requests]

    def _take_turn(self, queue: list[_Request], own: list[_Request]) -> tuple[Engine, list[_Request]] | None:
        """A free runner and a batch, or None once the caller's last request is in some batch."""
        last = own[-1]
        with self._changed:
            self._changed.wait_for(lambda: last.is_taken or len(queue) >= self._batch_size, PATIENCE)
            self._changed.wait_for(lambda: last.is_taken or self._free)
            if last.is_taken:
                return None
            # Its own come first, for no other caller may be left to give them to a free runner.
            batch = sorted(queue, key=lambda request: request not in own)[: self._batch_size]
            for request in batch:
                queue.remove(request)
                request.is_taken = True
            self._changed.notify_all()
            return self._free.popleft(), batch

    def _run(self, runner: Engine, batch: list[_Request]) -> None:
        try:
            results = runner([request.picture for request in batch])
        except BaseException as error:
            for request in batch:
                request.fields.set_exception(error)
        else:
            for request, fields in zip(batch, results, strict=True):
                request.fields.set_result(fields)
        with self._changed:
            self._free.append(runner)
            self._changed.notify_all()
