"""Keep a run's best and latest checkpoints, so that an interruption costs one epoch, or a few very short ones."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint

from leaflight import runs
from leaflight.errors import LeaflightError, some
from leaflight.models import checkpoint as stored
from leaflight.models import progressive
from leaflight.spreadsheet import write_csv
from leaflight.storage import atomic_write

TRAINING_STATE = {"optimizer_states", "lr_schedulers", "callbacks", "current_model_state", "averaging_state"}
# Saving the default backbone takes as long as several steps on shrunken images.
STEPS_BETWEEN_EARLY_SAVES = 32


class BestAndLast(Checkpoint):
    """After each epoch, writes `model.ckpt` if the model's `monitor` improved, `last.ckpt` and `history.csv`.

    Lightning's `ModelCheckpoint` is not used, because its writes are not atomic across file systems and it swallows
    some errors.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.history: list[dict[str, float]] = []
        self.best_epoch = 0
        self.best_cost = math.inf
        self.stopped_early = False

    def state_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("history", "best_epoch", "best_cost", "stopped_early")}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        vars(self).update(state_dict)

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        trainer.should_stop |= self.stopped_early
        # Lightning steps a plateau scheduler after the epoch's checkpoint, so a resumed run owes it that step.
        for config in trainer.lr_scheduler_configs:
            if config.reduce_on_plateau and self.history and config.monitor in self.history[-1]:
                config.scheduler.step(self.history[-1][config.monitor])  # type: ignore[arg-type]

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        # With a seed for each epoch, a resumed run draws the same augmentation and dropout as an unbroken one.
        data: Any = trainer.datamodule  # type: ignore[attr-defined]
        entropy = [data.seed, data.fold, trainer.current_epoch, trainer.global_rank]
        torch.manual_seed(int(np.random.SeedSequence(entropy).generate_state(1)[0]))

    def on_train_batch_end(self, trainer: Trainer, *step: Any) -> None:
        # Lightning validates a part of an epoch when it is asked to stop, but not when its steps run out.
        trainer.should_stop |= trainer.global_step == trainer.max_steps

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        epoch = trainer.current_epoch + 1
        validated = epoch % (trainer.check_val_every_n_epoch or 1) == 0 and trainer.enable_validation
        scores = {
            name: float(value)
            for name, value in trainer.callback_metrics.items()
            if validated or not name.startswith("val_")
        }
        self.history.append({"epoch": epoch, **scores})
        self.stopped_early = trainer.should_stop and trainer.global_step != trainer.max_steps
        cost = self._cost(pl_module.hparams["monitor"], scores) if validated else math.inf
        if _is_early_and_brief(trainer, pl_module):
            self.write_history(trainer)
            return
        # A tie goes to the later epoch, which has learnt more.
        if is_best := cost <= self.best_cost:
            self.best_epoch, self.best_cost = epoch, cost
        self._save(trainer, is_best)
        self.write_history(trainer)

    def write_history(self, trainer: Trainer) -> None:
        if trainer.is_global_zero:
            write_csv(pd.DataFrame(self.history), self.folder / runs.HISTORY)

    def _cost(self, monitor: str, scores: dict[str, float]) -> float:
        if monitor == "val_auc" and monitor not in scores:
            monitor = "val_log_loss"  # Validation images of a single class have no AUC.
        if monitor not in scores:
            raise LeaflightError(f"--model.monitor is {monitor}, but the logged scores are {some(scores, 20)}.")
        return scores[monitor] if "loss" in monitor or "error" in monitor else -scores[monitor]

    def _save(self, trainer: Trainer, is_best: bool) -> None:
        if not trainer.is_global_zero:
            # Every process takes part, but only the first writes.
            trainer.save_checkpoint(self.folder / runs.LAST, weights_only=False)
            return
        with atomic_write(self.folder / runs.LAST) as partial:
            trainer.save_checkpoint(partial, weights_only=False)
            # Cut from the whole checkpoint, since a weights-only save bypasses callbacks such as weight averaging.
            # It lands first, so that `last.ckpt` never speaks of a best epoch that was not saved.
            if is_best:
                whole = torch.load(partial, map_location="cpu", weights_only=False, mmap=True)
                stored.write({key: whole[key] for key in whole if key not in TRAINING_STATE}, self.folder / runs.MODEL)
                del whole  # A mapped file cannot be renamed everywhere.


def _is_early_and_brief(trainer: Trainer, model: Any) -> bool:
    """Whether this is a short epoch on shrunken images, which is worth neither keeping nor resuming from."""
    if not model.hparams["progressive"] or trainer.should_stop:
        return False
    shrunken = progressive.side_at(trainer, trainer.global_step - 1, model.image_size) < model.image_size
    epoch_steps = trainer.num_training_batches / trainer.accumulate_grad_batches
    return shrunken and trainer.global_step % STEPS_BETWEEN_EARLY_SAVES >= epoch_steps
