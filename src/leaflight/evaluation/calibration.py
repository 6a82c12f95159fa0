"""A temperature and per-label thresholds, fitted on held-out predictions."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.optimize import minimize_scalar

from leaflight.evaluation.predictions import Predictions
from leaflight.evaluation.scores import f1_per_image
from leaflight.labels import LabelSpace

TEMPERATURES = 2 ** np.linspace(-1.5, 1.5, 25)
THRESHOLDS = np.linspace(0.2, 0.8, 13)
# Fewer mistakes than this say nothing about how often a confident model is wrong.
LEAST_MISTAKES = 10
# A change must win by this many standard errors, so that noise in a small set moves nothing.
LEAST_STANDARD_ERRORS = 2.0
MOST_ROWS = 5000
CROSS_FIT_PARTS = 5


def soften(labels: LabelSpace, probabilities: torch.Tensor, temperature: torch.Tensor | float) -> torch.Tensor:
    """Apply a temperature. Above 1 it lowers confidence."""
    return labels.activate(labels.logits(probabilities) / temperature)


def calibrated_log_loss(labels: LabelSpace, logits: torch.Tensor, truth: np.ndarray) -> float:
    """The log loss at the temperature that suits these rows best, so that neither boldness nor timidity counts."""
    targets = torch.from_numpy(truth).float()

    def loss(exponent: float) -> float:
        wanted, logs = labels.outcomes(targets, logits / 2**exponent)
        return -float((wanted * logs).sum(dim=-1).mean())

    return float(minimize_scalar(loss, bounds=(-2, 5), method="bounded", options={"xatol": 0.02}).fun)


@dataclass(frozen=True, eq=False)
class Calibration:
    """What turns a network's probabilities into final probabilities and decisions."""

    temperature: float
    thresholds: np.ndarray

    @classmethod
    def fit(cls, raw: Predictions, *, temperature: bool, thresholds: bool) -> "Calibration":
        """Fit the parts that are asked for. Each stays neutral unless the rows give clear evidence."""
        fitted = cls(1.0, np.full(len(raw.labels.classes), 0.5))
        raw = raw.take(np.random.default_rng(0).permutation(len(raw))[:MOST_ROWS])
        few_mistakes = (raw.decisions != raw.truth).any(axis=1).sum() < LEAST_MISTAKES
        if temperature:
            choices = _cautious_temperatures(raw) if few_mistakes else TEMPERATURES
            fitted = replace(fitted, temperature=_fit_temperature(raw, choices))
        if thresholds and not raw.labels.exclusive and not few_mistakes:
            fitted = replace(fitted, thresholds=_fit_thresholds(fitted.apply(raw)))
        return fitted

    def apply(self, raw: Predictions) -> Predictions:
        """The calibrated predictions."""
        probabilities = soften(raw.labels, torch.from_numpy(raw.probabilities), self.temperature).numpy()
        return replace(raw, probabilities=probabilities, decisions=raw.labels.decide(probabilities, self.thresholds))


def cross_fit(raw: Predictions, *, temperature: bool, thresholds: bool) -> Predictions:
    """Calibrate each row with what was fitted on other rows, so that the result can be scored honestly."""
    if raw.folds is not None and len(np.unique(raw.folds)) > 1:
        parts = raw.folds
    else:
        parts = np.random.default_rng(0).permutation(len(raw)) % CROSS_FIT_PARTS
    probabilities, decisions = raw.probabilities.copy(), raw.decisions.copy()
    for part in np.unique(parts):
        rows, others = np.flatnonzero(parts == part), np.flatnonzero(parts != part)
        calibration = Calibration.fit(raw.take(others), temperature=temperature, thresholds=thresholds)
        calibrated = calibration.apply(raw.take(rows))
        probabilities[rows], decisions[rows] = calibrated.probabilities, calibrated.decisions
    return replace(raw, probabilities=probabilities, decisions=decisions)


def _cautious_temperatures(raw: Predictions) -> np.ndarray:
    """1, and those below it at which a timid model, such as one with smoothed labels, still expects enough mistakes."""
    probabilities = torch.from_numpy(raw.probabilities)
    lower = [t for t in TEMPERATURES if t < 1 and raw.labels.exclusive]
    doubts = [(1 - soften(raw.labels, probabilities, t).amax(dim=1)).sum() for t in lower]
    return np.array([1.0, *(t for t, doubt in zip(lower, doubts, strict=True) if doubt >= LEAST_MISTAKES)])


def _fit_temperature(raw: Predictions, choices: np.ndarray) -> float:
    probabilities = torch.from_numpy(raw.probabilities)
    losses = [raw.labels.log_losses(soften(raw.labels, probabilities, t).numpy(), raw.truth) for t in choices]
    best = int(np.argmin(np.mean(losses, axis=1)))
    gains = raw.labels.log_losses(raw.probabilities, raw.truth) - losses[best]
    return float(choices[best]) if _is_clear_gain(gains) else 1.0


def _fit_thresholds(predictions: Predictions) -> np.ndarray:
    """Each label's threshold for the best F1 per image, with the others as they stand."""
    labels, thresholds = predictions.labels, np.full(len(predictions.labels.classes), 0.5)
    for column, probabilities in enumerate(predictions.probabilities.T):
        # Only rows between the lowest and the highest threshold can change.
        unsure = predictions.take(np.flatnonzero((probabilities >= THRESHOLDS[0]) & (probabilities <= THRESHOLDS[-1])))
        trials = [np.where(np.arange(len(thresholds)) == column, value, thresholds) for value in (0.5, *THRESHOLDS)]
        f1 = np.array([f1_per_image(labels.decide(unsure.probabilities, trial), unsure.truth) for trial in trials])
        best = int(f1.sum(axis=1).argmax())
        if _is_clear_gain(f1[best] - f1[0]):
            thresholds = trials[best]
    return thresholds


def _is_clear_gain(gains: np.ndarray) -> bool:
    return bool(gains.sum() > LEAST_STANDARD_ERRORS * np.sqrt(np.square(gains).sum()))
