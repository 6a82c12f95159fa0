"""The Muon optimiser (Jordan et al., 2024) for convolutions, beside AdamW for the other weights.

PyTorch's takes no convolutions, and timm's always works in bfloat16, which is 30 times slower where it is emulated.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.optim import AdamW

from leaflight.models import hardware

MOMENTUM = 0.95
# Five rounds of this odd polynomial take every singular value close to 1.
ROUNDS, COEFFICIENTS = 5, (3.4445, -4.775, 2.0315)
# The typical size of an AdamW update, so that both parts can share a learning rate.
UPDATE_SIZE = 0.2


class Muon(AdamW):
    """AdamW, except that groups with `"orthogonal": True` move equally far in every direction of their momentum."""

    def __init__(self, groups: list[dict[str, Any]], bfloat16: bool | None = None) -> None:
        super().__init__(groups)
        self.bfloat16 = bfloat16

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        moved = []
        for group in self.param_groups:
            for weights in group["params"] if group.get("orthogonal") else []:
                if weights.grad is not None:
                    self._move(weights, weights.grad, group["lr"], group["weight_decay"])
                    moved.append((weights, weights.grad))
                    weights.grad = None  # AdamW passes over weights that have no gradient.
        super().step()
        for weights, gradient in moved:
            weights.grad = gradient
        return loss

    @torch.no_grad()
    def _move(self, weights: Tensor, gradient: Tensor, lr: float, weight_decay: float) -> None:
        state = self.state[weights]
        if not state:
            state.update(step=torch.tensor(0.0), momentum=torch.zeros_like(weights))  # AdamW's loader wants a step.
        momentum = state["momentum"].lerp_(gradient, 1 - MOMENTUM)
        ahead = gradient.lerp(momentum, MOMENTUM).movedim(1, -1)  # Channels-last, which flattens without a copy.
        update = orthogonalised(ahead.flatten(1), self.bfloat16)
        size = UPDATE_SIZE * max(update.shape) ** 0.5
        weights.mul_(1 - lr * weight_decay).sub_(update.reshape(ahead.shape).movedim(-1, 1) * (lr * size))


def orthogonalised(matrix: Tensor, bfloat16: bool | None = None) -> Tensor:
    """The matrix with its singular values near 1, by Newton-Schulz iteration."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T, bfloat16).T
    first, third, fifth = COEFFICIENTS
    result = matrix / (matrix.norm() + 1e-7)
    with hardware.mixed_precision(result, bfloat16):
        for _ in range(ROUNDS):
            gram = result @ result.T
            # Not `addmm`, whose factors XLA lacks.
            polynomial = (gram @ gram).mul_(fifth).add_(gram, alpha=third)
            result = (polynomial @ result).add_(result, alpha=first)
    return result.to(matrix.dtype)
