"""Score a trained model on labelled data, using only images that it was not trained on."""

from typing import Literal

import numpy as np

from leaflight.data.module import ImageDataModule
from leaflight.data.parts import fingerprints
from leaflight.errors import LeaflightError
from leaflight.evaluation.calibration import cross_fit
from leaflight.evaluation.predictions import Predictions
from leaflight.inference.predictor import Predictor


def predict_held_out(predictor: Predictor, data: ImageDataModule, part: Literal["val", "test"]) -> Predictions:
    """Predictions with the truth beside them, as `leaflight validate` and `leaflight test` score them.

    Models know the images that they have seen by their pixels, so no option has to repeat the run's split. `val` takes
    the run's validation images where the data holds them, each predicted by the fold that held it out. Otherwise, and
    for `test`, it takes the data's own set of that name, or else every image that the run has not seen.
    """
    models = predictor.models
    data = data.for_model(models[0])
    predictor = predictor.with_data(data)
    given = data.pool.val if part == "val" else data.pool.test
    images = given or data.pool.main
    prints = fingerprints(images)
    trained = np.isin(prints, np.concatenate([model.provenance.trained_on for model in models]))
    validated = [np.isin(prints, model.provenance.validated_on) for model in models]
    seen = trained | np.any(validated, axis=0)
    if part == "val" and np.any(validated) and (seen.all() or not given) and (trained.any() or seen.all()):
        held_out = [(fold, images.take(np.flatnonzero(rows))) for fold, rows in enumerate(validated) if rows.any()]
        raw = Predictions.concatenate([predictor.predict_raw(images, fold) for fold, images in held_out])
        # The stored calibration was fitted on these very rows, so it is cross-fitted afresh for scoring.
        return cross_fit(raw, temperature=models[0].recipe.calibrate, thresholds=models[0].recipe.tune_thresholds)
    rows = np.arange(len(images)) if given else np.flatnonzero(~seen)
    if not len(rows):
        raise LeaflightError(
            "The run has seen every labelled image in this data, so none can give an honest score. Give other labelled "
            "images, or train with --data.test_share. For a test set without labels, use leaflight predict."
        )
    return predictor.predict_set(images.take(rows))
