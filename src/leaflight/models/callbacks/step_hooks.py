"""A callback whose hooks sit on the model for one step at a time, so that no copy or pickle of it ever has them."""

from typing import Any

from lightning import Callback, Trainer
from torch.utils.hooks import RemovableHandle


class StepHooks(Callback):
    """Calls `attach` before each training, validation and test step, and removes those hooks after it."""

    def __init__(self) -> None:
        self._handles: list[RemovableHandle] = []

    def attach(self, trainer: Trainer, model: Any) -> list[RemovableHandle]:
        """Register this step's hooks."""
        raise NotImplementedError

    def after_step(self, trainer: Trainer, model: Any, outputs: Any, batch: Any, loader: int) -> None:
        """Use what the hooks saw."""

    def on_train_batch_start(self, trainer: Trainer, pl_module: Any, *step: Any, **named: Any) -> None:
        self._detach()
        self._handles = self.attach(trainer, pl_module)

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: Any, outputs: Any, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        self._detach()
        self.after_step(trainer, pl_module, outputs, batch, dataloader_idx)

    on_validation_batch_start = on_test_batch_start = on_train_batch_start
    on_validation_batch_end = on_test_batch_end = on_train_batch_end

    def on_exception(self, trainer: Trainer, pl_module: Any, exception: BaseException) -> None:
        self._detach()

    def _detach(self) -> None:
        while self._handles:
            self._handles.pop().remove()
