"""Numba's dispatchers for `jit.py`, set up to compile sooner."""

import logging
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numba
from numba.core import codegen, event, types
from numba.core.runtime import rtsys

from footprint_cli.util.kernel_cache import KernelCache

log = logging.getLogger(__name__)

_compile: Any = partial(numba.njit, error_model="numpy")


def kernel_dispatcher(function: Callable[..., Any]) -> Any:
    dispatcher = _compile(nogil=True)(function)
    # This is all that Numba's `cache=True` does, and it has no public way to choose the class.
    dispatcher._cache = KernelCache(function)
    return dispatcher


def helper_dispatcher(function: Callable[..., Any]) -> Any:
    dispatcher = _compile(no_cpython_wrapper=True, no_cfunc_wrapper=True)(function)
    template = dispatcher.get_call_template
    # Numba would compile it again for each constant that it is called with.
    dispatcher.get_call_template = lambda given, keywords: template(tuple(map(types.unliteral, given)), keywords)
    return dispatcher


def generate_code_only_for(kernels: list[Any]) -> None:
    """Have Numba generate machine code for these kernels alone, in a process that caches them and runs none.

    Numba generates machine code for each function that a kernel calls, and again as a part of the kernel. Leaving out
    the first saves a quarter of the time.
    """
    rtsys.initialize(kernels[0].targetctx)
    names = {dispatcher.py_func.__qualname__ for dispatcher in kernels}
    generate = codegen.JITCodeLibrary._finalize_final_module

    def finalize(library: Any) -> None:
        if library.name in names:
            generate(library)
        library._finalized = True

    codegen.JITCodeLibrary._finalize_final_module = finalize  # type: ignore[method-assign]
    codegen.JITCPUCodegen.set_env = lambda *_: None  # type: ignore[method-assign]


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
