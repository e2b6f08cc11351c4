"""Batched inference on one torch device, shared by threads. Batches shrink when memory runs out."""

import logging
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from footprint_cli.errors import FootprintError
from footprint_cli.model.devices import is_out_of_memory, lock_of

log = logging.getLogger(__name__)

MEMORY_SHARE = 0.8


class Accelerator:
    def __init__(
        self, network: Callable[[Tensor], Tensor], device: torch.device, bytes_per_pixel: float, padded_size: int = 0
    ) -> None:
        """Smaller batches are filled up to `padded_size` with black images, as far as the memory allows.

        cuDNN chooses its algorithms by the batch's size. With one size, it chooses once for each shape, and a tile's
        result does not depend on how many others happened to be waiting.
        """
        self.network = network
        self.padded_size = padded_size
        self.device = device
        self.is_cuda = device.type == "cuda"
        self.max_pixels = (
            MEMORY_SHARE * torch.cuda.mem_get_info(device)[0] / bytes_per_pixel if self.is_cuda else np.inf
        )
        """The pixels of one batch: what the free memory should hold, until an error shows otherwise."""

    def __call__(self, images: Sequence[np.ndarray]) -> list[np.ndarray]:
        height, width = images[0].shape[:2]
        results: list[np.ndarray] = []
        while rest := images[len(results) :]:
            size = int(np.clip(self.max_pixels / height / width, 1, max(len(rest), self.padded_size)))
            try:
                results.extend(self._predict(rest[:size], size))
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
                if size == 1:
                    raise FootprintError(
                        f"A tile of {width}x{height} pixels does not fit in the memory of {self.device}. "
                        "Use a smaller --tile-size, or --device cpu."
                    ) from error
                if (halved := size // 2 * height * width) < self.max_pixels:
                    self.max_pixels = halved
                    log.info("%s ran out of memory, so batches shrink to %d.", self.device, size // 2)
        return results

    @torch.inference_mode()
    def _predict(self, batch: Sequence[np.ndarray], size: int) -> np.ndarray:
        pixels = torch.empty((size, *batch[0].shape), dtype=torch.uint8, pin_memory=self.is_cuda)
        np.stack(batch, out=pixels.numpy()[: len(batch)])
        pixels.numpy()[len(batch) :] = 0
        if self.device.type == "cpu":
            return self.network(pixels)[: len(batch)].numpy()
        # The lock covers only the queuing, so the next batch is queued while the card works on this one.
        with lock_of(self.device):
            result = self.network(pixels.to(self.device, non_blocking=self.is_cuda))[: len(batch)]
            result = result.to("cpu", non_blocking=self.is_cuda)
            if not self.is_cuda:
                return result.numpy()
            done = torch.cuda.current_stream(self.device).record_event(torch.cuda.Event(blocking=True))
        done.synchronize()
        return result.numpy()
