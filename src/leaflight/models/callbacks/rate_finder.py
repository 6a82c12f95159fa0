"""Keep the suggestion of `Tuner.lr_find` out of the noise."""

import logging
from functools import partial
from typing import Any

import numpy as np
from lightning import Callback, Trainer
from lightning.pytorch.callbacks import LearningRateFinder

log = logging.getLogger("leaflight")

# Lightning's smoothing needs this many steps to settle.
SETTLING_STEPS = 10
# Falls are measured over this share of the search, which evens out the noise of single batches.
WINDOW_SHARE = 0.08


class SuggestFromDescent(Callback):
    """Has the finder skip the rates below those at which the loss really falls.

    Lightning divides each change of the loss by the change of the rate. At the smallest rates that magnifies the noise
    between batches a million times, and it suggests about 1e-7 for any model.
    """

    def teardown(self, trainer: Trainer, pl_module: Any, stage: str) -> None:
        for callback in trainer.callbacks:  # type: ignore[attr-defined]
            finder = callback.optimal_lr if isinstance(callback, LearningRateFinder) else None
            if finder is None or (start := descent_start(finder.results.get("loss", []))) is None:
                continue
            was_applied = finder.suggestion() == pl_module.lr
            finder.suggestion = partial(finder.suggestion, skip_begin=start)  # type: ignore[method-assign]
            if was_applied and (rate := finder.suggestion()):
                pl_module.lr = rate
                log.info(f"That rate was noise. The loss falls from {rate:.2g}, which the model takes.")


def descent_start(losses: list[float]) -> int | None:
    """The step from which the steepest descent is at least half as steep as it gets; None if the loss never falls."""
    window = max(2, round(WINDOW_SHARE * len(losses)))
    settled = np.asarray(losses[SETTLING_STEPS:])
    falls = np.nan_to_num(settled[:-window] - settled[window:], posinf=0, neginf=0)
    if not len(falls) or falls.max() <= 0:
        return None
    gentle = np.flatnonzero(falls[: falls.argmax()] < falls.max() / 2)
    return SETTLING_STEPS + (int(gentle[-1]) + 1 if len(gentle) else 0) + window // 2 - 1
