"""Hot loops, compiled on first use and cached on disk."""

import logging
import pickle
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.core import caching, event, serialize

from footprint_cli.util.files import source_digest

Function = TypeVar("Function", bound=Callable[..., Any])
_compile: Any = partial(numba.njit, error_model="numpy")
_SHARED_WITH_KERNELS = [
    Path(__file__).parents[1] / name for name in ("core/confidence.py", "core/fields.py", "polygonizer/geometry.py")
]


class _ChecksummedCode(caching.CompileResultCacheImpl):
    """Damaged machine code would crash or miscalculate. zlib's level 0 adds only its checksum."""

    def reduce(self, compiled: Any) -> bytes:
        return zlib.compress(serialize.dumps(super().reduce(compiled)), level=0)

    def rebuild(self, context: Any, stored: bytes) -> Any:
        return super().rebuild(context, pickle.loads(zlib.decompress(stored)))


class _FaultTolerantCache(caching.FunctionCache):
    """A cache whose failures cost a compilation, where Numba's own end the run."""

    _impl_class = _ChecksummedCode

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:
            # Unpickling a damaged file can raise anything.
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        try:
            super().save_overload(signature, compiled)
        except Exception:
            _warn_of_no_cache()


def kernel(function: Function) -> Function:
    """Compile a function with Numba on first use. It releases the GIL.

    The machine code is cached beside the source or, in a read-only install, in the user's cache folder.
    """
    # The cache's files take this name. Numba notices a change in a kernel's own file, but not in those it draws on.
    function.__qualname__ += f"_{source_digest(Path(function.__code__.co_filename).parent, *_SHARED_WITH_KERNELS)}"
    dispatcher = _compile(nogil=True)(function)
    try:
        # This is all that Numba's `cache=True` does, and it has no public way to choose the class.
        dispatcher._cache = _FaultTolerantCache(function)
    except RuntimeError:
        _warn_of_no_cache()
    return dispatcher


def helper(function: Function) -> Function:
    """A function that only kernels may call. It compiles sooner without a wrapper, but a call from Python crashes."""
    return _compile(no_cpython_wrapper=True, no_cfunc_wrapper=True)(function)


class _CompilationNote(event.Listener):
    """Explains the wait. Numba sends this event only when its cache does not have the function."""

    logged = False

    def on_start(self, started: Any) -> None:
        if not self.logged and started.data["dispatcher"].py_func.__module__.startswith("footprint_cli."):
            self.logged = True
            logging.getLogger(__name__).info("Compiling for this machine. Later runs skip this.")

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompilationNote())


@cache
def _warn_of_no_cache() -> None:
    logging.getLogger(__name__).warning(
        "The cache folder is full or not writable, so every run compiles anew. NUMBA_CACHE_DIR moves it."
    )
