"""Where a network runs, and in which precision."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from footprint_cli.errors import FootprintError, SettingError


def choose_device(name: str) -> torch.device:
    """`auto` is CUDA, then MPS, then the CPU."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    kind, _, index = name.partition(":")
    if kind not in ("cpu", "cuda", "mps") or not (index or "0").isdecimal():
        raise SettingError(f"Unknown device '{name}'. Use auto, cpu, cuda, cuda:N or mps.")
    if kind != "cpu" and int(index or 0) >= getattr(torch, kind).device_count():
        raise FootprintError(f"This machine's torch has no device '{name}'. Use --device cpu or auto.")
    return torch.device(kind, int(index or 0)) if kind == "cuda" else torch.device(kind)


def choose_devices(names: str) -> list[torch.device]:
    devices = [choose_device(name.strip()) for name in names.split(",")]
    if len(devices) > 1 and any(device.type != "cuda" for device in devices):
        raise SettingError("Only CUDA devices can share a run, as in cuda:0,cuda:1.")
    return devices


def fastest_precision(device: torch.device, training: bool = False) -> torch.dtype:
    """Sixteen bits where the hardware has them: emulated, they are slower than float32."""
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
