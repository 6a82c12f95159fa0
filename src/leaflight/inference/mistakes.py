"""A run's most confident mistakes, with pictures of where the model looked."""

from dataclasses import dataclass

import numpy as np

from leaflight.data.imageset import ImageSet
from leaflight.evaluation.predictions import Predictions
from leaflight.inference.heatmaps import heat_maps, overlay
from leaflight.models.classifier import ImageClassifier

MOST_MISTAKES = 16


@dataclass(frozen=True, eq=False)
class Mistake:
    """One wrong prediction. `heat` shows the image under the heat map of `suspect`, the likeliest predicted class."""

    id: str
    truth: str
    prediction: str
    suspect: str
    probability: float
    pixels: np.ndarray
    heat: np.ndarray


def worst_mistakes(predictions: Predictions, models: list[ImageClassifier], held_out: list[ImageSet]) -> list[Mistake]:
    """The wrong rows with the highest loss, of predictions that list each model's `held_out` images in turn."""
    labels, truth = predictions.labels, predictions.truth
    ranked = np.argsort(-labels.log_losses(predictions.probabilities, truth), kind="stable")
    worst = ranked[(predictions.decisions != truth).any(axis=1)[ranked]][:MOST_MISTAKES]
    # A label that was wrongly predicted says more than one that was right.
    suspects = (predictions.probabilities + (predictions.decisions & ~truth)).argmax(axis=1)
    mistakes, start = {}, 0
    for model, images in zip(models, held_out, strict=True):
        rows = worst[(worst >= start) & (worst < start + len(images))]
        pixels = images.pixels(rows - start)
        heats = overlay(pixels, heat_maps(model, pixels, suspects[rows]))
        for row, picture, heat in zip(rows, pixels, heats, strict=True):
            actual, predicted = labels.decode(np.stack([truth[row], predictions.decisions[row]]))
            suspect, probability = labels.classes[suspects[row]], float(predictions.probabilities[row, suspects[row]])
            mistakes[row] = Mistake(predictions.ids[row], actual, predicted, suspect, probability, picture, heat)
        start += len(images)
    return [mistakes[row] for row in worst]
