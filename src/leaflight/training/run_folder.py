"""The callback that gives a stock Trainer the files of `leaflight fit`."""

import logging
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from lightning import LightningModule, Trainer

from leaflight import runs
from leaflight.data.module import ImageDataModule
from leaflight.errors import LeaflightError
from leaflight.inference.predictor import Predictor
from leaflight.models import checkpoint as stored
from leaflight.models.classifier import ImageClassifier
from leaflight.storage import refuse_inside, require_space, write_text
from leaflight.training.checkpoints import BestAndLast
from leaflight.training.config import resolved_config
from leaflight.training.intake import Intake
from leaflight.training.results import Results, conclude

log = logging.getLogger("leaflight")


class RunFolder(BestAndLast):
    """Writes a run folder: checkpoints while training, then the calibrated model, scores, submission and report.

    It needs an `ImageClassifier` and an `ImageDataModule`. When `fit` returns, the model holds its best weights, and
    `results` the scores.

    Args:
        out: The folder. It must not hold an earlier run, unless that is resumed.
        resume: Continue the run in `out`. Pass `ckpt_path=callback.resume_from` to `Trainer.fit`.
        config: Settings to record in `config.yaml` beside those that are read from the Trainer, model and data.
    """

    def __init__(
        self, out: str | os.PathLike[str], *, resume: bool = False, config: Mapping[str, Any] | None = None
    ) -> None:
        super().__init__(Path(out))
        self.out, self.resume, self.config = Path(out), resume, config
        self.results: Results | None = None
        self._concluded = False

    @property
    def state_key(self) -> str:
        return "leaflight.RunFolder"

    @property
    def resume_from(self) -> Path | None:
        """The checkpoint to continue from, if the run is resumed and got as far as writing one."""
        last = self.folder / runs.LAST
        return last if self.resume and last.is_file() else None

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        if stage != "fit":
            return
        _, data = _parts_of(trainer)
        if data.root is not None:
            refuse_inside(self.out, data.root)
        if trainer.is_global_zero:
            runs.refuse_occupied(self.out, resume=self.resume)
        self._concluded = False

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        model, data = _parts_of(trainer)
        prints = data.parts.fingerprints
        # Only weights that were trained on another split can have seen validation images that this one holds out.
        earlier = np.setdiff1d(model.provenance.trained_on, prints["train"])
        if seen := int(np.isin(prints["val"], earlier).sum()):
            raise LeaflightError(
                f"These weights were trained on {seen:,} images that are now held out for validation, so the scores "
                "would be too good. Keep the earlier run's data, seed and shares, or start afresh."
            )
        model.provenance = model.provenance.after_training(vars(data.preprocessing), data.flips, prints)
        intake = Intake.of(data)
        if not trainer.is_global_zero:
            return
        if data.fold == 0:
            log.info("\n".join(intake.lines))
        runs.mark(self.out, folds=data.folds, finished=False)
        for litter in self.out.rglob(".*.partial"):
            litter.unlink()
        if data.fold == 0:
            config = resolved_config(trainer, model, data, self.config)
            write_text(self.out / runs.CONFIG, yaml.safe_dump(config, sort_keys=False, allow_unicode=True))
        # The best weights, and the latest with Adam's two moments twice over, since the old file outlives the write.
        require_space(self.out, sum(p.nbytes * (7 if p.requires_grad else 3) for p in model.parameters()))

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._conclude(trainer)

    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        # Lightning skips the training hooks when a resumed run has no epoch left.
        if not self._concluded:
            pl_module.to(trainer.strategy.root_device)
            self._conclude(trainer)
            pl_module.cpu()

    def finish(self, trainer: Trainer, model: ImageClassifier, data: ImageDataModule) -> None:
        """Write the results, once the model holds its best weights."""
        self.results = conclude(self.out, Predictor([model], trainer.strategy), [data], [self.folder])

    def _conclude(self, trainer: Trainer) -> None:
        model, data = _parts_of(trainer)
        if not self.history:
            raise LeaflightError("No epoch was trained, so there are no results. Check the Trainer's limits.")
        self._concluded = True
        self.write_history(trainer)
        best = stored.read(self.folder / runs.MODEL)["state_dict"] if trainer.is_global_zero else {}
        model.load_state_dict(trainer.strategy.broadcast(best))
        self.finish(trainer, model.eval(), data)
        model.train()


def _parts_of(trainer: Trainer) -> tuple[ImageClassifier, ImageDataModule]:
    model, data = trainer.lightning_module, getattr(trainer, "datamodule", None)
    if not isinstance(model, ImageClassifier) or not isinstance(data, ImageDataModule):
        raise LeaflightError("RunFolder needs trainer.fit(an ImageClassifier, datamodule=an ImageDataModule).")
    return model, data
