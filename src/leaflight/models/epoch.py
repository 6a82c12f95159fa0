"""Collect an epoch's outputs from every device, with each row exactly once, and score them."""

import numpy as np
import torch
from lightning import Trainer
from torch import Tensor
from torchmetrics import MetricCollection

from leaflight.errors import LeaflightError
from leaflight.evaluation.predictions import Predictions
from leaflight.evaluation.scores import headlines, score
from leaflight.labels import LabelSpace


class EpochOutputs:
    """Per-row tensors of each step, kept on the device until the epoch ends, so that no step waits for it."""

    def __init__(self) -> None:
        self.steps: list[tuple[Tensor, ...]] = []

    def add(self, rows: Tensor, *outputs: Tensor) -> None:
        self.steps.append((rows, *(output.detach() for output in outputs)))

    def gather(self, trainer: Trainer | None) -> list[Tensor]:
        """The outputs of all processes on the CPU, in the order of their rows, which are then forgotten.

        Lightning gives every process the same number of rows by repeating some; the repeats are dropped here. Steps
        without row numbers give -1, and are all kept.
        """
        columns = [torch.cat(column) for column in zip(*self.steps, strict=True)]
        self.steps = []
        if trainer is not None and trainer.world_size > 1:
            columns = [trainer.strategy.all_gather(column).flatten(0, 1) for column in columns]
        rows, *outputs = (column.cpu() for column in columns)
        if rows[0] < 0:
            return outputs
        first = torch.from_numpy(np.unique(rows.numpy(), return_index=True)[1])
        return [output[first] for output in outputs]


def epoch_scores(
    labels: LabelSpace, outputs: list[Tensor], temperature: Tensor, thresholds: Tensor, metrics: MetricCollection
) -> dict[str, float | Tensor]:
    """The loss, the headline scores and the user's metrics, of gathered logits, target matrices and losses."""
    logits, targets, losses = outputs
    if not (losses.isfinite().all() and logits.isfinite().all()):
        raise LeaflightError(
            "The loss is not finite. Lower --model.lr or --optimizer.lr, "
            "or try --trainer.gradient_clip_val 1 or --trainer.precision 32."
        )
    probabilities = labels.activate(logits / temperature.cpu()).numpy()
    decisions = labels.decide(probabilities, thresholds.float().cpu().numpy())
    # Mixed and softened targets count as their strongest classes.
    truth = labels.decide(targets.numpy()) & targets.numpy().any(axis=1, keepdims=True)
    predictions = Predictions(labels, [""] * len(truth), probabilities, decisions, truth)
    scores: dict[str, float | Tensor] = {"loss": float(losses.mean()), **headlines(score(predictions))}
    if metrics:
        scores |= metrics(torch.from_numpy(probabilities), torch.from_numpy(labels.loss_targets(truth)).long())
    return scores
