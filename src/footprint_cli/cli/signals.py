"""Signals that end the process even while it waits inside a library, such as for a stalled server."""

import os
import signal
import socket
import threading
import time
from collections.abc import Callable

GRACE_SECONDS = 5
"""For the usual way out, which tidies up. Outputs and resume survive the other, as they do a kill."""


def end_soon_after_signals(last_words: Callable[[], None]) -> None:
    """Python runs a handler only once the main thread is back from C, but writes to the wakeup socket at once."""
    listener, wakeup = socket.socketpair()
    wakeup.setblocking(False)
    signal.set_wakeup_fd(wakeup.detach(), warn_on_full_buffer=False)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=lambda: signal.set_wakeup_fd(-1))
    threading.Thread(target=_watch, args=(listener, last_words), daemon=True).start()


def _watch(listener: socket.socket, last_words: Callable[[], None]) -> None:
    while (number := listener.recv(1)[0]) not in (signal.SIGINT, signal.SIGTERM):
        pass
    time.sleep(GRACE_SECONDS)
    try:
        last_words()
    finally:
        os._exit(128 + number)
