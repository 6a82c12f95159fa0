"""What one trained model says of its run's images, through the loaders and hooks that it was validated with."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from lightning import Trainer
from torch import Tensor

from leaflight.data.batches import Batches
from leaflight.data.imageset import ImageSet
from leaflight.data.loaders import first_loader, map_batches, rows_of, select
from leaflight.data.module import ImageDataModule
from leaflight.errors import LeaflightError
from leaflight.evaluation.predictions import Predictions
from leaflight.inference.loop import on_device, set_loader, uncalibrated
from leaflight.inference.mistakes import MOST_MISTAKES, Picture, draw, worst_rows
from leaflight.inference.probes import take_probes
from leaflight.models.callbacks.own_inputs import EXTRA_INPUTS, OWN_LOADER, overrides
from leaflight.models.callbacks.scores import EpochScores
from leaflight.models.classifier import ImageClassifier
from leaflight.models.description import own_hooks
from leaflight.training.summary import DataSummary

# Training scores come from a sample of about this many pixels: enough to show overfitting, at little cost.
TRAIN_SAMPLE_PIXELS = 128 * 224**2


@dataclass(frozen=True)
class Trained:
    """One model's predictions for the test images and the submission, before calibration.

    Attributes:
        folder: Where its checkpoints and history are.
    """

    folder: Path
    epochs: int
    summary: DataSummary
    test: Predictions | None
    submitted: Predictions | None
    probes: dict[str, Any]


@dataclass(frozen=True)
class Outcome(Trained):
    """Those of a model that was validated. A run's results follow from those of its folds, with no network.

    Attributes:
        pictures: Those of its worst mistakes, by their rows in `validation`.
        training: A sample of the training images, for the first fold only.
    """

    best_epoch: int
    validation: Predictions
    pictures: dict[int, Picture]
    training: Predictions | None


def predict_tests(
    trainer: Trainer, model: ImageClassifier, summary: DataSummary, folder: Path, epochs: int, *, wanted: bool = True
) -> Trained:
    """Predict with a model in evaluation mode, while the Trainer is validating. Every process must call this.

    The test images are not `wanted` of a model that only gives a run its scores.
    """
    passes, data = _Passes(trainer, model), trainer.datamodule  # type: ignore[attr-defined]
    test = submitted = None
    if wanted and isinstance(data, ImageDataModule) and data.parts.test:
        test = passes.predict_part(data.parts.test, "test_dataloader", summary)
        test = test and data.parts.groups["test"].onto(test)
    if wanted and summary.to_submit:
        submitted = passes.predict_part(summary.to_submit, "predict_dataloader", summary)
    return Trained(folder, epochs, replace(summary, to_submit=None), test, submitted, take_probes(model, data))


def predict_outcome(trainer: Trainer, model: ImageClassifier, trained: Trained, best_epoch: int) -> Outcome:
    """Add the validation images and a sample of the training images to what `predict_tests` gave, in the same way."""
    passes, data = _Passes(trainer, model), trainer.datamodule  # type: ignore[attr-defined]
    parts = data.parts if isinstance(data, ImageDataModule) else None
    loader = _validation_loader(trainer, data)
    rows = rows_of(loader)
    validation = passes.last_validation(loader, parts.val) if parts and best_epoch == trained.epochs else None
    validation = validation or passes.predict(loader, rows, parts.val if parts else None)
    validation = parts.groups["val"].onto(validation) if parts else validation
    worst = worst_rows(validation)[:MOST_MISTAKES]
    pictures = []
    if rows is not None and len(worst):
        batches = select(loader, [rows[row] for row in worst], num_workers=0)
        pictures = draw(model, (on_device(model, data, batch) for batch in batches), validation.take(worst))
    training = passes.training_sample() if getattr(data, "fold", 0) == 0 else None
    by_row = dict(zip(worst.tolist(), pictures, strict=False))
    return Outcome(**vars(trained), best_epoch=best_epoch, validation=validation, pictures=by_row, training=training)


def training_sample_size(model: ImageClassifier) -> int:
    return max(100, TRAIN_SAMPLE_PIXELS // model.working_side**2)


class _Passes:
    def __init__(self, trainer: Trainer, model: ImageClassifier) -> None:
        self.trainer, self.model, self.data = trainer, model, trainer.datamodule  # type: ignore[attr-defined]
        own = model.data_spec.own_inputs
        adds_extras = overrides(self.data, "extra_inputs") or any("." in name for name in own)
        # Whether the stock loaders make batches like those that the model was validated on.
        self.is_stock = OWN_LOADER not in own and (EXTRA_INPUTS not in own or adds_extras)

    def predict(self, loader: Any, rows: Sequence[int] | None, images: ImageSet | None = None) -> Predictions:
        """Predictions for rows of a loader. They have the ids of `images`, if that is evidently what it holds."""
        model, labels = self.model, self.model.labels

        def step(batch: Any) -> list[Tensor]:
            batch = on_device(model, self.data, batch)
            probabilities, targets = uncalibrated(model, batch), model.unpack(batch)[1]
            # Unlabelled images have the class -1.
            return [probabilities, probabilities if targets is None else labels.as_matrix(targets.clamp(min=0))]

        probabilities, targets = (each.numpy() for each in map_batches(step, loader, rows, self.trainer.strategy))
        truth = labels.truth(targets)
        ids = _ids(loader, rows, images, truth) or [str(row) for row in rows or range(len(truth))]
        folds = np.full(len(truth), getattr(self.data, "fold", 0))
        return Predictions(labels, ids, probabilities, labels.decide(probabilities), truth, folds)

    def last_validation(self, loader: Any, images: ImageSet) -> Predictions | None:
        """The predictions of the last epoch's validation, if predicting its first batch again gives the same."""
        scoring = next(each for each in self.trainer.callbacks if isinstance(each, EpochScores))  # type: ignore[attr-defined]
        logits, model = scoring.validation_logits, self.model
        is_plain = not (overrides(self.data, "val_dataloader") or own_hooks(type(model)) or model.recipe.tta)
        if not is_plain or logits is None or len(logits) != len(images) or self.trainer.precision != "32-true":
            return None
        probabilities = model.labels.activate(logits).numpy()
        first = self.predict(loader, range(min(len(images), loader.batch_size)))
        truth = np.asarray(images.manifest.targets)
        if (
            not np.array_equal(first.probabilities, probabilities[: len(first)])
            or (first.truth != truth[: len(first)]).any()
        ):
            return None
        decisions, folds = model.labels.decide(probabilities), np.full(len(images), self.data.fold)
        return Predictions(model.labels, list(images.manifest.ids), probabilities, decisions, truth, folds)

    def predict_part(self, images: ImageSet, hook: str, summary: DataSummary) -> Predictions | None:
        """Predictions for test images, from the user's own loader of them if there is one."""
        if overrides(self.data, hook):
            loader = first_loader(getattr(self.data, hook)())
            return self.predict(loader, rows_of(loader), images)
        if self.is_stock:
            return self.predict(set_loader(self.data, images, self.model), range(len(images)))
        summary.lines.append(f"Test images were not predicted: val_dataloader is your own, but {hook} is not.")
        return None

    def training_sample(self) -> Predictions | None:
        count = training_sample_size(self.model)
        if isinstance(self.data, ImageDataModule) and self.is_stock:
            images = self.data.parts.train.take(_sample(range(len(self.data.parts.train)), count))
            return self.predict(set_loader(self.data, images, self.model), range(len(images)))
        loader = first_loader(self.trainer.train_dataloader)
        if isinstance(self.data, ImageDataModule) and not overrides(self.data, "train_dataloader"):
            return None
        # A sampler may deal other rows to each process, and so cannot say which they share.
        return None if rows_of(loader) is None else self.predict(loader, _sample(range(len(loader.dataset)), count))


def _validation_loader(trainer: Trainer, data: Any) -> Any:
    if trainer.val_dataloaders is None:  # Lightning has not asked for it, as no epoch was left to validate.
        trainer.fit_loop.epoch_loop.val_loop.setup_data()
    loader = first_loader(
        data.val_dataloader() if trainer.val_dataloaders is None and data else trainer.val_dataloaders
    )
    if loader is None:
        raise LeaflightError("RunFolder needs validation images, but the Trainer has no validation loader.")
    return loader


def _ids(loader: Any, rows: Sequence[int] | None, images: ImageSet | None, truth: np.ndarray) -> list[str] | None:
    if rows is None:
        return None
    if isinstance(loader.dataset, Batches):
        return [loader.dataset.images.manifest.ids[row] for row in rows]
    if images is None or len(loader.dataset) != len(images):
        return None
    manifest = images.manifest.take(rows)
    return list(manifest.ids) if manifest.targets is None or np.array_equal(manifest.targets, truth) else None


def _sample(rows: range, count: int) -> list[int]:
    return sorted(np.random.default_rng(0).permutation(len(rows))[:count].tolist())
