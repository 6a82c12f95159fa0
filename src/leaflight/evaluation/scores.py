"""Scores of predictions, equal to scikit-learn's."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torchmetrics.functional.classification import binary_auroc, multilabel_stat_scores

from leaflight.evaluation.predictions import Predictions

HEADLINES = {
    "accuracy": "Accuracy",
    "auc": "Mean ROC AUC",
    "f1_macro": "F1, mean of classes",
    "f1_samples": "F1, mean of images",
    "log_loss": "Log loss",
}


def score(predictions: Predictions) -> dict[str, Any]:
    """The headline scores, then `per_class`.

    A class with no image has no F1, and one that lacks positives or negatives has no AUC. Such a score is None, and
    is left out of the mean. Multilabel accuracy is the share of images whose labels are all right.
    """
    labels, truth, decisions = predictions.labels, predictions.truth, predictions.decisions
    hits, false_alarms, _, misses, supports = _counts(decisions, truth).T.tolist()
    per_class = {
        name: {
            "auc": auc,
            "precision": hit / (hit + false_alarm) if hit + false_alarm else None,
            "recall": hit / support if support else None,
            "f1": 2 * hit / (2 * hit + false_alarm + miss) if support else None,
            "support": support,
        }
        for name, auc, hit, false_alarm, miss, support in zip(
            labels.classes, _aucs(predictions), hits, false_alarms, misses, supports, strict=True
        )
    }
    scores: dict[str, Any] = {
        "accuracy": float((decisions == truth).all(axis=1).mean()),
        "auc": _mean_of_defined([row["auc"] for row in per_class.values()]),
        "f1_macro": _mean_of_defined([row["f1"] for row in per_class.values()]),
        "log_loss": float(labels.log_losses(predictions.probabilities, truth).mean()),
    }
    if not labels.exclusive:
        scores["f1_samples"] = float(f1_per_image(decisions, truth).mean())
    return {**scores, "per_class": per_class}


def headlines(scores: dict[str, Any]) -> dict[str, float]:
    """The top-level numbers that are defined."""
    return {name: scores[name] for name in HEADLINES if scores.get(name) is not None}


def own_scores(metrics: Any, predictions: Predictions) -> dict[str, Any]:
    """The values of a user's `MetricCollection`, as numbers or lists."""
    probabilities = torch.from_numpy(predictions.probabilities)
    scores: dict[str, Any] = {}
    for name, metric in metrics.items():
        targets = torch.from_numpy(predictions.labels.loss_targets(predictions.truth)).long()
        # torchmetrics' binary metrics take the probability of the positive class alone.
        is_binary = any(kind.__name__.startswith("Binary") for kind in type(metric).__mro__)
        value = metric(
            probabilities[:, 1] if is_binary and predictions.labels.task == "binary" else probabilities, targets
        )
        scores |= value if isinstance(value, dict) else {name: value}
    return {name: value.squeeze().tolist() for name, value in scores.items() if isinstance(value, torch.Tensor)}


def f1_per_image(decisions: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Each image's F1. As in scikit-learn, it is 0 for an image with no label and no prediction."""
    return 2 * (decisions & truth).sum(axis=1) / np.maximum(decisions.sum(axis=1) + truth.sum(axis=1), 1)


def confusion(predictions: Predictions) -> np.ndarray:
    """Counts of truth (rows) by prediction (columns): C x C, or for a multilabel task C x 2 x 2, absent first."""
    if predictions.labels.exclusive:
        count = len(predictions.labels.classes)
        cells = predictions.truth.argmax(axis=1) * count + predictions.decisions.argmax(axis=1)
        return np.bincount(cells, minlength=count * count).reshape(count, count)
    return _counts(predictions.decisions, predictions.truth)[:, [2, 1, 3, 0]].reshape(-1, 2, 2)


def _counts(decisions: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """True and false positives, true and false negatives, and support, of each class."""
    predicted, actual = torch.from_numpy(decisions), torch.from_numpy(truth)
    counts = multilabel_stat_scores(predicted, actual, truth.shape[1], average="none", validate_args=False)
    return counts.reshape(-1, 5).numpy()


def _aucs(predictions: Predictions) -> Iterator[float | None]:
    labels = predictions.labels
    for column in range(len(labels.classes)):
        # Both classes of a binary task share one curve; rounding would make the first column's differ slightly.
        column = 1 if labels.task == "binary" else column
        truth = torch.from_numpy(predictions.truth[:, column])
        probabilities = torch.from_numpy(predictions.probabilities[:, column]).clamp(0, 1)
        defined = truth.any() and not truth.all()
        # Its float32 sum can pass 1.
        yield min(1.0, float(binary_auroc(probabilities, truth.long(), validate_args=False))) if defined else None


def _mean_of_defined(values: list[Any]) -> float | None:
    defined = [value for value in values if value is not None]
    return float(np.mean(defined)) if defined else None
