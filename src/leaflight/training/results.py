"""Turn trained models into a run's results: calibration, scores, the submission and the report."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from leaflight import runs
from leaflight.data.imageset import ImageSet
from leaflight.data.module import ImageDataModule
from leaflight.evaluation.calibration import Calibration
from leaflight.evaluation.predictions import Predictions
from leaflight.evaluation.scores import headlines, score
from leaflight.evaluation.submission import fill_submission
from leaflight.evaluation.uncertainty import score_with_uncertainty
from leaflight.inference.held_out import calibrated, calibration_options, out_of_fold
from leaflight.inference.mistakes import Mistake, worst_mistakes
from leaflight.inference.predictor import Predictor
from leaflight.models import checkpoint as stored
from leaflight.report.run import write_run_report
from leaflight.spreadsheet import write_csv
from leaflight.storage import write_text
from leaflight.training.intake import Intake

# Training scores come from a sample of about this many pixels: enough to show overfitting, at little cost.
TRAIN_SAMPLE_PIXELS = 200 * 224**2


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


def conclude(out: Path, predictor: Predictor, folds: list[ImageDataModule], folders: list[Path]) -> Results:
    """Calibrate a run's models on their held-out images, and write its results. Every process must call this.

    Args:
        out: The run folder.
        predictor: The best model of each fold; a plain run is one fold.
        folds: Each model's data.
        folders: Where each model's checkpoint and history are.
    """
    data, held_out = folds[0], [fold.parts.val for fold in folds]
    intake = Intake.of(data)
    raw = out_of_fold(predictor, held_out)
    validation = calibrated(predictor.models[0], raw)
    calibration = Calibration.fit(raw, **calibration_options(predictor.models[0]))
    for model in predictor.models:
        model.temperature.fill_(calibration.temperature)
        model.thresholds.copy_(torch.from_numpy(calibration.thresholds.astype(np.float32)))
    training = Predictor(predictor.models[:1], predictor.strategy).predict_set(_sample(data.parts.train))
    scores = score_with_uncertainty(validation)
    scores["task"] = data.task
    scores["train"] = {**headlines(score(training)), "images": len(training)}
    if data.parts.test:
        scores["test"] = score_with_uncertainty(predictor.predict_set(data.parts.test))
    submitted = predictor.predict_set(intake.to_submit) if intake.to_submit else None
    results = Results(scores, validation, worst_mistakes(validation, predictor.models, held_out))
    if not predictor.strategy.is_global_zero:
        return results

    for folder in folders:
        _store_calibration(folder / runs.MODEL, calibration)
    write_csv(validation.to_frame(), out / runs.VALIDATION)
    write_text(out / runs.METRICS, json.dumps(scores, indent=2, ensure_ascii=False))
    if submitted:
        # Not through `write_csv`: a competition wants its ids exactly as it gave them.
        submission = fill_submission(data.layout.sample_submission, submitted)
        write_text(out / runs.SUBMISSION, submission.to_csv(index=False, lineterminator="\n"))
    if intake.skipped:
        write_csv(pd.DataFrame(intake.skipped, columns=["id", "reason"]), out / runs.SKIPPED)
    histories = [pd.read_csv(folder / runs.HISTORY) for folder in folders]
    write_run_report(out / runs.REPORT, scores, validation, training, histories, results.mistakes, intake.lines)
    runs.mark(out, folds=len(folds), finished=True)
    return results


def _sample(images: ImageSet) -> ImageSet:
    count = max(100, TRAIN_SAMPLE_PIXELS // images.preprocessing.size**2)
    return images.take(np.sort(np.random.default_rng(0).permutation(len(images))[:count]))


def _store_calibration(path: Path, calibration: Calibration) -> None:
    checkpoint = stored.read(path)
    checkpoint["state_dict"]["temperature"] = torch.tensor(calibration.temperature)
    checkpoint["state_dict"]["thresholds"] = torch.from_numpy(calibration.thresholds).float()
    stored.write(checkpoint, path)
