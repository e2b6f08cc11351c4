"""Tuning glibc's allocator, which hands large freed arrays back to the system and then faults in every page anew."""

import ctypes
import platform

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_MMAP_MAX = -1, -3, -4


def _tune(values: dict[int, int]) -> None:
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        for parameter, value in values.items():
            libc.mallopt(parameter, value)


def reuse_freed_tiles() -> None:
    """Have glibc reuse blocks of up to 32 MB. Page faults would take a third of a run's time outside the network."""
    _tune({M_MMAP_THRESHOLD: 32 << 20, M_TRIM_THRESHOLD: 128 << 20})


def keep_freed_memory() -> None:
    """Have glibc reuse blocks of any size. Page faults would take an eighth of a training step on the CPU."""
    _tune({M_MMAP_MAX: 0, M_TRIM_THRESHOLD: 2**31 - 1})
