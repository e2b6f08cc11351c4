"""Kernels' machine code on disk, a file for each kernel, set of argument types and kind of CPU.

Numba's own cache ends the run when it is damaged or the disk is full, ignores a folder that it cannot write in, misses
changes in the files that a kernel draws on, and readies the whole compiler in order to load, which takes 0.3 s.
"""

import hashlib
import logging
import os
import pickle
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, compiler, serialize
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from platformdirs import user_cache_path

from footprint_cli.errors import FootprintError
from footprint_cli.util.files import scratch_folder, source_digest, staged

log = logging.getLogger(__name__)

_SHARED_WITH_KERNELS = [
    Path(__file__).parents[1] / name for name in ("core/confidence.py", "core/fields.py", "polygonizer/geometry.py")
]


class KernelCache(caching.NullCache):
    """One kernel's cache. It reads from all of its folders, and writes in the first that it can."""

    def __init__(self, function: Callable[..., Any]) -> None:
        source = Path(function.__code__.co_filename)
        self._name = f"{source.stem}.{function.__name__}"
        self._made_from = source_digest(source.parent, *_SHARED_WITH_KERNELS), numba.__version__, sys.version
        chosen = os.environ.get("NUMBA_CACHE_DIR")
        self._folders = [Path(chosen)] if chosen else [source.with_name("__pycache__"), user_cache_path("footprint")]

    def _paths(self, signature: Any) -> list[Path]:
        key = repr((self._made_from, list(map(str, signature)), cpu_target.target_context.codegen().magic_tuple()))
        name = f"{self._name}-{hashlib.sha256(key.encode()).hexdigest()[:16]}.kernel"
        return [folder / name for folder in self._folders]

    def awaits(self, signature: Any) -> bool:
        """Whether the code for these argument types is missing, and could be saved."""
        # Path.exists raises in a folder that is closed to this user.
        if any(map(os.path.exists, self._paths(signature))):
            return False
        for folder in self._folders:
            with suppress(OSError, FootprintError):
                folder.mkdir(parents=True, exist_ok=True)
                with scratch_folder(folder):
                    return True
        return False

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        for path in self._paths(signature):
            with suppress(OSError, zlib.error):
                return compiler.CompileResult._rebuild(context, *pickle.loads(zlib.decompress(path.read_bytes())))
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:
            # The code holds addresses in this process.
            return
        # Damaged machine code would crash or miscalculate. zlib's level 0 adds only its checksum.
        contents = zlib.compress(serialize.dumps(compiled._reduce()), level=0)
        for path in self._paths(signature):
            with suppress(OSError, FootprintError):
                path.parent.mkdir(parents=True, exist_ok=True)
                with staged(path) as draft:
                    draft.write_bytes(contents)
                return
        _warn_of_no_cache()


@cache
def _warn_of_no_cache() -> None:
    log.warning("The cache folder is full or not writable, so every run compiles anew. NUMBA_CACHE_DIR moves it.")
