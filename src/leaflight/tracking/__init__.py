"""Weights & Biases. wandb itself is imported only once a run is logged there."""

from leaflight.tracking.dashboard import Dashboard
from leaflight.tracking.logger import ResilientLogger

__all__ = ["Dashboard", "ResilientLogger"]
