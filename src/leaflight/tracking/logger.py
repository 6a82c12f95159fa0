"""Lightning's W&B logger, made unable to stop or stall a training run."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from lightning.pytorch.loggers import WandbLogger
from lightning.pytorch.loggers.logger import DummyLogger, rank_zero_experiment

log = logging.getLogger("leaflight")

# In seconds. By default W&B waits for uploads without end; what misses the limit stays on disk for `wandb sync`.
TIMEOUTS = {"init_timeout": 30, "finish_timeout": 300}


class Failures:
    """Turns failures into warnings, one for each action."""

    def __init__(self) -> None:
        self.actions: set[str] = set()

    @contextmanager
    def surviving(self, action: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if action not in self.actions:
                log.warning(f"W&B could not {action}. Training is not affected. {type(error).__name__}: {error}")
            self.actions.add(action)


@contextmanager
def default_settings(**values: Any) -> Iterator[None]:
    """Settings for a run that starts in the block. The arguments of `wandb.init` beat them."""
    import wandb

    settings = wandb.setup().settings
    before = {name: getattr(settings, name) for name in values}
    try:
        for name, value in values.items():
            setattr(settings, name, value)
        yield
    finally:
        for name, value in before.items():
            setattr(settings, name, value)


class ResilientLogger(WandbLogger):
    """A `WandbLogger` that never prompts, records offline if it cannot connect, and turns failures into warnings."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.failures = Failures()
        self._is_settled = options.get("experiment") is not None
        self._has_run = self._is_settled
        self._needs_login = not options.get("offline") and options.get("mode") not in ("offline", "disabled")

    @property
    @rank_zero_experiment
    def experiment(self) -> Any:
        if not self._is_settled:
            self._is_settled = True
            with self.failures.surviving("connect, so the run is recorded offline for `wandb sync`"):
                self._start()
            if not self._has_run:
                with self.failures.surviving("start a run, so nothing is recorded there"):
                    self._start(mode="offline")
        return super().experiment if self._has_run else DummyLogger().experiment

    def log_hyperparams(self, *arguments: Any, **options: Any) -> None:
        with self.failures.surviving("record the settings"):
            if self._has_run or not self._is_settled:
                super().log_hyperparams(*arguments, **options)

    def log_metrics(self, *arguments: Any, **options: Any) -> None:
        with self.failures.surviving("log"):
            super().log_metrics(*arguments, **options)

    def after_save_checkpoint(self, checkpoint_callback: Any) -> None:
        with self.failures.surviving("upload a checkpoint"):
            super().after_save_checkpoint(checkpoint_callback)

    def finalize(self, status: str) -> None:
        with self.failures.surviving("upload a checkpoint"):
            super().finalize(status)

    def _start(self, **settings: Any) -> None:
        import wandb

        settings |= {name: limit for name, limit in TIMEOUTS.items() if f"WANDB_{name.upper()}" not in os.environ}
        with default_settings(**settings):
            is_online = self._needs_login and wandb.setup().settings.mode in ("online", "shared")
            if is_online and wandb.run is None and not wandb.login(prompt=False, verify=False):
                raise PermissionError("Nobody is logged in. Run `wandb login`, or set WANDB_API_KEY.")
            self._has_run = super().experiment is not None
