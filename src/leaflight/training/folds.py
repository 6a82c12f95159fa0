"""A whole run: one model or one for each fold, then any final model, and the results of them all."""

import copy
import logging
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path
from typing import Any

import torch
from lightning import Trainer

from leaflight import runs
from leaflight.data.module import ImageDataModule
from leaflight.errors import LeaflightError
from leaflight.evaluation.scores import score
from leaflight.models import checkpoint as stored
from leaflight.models.classifier import ImageClassifier
from leaflight.models.plans import Plan, is_open
from leaflight.options import require_range
from leaflight.tracking.dashboard import Dashboard, dashboard_of, logger_of
from leaflight.tracking.group import RunGroup
from leaflight.training.budget import Budget, Schedule, schedule_for
from leaflight.training.outcome import Outcome, Trained
from leaflight.training.refit import FinalModel, has_none_to_spare, is_cheap_to_refit, require_refittable
from leaflight.training.results import Results, finish_run
from leaflight.training.run_folder import RunFolder, require_writable, show_results

log = logging.getLogger("leaflight")

Build = Callable[[int, RunFolder], tuple[Trainer, ImageClassifier]]


def fit(
    model: ImageClassifier,
    data: ImageDataModule,
    out: str | os.PathLike[str],
    *,
    time: str | float | None = None,
    folds: int | None = None,
    refit: bool | None = None,
    resume: bool = False,
    **trainer_options: Any,
) -> Results:
    """Train copies of the model, each with a stock `Trainer`, and write the run folder, as `leaflight fit` does.

    Args:
        model: The untrained model, which is left as it is. `leaflight.load(out)` opens the trained one.
        data: The data. All of the run's models share one cache.
        out: The run folder.
        time: How long it may take, such as `"90s"`, `"5m"` or `"8h"`, or in seconds. The best run that fits on one
            device is planned: whichever of the network, the epochs and the folds you leave open.
        folds: Cross-validate with this many folds, which predict as an ensemble.
        refit: Then train the run's final model, on the validation images too. The validation scores remain those of
            the models that never saw them. It is the default for photos of which there are ten or fewer a class.
        resume: Continue the unfinished run in `out`. Finished models are not trained again.
        trainer_options: Arguments for each `Trainer`. Without a limit, it runs the recommended epochs.
    """

    budget = None if time is None else Budget.of(time)
    trainer_options = {"logger": False, **({"devices": 1} if budget else {}), **trainer_options}

    def build(fold: int, callback: RunFolder) -> tuple[Trainer, ImageClassifier]:
        # Loggers are shared, but callbacks such as early stopping keep state that must not pass between folds.
        callbacks = [*copy.deepcopy(trainer_options.get("callbacks") or []), callback]
        return Trainer(**{**trainer_options, "callbacks": callbacks}), copy.deepcopy(model)

    return train_run(build, data, Path(out).expanduser(), folds, refit=refit, resume=resume, budget=budget)


def cross_validate(
    model: ImageClassifier, data: ImageDataModule, out: str | os.PathLike[str], folds: int = 5, **options: Any
) -> Results:
    """`fit`, with its `options` and five folds by default: a model for each, and the run folder of their ensemble."""
    return fit(model, data, out, folds=folds, **options)


def train_run(
    build: Build,
    data: ImageDataModule,
    out: Path,
    folds: int | None,
    *,
    resume: bool,
    refit: bool | None = None,
    budget: Budget | None = None,
    config: Mapping[str, Any] | None = None,
) -> Results:
    """Train one model or one for each fold, and with `refit` a final one.

    `build` makes a Trainer with a callback, and a model. It gets the fold's number, or `folds` for the final model.
    """
    require_range("--folds", folds, 1)
    data, schedule, refit = _settled(build, data, out, folds, refit, budget, resume=resume)
    folds, plan = schedule.folds, schedule.plan
    folders, models = runs.scored_folders(out, folds, refit), folds + refit
    if resume and runs.read_marker(out).get("refit", refit) != refit:
        raise LeaflightError(
            f"{out} was started {'without' if refit else 'with'} --refit. To change that, resume it in a new folder: "
            f"leaflight fit --ckpt_path {out} --out NEW --refit {str(refit).lower()}"
        )
    if resume and models > 1:
        begun = takewhile(Path.is_file, (folder / runs.LAST for folder in folders))
        data = copy.copy(data)
        data.keep_split([stored.Record.of(stored.read(path)).provenance for path in begun])
    outcomes: list[Outcome] = []
    parts: list[ImageDataModule] = []
    with RunGroup(out, models, resume=resume) as group:
        for fold, folder in enumerate(folders):
            callback = (_Fold if models > 1 else RunFolder)(out, resume=resume or fold > 0, config=config)
            callback.folder, callback.refit, callback.notes = folder, refit, schedule.lines
            with _built(build, fold, callback, data, plan) as (trainer, model):
                data = data.for_model(model)
                parts.append(part := data.for_fold(fold, folds) if folds > 1 else data)
                if trainer.max_epochs is None and trainer.max_steps == -1:
                    epochs = schedule.epochs or model.recommended_epochs(part, trainer.world_size, trainer)
                    trainer.fit_loop.max_epochs = epochs
                with group.member(trainer, folder.name, "fold"):
                    trainer.fit(model, datamodule=part, ckpt_path=callback.resume_from, weights_only=True)
            if not isinstance(callback, _Fold):
                assert callback.results is not None
                return callback.results
            outcomes.append(callback.outcome)
            # Another fold's images must not get another network.
            plan = plan or model.plan or Plan(str(model.recipe.backbone), model.recipe.backbone_options or {})
        final = None
        if refit:
            # The first fold's choices are those that `config.yaml` records.
            last = FinalModel(out, outcomes, model.data_spec.own_inputs, config)
            final = _train_final(build, last, parts[0], group, plan)
        results = finish_run(out, outcomes, model, write=trainer.is_global_zero, final=final)
        if trainer.is_global_zero:
            _show_summary(trainer, model, group, results)
        return results


def _settled(
    build: Build,
    data: ImageDataModule,
    out: Path,
    folds: int | None,
    refit: bool | None,
    budget: Budget | None,
    *,
    resume: bool,
) -> tuple[ImageDataModule, Schedule, bool]:
    """The data, as far as it was read for this, the run's schedule, and whether it ends with a final model."""
    if refit is None and resume and (marker := runs.read_marker(out)):
        refit = bool(marker["refit"])
    schedule = Schedule.recorded_in(out) if budget and resume else None
    may_refit = refit is None and not folds and has_none_to_spare(data)
    if may_refit or (budget and not schedule):
        with _built(build, 0, RunFolder(out, resume=resume), data) as (trainer, model):
            data = data.for_model(model)
            refit = bool(refit or (may_refit and is_cheap_to_refit(trainer, model, data)))
            if budget and not schedule:
                schedule = schedule_for(budget, model, data, trainer, out, folds=folds, refit=refit)
    return data, schedule or Schedule(folds=folds or 1), bool(refit)


def _train_final(
    build: Build, callback: FinalModel, data: ImageDataModule, group: RunGroup, plan: Plan | None
) -> Trained:
    with _built(build, data.folds, callback, data, plan) as (trainer, model):
        callback.limit(trainer)
        with group.member(trainer, "final", "refit"):
            trainer.fit(model, datamodule=data.for_refit(), ckpt_path=callback.resume_from, weights_only=True)
    return callback.outcome


@contextmanager
def _built(
    build: Build, number: int, callback: RunFolder, data: ImageDataModule, plan: Plan | None = None
) -> Iterator[tuple[Trainer, ImageClassifier]]:
    """A Trainer and its model, which do not depend on whether earlier ones were trained in this process."""
    with _seeded(data.seed + number):
        trainer, model = build(number, callback)
        if trainer.is_global_zero:
            require_writable(callback.out, data, resume=callback.resume)
        callback.restore_layers(model)
        if plan and is_open(model):
            model.plan = plan
        yield trainer, model


class _Fold(RunFolder):
    """Trains one scored model in a folder of its own, and leaves the results to be made of all the outcomes."""

    def on_fit_start(self, trainer: Trainer, pl_module: Any) -> None:
        if self.refit and (data := trainer.datamodule).fold == 0:  # type: ignore[attr-defined]
            require_refittable(trainer, data)
        super().on_fit_start(trainer, pl_module)

    @property
    def outcome(self) -> Outcome:
        return self._handover.get()

    def finish(self, trainer: Trainer, model: ImageClassifier, data: Any) -> None:
        outcome = self._outcome(trainer, model)
        self._handover.put(outcome, is_first_child=trainer.local_rank == 0)
        if trainer.is_global_zero:
            log.info(f"{f'Fold {data.fold + 1} of {data.folds}' if data.folds > 1 else 'The scored model'} is trained.")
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
