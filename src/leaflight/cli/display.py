"""What commands print."""

import logging
from typing import Any

from lightning import Callback, LightningModule, Trainer

from leaflight.errors import some
from leaflight.evaluation.scores import HEADLINES, headlines
from leaflight.report.verdict import counted, trained_groups_sentence

log = logging.getLogger("leaflight")


class EpochLines(Callback):
    """Progress as one line an epoch, for logs and pipes, where a bar would be noise."""

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.is_global_zero and not trainer.sanity_checking:
            _log_epoch(trainer, "val", "validation")

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.is_global_zero and not trainer.enable_validation:
            _log_epoch(trainer, "train", "training")


def _log_epoch(trainer: Trainer, stage: str, title: str) -> None:
    scores = trainer.callback_metrics
    found = [f"{name} {scores[key]:.4f}" for name in ("loss", "accuracy") if (key := f"{stage}_{name}") in scores]
    size = f" at {scores['image_size']:.0f} pixels" if "image_size" in scores else ""
    total = f" of {trainer.max_epochs}" if (trainer.max_epochs or 0) > 0 else ""
    log.info(f"Epoch {trainer.current_epoch + 1}{total}{size}: {title} {', '.join(found)}")


def print_scores(title: str, scores: dict[str, Any]) -> None:
    """A table of the headline scores and their intervals."""
    print(f"\n{title}, {counted(scores)}")
    for name, value in headlines(scores).items():
        bounds = scores["intervals"][name]
        interval = "95% interval {:.4f} to {:.4f}".format(*bounds) if bounds else "too few for an interval"
        print(f"  {name:<11}{value:.4f}   {interval:<29}   {HEADLINES[name]}")
    if undefined := [name for name, row in scores["per_class"].items() if row["auc"] is None]:
        print(f"  These images cannot define a score for {some(undefined)}, which the means leave out.")
    if "unseen_groups" in scores:
        print(f"  {trained_groups_sentence(scores)}")
    if unseen := scores.get("unseen_groups"):
        print_scores(f"{title}, unseen groups only", unseen)
