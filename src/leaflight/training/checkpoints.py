"""Keep a run's best and latest checkpoints, so that an interruption costs one epoch, or a few very short ones."""

import math
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint

from leaflight import runs
from leaflight.errors import LeaflightError
from leaflight.models import checkpoint as stored
from leaflight.models.callbacks.probing import ProbedHead
from leaflight.models.callbacks.progressive import ProgressiveResizing
from leaflight.models.description import describe
from leaflight.spreadsheet import write_csv
from leaflight.storage import atomic_write
from leaflight.training.monitor import higher_is_better, require_monitors, unknown_score

TRAINING_STATE = {"optimizer_states", "lr_schedulers", "callbacks", "current_model_state", "averaging_state"}
# Saving the default backbone takes as long as several steps on shrunken images.
STEPS_BETWEEN_EARLY_SAVES = 32


class BestAndLast(Checkpoint):
    """After each epoch, writes `last.ckpt`, `model.ckpt` if the model's `monitor` improved, and `history.csv`.

    Epochs are compared only with others at the same image size, and the latest size wins. A probe that a fit
    starts from competes as epoch 0. Lightning's `ModelCheckpoint` is not used,
    because its writes are not atomic across file systems and it swallows some errors.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.history: list[dict[str, float]] = []
        self.best_epoch = 0
        self.best_cost = math.inf
        self.best_side: int | None = None
        self.stopped_early = False
        self.first_weights: dict[str, torch.Tensor] | None = None
        self.random_states: dict[str, torch.Tensor] = {}
        self.best_model_path = self.last_model_path = ""
        self._sign = 1

    @property
    def state_key(self) -> str:
        return "leaflight.RunFolder"

    def state_dict(self) -> dict[str, Any]:
        names = ("history", "best_epoch", "best_cost", "best_side", "stopped_early", "first_weights", "random_states")
        return {name: getattr(self, name) for name in names}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        vars(self).update(state_dict)

    def on_fit_start(self, trainer: Trainer, pl_module: Any) -> None:
        self._sign = -1 if higher_is_better(trainer, pl_module) else 1
        require_monitors(trainer, pl_module)
        # For `ckpt_path="best"` and `"last"`.
        self.best_model_path, self.last_model_path = str(self.folder / runs.MODEL), str(self.folder / runs.LAST)

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        trainer.should_stop |= self.stopped_early
        probe = next((each for each in trainer.callbacks if isinstance(each, ProbedHead)), None)  # type: ignore[attr-defined]
        if probe and probe.weights and (cost := self.probe_cost(pl_module, probe)) < math.inf:
            self.best_cost, self.first_weights = cost, probe.weights
        # Lightning steps a plateau scheduler after the epoch's checkpoint, so a resumed run owes it that step.
        for config in trainer.lr_scheduler_configs:
            if config.reduce_on_plateau and self.history and config.monitor in self.history[-1]:
                config.scheduler.step(self.history[-1][config.monitor])  # type: ignore[arg-type]
        # A resumed run then draws the same augmentation and dropout as an unbroken one.
        for kind, generator in _generators(trainer).items():
            if kind in self.random_states:
                generator.set_state(self.random_states[kind].cpu())

    def on_train_batch_end(self, trainer: Trainer, *step: Any) -> None:
        # Lightning validates a part of an epoch when it is asked to stop, but not when its steps run out.
        trainer.should_stop |= trainer.global_step == trainer.max_steps

    def on_train_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        epoch = trainer.current_epoch + 1
        is_due = epoch % (trainer.check_val_every_n_epoch or 1) == 0
        validated = is_due and trainer.enable_validation and pl_module.last_validation is not None
        scores = {
            name: float(value)
            for name, value in trainer.callback_metrics.items()
            if (validated or not name.startswith("val_")) and name != "train_loss_step"
        }
        resizing = next((each for each in trainer.callbacks if isinstance(each, ProgressiveResizing)), None)  # type: ignore[attr-defined]
        self.history.append({"epoch": epoch, **scores, **({"image_size": resizing.side} if resizing else {})})
        self.stopped_early = trainer.should_stop and trainer.global_step != trainer.max_steps
        cost = self._cost(pl_module.recipe.monitor, scores) if validated else math.inf
        side = resizing.side if resizing and resizing.is_shrunken else None
        if side is None or not _is_brief(trainer):
            # A tie goes to the later epoch, which has learnt more.
            if is_best := cost <= self.best_cost or side != self.best_side:
                self.best_epoch, self.best_cost, self.best_side, self.first_weights = epoch, cost, side, None
            self._save(trainer, is_best or (self.first_weights is not None and len(self.history) == 1))
        self.write_history(trainer)

    def on_save_checkpoint(self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]) -> None:
        describe(pl_module, checkpoint)  # In case a subclass's own hook does not call the classifier's.

    def write_history(self, trainer: Trainer) -> None:
        if trainer.is_global_zero:
            write_csv(pd.DataFrame(self.history), self.folder / runs.HISTORY)

    def repair_best(self, last: dict[str, Any]) -> None:
        """Write `model.ckpt` from the latest checkpoint, if that is the best: a run may be killed between the two."""
        state = last.get("callbacks", {}).get(self.state_key)
        if state and (state["best_epoch"] == state["history"][-1]["epoch"] or state.get("first_weights")):
            self._save_best(last)
        elif not (self.folder / runs.MODEL).is_file():
            raise LeaflightError(f"{self.folder / runs.MODEL} is gone, and with it the run's best epoch. Start afresh.")

    def probe_cost(self, model: Any, probe: ProbedHead) -> float:
        """What an epoch must beat to replace the probe. It cannot compete by a score that only a step logs."""
        if model.recipe.monitor not in probe.scores:
            return math.inf
        cost = self._cost(model.recipe.monitor, probe.scores)
        # Training of the user's own design has aims that the monitor may not see, and stands unless it is far worse.
        return cost if probe.is_plain else cost + 0.05 + 0.5 * max(cost, 0)

    def _cost(self, monitor: str, scores: dict[str, float]) -> float:
        if monitor == "val_auc" and monitor not in scores:
            return scores["val_calibrated_log_loss"]  # Validation images of a single class have no AUC.
        if monitor not in scores:
            raise unknown_score("--model.monitor", monitor, list(scores))
        return math.inf if math.isnan(scores[monitor]) else self._sign * scores[monitor]

    def _save(self, trainer: Trainer, is_best: bool) -> None:
        self.random_states = {kind: generator.get_state() for kind, generator in _generators(trainer).items()}
        path = self.folder / runs.LAST
        # Every process takes part, but only the first writes.
        with atomic_write(path) if trainer.is_global_zero else nullcontext(path) as partial:
            trainer.save_checkpoint(partial, weights_only=False)
        self.random_states = {}
        if is_best and trainer.is_global_zero:
            # Cut from the whole checkpoint, since a weights-only save bypasses callbacks such as weight averaging.
            self._save_best(torch.load(path, map_location="cpu", weights_only=False, mmap=True))

    def _save_best(self, whole: dict[str, Any]) -> None:
        best = {key: whole[key] for key in whole if key not in TRAINING_STATE}
        if first_weights := whole["callbacks"][self.state_key].get("first_weights"):
            best["state_dict"] = {**best["state_dict"], **first_weights}
        stored.write(best, self.folder / runs.MODEL)


def _generators(trainer: Trainer) -> dict[str, torch.Generator]:
    device, generators = trainer.strategy.root_device, {"cpu": torch.default_generator}
    if device.type == "cuda":
        generators["cuda"] = torch.cuda.default_generators[device.index or 0]
    return generators


def _is_brief(trainer: Trainer) -> bool:
    """Whether an epoch on shrunken images is so short that it is worth neither keeping nor resuming from."""
    epoch_steps = trainer.num_training_batches / trainer.accumulate_grad_batches
    return not trainer.should_stop and trainer.global_step % STEPS_BETWEEN_EARLY_SAVES >= epoch_steps
