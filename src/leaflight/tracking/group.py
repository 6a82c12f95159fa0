"""The W&B runs of one run folder: one run, or a group of a run for each of its models and their summary."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lightning import Trainer
from lightning.pytorch.loggers import WandbLogger

from leaflight.storage import write_text
from leaflight.tracking.dashboard import logger_of
from leaflight.tracking.logger import Failures, ResilientLogger, default_settings

# In the run folder. A resumed run finds its W&B run by it.
ID_FILE = ".wandb_id"


class RunGroup:
    """Starts the W&B run of the first Trainer that has a `WandbLogger`, and gives each model a run beside it.

    Attributes:
        logger: The logger of the whole run, or None without W&B.
        has_fold_runs: Whether the models log apart from it.
    """

    def __init__(self, out: Path, models: int, *, resume: bool) -> None:
        self.out, self.models, self.resume = out, models, resume
        self.logger: WandbLogger | None = None
        self.has_fold_runs = False
        self._failures = Failures()

    def __enter__(self) -> "RunGroup":
        return self

    def __exit__(self, kind: type | None, *error: object) -> None:
        # A user's own logger stays open, as after any `fit`, unless it has become the summary of folds.
        if self.logger and (self.has_fold_runs or isinstance(self.logger, ResilientLogger)):
            self._finish(self.logger.experiment, failed=kind is not None)

    @contextmanager
    def member(self, trainer: Trainer, name: str, job_type: str) -> Iterator[None]:
        """Have a Trainer log to the run that its model belongs in."""
        if (given := logger_of(trainer)) is None or not trainer.is_global_zero:
            yield
            return
        self.logger = logger = self.logger or self._started(given)
        run = self._member_run(logger.experiment, name, job_type) if self.has_fold_runs else None
        logger = ResilientLogger(experiment=run, save_dir=logger.save_dir) if run else logger
        trainer.loggers = [logger if each is given else each for each in trainer.loggers]
        failed = True
        try:
            yield
            failed = False
        finally:
            if run:
                self._finish(run, failed=failed)

    def _started(self, logger: WandbLogger) -> WandbLogger:
        import wandb

        settings, path = wandb.setup().settings, self.out / ID_FILE
        earlier = path.read_text() if self.resume and path.is_file() else None
        run_id, name = logger.version or settings.run_id or earlier or uuid.uuid4().hex[:8], self.out.resolve().name
        write_text(path, run_id)
        identity = {"run_id": run_id, "run_name": settings.run_name or name}
        # A sweep's trial is one run, and so is one that the user has started.
        if wants_fold_runs := self.models > 1 and wandb.run is None and not settings.sweep_id:
            identity |= {"run_group": settings.run_group or f"{name}-{run_id}", "run_job_type": "summary"}
        with default_settings(**identity):
            self.has_fold_runs = isinstance(logger.experiment, wandb.Run) and wants_fold_runs
        return logger

    def _member_run(self, summary: Any, name: str, job_type: str) -> Any:
        import wandb

        with self._failures.surviving(f"start a {job_type}'s run, so it logs to the summary"):
            inherited = ("mode", "root_dir", "init_timeout", "finish_timeout")
            run = wandb.init(
                entity=summary.entity or None,
                project=summary.project,
                id=f"{summary.id}-{name}",
                name=f"{summary.name}/{name}",
                group=summary.group,
                job_type=job_type,
                tags=summary.tags,
                resume="allow",
                reinit="create_new",
                settings={setting: getattr(summary.settings, setting) for setting in inherited},
            )
            run.define_metric("trainer/global_step")
            run.define_metric("*", step_metric="trainer/global_step", step_sync=True)
            return run
        return None

    def _finish(self, run: Any, *, failed: bool) -> None:
        with self._failures.surviving("finish its run"):
            run.finish(int(failed))
