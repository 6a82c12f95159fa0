"""The L2 penalty, which unlike AdamW's decay works with any optimiser and can differ by layer."""

import torch
from torch import Tensor, nn

from leaflight.errors import LeaflightError


def l2_penalty(model: nn.Module, strengths: float | list[float]) -> Tensor:
    """Half the sum of the squared weights, each layer's times its strength. Biases and norms are left alone."""
    weights = [parameter for parameter in model.parameters() if parameter.ndim > 1]
    if not isinstance(strengths, list):
        strengths = [strengths] * len(weights)
    if len(strengths) != len(weights):
        raise LeaflightError(f"--model.l2 has {len(strengths)} numbers, but the model has {len(weights)} layers.")
    if min(strengths) < 0:
        raise LeaflightError(f"--model.l2 cannot be negative, but has {min(strengths)}.")
    squares = [strength * weight.square().sum() for strength, weight in zip(strengths, weights, strict=True)]
    return torch.stack(squares).sum() / 2
