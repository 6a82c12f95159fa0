"""Score each epoch from what the model put out, whoever wrote the step."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from lightning import Trainer
from torch import Tensor, nn
from torch.utils.data import DistributedSampler
from torch.utils.hooks import RemovableHandle

from leaflight.data.loaders import gather_rows
from leaflight.errors import LeaflightError
from leaflight.evaluation.calibration import calibrated_log_loss
from leaflight.evaluation.predictions import Predictions
from leaflight.evaluation.scores import headlines, own_scores, score
from leaflight.models.callbacks.distortions import fit_to_epoch
from leaflight.models.callbacks.step_hooks import StepHooks


class EpochScores(StepHooks):
    """Logs `train_*`, `val_*` and `test_*` scores by epoch, and `train_loss_step` every `log_every_n_steps`.

    It takes a step's first logits from the model's `forward`, or else from its head. They stay on the device until the
    epoch ends, so that no step waits for it.

    Attributes:
        validation_logits: Those of the latest validation.
    """

    def __init__(self) -> None:
        super().__init__()
        self._seen: dict[bool, list[Tensor]] = defaultdict(list)
        self._steps: dict[tuple[str, int], list[tuple[Tensor, ...]]] = defaultdict(list)
        self._logged: set[str] = set()
        self.validation_logits: Tensor | None = None

    def attach(self, trainer: Trainer, model: Any) -> list[RemovableHandle]:
        def keep(module: nn.Module, inputs: object, output: object) -> None:
            if isinstance(output, Tensor):
                self._seen[module is model].append(output.detach())

        return [module.register_forward_hook(keep) for module in (model, model.head)]

    def after_step(self, trainer: Trainer, model: Any, outputs: Any, batch: Any, loader: int) -> None:
        seen, self._seen = self._seen[True] + self._seen[False], defaultdict(list)
        loss = outputs.get("loss") if isinstance(outputs, Mapping) else outputs
        loss = loss.detach().float() if isinstance(loss, Tensor) and loss.ndim == 0 else None
        if trainer.training and loss is not None:
            # Lightning hands on the loss as it divided it for accumulation.
            loss = loss * trainer.accumulate_grad_batches if trainer.accumulate_grad_batches > 1 else loss
            every = trainer.log_every_n_steps  # type: ignore[attr-defined]
            if every and trainer.loggers and trainer.global_step % every == 0:
                model.log("train_loss_step", loss, on_step=True, on_epoch=False, batch_size=1)
        try:
            _, targets = model.unpack(batch)
        except LeaflightError:
            return  # Only the user's own step can read this batch, so the scores are theirs to log too.
        shape = None if targets is None else (len(targets), len(model.labels.classes))
        if (logits := next((output.float() for output in seen if output.shape == shape), None)) is not None:
            loss = model.criterion(logits, targets).detach() if loss is None else loss
            stage = "train" if trainer.training else "test" if trainer.testing else "val"
            self._steps[stage, loader].append((logits, model.labels.as_matrix(targets), loss.expand(len(logits))))

    def on_train_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        self._log(trainer, pl_module, "train", None)

    def on_validation_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        self._log(trainer, pl_module, "val", trainer.val_dataloaders)

    def on_test_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        self._log(trainer, pl_module, "test", trainer.test_dataloaders)

    def _log(self, trainer: Trainer, model: Any, stage: str, loaders: Any) -> None:
        loaders = list(loaders.values()) if isinstance(loaders, Mapping) else loaders
        for number in [number for kept, number in self._steps if kept == stage]:
            columns = zip(*self._steps.pop((stage, number)), strict=True)
            rows = _distinct_rows(loaders[number] if isinstance(loaders, list | tuple) else loaders)
            logits, targets, losses = (gather_rows(torch.cat(column), trainer.strategy)[:rows] for column in columns)
            _require_finite(logits, losses)
            truth = model.labels.truth(targets.numpy())
            if not number:
                fit_to_epoch(trainer, model, logits, truth)
            predictions, scores = epoch_scores(model, logits, truth, stage)
            scores = {"loss": float(losses.mean()), **scores}
            if stage == "val" and not number:
                model.last_validation, self.validation_logits = predictions, logits
            # A validation score that the user's own step logs stands.
            taken = set() if stage == "train" else trainer.callback_metrics.keys() - self._logged
            for name, value in scores.items():
                if not isinstance(value, list) and (key := f"{stage}{number or ''}_{name}") not in taken:
                    self._logged.add(key)
                    # Every process has the same gathered value, so there is nothing to sync. As a tensor it stays on
                    # the host; a plain number would go to the device, and make XLA compile the next step again.
                    model.log(key, torch.as_tensor(value), prog_bar=key in ("val_loss", "val_accuracy"))


def epoch_scores(model: Any, logits: Tensor, truth: np.ndarray, stage: str) -> tuple[Predictions, dict[str, Any]]:
    """The predictions of a stage's logits, and their built-in scores beside the model's own."""
    predictions = _predictions(model, logits, truth, is_sampled=stage == "train")
    scores = headlines(score(predictions))
    if stage == "val":
        scores["calibrated_log_loss"] = calibrated_log_loss(model.labels, logits, truth)
    return predictions, scores | own_scores(model.configure_metrics(), predictions)


def _distinct_rows(loader: Any) -> int | None:
    """Lightning gives every process equally many rows by repeating some at the end."""
    sampler: Any = getattr(getattr(loader, "batch_sampler", None), "sampler", None)
    return len(sampler.dataset) if isinstance(sampler, DistributedSampler) else None  # type: ignore[arg-type]


def _require_finite(logits: Tensor, losses: Tensor) -> None:
    if not (losses.isfinite().all() and logits.isfinite().all()):
        raise LeaflightError(
            "The loss is not finite. Lower --model.lr or --optimizer.lr, "
            "or try --trainer.gradient_clip_val 1 or --trainer.precision 32."
        )


def _predictions(model: Any, logits: Tensor, truth: np.ndarray, *, is_sampled: bool) -> Predictions:
    """The final probabilities. Rows that a sampler drew need no correction for it."""
    labels, logits = model.labels, logits / model.temperature.float().cpu()
    probabilities = labels.activate(logits if is_sampled else labels.corrected(logits)).numpy()
    decisions = labels.decide(probabilities, model.thresholds.float().cpu().numpy())
    return Predictions(labels, [""] * len(logits), probabilities, decisions, truth)
