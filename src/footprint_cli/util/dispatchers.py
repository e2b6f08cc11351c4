"""Numba as `jit.py` uses it: with a cache that survives damage, loads quickly, and fewer specialisations."""

import logging
import pickle
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, event, serialize, types
from numba.core.runtime import rtsys

from footprint_cli.util.files import source_digest

log = logging.getLogger(__name__)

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
        # Machine code needs only the runtime. Numba's own method readies the whole compiler, which takes 0.3 s.
        rtsys.initialize(context)
        try:
            return self._load_overload(signature, context)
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

    def holds(self, signature: Any, context: Any) -> bool:
        """Whether the index lists machine code for these argument types on this CPU."""
        with suppress(Exception):
            return self._index_key(signature, context.codegen()) in self._cache_file._load_index()
        return False


def kernel_dispatcher(function: Callable[..., Any]) -> Any:
    # The cache's files take this name. Numba notices a change in a kernel's own file, but not in those it draws on.
    function.__qualname__ += f"_{source_digest(Path(function.__code__.co_filename).parent, *_SHARED_WITH_KERNELS)}"
    dispatcher = _compile(nogil=True)(function)
    try:
        # This is all that Numba's `cache=True` does, and it has no public way to choose the class.
        dispatcher._cache = _FaultTolerantCache(function)
    except RuntimeError:
        _warn_of_no_cache()
    return dispatcher


def helper_dispatcher(function: Callable[..., Any]) -> Any:
    dispatcher = _compile(no_cpython_wrapper=True, no_cfunc_wrapper=True)(function)
    template = dispatcher.get_call_template
    # Numba would compile it again for each constant that it is called with.
    dispatcher.get_call_template = lambda given, keywords: template(tuple(map(types.unliteral, given)), keywords)
    return dispatcher


def awaits_caching(dispatcher: Any, signature: Any) -> bool:
    """Whether a kernel has a cache, from which its code for these argument types is missing."""
    stored = dispatcher._cache
    return isinstance(stored, _FaultTolerantCache) and not stored.holds(signature, dispatcher.targetctx)


class _CompilationNote(event.Listener):
    """Numba sends this event only when its cache does not have the function."""

    def on_start(self, started: Any) -> None:
        if started.data["dispatcher"].py_func.__module__.startswith("footprint_cli."):
            explain_the_wait()

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompilationNote())


@cache
def explain_the_wait() -> None:
    log.info("Compiling for this machine. Later runs skip this.")


@cache
def _warn_of_no_cache() -> None:
    log.warning("The cache folder is full or not writable, so every run compiles anew. NUMBA_CACHE_DIR moves it.")
