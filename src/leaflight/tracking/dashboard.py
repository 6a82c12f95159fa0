"""The callback that fills a W&B run."""

import time
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from lightning import Callback, Trainer
from lightning.pytorch.loggers import WandbLogger

from leaflight import runs
from leaflight.data.module import ImageDataModule
from leaflight.errors import LeaflightError
from leaflight.evaluation.predictions import Mistake, Predictions
from leaflight.evaluation.scores import headlines, score
from leaflight.tracking.logger import Failures


class Dashboard(Callback):
    """Logs settings, rate and speed while training, then scores and charts.

    An `ImageClassifier` adds one to any Trainer that has a `WandbLogger`. With a `RunFolder` it shows that run's
    results, and otherwise those of the last validation. Photos and weights stay on the machine unless you add a
    Dashboard that asks for them, beside a `RunFolder`.

    Args:
        photos: Send the worst mistakes, each with its image and its id.
        model: Send the run's model, as an artifact.
    """

    def __init__(self, *, photos: bool = False, model: bool = False) -> None:
        self.photos, self.model = photos, model
        self.run_config: dict[str, Any] | None = None
        self._failures = Failures()
        self._images, self._seconds, self._since = 0, 0.0, 0.0

    def setup(self, trainer: Trainer, pl_module: Any, stage: str) -> None:
        if logger_of(trainer) is None:
            raise LeaflightError("Dashboard needs a Trainer with a WandbLogger.")

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        if self.run_config is None and (self.photos or self.model):
            raise LeaflightError("Dashboard takes photos and the model from a RunFolder. Add one to the callbacks.")
        self.show_settings(logger_of(trainer), trainer, pl_module)
        self._since = time.perf_counter()  # An epoch that is resumed midway has no start of its own.

    def on_train_epoch_start(self, trainer: Trainer, pl_module: Any) -> None:
        self._since = time.perf_counter()

    def on_train_batch_start(self, trainer: Trainer, pl_module: Any, batch: Any, batch_idx: int) -> None:
        every = trainer.log_every_n_steps  # type: ignore[attr-defined]
        if trainer.optimizers and (batch_idx == 0 or (every and trainer.global_step % every == 0)):
            logger_of(trainer).log_metrics({"lr": trainer.optimizers[0].param_groups[0]["lr"]}, trainer.global_step)

    def on_train_batch_end(self, trainer: Trainer, pl_module: Any, outputs: Any, batch: Any, batch_idx: int) -> None:
        with self._failures.surviving("count the images of a batch"):
            self._images += len(pl_module.unpack(batch)[0][0]) * trainer.world_size
        self._seconds += time.perf_counter() - self._since
        self._since = time.perf_counter()

    def on_validation_end(self, trainer: Trainer, pl_module: Any) -> None:
        self._since = time.perf_counter()

    def on_train_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        if self._images:
            logger_of(trainer).log_metrics({"images_per_second": self._images / self._seconds}, trainer.global_step - 1)
        self._images, self._seconds = 0, 0.0

    def on_train_end(self, trainer: Trainer, pl_module: Any) -> None:
        if self.run_config is None and trainer.is_global_zero and (validation := pl_module.last_validation):
            self.show_scores(logger_of(trainer), score(validation), validation, trainer.global_step)

    def show_settings(self, logger: WandbLogger, trainer: Trainer, model: Any) -> None:
        """The model's are at the top, where they replace the unresolved ones that Lightning logs."""
        with self._failures.surviving("record the settings"):
            settings = {"trainer": {"max_epochs": trainer.max_epochs}, **(self.run_config or {}), **model.hparams}
            settings.pop("model", None)
            if isinstance(data := getattr(trainer, "datamodule", None), ImageDataModule):
                settings["data"] = {"root": data.root and str(data.root.resolve()), **data.settings()}
            logger.log_hyperparams(settings)

    def show_scores(self, logger: WandbLogger, scores: dict[str, Any], validation: Predictions, step: int) -> None:
        """The headline numbers, and each class's scores and curves."""
        from leaflight.tracking import panels

        with self._failures.surviving("draw its charts"):
            logger.log_metrics(panels.score_panels(scores), step)
            logger.log_metrics(panels.class_panels(validation, scores["per_class"]), step)
            if "refit" in scores:
                logger.log_metrics({"refit_note": scores["refit"]["note"]}, step)

    def send_run(
        self, logger: WandbLogger, out: Path, scores: dict[str, Any], mistakes: list[Mistake], step: int
    ) -> None:
        """A finished run's photos and weights, as far as they were asked for."""
        import wandb

        from leaflight.tracking import panels

        if self.photos:
            with self._failures.surviving("show the mistakes"):
                logger.log_metrics(panels.mistake_panels(mistakes), step)
        with self._failures.surviving("upload the model"):
            if self.model and (run := logger.experiment) and isinstance(run, wandb.Run):
                note = scores.get("refit", {}).get("note")
                artifact = wandb.Artifact(f"model-{run.id}", "model", description=note, metadata=headlines(scores))
                for path in [
                    *runs.checkpoints(out),
                    *(out / name for name in (runs.MARKER, runs.CONFIG, runs.METRICS)),
                ]:
                    artifact.add_file(str(path), path.relative_to(out).as_posix())
                run.log_artifact(artifact)
            elif not self.model:
                # As a `ModelCheckpoint` would tell it, so that the logger's own `log_model` decides.
                saved: Any = {"best_model_path": "", "best_model_score": None, "save_top_k": -1}
                saved["best_k_models"] = {str(path): scores["log_loss"] for path in runs.checkpoints(out)}
                logger.after_save_checkpoint(SimpleNamespace(**saved))  # type: ignore[arg-type]


def logger_of(trainer: Trainer) -> Any:
    """A Trainer's first `WandbLogger`, or None."""
    return next((logger for logger in trainer.loggers if isinstance(logger, WandbLogger)), None)


def dashboard_of(trainer: Trainer) -> Dashboard | None:
    return next((each for each in trainer.callbacks if isinstance(each, Dashboard)), None)  # type: ignore[attr-defined]
