"""The callback that fills a W&B run."""

import tempfile
import time
from pathlib import Path
from typing import Any, cast

import wandb
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.loggers import WandbLogger

from leaflight import runs
from leaflight.errors import LeaflightError
from leaflight.evaluation.scores import headlines
from leaflight.models.classifier import ImageClassifier
from leaflight.storage import write_text
from leaflight.tracking import panels, subjects
from leaflight.tracking.logger import ResilientLogger, new_id
from leaflight.training.results import Results
from leaflight.training.run_folder import RunFolder

# In the run folder. Its folds, and its later parts if it is resumed, find their W&B runs by it.
ID_FILE = ".wandb_id"


class Dashboard(Callback):
    """Logs settings, rate and speed while training, then scores, charts, mistakes and the model.

    An `ImageClassifier` adds this to any Trainer that has a `WandbLogger`. With a `RunFolder` it shows that run's
    results, and otherwise those of the last weights.

    Args:
        trainer: The Trainer, whose logger is made resilient at once: Lightning starts the run before it calls any hook.
    """

    def __init__(self, trainer: Trainer | None = None) -> None:
        self.run_id: str | None = None
        self._has_fold_runs = False
        self._images, self._seconds, self._since = 0, 0.0, 0.0
        if trainer is not None:
            _logger_of(trainer)

    def state_dict(self) -> dict[str, Any]:
        return {"run_id": self.run_id}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.run_id = state_dict["run_id"]

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        self.logger = _logger_of(trainer)
        self.run_folder = next((c for c in trainer.callbacks if isinstance(c, RunFolder)), None)  # type: ignore[attr-defined]
        data: Any = trainer.datamodule  # type: ignore[attr-defined]
        self.fold, self.folds = (getattr(data, "fold", 0), getattr(data, "folds", 1)) if self.run_folder else (0, 1)

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if not trainer.is_global_zero:
            return
        with self.logger.surviving("start a run"):
            if self.run_folder is None:
                self.logger.start(id=self.logger.asked["id"] or self.run_id or self.logger.version)
                self.run_id = self.logger.version
                return
            path = self.run_folder.out / ID_FILE
            earlier = path.read_text() if self.run_folder.resume and path.is_file() else None
            self.run_id = self.logger.asked["id"] or earlier or new_id()
            write_text(path, self.run_id)
            # A sweep's trial is one run, and so is one that the user has started.
            self._has_fold_runs = self.folds > 1 and wandb.run is None and not wandb.setup().settings.sweep_id
            self._start(self.run_folder, f"fold_{self.fold}" if self._has_fold_runs else None)

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._log_settings(trainer)
        self._since = time.perf_counter()  # An epoch that is resumed midway has no start of its own.

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._since = time.perf_counter()

    def on_train_batch_start(self, trainer: Trainer, pl_module: LightningModule, batch: Any, batch_idx: int) -> None:
        every = trainer.log_every_n_steps  # type: ignore[attr-defined]
        if batch_idx == 0 or (every and trainer.global_step % every == 0):
            self.logger.log_metrics({"lr": trainer.optimizers[0].param_groups[0]["lr"]}, trainer.global_step)

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        with self.logger.surviving("count the images of a batch"):
            self._images += len(batch[0]) * trainer.world_size
        self._seconds += time.perf_counter() - self._since
        self._since = time.perf_counter()

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._since = time.perf_counter()

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self._images:
            self.logger.log_metrics({"images_per_second": self._images / self._seconds}, trainer.global_step - 1)
        self._images, self._seconds = 0, 0.0

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        logger = _logger_of(trainer)
        if logger.ends_with_fit or self._has_fold_runs:
            logger.finish(exit_code=1)

    def teardown(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        # This is the one hook that comes after a RunFolder has written its results.
        if stage != "fit" or not trainer.global_step:
            return
        if self.run_folder is None:
            self._conclude_last_weights(trainer)
        elif trainer.is_global_zero:
            self._conclude_run(trainer, self.run_folder)

    def _start(self, run_folder: RunFolder, fold: str | None) -> None:
        """Start the W&B run of one fold, or that of the whole run."""
        asked = self.logger.asked
        name = asked["name"] or run_folder.out.resolve().name
        identity = (
            {"id": f"{self.run_id}-{fold}", "name": f"{name}/{fold}"} if fold else {"id": self.run_id, "name": name}
        )
        if self._has_fold_runs:
            identity |= {
                "group": asked.get("group") or f"{name}-{self.run_id}",
                "job_type": "fold" if fold else "summary",
            }
        self.logger.start(**identity)

    def _conclude_last_weights(self, trainer: Trainer) -> None:
        with self.logger.surviving("upload the model"), tempfile.TemporaryDirectory() as folder:
            path = Path(folder, runs.MODEL)
            trainer.save_checkpoint(path, weights_only=True)  # Every process takes part.
            if trainer.is_global_zero:
                self._log_model({runs.MODEL: path}, self._log_own_results(trainer, mistakes=True))
        if self.logger.ends_with_fit:
            self.logger.finish()

    def _conclude_run(self, trainer: Trainer, run_folder: RunFolder) -> None:
        self._log_settings(trainer)
        if self._has_fold_runs:
            self._log_own_results(trainer, mistakes=False)
            self.logger.finish()
        if run_folder.results is None:
            return  # More folds follow.
        if self._has_fold_runs:
            self._start(run_folder, None)
            self._log_settings(trainer)
        self._log_results(trainer, run_folder.results, mistakes=True)
        with self.logger.surviving("upload the model"):
            self._log_model(subjects.model_files(run_folder.out), run_folder.results)
        if self.logger.ends_with_fit or self._has_fold_runs:
            self.logger.finish()

    def _log_settings(self, trainer: Trainer) -> None:
        if trainer.is_global_zero:
            with self.logger.surviving("record the settings"):
                self.logger.log_hyperparams(subjects.settings(trainer, _model_of(trainer), self.run_folder))

    def _log_own_results(self, trainer: Trainer, *, mistakes: bool) -> Results | None:
        results = None
        with self.logger.surviving("score the validation images"):
            results = subjects.held_out_results(trainer, _model_of(trainer), mistakes=mistakes)
        if results:
            self._log_results(trainer, results, mistakes=mistakes)
        return results

    def _log_results(self, trainer: Trainer, results: Results, *, mistakes: bool) -> None:
        step = trainer.global_step
        self.logger.log_metrics(panels.score_panels(results.scores), step)
        with self.logger.surviving("draw its charts"):
            self.logger.log_metrics(panels.class_panels(results.validation, results.scores["per_class"]), step)
        if mistakes:
            with self.logger.surviving("show the mistakes"):
                self.logger.log_metrics(panels.mistake_panels(results.mistakes), step)

    def _log_model(self, files: dict[str, Path], results: Results | None) -> None:
        run = self.logger.experiment
        artifact = wandb.Artifact(f"model-{run.id}", "model", metadata=headlines(results.scores) if results else {})
        for name, path in files.items():
            artifact.add_file(str(path), name)
        run.log_artifact(artifact)


def _logger_of(trainer: Trainer) -> ResilientLogger:
    loggers = [ResilientLogger.adopt(logger) for logger in trainer.loggers if isinstance(logger, WandbLogger)]
    if not loggers:
        raise LeaflightError("Dashboard needs a Trainer with a WandbLogger.")
    return loggers[0]


def _model_of(trainer: Trainer) -> ImageClassifier:
    return cast(ImageClassifier, trainer.lightning_module)
