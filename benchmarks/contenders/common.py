"""What every contender shares: the sizes, the labels and the clock."""

import json
import multiprocessing
import os
import time
from pathlib import Path

import pandas as pd
import torch

SIZE, BATCH = 224, 32
DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
# The steps that are left out of a rate, and those that it is taken over.
WARM_STEPS, TIMED_STEPS = (10, 60) if DEVICE.type == "cuda" else (2, 8)


def labels_of(leaves: Path) -> pd.DataFrame:
    """A 0/1 column for each label, indexed by file name."""
    return pd.read_csv(leaves / "train.csv", index_col="image")["labels"].str.get_dummies(" ")


def now() -> float:
    if DEVICE.type == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter()


def finish(**figures: float) -> None:
    """Print the job's figures and end it at once, with its loader's workers."""
    print("\n" + json.dumps(figures), flush=True)
    for child in multiprocessing.active_children():
        child.kill()
    os._exit(0)


class Clock:
    """Times training steps. With no epochs to run, the job ends as soon as the rate is known."""

    def __init__(self, epochs: int) -> None:
        self.epochs, self.steps, self.started = epochs, 0, now()

    def step(self) -> None:
        self.steps += 1
        if self.steps == WARM_STEPS:
            self.warm = now()
        elif self.steps == WARM_STEPS + TIMED_STEPS:
            self.rate = TIMED_STEPS * BATCH / (now() - self.warm)
            if not self.epochs:
                finish(rate=self.rate)

    def stop(self) -> None:
        finish(rate=self.rate, seconds=now() - self.started)
