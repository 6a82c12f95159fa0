"""Cross-validation: a model for each fold, out-of-fold scores, and a calibrated ensemble."""

import copy
import logging
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch
from lightning import Callback, Trainer

from leaflight import runs
from leaflight.data.module import ImageDataModule
from leaflight.errors import LeaflightError
from leaflight.inference.predictor import Predictor
from leaflight.models.classifier import ImageClassifier
from leaflight.training.results import Results, conclude
from leaflight.training.run_folder import RunFolder

log = logging.getLogger("leaflight")


def cross_validate(
    model: ImageClassifier,
    data: ImageDataModule,
    out: str | os.PathLike[str],
    folds: int = 5,
    *,
    resume: bool = False,
    **trainer_options: Any,
) -> Results:
    """Train a copy of the model on each fold, and write the run folder of their ensemble, as `--folds` does.

    Args:
        model: The untrained model, which is left as it is.
        data: The data. Its folds share one cache.
        out: The run folder.
        folds: How many folds.
        resume: Continue the run in `out`. Finished folds are not trained again.
        trainer_options: Arguments for each fold's `Trainer`. Without a limit, it runs the recommended epochs.
    """

    def build(callback: Callback) -> tuple[Trainer, ImageClassifier]:
        # Loggers are shared, but callbacks such as early stopping keep state that must not pass between folds.
        callbacks = [*copy.deepcopy(trainer_options.get("callbacks") or []), callback]
        return Trainer(**{"logger": False, **trainer_options, "callbacks": callbacks}), copy.deepcopy(model)

    return train_run(build, data, Path(out), folds, resume=resume)


def train_run(
    build: Callable[[Callback], tuple[Trainer, ImageClassifier]],
    data: ImageDataModule,
    out: Path,
    folds: int,
    *,
    resume: bool,
    config: Mapping[str, Any] | None = None,
) -> Results:
    """Train one model, or one for each of several folds. `build` makes a new Trainer with a callback, and a model."""
    if folds < 1:
        raise LeaflightError(f"--folds must be 1 or more, not {folds}.")
    done: list[tuple[ImageClassifier, ImageDataModule, Path]] = []
    for fold in range(folds):
        part = data.for_fold(fold, folds) if folds > 1 else data
        callback = _Fold(out, fold, done, resume, config) if folds > 1 else RunFolder(out, resume=resume, config=config)
        # A fold's first weights must not depend on whether earlier folds were trained in this process.
        torch.manual_seed(data.seed + fold)
        trainer, model = build(callback)
        if trainer.max_epochs is None and trainer.max_steps == -1:
            trainer.fit_loop.max_epochs = model.recommended_epochs(part, trainer.world_size)
        trainer.fit(model, datamodule=part, ckpt_path=callback.resume_from, weights_only=True)
    if callback.results is None:
        raise LeaflightError(f"The run is in {out}, but a strategy that spawns processes cannot return its results.")
    return callback.results


class _Fold(RunFolder):
    """Trains one fold in a folder of its own. The last fold writes the results of all."""

    def __init__(
        self,
        out: Path,
        fold: int,
        done: list[tuple[ImageClassifier, ImageDataModule, Path]],
        resume: bool,
        config: Mapping[str, Any] | None,
    ) -> None:
        super().__init__(out, resume=resume or fold > 0, config=config)
        self.folder, self.done = runs.fold_folder(out, fold), done

    def finish(self, trainer: Trainer, model: ImageClassifier, data: ImageDataModule) -> None:
        if trainer.is_global_zero:
            log.info(f"Fold {data.fold + 1} of {data.folds} is trained; its best epoch was {self.best_epoch}.")
        self.done.append((model, data, self.folder))
        if data.fold + 1 == data.folds:
            models, parts, folders = map(list, zip(*self.done, strict=True))
            predictor = Predictor(models, trainer.strategy).to(trainer.strategy.root_device).eval()
            self.results = conclude(self.out, predictor, parts, folders)
