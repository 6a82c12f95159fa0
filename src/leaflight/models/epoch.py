"""Collect an epoch's outputs from every device, with each row exactly once."""

import numpy as np
import torch
from lightning import Trainer
from torch import Tensor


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
