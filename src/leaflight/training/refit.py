"""The last phase of `--refit`: one more model, which trains on the validation images too."""

import logging
import math
import statistics
from collections.abc import Mapping, Sequence, Sized
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from lightning import Trainer
from lightning.pytorch.callbacks import EarlyStopping

from leaflight.data.loaders import first_loader
from leaflight.data.module import ImageDataModule
from leaflight.errors import LeaflightError
from leaflight.models import plans
from leaflight.models.callbacks.own_inputs import overrides
from leaflight.models.callbacks.probing import ProbedHead
from leaflight.models.classifier import ImageClassifier
from leaflight.training.outcome import Outcome, Trained, predict_tests
from leaflight.training.run_folder import RunFolder

log = logging.getLogger("leaflight")

SCARCE_IMAGES = 10


def has_none_to_spare(data: ImageDataModule) -> bool:
    """Whether there are so few images a class that holding some out for good would cost several points."""
    is_drawn = data.options.val_share is None and data.layout.val is None
    return is_drawn and len(data.layout.train) <= min(SCARCE_IMAGES * len(data.classes), plans.FEW_IMAGES)


def is_cheap_to_refit(trainer: Trainer, model: ImageClassifier, data: ImageDataModule) -> bool:
    """Whether this is the default run of a probed network, with nothing of the user's that expects one model."""
    is_default = trainer.max_epochs is None and trainer.max_steps == -1 and type(data) is ImageDataModule
    return is_default and plans.is_open(model) and plans.default_plan(model, data, trainer).backbone == plans.DINOV2


def final_epochs(scored: Sequence[Outcome]) -> int:
    """How long the final model trains. It has no images to pick an epoch by, so the scored models pick for it."""
    return math.ceil(statistics.median(outcome.best_epoch for outcome in scored))


class FinalModel(RunFolder):
    """Trains with no validation and keeps the last epoch, which then predicts the test images.

    Args:
        out: The run folder.
        scored: The outcomes of the models that were validated.
        own_inputs: What their validation batches showed of the user's code, as `DataSpec` holds it.
        config: As for `RunFolder`.
    """

    refit = True

    def __init__(
        self, out: Path, scored: Sequence[Outcome], own_inputs: tuple[str, ...], config: Mapping[str, Any] | None
    ) -> None:
        super().__init__(out, resume=True, config=config)
        self.epochs, self.own_inputs = final_epochs(scored), own_inputs

    @property
    def outcome(self) -> Trained:
        return self._handover.get()

    def limit(self, trainer: Trainer) -> None:
        """Give a Trainer like those of the scored models this phase's epochs, and no validation."""
        trainer.fit_loop.max_epochs, trainer.limit_val_batches = max(1, self.epochs), 0
        for callback in trainer.callbacks:  # type: ignore[attr-defined]
            if isinstance(callback, EarlyStopping):
                # It has had its say in `epochs`. It stays, since a recipe depends on whether there is one.
                callback.strict = callback.verbose = False

    def probe_cost(self, model: Any, probe: ProbedHead) -> float:
        """The probe is kept if the scored models kept theirs."""
        return math.inf if self.epochs else -math.inf

    def on_fit_start(self, trainer: Trainer, pl_module: Any) -> None:
        super().on_fit_start(trainer, pl_module)
        pl_module.data_spec = replace(pl_module.data_spec, own_inputs=self.own_inputs)

    def announce(self, data: Any, config: dict[str, Any]) -> None:
        log.info(f"Training the final model on {len(data.parts.train):,} images, the validation images among them.")

    def finish(self, trainer: Trainer, model: ImageClassifier, data: Any) -> None:
        outcome = predict_tests(trainer, model, self._summary, self.folder, self.best_epoch)
        self._handover.put(outcome, is_first_child=trainer.local_rank == 0)


def require_refittable(trainer: Trainer, data: ImageDataModule) -> None:
    """Refuse, before the first model trains, what could not work for the final one."""
    for config in trainer.lr_scheduler_configs:
        if config.reduce_on_plateau and str(config.monitor).startswith("val"):
            raise LeaflightError(
                f"With --refit the final model has no validation images, so no scheduler can follow {config.monitor}. "
                "Have it monitor train_loss, or choose another scheduler."
            )
    if own := [hook for hook in ("parts", "setup", "train_dataloader") if overrides(data, hook)]:
        final = data.for_refit()
        with torch.random.fork_rng(devices=[]):
            before = _training_rows(data)
            final.setup("fit")
            after = _training_rows(final)
        if len(final.parts.val) or (before is not None and before == after):
            raise LeaflightError(
                f"--refit adds the validation images to parts.train, but with its own {' and '.join(own)} "
                f"{type(data).__name__} would not train on them. Make its training loader from self.parts.train."
            )


def _training_rows(data: ImageDataModule) -> int | None:
    """How many rows the training loader draws from, if it can say."""
    dataset = getattr(first_loader(data.train_dataloader()), "dataset", None)
    return len(dataset) if isinstance(dataset, Sized) else None
