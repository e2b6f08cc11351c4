"""Where the time goes."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

log = logging.getLogger(__name__)


@contextmanager
def stage(name: str) -> Iterator[None]:
    """Logs the seconds at debug level, for whoever wants to add them up."""
    started = time.perf_counter()
    yield
    log.debug("%s took %f s", name, time.perf_counter() - started)
