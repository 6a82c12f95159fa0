"""The callback that gives a stock Trainer the files of `leaflight fit`."""

import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from lightning import Trainer

from leaflight import config_text, runs
from leaflight.data.module import ImageDataModule
from leaflight.errors import LeaflightError
from leaflight.models import checkpoint as stored
from leaflight.models.classifier import ImageClassifier
from leaflight.models.description import is_stock, own_hooks
from leaflight.models.modes import evaluating
from leaflight.report.verdict import kept_sentence
from leaflight.storage import refuse_inside, require_space, write_text
from leaflight.tracking.dashboard import dashboard_of, logger_of
from leaflight.training.checkpoints import BestAndLast
from leaflight.training.config import resolved_config
from leaflight.training.handover import Handover
from leaflight.training.outcome import Outcome, predict_outcome, predict_tests
from leaflight.training.results import Results, finish_run
from leaflight.training.summary import DataSummary

log = logging.getLogger("leaflight")


class RunFolder(BestAndLast):
    """Writes a run folder: checkpoints while training, then the calibrated model, scores, submission and report.

    It needs an `ImageClassifier`, and an `ImageDataModule` or any training and validation loaders. When `fit` returns,
    the model holds its best weights, and `results` the scores.

    Args:
        out: The folder. It must not hold an earlier run, unless that is unfinished and resumed.
        resume: Continue the run in `out`. Pass `ckpt_path=callback.resume_from` to `Trainer.fit`.
        config: Settings to record in `config.yaml` beside those that are read from the Trainer, model and data.
    """

    # Whether the run ends with a final model on every labelled image, which takes several Trainers: see `fit`.
    refit = False
    # Lines for the summary, on choices that were made before the Trainer was.
    notes: Sequence[str] = ()

    def __init__(
        self, out: str | os.PathLike[str], *, resume: bool = False, config: Mapping[str, Any] | None = None
    ) -> None:
        self.out, self.resume, self.config = Path(out).expanduser(), resume, config
        super().__init__(self.out)
        self._handover = Handover()
        self._summary = DataSummary()
        self._is_finished = False

    @property
    def results(self) -> Results | None:
        """What the run found, once it is finished."""
        return self._handover.get()

    @property
    def resume_from(self) -> Path | None:
        """The checkpoint to continue from, if the run is resumed and got as far as writing one."""
        last = self.folder / runs.LAST
        return last if self.resume and last.is_file() else None

    @property
    def trained_epochs(self) -> int:
        return int(self.history[-1]["epoch"])

    def setup(self, trainer: Trainer, pl_module: Any, stage: str) -> None:
        if stage != "fit":
            return
        if not isinstance(pl_module, ImageClassifier):
            raise LeaflightError(f"RunFolder needs an ImageClassifier, and this is a {type(pl_module).__name__}.")
        data = trainer.datamodule  # type: ignore[attr-defined]
        if not isinstance(data, ImageDataModule) and not trainer.enable_validation:
            raise LeaflightError("RunFolder needs validation images: trainer.fit(model, train_loader, val_loader).")
        if trainer.max_epochs == 0 or trainer.max_steps == 0 or trainer.limit_train_batches == 0:
            raise LeaflightError("No epoch would be trained. Check the Trainer's max_epochs, max_steps and limits.")
        if trainer.is_global_zero:
            require_writable(self.out, data, resume=self.resume)
        record = self.restore_layers(pl_module, repair=trainer.is_global_zero)
        if record and isinstance(data, ImageDataModule) and data.folds == 1 and not data.is_refit:
            data.keep_split([record.provenance])
        self._is_finished = False

    def restore_layers(self, model: ImageClassifier, *, repair: bool = False) -> stored.Record | None:
        """Check the checkpoint of a resumed run, and build the layers from it, so that nothing is downloaded."""
        if self.resume_from:
            last = stored.read(self.resume_from)
            model.build_for(record := stored.Record.of(last))
            if repair:
                self.repair_best(last)
            return record
        if self.resume and (self.folder / runs.MODEL).is_file():
            raise LeaflightError(
                f"{self.folder} has no {runs.LAST}, so it cannot be resumed. "
                f"To train on from its weights, give --ckpt_path {self.folder / runs.MODEL} with a new --out."
            )
        return None

    def on_fit_start(self, trainer: Trainer, pl_module: Any) -> None:
        super().on_fit_start(trainer, pl_module)
        if self.resume_from and not self.history:
            raise LeaflightError(f"To resume {self.out}, pass ckpt_path=callback.resume_from to Trainer.fit.")
        data = trainer.datamodule  # type: ignore[attr-defined]
        if isinstance(data, ImageDataModule):
            _refuse_seen(pl_module, data)
            pl_module.provenance = pl_module.provenance.after(data.parts.provenance)
            self._summary = DataSummary.of(data, [*[f"Network: {pl_module.plan}"] * bool(pl_module.plan), *self.notes])
        config = {**resolved_config(trainer, pl_module, self.config), "refit": self.refit}
        if dashboard := dashboard_of(trainer):
            dashboard.run_config = config
        if not trainer.is_global_zero:
            return
        runs.mark(self.out, folds=config["folds"], refit=self.refit, finished=False)
        for litter in self.out.rglob(".*.partial"):
            litter.unlink()
        self.announce(data, config)
        # The best weights, and the latest with Adam's two moments twice over, since the old file outlives the write.
        require_space(self.out, sum(p.nbytes * (7 if p.requires_grad else 3) for p in pl_module.parameters()))

    def announce(self, data: Any, config: dict[str, Any]) -> None:
        """Say what the data holds and record the settings, once for a run."""
        if getattr(data, "fold", 0) == 0:
            log.info("\n".join(self._summary.lines))
            write_text(self.out / runs.CONFIG, config_text.as_file(config))

    def on_validation_batch_end(
        self, trainer: Trainer, pl_module: Any, outputs: Any, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        if trainer.state.fn == "fit" and not (batch_idx or dataloader_idx or self.history):
            _require_logits(pl_module, batch)

    def on_train_end(self, trainer: Trainer, pl_module: Any) -> None:
        self._finish_with_best(trainer, pl_module)

    def on_fit_end(self, trainer: Trainer, pl_module: Any) -> None:
        # Lightning skips the training hooks when a resumed run has no epoch left.
        if not self._is_finished:
            self._finish_with_best(trainer, pl_module.to(trainer.strategy.root_device))
            pl_module.cpu()

    def finish(self, trainer: Trainer, model: ImageClassifier, data: Any) -> None:
        """Write the results, once the model holds its best weights."""
        results = finish_run(self.out, [self._outcome(trainer, model)], model, write=trainer.is_global_zero)
        self._handover.put(results, is_first_child=trainer.local_rank == 0)
        if trainer.is_global_zero:
            show_results(trainer, logger_of(trainer), self.out, results)

    def _outcome(self, trainer: Trainer, model: ImageClassifier) -> Outcome:
        trained = predict_tests(trainer, model, self._summary, self.folder, self.trained_epochs, wanted=not self.refit)
        return predict_outcome(trainer, model, trained, self.best_epoch)

    def _finish_with_best(self, trainer: Trainer, model: ImageClassifier) -> None:
        if not self.history:
            raise LeaflightError("No epoch was trained, so there are no results. Check the Trainer's limits.")
        self._is_finished = True
        self.write_history(trainer)
        best = stored.read(self.folder / runs.MODEL)["state_dict"] if trainer.is_global_zero else {}
        model.load_state_dict(trainer.strategy.broadcast(best))
        trainer.validating = True  # Hooks must treat these batches as they did those of validation.
        try:
            with evaluating(model):
                self.finish(trainer, model, trainer.datamodule)  # type: ignore[attr-defined]
        finally:
            trainer.training = True


def require_writable(out: Path, data: Any, *, resume: bool) -> None:
    """Refuse a run folder that lies in the data, or in which something would be lost."""
    if isinstance(data, ImageDataModule) and data.root is not None:
        refuse_inside(out, data.root)
    runs.refuse_occupied(out, resume=resume)


def show_results(trainer: Trainer, logger: Any, out: Path, results: Results) -> None:
    """Say which epoch was kept, and fill the W&B dashboard if there is one."""
    log.info(kept_sentence(results.scores))
    if logger and (dashboard := dashboard_of(trainer)):
        dashboard.show_scores(logger, results.scores, results.validation, trainer.global_step)
        dashboard.send_run(logger, out, results.scores, results.mistakes, trainer.global_step)


def _require_logits(model: ImageClassifier, batch: Any) -> None:
    """Find out at the first validation, and not at the end, that the results could not be made."""
    if not is_stock(type(model), "raw_probabilities") or not own_hooks(type(model)):
        return
    inputs = model.unpack(batch)[0]
    output, shape = model(*inputs), (len(inputs[0]), len(model.labels.classes))
    if getattr(output, "shape", None) != shape:
        found = tuple(output.shape) if hasattr(output, "shape") else f"a {type(output).__name__}"
        raise LeaflightError(f"forward must return a logit for each image and class, {shape}, but gave {found}.")


def _refuse_seen(model: ImageClassifier, data: ImageDataModule) -> None:
    split = data.parts.provenance
    # Only weights that were trained on another split can have seen validation images that this one holds out.
    earlier = np.setdiff1d(model.provenance.trained_on, split.trained_on)
    if seen := int(np.isin(split.validated_on, earlier).sum()):
        raise LeaflightError(
            f"These weights were trained on {seen:,} images that are now held out for validation, so the scores "
            "would be too good. Keep the earlier run's data, seed and shares, or start afresh. "
            f"Of a run with --refit, start from fold_0/{runs.MODEL}."
        )
