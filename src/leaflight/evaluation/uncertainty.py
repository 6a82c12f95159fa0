"""How far a score could be from the truth, by resampling the images that gave it."""

from typing import Any

import numpy as np
from scipy.stats import binomtest

from leaflight.evaluation.predictions import Predictions
from leaflight.evaluation.scores import f1_per_image, headlines, score

Interval = tuple[float, float]


def resampled_scores(predictions: Predictions, seed: int = 0) -> dict[str, np.ndarray]:
    """The headline scores of bootstrap samples. Predictions of the same length and seed get the same samples.

    A sample is a count for each image, so that each class is sorted once, not once a sample.
    """
    truth, decisions, rows = predictions.truth, predictions.decisions, len(predictions)
    repeats = int(np.clip(2e7 // truth.size, 100, 1000))
    weights = np.random.default_rng(seed).multinomial(rows, np.full(rows, 1 / rows), repeats).astype(np.float32)
    per_image = {
        "accuracy": (decisions == truth).all(axis=1),
        "log_loss": predictions.labels.log_losses(predictions.probabilities, truth),
        "f1_samples": f1_per_image(decisions, truth),
    }
    samples = {name: weights @ values.astype(np.float32) / rows for name, values in per_image.items()}
    supports = weights @ truth
    f1 = 2 * (weights @ (truth & decisions)) / np.maximum(supports + weights @ decisions, 1)
    samples["f1_macro"] = _mean_where(f1, supports > 0)
    pairs = supports * (rows - supports)
    ordered = [_ordered_pairs(*column, weights) for column in zip(predictions.probabilities.T, truth.T, strict=True)]
    samples["auc"] = _mean_where(np.stack(ordered, axis=1) / np.maximum(pairs, 1), pairs > 0)
    return samples


def interval(samples: np.ndarray) -> Interval:
    """The central 95% of resampled scores."""
    low, high = np.nanpercentile(samples, [2.5, 97.5])
    return float(low), float(high)


def score_with_uncertainty(predictions: Predictions) -> dict[str, Any]:
    """`score`, the number of images, 95% `intervals`, and with several folds their scores and spread."""
    scores = score(predictions)
    samples = resampled_scores(predictions)
    scores["images"] = len(predictions)
    scores["intervals"] = {name: interval(samples[name]) for name in headlines(scores)}
    # Resampling a set with no mistakes finds none, and would claim certainty. Wilson's interval does not.
    right = round(scores["accuracy"] * len(predictions))
    scores["intervals"]["accuracy"] = tuple(
        map(float, binomtest(right, len(predictions)).proportion_ci(method="wilson"))
    )
    if predictions.folds is not None and len(folds := np.unique(predictions.folds)) > 1:
        scores["folds"] = [headlines(score(predictions.take(np.flatnonzero(predictions.folds == k)))) for k in folds]
        scores["fold_std"] = {
            name: float(np.std([fold[name] for fold in scores["folds"]], ddof=1))
            for name in headlines(scores)
            if all(name in fold for fold in scores["folds"])
        }
    return scores


def _ordered_pairs(probabilities: np.ndarray, truth: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each sample, the pairs of a positive and a negative that are in the right order; a tie counts half."""
    negatives = np.flatnonzero(~truth)
    negatives = negatives[np.argsort(probabilities[negatives])]
    below = np.pad(weights[:, negatives].cumsum(axis=1), ((0, 0), (1, 0)))
    first = np.searchsorted(probabilities[negatives], probabilities[truth], side="left")
    last = np.searchsorted(probabilities[negatives], probabilities[truth], side="right")
    return (weights[:, truth] * (below[:, first] + below[:, last])).sum(axis=1) / 2


def _mean_where(values: np.ndarray, defined: np.ndarray) -> np.ndarray:
    counts = defined.sum(axis=1)
    return np.where(counts > 0, (values * defined).sum(axis=1) / np.maximum(counts, 1), np.nan)
