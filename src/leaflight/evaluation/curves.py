"""ROC, precision-recall and reliability curves, and histograms of probability, as x and y values."""

import numpy as np
import torch
from torchmetrics.functional.classification import binary_precision_recall_curve, binary_roc

from leaflight.evaluation.predictions import Predictions

Curve = tuple[np.ndarray, np.ndarray]
BINS = np.linspace(0, 1, 11)


def roc(predictions: Predictions, column: int) -> Curve:
    """One class's false and true positive rates."""
    false_positives, true_positives, _ = binary_roc(*_column(predictions, column))
    return false_positives.numpy(), true_positives.numpy()


def precision_recall(predictions: Predictions, column: int) -> Curve:
    """One class's recall and precision."""
    precision, recall, _ = binary_precision_recall_curve(*_column(predictions, column))
    return recall.numpy(), precision.numpy()


def reliability(predictions: Predictions) -> Curve:
    """For bins of probability, over all classes: the mean probability, and how often the class was really there."""
    probabilities = predictions.probabilities.ravel()
    counts, claimed, found = (
        np.histogram(probabilities, BINS, weights=weights)[0]
        for weights in (None, probabilities.astype(float), predictions.truth.ravel().astype(float))
    )
    return claimed[counts > 0] / counts[counts > 0], found[counts > 0] / counts[counts > 0]


def histogram(probabilities: np.ndarray) -> Curve:
    """The outline of the share of probabilities in each bin."""
    shares = np.histogram(probabilities, BINS)[0] / max(len(probabilities), 1)
    return BINS.repeat(2), np.pad(shares.repeat(2), 1)


def _column(predictions: Predictions, column: int) -> tuple[torch.Tensor, torch.Tensor]:
    probabilities, truth = predictions.probabilities[:, column], predictions.truth[:, column]
    return torch.from_numpy(probabilities).clamp(0, 1), torch.from_numpy(truth).long()
