"""Lightning's W&B logger, made unable to stop or stall a training run."""

import logging
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

import wandb
from lightning.pytorch.loggers import WandbLogger
from lightning.pytorch.loggers.logger import DummyLogger

log = logging.getLogger("leaflight")

# In seconds. By default W&B waits for uploads without end; what misses the limit stays on disk for `wandb sync`.
TIMEOUTS = {"init_timeout": 30, "finish_timeout": 300}


def wandb_logger(project: str, out: Path) -> WandbLogger:
    """The logger of `--wandb PROJECT`. It keeps its files in the run folder, and its run ends with the training."""
    logger = ResilientLogger.adopt(WandbLogger(project=project, save_dir=out))
    logger.ends_with_fit = True
    return logger


def new_id() -> str:
    return uuid.uuid4().hex[:8]


class ResilientLogger(WandbLogger):
    """A `WandbLogger` that never prompts, turns failures into warnings, and starts its run on first use.

    Attributes:
        asked: The user's arguments for `wandb.init`.
        ends_with_fit: Whether the run is finished after `fit`. A user's logger stays open, for `Trainer.test`.
    """

    asked: dict[str, Any]
    ends_with_fit = False
    _failures: set[str]
    _given_up = False

    @classmethod
    def adopt(cls, logger: WandbLogger) -> "ResilientLogger":
        """Change a logger in place, so that the user's reference to it goes on reaching the same run."""
        if isinstance(logger, cls):
            return logger
        kind = type(logger)
        logger.__class__ = cls if kind is WandbLogger else type(kind.__name__, (cls, kind), {})
        adopted = cast(ResilientLogger, logger)
        adopted.asked = {**logger._wandb_init, "id": logger._id or os.environ.get("WANDB_RUN_ID")}
        adopted._id, adopted._failures = adopted.asked["id"] or new_id(), set()
        return adopted

    @property
    def experiment(self) -> Any:
        # Lightning reads this before it loads the checkpoint that says which run to continue.
        return self._experiment or _RunOnDemand(self)

    def start(self, **identity: Any) -> Any:
        """The run that is open, or else a new one: as asked, or failing that offline, or failing that a dummy."""
        options = {**self.asked, "id": self._id, **identity}
        if self._experiment is None and not self._given_up:
            with self.surviving("connect, so the run is recorded offline for `wandb sync`"):
                self._open(options)
        if self._experiment is None and not self._given_up:
            with self.surviving("start a run, so nothing is recorded there"):
                self._open({**options, "mode": "offline"})
        self._given_up = self._experiment is None
        return self._experiment or DummyLogger().experiment

    def finish(self, exit_code: int = 0) -> None:
        """End the run, so that the next use starts another."""
        run, self._experiment = self._experiment, None
        if run is not None:
            with self.surviving("finish its run"):
                run.finish(exit_code)

    @contextmanager
    def surviving(self, action: str) -> Iterator[None]:
        """Turn a failure in the block into a warning, once for each action."""
        try:
            yield
        except Exception as error:
            if action not in self._failures and not self._given_up:
                log.warning(f"W&B could not {action}. Training is not affected. {type(error).__name__}: {error}")
            self._failures.add(action)

    def log_hyperparams(self, *arguments: Any, **options: Any) -> None:
        with self.surviving("record the settings"):
            super().log_hyperparams(*arguments, **options)

    def log_metrics(self, *arguments: Any, **options: Any) -> None:
        with self.surviving("log"):
            super().log_metrics(*arguments, **options)

    def after_save_checkpoint(self, checkpoint_callback: Any) -> None:
        with self.surviving("upload a checkpoint"):
            super().after_save_checkpoint(checkpoint_callback)

    def finalize(self, status: str) -> None:
        with self.surviving("upload a checkpoint"):
            super().finalize(status)

    def _open(self, options: dict[str, Any]) -> None:
        given = options.get("settings") or {}
        settings = {name: limit for name, limit in TIMEOUTS.items() if f"WANDB_{name.upper()}" not in os.environ}
        settings |= (
            given if isinstance(given, dict) else {name: getattr(given, name) for name in given.model_fields_set}
        )
        mode = (
            "offline" if self._offline else options.get("mode") or settings.get("mode") or wandb.setup().settings.mode
        )
        needs_login = mode in ("online", "shared") and wandb.run is None and "api_key" not in settings
        if needs_login and not wandb.login(prompt=False, verify=False):
            raise PermissionError("Nobody is logged in. Run `wandb login`, or set WANDB_API_KEY.")
        # W&B's service keeps the working folder that it started in, and loses a run whose path is relative to another.
        folder = options["dir"] and Path(options["dir"]).absolute()
        self._wandb_init = {**options, "dir": folder, "mode": mode, "settings": settings}
        if mode == "offline":
            self._wandb_init["resume"] = None  # The id alone ties offline parts together, and W&B warns of more.
        _ = super().experiment


class _RunOnDemand:
    """Stands for a logger's run, and starts it when anything is asked of it."""

    def __init__(self, logger: ResilientLogger) -> None:
        self._logger = logger

    def __getattr__(self, name: str) -> Any:
        return getattr(self._logger.start(), name)
