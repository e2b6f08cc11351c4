"""Where a network runs, and in which precision."""

import logging
import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

import torch

from footprint_cli.errors import FootprintError, SettingError

log = logging.getLogger(__name__)

_LOCKS: dict[torch.device, AbstractContextManager] = {}


def lock_of(device: torch.device) -> AbstractContextManager:
    """The lock that a thread holds while it queues work on a device. MPS is not thread-safe."""
    return _LOCKS.setdefault(device, threading.Lock())


def is_out_of_memory(error: RuntimeError) -> bool:
    """Whether a device ran out of memory. Only CUDA has an error class for it; MPS has two messages."""
    return isinstance(error, torch.OutOfMemoryError) or bool(re.search("out of memory|Invalid buffer size", str(error)))


def _has_kernels(index: int) -> bool:
    """Whether this torch build runs on a GPU. Machine code (sm) runs within its generation, and PTX on any later."""
    builds = re.findall(r"(sm|compute)_(\d+)", " ".join(torch.cuda.get_arch_list()))
    if not builds:
        # ROCm names its cards in another way.
        return True
    # torch's own warning takes ten lines.
    with warnings.catch_warnings(action="ignore"):
        major, minor = torch.cuda.get_device_capability(index)
    return any(
        int(level) <= 10 * major + minor and (form == "compute" or int(level) // 10 == major) for form, level in builds
    )


def _lacks_kernels(index: int) -> str:
    return f"torch {torch.__version__} has no kernels for the {torch.cuda.get_device_name(index)}"


def _best_device() -> str:
    if not torch.cuda.is_available():
        return "mps" if torch.backends.mps.is_available() else "cpu"
    for index in range(torch.cuda.device_count()):
        if _has_kernels(index):
            return f"cuda:{index}"
    log.warning("%s, so the CPU is used. pytorch.org lists the builds for each card.", _lacks_kernels(0))
    return "cpu"


def choose_device(name: str) -> torch.device:
    """The device that a name stands for. `auto` is the first GPU that torch can use, then MPS, then the CPU."""
    kind, _, number = (_best_device() if name == "auto" else name).partition(":")
    if kind not in ("cpu", "cuda", "mps") or not (number or "0").isdecimal():
        raise SettingError(f"Unknown device '{name}'. Use auto, cpu, cuda, cuda:N or mps.")
    index = int(number or 0)
    if kind != "cpu" and index >= getattr(torch, kind).device_count():
        raise FootprintError(f"This machine's torch has no device '{name}'. Use --device cpu or auto.")
    if kind != "cuda":
        return torch.device(kind)
    if not _has_kernels(index):
        raise FootprintError(f"{_lacks_kernels(index)}. Install a build for it from pytorch.org, or use --device cpu.")
    return torch.device(kind, index)


def choose_devices(names: str) -> list[torch.device]:
    devices = [choose_device(name.strip()) for name in names.split(",")]
    if len(devices) > 1 and any(device.type != "cuda" for device in devices):
        raise SettingError("Only CUDA devices can share a run, as in cuda:0,cuda:1.")
    return devices


def fastest_precision(device: torch.device, training: bool = False) -> torch.dtype:
    """A 16-bit type where the hardware has one, and otherwise float32, which is faster than emulation."""
    if device.type == "cpu":
        return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32
    if not training:
        return torch.float16
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    return torch.float32


def mixed_precision(device: torch.device, precision: torch.dtype) -> torch.autocast:
    return torch.autocast(device.type, precision, enabled=precision != torch.float32)


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
