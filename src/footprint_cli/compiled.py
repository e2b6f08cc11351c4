"""Hot loops, compiled on first use and cached on disk."""

import logging
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.core import event

from footprint_cli.files import source_digest

Function = TypeVar("Function", bound=Callable[..., Any])
_compile: Any = partial(numba.njit, error_model="numpy")
_SHARED_WITH_KERNELS = [Path(__file__).parent / name for name in ("fields.py", "polygonizer/tools.py")]


def kernel(function: Function) -> Function:
    """Numba caches beside the source or, in a read-only install, in the user's cache folder."""
    # The cache's files take this name. Numba notices a change in a kernel's own file, but not in those it draws on.
    function.__qualname__ += f"_{source_digest(Path(function.__code__.co_filename).parent, *_SHARED_WITH_KERNELS)}"
    try:
        return _compile(cache=True, nogil=True)(function)
    except RuntimeError:
        _warn_of_no_cache()
        return _compile(nogil=True)(function)


def helper(function: Function) -> Function:
    """A function that only kernels may call. It compiles sooner without a wrapper, but a call from Python crashes."""
    return _compile(no_cpython_wrapper=True, no_cfunc_wrapper=True)(function)


class _CompilationNote(event.Listener):
    """Explains the wait. Numba sends this event only when its cache does not have the function."""

    told = False

    def on_start(self, started: Any) -> None:
        if not self.told and started.data["dispatcher"].py_func.__module__.startswith(__package__):
            self.told = True
            logging.getLogger(__name__).info("Compiling for this machine. Later runs skip this.")

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompilationNote())


@cache
def _warn_of_no_cache() -> None:
    logging.getLogger(__name__).warning(
        "No cache folder is writable, so every run compiles anew. Set NUMBA_CACHE_DIR to a writable folder."
    )
