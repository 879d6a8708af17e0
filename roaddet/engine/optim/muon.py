"""Muon (Jordan et al. 2024): momentum whose update of each weight matrix is made orthogonal."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor

# The published Newton-Schulz iteration, which takes every singular value to between about 0.7 and 1.2.
_COEFFICIENTS = 3.4445, -4.7750, 2.0315
_ITERATIONS = 5
# Makes an update as large as AdamW's, so that both take like rates (Liu et al. 2025, arXiv 2502.16982).
_UPDATE_RMS = 0.2


class Muon(torch.optim.AdamW):
    """Takes Muon's steps for the groups of convolution weights, marked `orthogonal`, and else AdamW's.

    torch's Muon takes no convolutions. timm's launches kernels for each matrix, and cannot skip a step by
    `found_inf` as fused optimisers do, so the host would wait for the GPU at every step.
    """

    def __init__(self, groups: list[dict[str, Any]], momentum: float, dtype: torch.dtype) -> None:
        super().__init__(groups, betas=(momentum, 0.999), fused=True)
        self._dtype = dtype  # of the Newton-Schulz iteration, for which bf16 is exact enough

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        groups = self.param_groups
        self.param_groups = [group for group in groups if not group.get("orthogonal")]
        try:
            super().step()
        finally:
            self.param_groups = groups
        for group in self.param_groups:
            if group.get("orthogonal"):
                by_shape = defaultdict(list)
                for parameter in group["params"]:
                    if parameter.grad is not None:
                        by_shape[parameter.shape].append(parameter)
                for parameters in by_shape.values():
                    self._step_same_shape(parameters, group)

    def _step_same_shape(self, parameters: list[Tensor], group: dict[str, Any]) -> None:
        gradients = torch.stack([parameter.grad for parameter in parameters]).flatten(2)  # type: ignore[misc]
        # The first of them keeps the momentum of all.
        state = self.state[parameters[0]]
        if not state:
            state.update(momentum=torch.zeros_like(gradients), step=torch.zeros(()))
        is_skipped = getattr(self, "found_inf", gradients.new_zeros(())) > 0
        gradients = torch.where(is_skipped, state["momentum"], gradients)

        beta = group["betas"][0]
        nesterov = gradients.lerp(state["momentum"].lerp_(gradients, 1 - beta), beta)
        directions = orthogonalise(nesterov.to(self._dtype)).float()
        weights = torch.stack(parameters)
        change = directions.reshape(weights.shape) * (_UPDATE_RMS * max(gradients.shape[1:]) ** 0.5)
        weights -= change.add_(weights, alpha=group["weight_decay"]) * (~is_skipped * group["lr"])
        torch._foreach_copy_(parameters, weights.unbind())


def orthogonalise(matrices: Tensor) -> Tensor:
    """Return (N, rows, columns) matrices with the same singular vectors, and singular values near 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise(matrices.mT).mT
    a, b, c = _COEFFICIENTS
    matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-7)
    for _ in range(_ITERATIONS):
        gram = matrices @ matrices.mT
        matrices = torch.baddbmm(matrices, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), matrices, beta=a)
    return matrices
