"""A recipe's optimiser and its schedule."""

import math
from typing import Any

from lightning import Trainer
from torch import nn
from torch.optim import AdamW, Optimizer
from torch.optim.lr_scheduler import LambdaLR

from leaflight.errors import LeaflightError
from leaflight.models.muon import Muon
from leaflight.models.recipe import Recipe

WARM_UP_SHARE = 0.25
# A run of a few hundred steps needs shorter memories than Adam's usual ones.
BETAS = (0.8, 0.95)


def create_optimizer(model: nn.Module, backbone: nn.Module, recipe: Recipe, trainer: Trainer) -> Optimizer:
    """An optimiser of the weights that are not frozen, which spares biases and norms from decay."""
    in_backbone = set(backbone.parameters())
    head = [parameter for parameter in model.parameters() if parameter not in in_backbone]
    groups: list[dict[str, Any]] = [
        {"params": chosen, "lr": lr, "weight_decay": recipe.weight_decay if decayed else 0.0}
        for parameters, lr in ((list(backbone.parameters()), recipe.lr), (head, recipe.lr * recipe.head_lr_factor))
        for decayed in (True, False)
        if (chosen := [p for p in parameters if p.requires_grad and (p.ndim > 1) == decayed])
    ]
    if not groups:
        raise LeaflightError("Every layer is frozen, so there is nothing to train.")
    if recipe.optimizer == "muon":
        return Muon([{**group, "orthogonal": group["params"][0].ndim == 4} for group in groups], recipe.bfloat16)
    # In mixed precision, Lightning leaves a fused optimiser's gradients scaled, and so refuses to clip them.
    fused = trainer.strategy.root_device.type in ("cpu", "cuda") and "mixed" not in trainer.precision
    return AdamW(groups, betas=BETAS, fused=fused or None)


def one_cycle(optimizer: Optimizer, steps: float) -> LambdaLR:
    """A linear rise to the peak rate, and a linear fall. It suits any number of steps, even one."""
    if math.isinf(steps) or steps < 0:
        raise LeaflightError("The default schedule needs an end. Set max_epochs or max_steps, or choose an optimiser.")
    rise = max(1, round(WARM_UP_SHARE * steps))

    def factor(step: int) -> float:
        if step < rise:
            return (step + 1) / rise
        return max(0, (steps - step) / (steps + 1 - rise))

    return LambdaLR(optimizer, factor)
