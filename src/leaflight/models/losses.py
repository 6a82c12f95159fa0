"""Losses for every task. Each takes logits, and class numbers or a matrix of targets, which may be soft."""

from typing import Literal, get_args

import torch
from torch import Tensor, nn

from leaflight.errors import LeaflightError, some
from leaflight.labels import LabelSpace

LossName = Literal["cross_entropy", "focal", "asymmetric"]
FOCAL_POWER = 2
# The asymmetric loss of Ridnik et al. (2021) mutes easy negatives with these.
NEGATIVE_POWER, NEGATIVE_MARGIN = 4, 0.05


class Loss(nn.Module):
    """Cross-entropy, or one of its forms that attend to hard examples.

    Args:
        labels: The task and classes.
        name: `cross_entropy`, `focal`, or for a multilabel task `asymmetric`.
        smoothing: The share of each target that is spread evenly over the outcomes.
        class_weights: A weight for each class, which applies to the images that have it.
    """

    class_weights: Tensor

    def __init__(
        self, labels: LabelSpace, name: LossName, smoothing: float = 0.0, class_weights: list[float] | None = None
    ) -> None:
        super().__init__()
        if name not in get_args(LossName):
            raise LeaflightError(f"The loss must be one of {some(get_args(LossName))}, not {name!r}.")
        if not 0 <= smoothing < 1:
            raise LeaflightError(f"--model.label_smoothing must be from 0 to below 1, not {smoothing}.")
        if class_weights and (min(class_weights) < 0 or not any(class_weights)):
            raise LeaflightError(f"Class weights cannot be negative or all 0, but are {some(class_weights)}.")
        if name == "asymmetric" and labels.exclusive:
            raise LeaflightError(f"The asymmetric loss is for multilabel tasks, and this one is {labels.task}.")
        if class_weights is not None and len(class_weights) != len(labels.classes):
            raise LeaflightError(f"There are {len(class_weights)} class weights for {len(labels.classes)} classes.")
        self.labels, self.name, self.smoothing = labels, name, smoothing
        weights = torch.tensor(class_weights or [1.0] * len(labels.classes))
        self.register_buffer("class_weights", weights, persistent=False)

    def forward(self, logits: Tensor, targets: Tensor) -> Tensor:
        wanted, logs = self.labels.outcomes(self.labels.as_matrix(targets), logits)
        wanted = wanted * (1 - self.smoothing) + self.smoothing / wanted.shape[-1]
        if self.name == "focal":
            logs = logs * (1 - logs.exp()) ** FOCAL_POWER
        elif self.name == "asymmetric":
            excess = (logs[..., 1].exp() - NEGATIVE_MARGIN).clamp(min=0)
            logs = torch.stack([excess**NEGATIVE_POWER * torch.log1p(-excess), logs[..., 1]], dim=-1)
        weights = self.class_weights
        if not self.labels.exclusive:
            weights = torch.stack([torch.ones_like(weights), weights], dim=-1)
        return -(weights * wanted * logs).sum(dim=-1).mean()
