"""Keep a sampler's repeats and smoothed labels, which help a network to learn, out of its probabilities."""

from dataclasses import replace
from typing import Any

import numpy as np
from lightning import Trainer
from torch import Tensor
from torch.utils.hooks import RemovableHandle

from leaflight.data.batches import Batches, EpochOrder
from leaflight.data.loaders import first_loader
from leaflight.data.sampling import prior_shift
from leaflight.evaluation.calibration import undistort
from leaflight.labels import LabelSpace
from leaflight.models.callbacks.step_hooks import StepHooks
from leaflight.models.losses import Loss


class UndoDistortions(StepHooks):
    """Records in a model's `labels` how training distorts its probabilities, so that every prediction undoes that."""

    def __init__(self) -> None:
        super().__init__()
        self._smoothing, self._is_first_step = 0.0, False

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        self._smoothing, self._is_first_step = 0.0, True
        loader = first_loader(trainer.train_dataloader)
        shift: tuple[float, ...] = ()
        order, batches = getattr(loader, "sampler", None), getattr(loader, "dataset", None)
        # Class weights ask for probabilities that favour some classes.
        if isinstance(order, EpochOrder) and isinstance(batches, Batches) and not pl_module.recipe.class_weights:
            shift = prior_shift(pl_module.labels, np.asarray(batches.images.manifest.targets), order.first_targets)
        _set_labels(pl_module, replace(pl_module.labels, prior_shift=shift))

    def attach(self, trainer: Trainer, model: Any) -> list[RemovableHandle]:
        """A step of the user's own may not use the model's loss, so its smoothing counts only if it is called."""

        def note(loss: Loss, *passed: object) -> None:
            self._smoothing = loss.smoothing

        is_watched = self._is_first_step and trainer.training and isinstance(model.criterion, Loss)
        return [model.criterion.register_forward_hook(note)] if is_watched else []

    def after_step(self, trainer: Trainer, model: Any, outputs: Any, batch: Any, loader: int) -> None:
        if self._is_first_step and trainer.training:
            self._is_first_step = False
            _set_labels(model, replace(model.labels, smoothing=self._smoothing))
            model.temperature.fill_(model.labels.unsmoothing_temperature)


def fit_to_epoch(trainer: Trainer, model: Any, logits: Tensor, truth: np.ndarray) -> None:
    """Undo as much as an epoch's validation outputs ask for, or its training outputs if nothing is validated."""
    labels, is_evidence = model.labels, trainer.validating or not trainer.enable_validation
    if trainer.state.fn != "fit" or not is_evidence or not (labels.prior_shift or labels.smoothing):
        return
    if trainer.validating:
        labels, temperature = undistort(labels, logits, truth, temperature=model.recipe.calibrate)
    else:
        temperature = undistort(replace(labels, prior_shift=()), logits, truth, temperature=model.recipe.calibrate)[1]
        labels = replace(labels, correction=_share_not_learnt(labels, logits, truth))
    _set_labels(model, labels)
    model.temperature.fill_(temperature)


def _share_not_learnt(labels: LabelSpace, logits: Tensor, truth: np.ndarray) -> float:
    """The more of the repeated images a network gets right, the less it relies on how common they were."""
    shift = np.array(labels.prior_shift or [0])
    repeated = truth & (shift >= (shift.min() + shift.max()) / 2)
    found = labels.decide(labels.activate(logits).numpy())[repeated]
    return round(1 - float(found.mean()), 2) if found.size else 1.0


def _set_labels(model: Any, labels: LabelSpace) -> None:
    model.data_spec = replace(model.data_spec, labels=labels)
