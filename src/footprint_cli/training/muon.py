"""Muon (Jordan et al. 2024) for convolutions. torch's own takes only matrices, one at a time."""

import math
from collections import defaultdict
from typing import Any

import torch
from torch import Tensor

MOMENTUM = 0.95
NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
ITERATIONS = 5
ADAM_RMS = 0.2
"""Steps are scaled to this root mean square, which is about Adam's, so that one learning rate serves both."""


def orthogonalised(matrices: Tensor) -> Tensor:
    """Newton-Schulz iteration: (N, rows, columns) matrices with their singular values brought near 1."""
    a, b, c = NEWTON_SCHULZ
    matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-7)
    for _ in range(ITERATIONS):
        gram = matrices @ matrices.mT
        matrices = matrices.baddbmm(gram.baddbmm(gram, gram, beta=b, alpha=c), matrices, beta=a)
    return matrices


class Muon(torch.optim.Optimizer):
    def __init__(self, kernels: list[Any], weight_decay: float, precision: torch.dtype) -> None:
        by_shape = defaultdict(list)
        for kernel in kernels:
            by_shape[kernel.shape].append(kernel)
        super().__init__([{"params": group} for group in by_shape.values()], {"lr": 0, "weight_decay": weight_decay})
        self.precision = precision

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            kernels, lr = group["params"], group["lr"]
            for kernel in kernels:
                if not self.state[kernel]:
                    self.state[kernel]["momentum"] = torch.zeros_like(kernel)
            gradients = [kernel.grad for kernel in kernels]
            momenta = [self.state[kernel]["momentum"] for kernel in kernels]
            torch._foreach_lerp_(momenta, gradients, 1 - MOMENTUM)
            torch._foreach_lerp_(gradients, momenta, MOMENTUM)
            # Channels last, as the kernels lie in memory.
            stacked = torch.stack([gradient.permute(0, 2, 3, 1) for gradient in gradients])
            steps = orthogonalised(stacked.flatten(2).to(self.precision)).float()
            size = ADAM_RMS * math.sqrt(max(steps.shape[1:]))
            torch._foreach_mul_(kernels, 1 - lr * group["weight_decay"])
            torch._foreach_add_(kernels, steps.view_as(stacked).permute(0, 1, 4, 2, 3).unbind(), alpha=-lr * size)
