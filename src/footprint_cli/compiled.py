"""Hot loops, compiled on first use and cached on disk."""

import logging
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

from numba import njit

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Numba caches beside the source or, in a read-only install, in the user's cache folder."""
    try:
        return njit(cache=True, nogil=True, error_model="numpy")(function)
    except RuntimeError:
        _warn_of_no_cache()
        return njit(nogil=True, error_model="numpy")(function)


def helper(function: Function) -> Function:
    """A function that only kernels may call. It compiles sooner without a wrapper, but a call from Python crashes."""
    return njit(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)(function)


@cache
def _warn_of_no_cache() -> None:
    logging.getLogger(__name__).warning(
        "No cache folder is writable, so every run compiles anew. Set NUMBA_CACHE_DIR to a writable folder."
    )
