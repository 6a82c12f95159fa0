"""The L2 penalty, which unlike AdamW's decay works with any optimiser and can differ by layer."""

import torch
from lightning import Callback, LightningModule, Trainer
from torch import nn
from torch.optim import Optimizer

from leaflight.errors import LeaflightError


class L2Penalty(Callback):
    """Adds the gradient of half the squared weights, each layer's times its strength. Biases and norms are spared."""

    def __init__(self, strengths: float | list[float]) -> None:
        self.strengths = strengths

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        self._layers(pl_module)

    @torch.no_grad()
    def on_before_optimizer_step(self, trainer: Trainer, pl_module: LightningModule, optimizer: Optimizer) -> None:
        for weight, strength in self._layers(pl_module):
            if weight.grad is not None:
                weight.grad.add_(weight, alpha=strength)

    def _layers(self, model: nn.Module) -> list[tuple[nn.Parameter, float]]:
        weights = [parameter for parameter in model.parameters() if parameter.ndim > 1]
        strengths = self.strengths if isinstance(self.strengths, list) else [self.strengths] * len(weights)
        if len(strengths) != len(weights):
            raise LeaflightError(f"--model.l2 has {len(strengths)} numbers, but the model has {len(weights)} layers.")
        return list(zip(weights, strengths, strict=True))
