"""The processes that torchrun started for one run. Without torchrun there is one, of rank 0."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta

import torch
from torch import Tensor, distributed

from footprint_cli.model.devices import choose_device

TIMEOUT = timedelta(hours=6)
"""The other ranks wait while rank 0 prepares the data or validates."""


@dataclass(frozen=True)
class DistributedContext:
    device: torch.device
    rank: int = 0
    size: int = 1
    local_size: int = 1

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def mean(self, values: Tensor) -> Tensor:
        """All-reduce a tensor to its mean over the ranks."""
        if self.size > 1:
            values = values.to(self.device, copy=True)
            distributed.all_reduce(values)
        return values / self.size

    def wait_for_all(self) -> None:
        if self.size > 1:
            distributed.barrier()

    def broadcast(self, value: float) -> float:
        """Rank 0's value, so that all ranks take the same branch. They wait for it, as at a barrier."""
        if self.size == 1:
            return value
        shared = torch.tensor([value], dtype=torch.float64, device=self.device)
        distributed.broadcast(shared, 0)
        return shared.item()


@contextmanager
def distributed_context(device_name: str) -> Iterator[DistributedContext]:
    device = choose_device(device_name)
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield DistributedContext(device)
        return
    if device.type == "cuda":
        device = choose_device(f"cuda:{os.environ['LOCAL_RANK']}")
        torch.cuda.set_device(device)
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=TIMEOUT)
    yield DistributedContext(
        device, distributed.get_rank(), distributed.get_world_size(), int(os.environ["LOCAL_WORLD_SIZE"])
    )
    distributed.destroy_process_group()
