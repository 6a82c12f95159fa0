"""Weights & Biases. Importing this package imports wandb, so the rest of leaflight does that only on request."""

from leaflight.tracking.dashboard import Dashboard
from leaflight.tracking.logger import wandb_logger

__all__ = ["Dashboard", "wandb_logger"]
