"""How much each group of related images moves each score. An image with no relatives is a group of its own.

Classes are taken one at a time, so memory grows with the images and not with images times classes.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from leaflight.evaluation.predictions import Predictions
from leaflight.evaluation.scores import f1_per_image


@dataclass(frozen=True, eq=False)
class Influence:
    """A score, and arrays with a number for each group.

    Attributes:
        value: The score.
        errors: How far each group pulls it. Their squares add up to its variance.
        shares: How much of it rests on each group, from 0 to 1.
        falls: How far it would fall with one more group like each, whose images all scored low.
        rises: How far it would rise with one whose images all scored high.
        shortfall: How far it lies, on average, below the score of endless images.
    """

    value: float
    errors: np.ndarray
    shares: np.ndarray
    falls: np.ndarray
    rises: np.ndarray
    shortfall: float = 0.0


def influences(predictions: Predictions) -> dict[str, Influence]:
    """Those of the headline scores that are defined."""
    groups, labels = predictions.group_numbers, predictions.labels
    truth, decisions = predictions.truth, predictions.decisions
    losses = labels.log_losses(predictions.probabilities, truth)
    found = {
        "accuracy": _of_mean((decisions == truth).all(axis=1), groups),
        "auc": _of_auc(predictions, groups),
        "f1_macro": _of_f1(predictions, groups),
        "f1_samples": None if labels.exclusive else _of_mean(f1_per_image(decisions, truth), groups),
        "log_loss": _of_mean(losses, groups, highest=_loss_of_a_mistake(predictions, losses, groups)),
    }
    return {name: influence for name, influence in found.items() if influence}


def _of_mean(values: np.ndarray, groups: np.ndarray, highest: float = 1.0) -> Influence:
    mean = float(values.mean())
    errors, shares = _pulls(values, groups, groups.max() + 1, mean)
    return Influence(mean, errors, shares, _added(shares) * mean, _added(shares) * (highest - mean))


def _loss_of_a_mistake(predictions: Predictions, losses: np.ndarray, groups: np.ndarray) -> float:
    """Log loss has no highest value. This stands in: the worst group's, or a mistake's at the usual confidence."""
    probabilities, labels = predictions.probabilities, predictions.labels
    if labels.exclusive:
        usual = labels.log_losses(probabilities, labels.decide(probabilities * ~labels.decide(probabilities))).mean()
    else:  # One wrong label.
        usual = labels.log_losses(probabilities, probabilities < 0.5).mean() / len(labels.classes)
    return max(float(usual), float((np.bincount(groups, losses) / np.bincount(groups)).max()))


def _of_auc(predictions: Predictions, groups: np.ndarray) -> Influence | None:
    """As DeLong et al. (1988) do, this takes an AUC as the mean of either side's placements among the other."""
    supports, count = predictions.truth.sum(axis=0), groups.max() + 1
    columns = np.flatnonzero((supports > 0) & (supports < len(predictions)))
    columns = columns[1:] if predictions.labels.task == "binary" else columns  # Both classes share one curve.
    totals = _ClassTotals(count)
    for column in columns:
        probabilities, present = predictions.probabilities[:, column], predictions.truth[:, column]
        above = _share_below(probabilities[present], probabilities[~present])
        below = 1 - _share_below(probabilities[~present], probabilities[present])
        auc = float(above.mean())
        errors, shares = _pulls(above, groups[present], count, auc)
        other_errors, other_shares = _pulls(below, groups[~present], count, auc)
        shares = np.maximum(shares, other_shares)
        # Images that a model fails on land anywhere among the others, and not all at the far end.
        totals.add(Influence(auc, errors + other_errors, shares, _added(shares) * auc / 2, _added(shares) * (1 - auc)))
    return totals.mean()


def _of_f1(predictions: Predictions, groups: np.ndarray) -> Influence | None:
    """The jackknife: each class's F1 without each group in turn."""
    totals = _ClassTotals(groups.max() + 1)
    for supports, hits, claims in _counts_by_group(predictions, groups):
        sizes = supports + claims
        f1, shares, rest = 2 * hits.sum() / sizes.sum(), supports / supports.sum(), sizes.sum() - sizes
        changes = np.where(rest > 0, f1 - 2 * (hits.sum() - hits) / np.maximum(rest, 1), 0)
        rises = 2 * (hits.sum() + supports) / (sizes.sum() + 2 * supports) - f1
        totals.add(Influence(f1, changes * np.sqrt(1 - shares), shares, _added(shares) * f1, rises))
    mean = totals.mean()
    return mean and replace(mean, shortfall=_f1_shortfall(predictions.truth, predictions.decisions))


def _f1_shortfall(truth: np.ndarray, decisions: np.ndarray) -> float:
    """F1 is concave in a class's hits, so their variance lowers its mean. This is that term of its Taylor series.

    A small class cannot show its own rates, so those of all are pooled, with the small ones counting most.
    """
    scored = truth.any(axis=0)
    supports, hits, claims = (each.sum(axis=0)[scored] for each in (truth, truth & decisions, decisions))
    recall, false_alarms = (np.average(each / supports, weights=1 / supports) for each in (hits, claims - hits))
    variance = recall * (1 - recall) * np.mean(1 / supports)
    return float(2 * variance * (1 + false_alarms) / (1 + recall + false_alarms) ** 3)


def _counts_by_group(predictions: Predictions, groups: np.ndarray) -> Iterator[list[np.ndarray]]:
    """For each class that has images: each group's images of it, right predictions of it, and all predictions."""
    count = groups.max() + 1
    for present, claimed in zip(predictions.truth.T, predictions.decisions.T, strict=True):
        if present.any():
            yield [np.bincount(groups[rows], minlength=count) for rows in (present, present & claimed, claimed)]


class _ClassTotals:
    """Gathers the influence on a mean over classes."""

    def __init__(self, groups: int) -> None:
        self.classes, self.value = 0, 0.0
        self.errors, self.shares, self.falls, self.rises, self.lone_classes, self.lone_values = np.zeros((6, groups))

    def add(self, of_class: Influence) -> None:
        self.classes += 1
        self.value += of_class.value
        self.errors += of_class.errors
        self.shares += of_class.shares
        self.falls += of_class.falls
        self.rises += of_class.rises
        self.lone_classes += of_class.shares == 1
        self.lone_values += (of_class.shares == 1) * of_class.value

    def mean(self) -> Influence | None:
        if not self.classes:
            return None
        value = self.value / self.classes
        # A class that lies in one group shows no spread of its own, so its distance from the other classes stands in.
        errors = self.errors + self.lone_values - self.lone_classes * value
        errors, shares, falls, rises = np.array([errors, self.shares, self.falls, self.rises]) / self.classes
        return Influence(value, errors, shares, falls, rises)


def _pulls(values: np.ndarray, groups: np.ndarray, count: int, mean: float) -> tuple[np.ndarray, np.ndarray]:
    """Each group's pull on a mean, and its share of the values."""
    shares = np.bincount(groups, minlength=count) / len(values)
    pulls = np.bincount(groups, values - mean, minlength=count) / len(values)
    # A large group draws the mean towards itself, which hides a part of its pull.
    return pulls / np.sqrt(np.where(shares < 1, 1 - shares, 1)), shares


def _added(shares: np.ndarray) -> np.ndarray:
    """The share that one more group like each would have."""
    return shares / (1 + shares)


def _share_below(values: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The share of the others that lie below each value. A tie counts half."""
    others = np.sort(others)
    return (others.searchsorted(values, side="left") + others.searchsorted(values, side="right")) / (2 * len(others))
