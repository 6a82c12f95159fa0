"""A run's most confident mistakes, with pictures of where the model looked."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from leaflight.evaluation.predictions import Mistake, Predictions
from leaflight.inference.heatmaps import heat_maps, overlay
from leaflight.models.classifier import ImageClassifier

MOST_MISTAKES = 16


class Picture(NamedTuple):
    """An image as the network saw it, and the same under the heat map of the class numbered `suspect`."""

    suspect: int
    pixels: np.ndarray
    heat: np.ndarray


def worst_rows(predictions: Predictions) -> np.ndarray:
    """The wrong rows, from that with the highest loss."""
    ranked = np.argsort(-predictions.labels.log_losses(predictions.probabilities, predictions.truth), kind="stable")
    return ranked[(predictions.decisions != predictions.truth).any(axis=1)[ranked]]


def draw(model: ImageClassifier, batches: Iterable[Any], wrong: Predictions) -> list[Picture]:
    """A picture for each of some predictions, whose images these batches on the device hold in order."""
    # A label that was wrongly predicted says more than one that was right.
    suspects = (wrong.probabilities + (wrong.decisions & ~wrong.truth)).argmax(axis=1)
    pictures: list[Picture] = []
    for batch in batches:
        inputs = model.unpack(batch)[0]
        classes = suspects[len(pictures) :][: len(inputs[0])]
        pixels, maps = heat_maps(model, inputs, classes)
        pictures += map(Picture, classes, pixels, overlay(pixels, maps))
    return pictures


def worst_mistakes(predictions: Predictions, pictures: Mapping[int, Picture]) -> list[Mistake]:
    """The worst of the wrong rows that have a picture."""
    labels, mistakes = predictions.labels, []
    for row in [row for row in worst_rows(predictions).tolist() if row in pictures][:MOST_MISTAKES]:
        suspect, pixels, heat = pictures[row]
        actual, predicted = labels.decode(np.stack([predictions.truth[row], predictions.decisions[row]]))
        probability = float(predictions.probabilities[row, suspect])
        mistakes.append(
            Mistake(predictions.ids[row], actual, predicted, labels.classes[suspect], probability, pixels, heat)
        )
    return mistakes
