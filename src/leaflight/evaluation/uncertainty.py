"""How far a score could be from what the same model would score on endless new groups of images."""

from typing import Any

import numpy as np
from scipy import stats

from leaflight.evaluation.influence import Influence, influences
from leaflight.evaluation.predictions import Predictions
from leaflight.evaluation.scores import headlines, score

Interval = tuple[float, float]
TAIL = 0.025
LEAST_GROUPS = 3
# A sample may lack the rare group on which a model fails, so each end allows for this much of one more group at that
# extreme. For a share of single images, 1 would give about Clopper and Pearson's interval, which is wider than needed.
UNSEEN_GROUP = 0.6
# The standard error of an estimated shortfall, as a share of it.
SHORTFALL_DOUBT = 0.25


def score_with_uncertainty(predictions: Predictions) -> dict[str, Any]:
    """`score`, the number of `images` and 95% `intervals`; where they apply, `groups`, `folds` and `unseen_groups`."""
    scores = _with_intervals(predictions)
    if predictions.trained_groups is not None and predictions.trained_groups.any():
        unseen = np.flatnonzero(~predictions.trained_groups)
        scores["images_in_trained_groups"] = len(predictions) - len(unseen)
        scores["unseen_groups"] = _with_intervals(predictions.take(unseen)) if len(unseen) else None
    if predictions.folds is not None and len(folds := np.unique(predictions.folds)) > 1:
        scores["folds"] = [headlines(score(predictions.take(np.flatnonzero(predictions.folds == k)))) for k in folds]
        scores["fold_std"] = {
            name: float(np.std([fold[name] for fold in scores["folds"]], ddof=1))
            for name in headlines(scores)
            if all(name in fold for fold in scores["folds"])
        }
    return scores


def intervals(predictions: Predictions) -> dict[str, Interval | None]:
    """The 95% interval of each headline score that is defined, or None where the images are too few to give one."""
    found = influences(predictions)
    bounds = {name: _interval(each, is_share=name != "log_loss") for name, each in found.items()}
    right = round(found["accuracy"].value * len(predictions))
    low, high = map(float, stats.binomtest(right, len(predictions)).proportion_ci(method="wilson"))
    if not predictions.has_groups:
        bounds["accuracy"] = low, high
    elif grouped := bounds["accuracy"]:  # Related images never say more than as many unrelated ones.
        bounds["accuracy"] = min(low, grouped[0]), max(high, grouped[1])
    return bounds


def noise_margins(first: Predictions, second: Predictions) -> dict[str, float | None]:
    """For two models on the same images and groups: the difference in each score that luck passes one time in 20."""
    before, after = influences(first), influences(second)
    return {name: _margin(before[name], after[name]) for name in before}


def _with_intervals(predictions: Predictions) -> dict[str, Any]:
    scores = {**score(predictions), "images": len(predictions)}
    if predictions.has_groups:
        scores["groups"] = int(predictions.group_numbers.max()) + 1
    # The scores are summed in another order and precision, and must not fall outside by a rounding error.
    scores["intervals"] = {
        name: bounds and (min(bounds[0], scores[name]), max(bounds[1], scores[name]))
        for name, bounds in intervals(predictions).items()
    }
    return scores


def _has_spread(influence: Influence) -> bool:
    return len(influence.shares) >= LEAST_GROUPS and influence.shares.max() < 1


def _interval(influence: Influence, *, is_share: bool) -> Interval | None:
    """Each end is a quantile of the beta distribution, or for a loss the gamma, with the score's mean and variance."""
    if not _has_spread(influence):
        return None
    variance = float(np.square(influence.errors).sum())

    def end(shift: float, step: float, quantile: float) -> float:
        mean = influence.value + shift + UNSEEN_GROUP * step
        spread = variance + (SHORTFALL_DOUBT * shift) ** 2 + UNSEEN_GROUP * step**2
        if mean <= 0 or not spread or (is_share and mean >= 1):
            return float(np.clip(mean, 0, 1 if is_share else None))
        if not is_share:
            return float(stats.gamma.ppf(quantile, mean**2 / spread, scale=spread / mean))
        size = mean * (1 - mean) / spread
        return float(stats.beta.ppf(quantile, mean * size, (1 - mean) * size))

    return end(0, -_typical(influence.falls), TAIL), end(influence.shortfall, _typical(influence.rises), 1 - TAIL)


def _typical(steps: np.ndarray) -> float:
    """The mean step, with each counted by the variance that it could add. So those of a rare class prevail."""
    return float((steps**3).sum() / (steps**2).sum()) if steps.any() else 0.0


def _margin(before: Influence, after: Influence) -> float | None:
    """Student's, with Satterthwaite's degrees of freedom: few, if few groups carry the score or tell the two apart."""
    if not _has_spread(before):
        return None
    squares, weights = np.square(after.errors - before.errors), np.square(before.shares)
    freedom = max(weights.sum() ** 2 / np.square(weights).sum() - 1, 1)
    if unevenness := np.square(squares - squares.mean()).sum():
        freedom = min(freedom, 2 * squares.sum() ** 2 / unevenness)
    # Groups may agree by luck, so one more is allowed for, which shows no difference.
    unseen = _typical(before.shares) * (after.value - before.value)
    return float(stats.t.ppf(1 - TAIL, freedom) * np.sqrt(squares.sum() + unseen**2))
