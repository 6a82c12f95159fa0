"""Score a trained model on labelled data, using only images that it was not trained on."""

import logging
from dataclasses import replace
from typing import Literal

import numpy as np

from leaflight.data.module import ImageDataModule
from leaflight.data.recognition import recognise
from leaflight.errors import LeaflightError, some
from leaflight.evaluation.calibration import cross_fit
from leaflight.evaluation.predictions import Predictions
from leaflight.inference.predictor import Predictor

log = logging.getLogger("leaflight")


def predict_held_out(predictor: Predictor, data: ImageDataModule, part: Literal["val", "test"]) -> Predictions:
    """Predictions with the truth beside them, as `leaflight validate` and `leaflight test` score them.

    Models know the images that they have seen by their pixels, so no option has to repeat the run's split. `val` takes
    the run's validation images where the data holds them, each predicted by the fold that held it out. Otherwise, and
    for `test`, it takes the data's own set of that name, or else every image that the run has not seen. A training
    image or a copy of one is never among them, so the final model of a `refit` has no `val` on its own data.
    """
    models = predictor.models
    data = data.for_model(models[0])
    predictor, pool = predictor.with_data(data), data.pool
    given = pool.val if part == "val" else pool.test
    images = given or pool.main
    known = recognise(pool, images, [model.provenance for model in models])
    trained, validated = known.trained.any(axis=0), known.validated.any(axis=0)
    seen = trained | validated
    if part == "val" and trained.any() and not any(len(model.provenance.validated_on) for model in models):
        raise LeaflightError(
            "This is the final model of a run with --refit, which was trained on the validation images too. The run's "
            "metrics.json has the held-out scores. To repeat them, "
            "give validate the run folder, or load it with scored=True."
        )
    if part == "val" and validated.any() and (seen.all() or not given) and (trained.any() or seen.all()):
        each = []
        for fold, rows in enumerate(map(np.flatnonzero, known.validated)):
            if len(rows):
                raw = predictor.predict_raw(images.take(rows), fold)
                each.append(replace(raw, groups=known.groups[rows], trained_groups=known.trained_groups[fold, rows]))
        raw = Predictions.concatenate(each)
        # The stored calibration was fitted on these very rows, so it is cross-fitted afresh for scoring.
        return cross_fit(raw, temperature=models[0].recipe.calibrate, thresholds=models[0].recipe.tune_thresholds)
    left_out = trained if given else seen
    if left_out.all():
        raise LeaflightError(
            "The run has seen every labelled image in this data, so none can give an honest score. Give other labelled "
            "images, or train with --data.test_share. For a test set without labels, use leaflight predict."
        )
    if left_out.any():
        names = some(images.take(np.flatnonzero(left_out)).manifest.ids, 3)
        log.info(f"Left out {left_out.sum():,} images that the run has seen, or copies of them: {names}.")
    rows = np.flatnonzero(~left_out)
    predictions = predictor.predict_set(images.take(rows))
    return replace(predictions, groups=known.groups[rows], trained_groups=known.trained_groups[:, rows].max(axis=0))
