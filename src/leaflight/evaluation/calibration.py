"""A temperature, the correction for a sampler and per-label thresholds, fitted on held-out predictions."""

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
# Above 1, because a temperature that lowers confidence raises a rare class further.
MOST_CORRECTION = 2.0
# Where the rows say little, the correction stays near this.
USUAL_CORRECTION = 0.5


def soften(labels: LabelSpace, probabilities: torch.Tensor, temperature: torch.Tensor | float) -> torch.Tensor:
    """Apply a temperature, which above 1 lowers confidence, and the labels' correction for a sampler."""
    return labels.activate(labels.corrected(labels.logits(probabilities) / temperature))


def calibrated_log_loss(labels: LabelSpace, logits: torch.Tensor, truth: np.ndarray) -> float:
    """The log loss at the temperature that suits these rows best, so that neither boldness nor timidity counts."""
    targets = torch.from_numpy(truth).float()

    def loss(exponent: float) -> float:
        return float(_losses(labels, logits / 2**exponent, targets).mean())

    return float(minimize_scalar(loss, bounds=(-2, 5), method="bounded", options={"xatol": 0.02}).fun)


def undistort(
    labels: LabelSpace, logits: torch.Tensor, truth: np.ndarray, *, temperature: bool
) -> tuple[LabelSpace, float]:
    """The labels with the correction for their sampler that suits these rows, and a temperature that undoes smoothing.

    With `temperature`, that is raised towards 1 if the rows clearly show that it makes the model overconfident.
    """
    lowest, targets = labels.unsmoothing_temperature, torch.from_numpy(truth).float()

    def losses(tried: float) -> np.ndarray:
        return _losses(labels, labels.corrected(logits / tried), targets).double().numpy()

    best = lowest
    if temperature and lowest < 1:
        labels = _fit_correction(labels, logits, truth)
        found = minimize_scalar(
            lambda t: losses(t).sum(), bounds=(lowest, 1), method="bounded", options={"xatol": 0.01}
        )
        best = round(float(found.x), 2) if _is_clear_gain(losses(lowest) - losses(found.x)) else lowest
    return _fit_correction(labels, logits / best, truth), best


@dataclass(frozen=True, eq=False)
class Calibration:
    """What turns a network's probabilities into final probabilities and decisions."""

    labels: LabelSpace
    temperature: float
    thresholds: np.ndarray

    @classmethod
    def fit(cls, raw: Predictions, *, temperature: bool, thresholds: bool) -> "Calibration":
        """Fit the parts that are asked for. Each stays neutral unless the rows give clear evidence.

        What a sampler and label smoothing did is always undone.
        """
        raw = raw.take(np.random.default_rng(0).permutation(len(raw))[:MOST_ROWS])
        few_mistakes = (raw.decisions != raw.truth).any(axis=1).sum() < LEAST_MISTAKES
        logits = raw.labels.logits(torch.from_numpy(raw.probabilities))
        labels, neutral = undistort(raw.labels, logits, raw.truth, temperature=temperature)
        fitted = cls(labels, neutral, np.full(len(labels.classes), 0.5))
        # The best temperature and the best correction depend on each other, so they are fitted in turn.
        for _ in range((2 if raw.labels.prior_shift else 1) if temperature and len(raw) else 0):
            corrected = replace(raw, labels=fitted.labels)
            choices = _cautious_temperatures(corrected, neutral) if few_mistakes else TEMPERATURES
            best = _fit_temperature(corrected, neutral, choices)
            fitted = replace(fitted, labels=_fit_correction(labels, logits / best, raw.truth), temperature=best)
        if thresholds and not raw.labels.exclusive and not few_mistakes:
            fitted = replace(fitted, thresholds=_fit_thresholds(fitted.apply(raw)))
        return fitted

    def apply(self, raw: Predictions) -> Predictions:
        """The calibrated predictions."""
        probabilities = soften(self.labels, torch.from_numpy(raw.probabilities), self.temperature).numpy()
        return replace(raw, probabilities=probabilities, decisions=raw.labels.decide(probabilities, self.thresholds))


def cross_fit(raw: Predictions, *, temperature: bool, thresholds: bool) -> Predictions:
    """Calibrate each row with what was fitted on other rows, so that the result can be scored honestly."""
    if raw.folds is not None and len(np.unique(raw.folds)) > 1:
        parts = raw.folds
    else:
        groups = raw.group_numbers
        parts = np.random.default_rng(0).permutation(groups.max() + 1)[groups] % CROSS_FIT_PARTS
    probabilities, decisions = raw.probabilities.copy(), raw.decisions.copy()
    for part in np.unique(parts):
        # A single group leaves no others, and so gets what is fitted on no rows.
        rows, others = np.flatnonzero(parts == part), np.flatnonzero(parts != part)
        calibration = Calibration.fit(raw.take(others), temperature=temperature, thresholds=thresholds)
        calibrated = calibration.apply(raw.take(rows))
        probabilities[rows], decisions[rows] = calibrated.probabilities, calibrated.decisions
    return replace(raw, probabilities=probabilities, decisions=decisions)


def _fit_correction(labels: LabelSpace, logits: torch.Tensor, truth: np.ndarray) -> LabelSpace:
    """These labels with the `correction` that suits held-out rows' logits, taken after their temperature."""
    if not labels.prior_shift:
        return labels
    targets = torch.from_numpy(truth).float()

    def cost(correction: float) -> float:
        losses = _losses(labels, replace(labels, correction=correction).corrected(logits), targets)
        return float(losses.double().sum()) + (correction - USUAL_CORRECTION) ** 2

    best = minimize_scalar(cost, bounds=(0, MOST_CORRECTION), method="bounded", options={"xatol": 0.005})
    return replace(labels, correction=round(float(best.x), 2))


def _losses(labels: LabelSpace, logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    wanted, logs = labels.outcomes(targets, logits)
    return -(wanted * logs).sum(dim=-1)


def _cautious_temperatures(raw: Predictions, neutral: float) -> np.ndarray:
    """Those below the neutral one at which a timid model still expects enough mistakes."""
    probabilities = torch.from_numpy(raw.probabilities)
    lower = [t for t in TEMPERATURES if t < neutral and raw.labels.exclusive]
    doubts = [(1 - soften(raw.labels, probabilities, t).amax(dim=1)).sum() for t in lower]
    return np.array([t for t, doubt in zip(lower, doubts, strict=True) if doubt >= LEAST_MISTAKES])


def _fit_temperature(raw: Predictions, neutral: float, choices: np.ndarray) -> float:
    probabilities = torch.from_numpy(raw.probabilities)
    tried = [neutral, *choices]
    losses = [raw.labels.log_losses(soften(raw.labels, probabilities, t).numpy(), raw.truth) for t in tried]
    best = int(np.argmin(np.mean(losses, axis=1)))
    return float(tried[best if _is_clear_gain(losses[0] - losses[best]) else 0])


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
