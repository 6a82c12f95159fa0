"""Cross-validation: a model for each fold, out-of-fold scores, and a calibrated ensemble."""

import copy
import logging
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path
from typing import Any

import torch
from lightning import Callback, Trainer

from leaflight import runs
from leaflight.data.module import ImageDataModule
from leaflight.errors import LeaflightError
from leaflight.evaluation.scores import score
from leaflight.models import checkpoint as stored
from leaflight.models.classifier import ImageClassifier
from leaflight.tracking.dashboard import Dashboard, dashboard_of, logger_of
from leaflight.tracking.group import RunGroup
from leaflight.training.outcome import Outcome
from leaflight.training.results import Results, finish_run
from leaflight.training.run_folder import RunFolder, require_writable, show_results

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
        resume: Continue the unfinished run in `out`. Finished folds are not trained again.
        trainer_options: Arguments for each fold's `Trainer`. Without a limit, it runs the recommended epochs.
    """

    def build(fold: int, callback: Callback) -> tuple[Trainer, ImageClassifier]:
        # Loggers are shared, but callbacks such as early stopping keep state that must not pass between folds.
        callbacks = [*copy.deepcopy(trainer_options.get("callbacks") or []), callback]
        return Trainer(**{"logger": False, **trainer_options, "callbacks": callbacks}), copy.deepcopy(model)

    return train_run(build, data, Path(out).expanduser(), folds, resume=resume)


def train_run(
    build: Callable[[int, Callback], tuple[Trainer, ImageClassifier]],
    data: ImageDataModule,
    out: Path,
    folds: int,
    *,
    resume: bool,
    config: Mapping[str, Any] | None = None,
) -> Results:
    """Train one model, or one for each fold. `build` makes a fold's Trainer with a callback, and a model."""
    if folds < 1:
        raise LeaflightError(f"--folds must be 1 or more, not {folds}.")
    outcomes: list[Outcome] = []
    if resume and folds > 1:
        begun = takewhile(Path.is_file, (runs.fold_folder(out, fold) / runs.LAST for fold in range(folds)))
        data = copy.copy(data)
        data.keep_split([stored.Record.of(stored.read(path)).provenance for path in begun])
    with RunGroup(out, folds, resume=resume) as group:
        for fold in range(folds):
            callback = (_Fold if folds > 1 else RunFolder)(out, resume=resume or fold > 0, config=config)
            callback.folder = runs.fold_folder(out, fold) if folds > 1 else out
            # A fold must not depend on whether earlier ones were trained in this process.
            with _seeded(data.seed + fold):
                trainer, model = build(fold, callback)
                if trainer.is_global_zero:
                    require_writable(out, data, resume=callback.resume)
                callback.restore_layers(model)
                data = data.for_model(model)
                part = data.for_fold(fold, folds) if folds > 1 else data
                if trainer.max_epochs is None and trainer.max_steps == -1:
                    trainer.fit_loop.max_epochs = model.recommended_epochs(part, trainer.world_size)
                with group.fold(trainer, fold):
                    trainer.fit(model, datamodule=part, ckpt_path=callback.resume_from, weights_only=True)
            if not isinstance(callback, _Fold):
                assert callback.results is not None
                return callback.results
            outcomes.append(callback.outcome)
        results = finish_run(out, outcomes, model, write=trainer.is_global_zero)
        if trainer.is_global_zero:
            _show_summary(trainer, model, group, results)
        return results


class _Fold(RunFolder):
    """Trains one fold in a folder of its own, and leaves the results to be made of all the folds' outcomes."""

    @property
    def outcome(self) -> Outcome:
        return self._handover.get()

    def finish(self, trainer: Trainer, model: ImageClassifier, data: Any) -> None:
        outcome = self._outcome(trainer, model)
        self._handover.put(outcome, is_first_child=trainer.local_rank == 0)
        if trainer.is_global_zero:
            log.info(f"Fold {data.fold + 1} of {data.folds} is trained.")
            if (dashboard := dashboard_of(trainer)) and logger_of(trainer).experiment.job_type == "fold":
                validation = outcome.validation
                dashboard.show_scores(logger_of(trainer), score(validation), validation, trainer.global_step)


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """Draw from this seed, and then give the user's generators back. CUDA is left asleep, so that forking works."""
    on_gpu = torch.cuda.is_initialized()
    with torch.random.fork_rng(devices=range(torch.cuda.device_count()) if on_gpu else []):
        torch.default_generator.manual_seed(seed)
        if on_gpu:
            torch.cuda.manual_seed_all(seed)
        yield


def _show_summary(trainer: Any, model: ImageClassifier, group: RunGroup, results: Results) -> None:
    if group.logger and not dashboard_of(trainer):  # It was added in a spawned process.
        trainer.callbacks.append(Dashboard())
    if group.logger and (dashboard := dashboard_of(trainer)):
        dashboard.show_settings(group.logger, trainer, model)
    show_results(trainer, group.logger, group.out, results)
