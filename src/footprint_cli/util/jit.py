"""Hot loops, compiled on first use and cached on disk. Numba takes 0.2 s to import, so that waits for the use too."""

import threading
from collections.abc import Callable
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])

_CREATING = threading.Lock()


class Compiled:
    """Stands for a function's Numba dispatcher, both in Python and in other compiled functions."""

    def __init__(self, function: Callable[..., Any], is_kernel: bool) -> None:
        self._function = function
        self.is_kernel = is_kernel
        self._dispatcher: Any = None

    @property
    def dispatcher(self) -> Any:
        if self._dispatcher is None:
            from footprint_cli.util.dispatchers import helper_dispatcher, kernel_dispatcher

            create = kernel_dispatcher if self.is_kernel else helper_dispatcher
            with _CREATING:
                self._dispatcher = self._dispatcher or create(self._function)
        return self._dispatcher

    @property
    def _numba_type_(self) -> Any:
        return self.dispatcher._numba_type_

    def __call__(self, *arguments: Any) -> Any:
        return self.dispatcher(*arguments)


def kernel(function: Function) -> Function:
    """Compile a function with Numba on first use. It releases the GIL.

    The machine code is cached beside the source or, in a read-only install, in the user's cache folder.
    """
    return cast(Function, Compiled(function, is_kernel=True))


def helper(function: Function) -> Function:
    """A function that only kernels may call. It compiles sooner without a wrapper, but a call from Python crashes."""
    return cast(Function, Compiled(function, is_kernel=False))
