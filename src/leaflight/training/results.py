"""Turn the outcomes of a run's models into its results: calibration, scores, the submission and the report."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from leaflight import runs
from leaflight.evaluation.calibration import Calibration, cross_fit
from leaflight.evaluation.predictions import Mistake, Predictions
from leaflight.evaluation.run_files import write_scores
from leaflight.evaluation.scores import headlines, own_scores, score
from leaflight.evaluation.submission import fill_submission
from leaflight.evaluation.uncertainty import score_with_uncertainty
from leaflight.inference.mistakes import Picture, worst_mistakes
from leaflight.labels import LabelSpace
from leaflight.models import checkpoint as stored
from leaflight.models.classifier import ImageClassifier
from leaflight.models.migrations import RECORD_KEY
from leaflight.report.run import write_run_report
from leaflight.report.verdict import refit_sentence
from leaflight.spreadsheet import write_csv
from leaflight.storage import write_text
from leaflight.training.outcome import Outcome, Trained


@dataclass(frozen=True)
class Results:
    """What a finished run found.

    Attributes:
        scores: The contents of `metrics.json`.
        validation: The held-out predictions, as in `validation.csv`.
        mistakes: The most confident of those that are wrong.
    """

    scores: dict[str, Any]
    validation: Predictions
    mistakes: list[Mistake]


def full_scores(predictions: Predictions, model: ImageClassifier) -> dict[str, Any]:
    """The built-in scores with their intervals, and the model's own metrics."""
    scores = score_with_uncertainty(predictions)
    own = own_scores(model.configure_metrics(), predictions)
    return scores | {f"own_{name}" if name in scores else name: value for name, value in own.items()}


def finish_run(
    out: Path, outcomes: list[Outcome], model: ImageClassifier, *, write: bool, final: Trained | None = None
) -> Results:
    """Calibrate on the held-out images, score, and write the results.

    Args:
        out: The run folder.
        outcomes: Those of each fold; a plain run is one fold.
        model: One of the run's models, which gets the calibration.
        write: Whether this is the process that writes.
        final: The model that was trained on the held-out images too. It gets their calibration, and predicts the rest.
    """
    raw = Predictions.concatenate([outcome.validation for outcome in outcomes])
    wanted = {"temperature": model.recipe.calibrate, "thresholds": model.recipe.tune_thresholds}
    # Each row is scored with a calibration that was fitted on other rows.
    calibration, validation = Calibration.fit(raw, **wanted), cross_fit(raw, **wanted)
    model.data_spec = replace(model.data_spec, labels=_calibrated_labels(model.labels, calibration))
    model.temperature.fill_(calibration.temperature)
    model.thresholds.copy_(torch.from_numpy(calibration.thresholds.astype(np.float32)))

    scores = {**full_scores(validation, model), "task": model.labels.task, "monitor": model.recipe.monitor}
    for name in ("best_epoch", "epochs"):
        each = [getattr(outcome, name) for outcome in outcomes]
        scores[name] = each if len(each) > 1 else each[0]
    if training := _ensemble([outcomes[0].training], calibration):
        scores["train"] = {**headlines(score(training)), "images": len(training)}
    predicting: Sequence[Trained] = [final] if final else outcomes
    if test := _ensemble([each.test for each in predicting], calibration):
        scores["test"] = full_scores(test, model)
    if final:
        scores["refit"] = {"images": final.summary.train_images, "epochs": final.epochs}
        scores["refit"]["note"] = refit_sentence(scores)
    results = Results(scores, validation, worst_mistakes(validation, _pictures(outcomes)))
    if not write:
        return results

    summary = outcomes[0].summary.followed_by(final.summary) if final else outcomes[0].summary
    for outcome in [*outcomes, final] if final else outcomes:
        _complete_checkpoint(outcome, calibration)
    write_scores(out, scores, validation)
    if submitted := _ensemble([each.submitted for each in predicting], calibration):
        # Not through `write_csv`: a competition wants its ids exactly as it gave them.
        submission = fill_submission(summary.sample_submission, submitted)
        write_text(out / runs.SUBMISSION, submission.to_csv(index=False, lineterminator="\n"))
    if summary.skipped:
        write_csv(pd.DataFrame(summary.skipped, columns=["id", "reason"]), out / runs.SKIPPED)
    histories = [pd.read_csv(outcome.folder / runs.HISTORY) for outcome in outcomes]
    own = {
        name: scores[name]
        for name in map(str, model.configure_metrics())
        if name not in headlines(scores) and name in scores
    }
    write_run_report(out / runs.REPORT, scores, validation, training, histories, results.mistakes, summary.lines, own)
    runs.mark(out, folds=len(outcomes), refit=final is not None, finished=True)
    return results


def _ensemble(raw: list[Predictions | None], calibration: Calibration) -> Predictions | None:
    """The mean of the models' calibrated probabilities, as `Predictor` takes it."""
    members = [calibration.apply(each) for each in raw if each]
    return Predictions.blend(members, calibration.thresholds) if members else None


def _calibrated_labels(labels: LabelSpace, calibration: Calibration) -> LabelSpace:
    """Every fold gets the one correction, as it gets the one temperature."""
    return replace(labels, prior_shift=calibration.labels.prior_shift, correction=calibration.labels.correction)


def _pictures(outcomes: list[Outcome]) -> dict[int, Picture]:
    starts = np.cumsum([0, *(len(outcome.validation) for outcome in outcomes)]).tolist()
    return {
        start + row: picture
        for start, outcome in zip(starts, outcomes, strict=False)
        for row, picture in outcome.pictures.items()
    }


def _complete_checkpoint(outcome: Trained, calibration: Calibration) -> None:
    checkpoint = stored.read(path := outcome.folder / runs.MODEL)
    checkpoint[stored.KEY]["probes"] = outcome.probes
    record = stored.Record.of(checkpoint)
    spec = replace(record.spec, labels=_calibrated_labels(record.spec.labels, calibration))
    checkpoint["state_dict"][RECORD_KEY] = replace(record, spec=spec).to_tensor()
    checkpoint["state_dict"]["temperature"] = torch.tensor(calibration.temperature)
    checkpoint["state_dict"]["thresholds"] = torch.from_numpy(calibration.thresholds).float()
    stored.write(checkpoint, path)
