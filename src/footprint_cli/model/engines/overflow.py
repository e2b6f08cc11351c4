"""A network whose output is not a number runs again in float32, or ends the run."""

import logging
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from footprint_cli.errors import FootprintError

log = logging.getLogger(__name__)

Runner = Callable[[Sequence[np.ndarray]], list[Any]]


class NotFiniteError(FootprintError):
    def __init__(self, message: str = "The model's output is not a number, so its weights are unusable.") -> None:
        super().__init__(message)


class Float32Fallback:
    """Runs batches in one precision until a `NotFiniteError`, and from that batch on in float32."""

    def __init__(self, start: Callable[[torch.dtype], Runner], precision: torch.dtype) -> None:
        self._start = start
        self._precision = precision
        self._run = start(precision)
        self._lock = threading.Lock()

    def __call__(self, images: Sequence[np.ndarray]) -> list[Any]:
        with self._lock:
            run, precision = self._run, self._precision
        try:
            return run(images)
        except NotFiniteError:
            if precision == torch.float32:
                raise
        with self._lock:
            if self._precision != torch.float32:
                log.warning("The model overflows in 16 bits, so it goes on in float32.")
                self._run = self._start(torch.float32)
                self._precision = torch.float32
        return self(images)
