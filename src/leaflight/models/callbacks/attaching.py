"""Give a Trainer the callbacks that a classifier needs."""

from typing import Any

from lightning import Callback, LightningModule
from lightning.pytorch.loggers import WandbLogger

from leaflight.models.callbacks.distortions import UndoDistortions
from leaflight.models.callbacks.own_inputs import OwnInputs
from leaflight.models.callbacks.rate_finder import SuggestFromDescent
from leaflight.models.callbacks.scores import EpochScores
from leaflight.tracking import Dashboard


def attach_callbacks(trainer: Any, model: LightningModule, of_recipe: list[Callback]) -> None:
    """Add those that the Trainer lacks, ahead of its own, and set them up.

    `configure_callbacks` cannot list them: Lightning calls it before the data is set up, when there is no recipe yet.
    """
    wanted = [OwnInputs(), UndoDistortions(), EpochScores(), SuggestFromDescent(), *of_recipe]
    if any(isinstance(logger, WandbLogger) for logger in trainer.loggers):
        wanted.append(Dashboard())
    added = [new for new in wanted if not any(isinstance(old, type(new)) for old in trainer.callbacks)]
    trainer.callbacks = [*added, *trainer.callbacks]
    for callback in added:
        callback.setup(trainer, model, trainer.state.fn)
