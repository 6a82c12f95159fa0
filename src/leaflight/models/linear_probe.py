"""A linear classifier of fixed features, in closed form and with no rows held out.

It is ridge regression on the targets, which gives each row's prediction without that row for free. Those choose the
penalty, and turn the outputs into logits (Dempster et al., 2024, "Prevalidated ridge regression").
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor

from leaflight.labels import LabelSpace

# For features of unit variance in all.
PENALTIES = (0.03, 0.2, 1.0)
# Time grows with the cube of the rows, so settings are chosen on the first count, and fitted on the second.
MOST_CHOOSING_ROWS, MOST_ROWS = 1500, 6000
# A constant feature of this variance stands in for an intercept with no penalty.
INTERCEPT = 100.0


@dataclass(frozen=True, eq=False)
class Probe:
    """Logits are `features @ weight.T + bias`.

    Attributes:
        left_out: The logits of the first rows, each from a fit without it.
    """

    weight: Tensor
    bias: Tensor
    left_out: Tensor


def standardising(features: Tensor) -> tuple[Tensor, Tensor]:
    """Each feature's mean and deviation. One that hardly varies is not blown up."""
    spread = features.std(dim=0, correction=0)
    return features.mean(dim=0), spread + 0.1 * spread.mean() + 1e-3


def fit_probe(features: Tensor, targets: Tensor, labels: LabelSpace, emphases: Sequence[Tensor] = ()) -> Probe:
    """Fit N x F features, whose rows are in a random order, to an N x C matrix of targets.

    `emphases` are weightings of the features, of which the best is taken.
    """
    features, targets = features[:MOST_ROWS], targets[:MOST_ROWS].double()
    centre, spread = standardising(features)
    scales = [each / each.norm() / spread for each in emphases or [torch.ones_like(spread)]]
    few = targets[:MOST_CHOOSING_ROWS]
    grams = [_gram((features[: len(few)] - centre) * scale) for scale in scales]
    tried = [
        (_left_out(gram, few, penalty), scale, penalty)
        for (gram, scale), penalty in itertools.product(zip(grams, scales, strict=True), PENALTIES)
    ]
    outputs, scale, penalty = min(tried, key=lambda each: float((each[0] - few).square().sum()))
    gain, offsets = _calibrate(outputs, few, labels)
    scaled = (features - centre) * scale
    duals = torch.cholesky_solve(targets, _factor(_gram(scaled), penalty))
    weight = gain * (scaled.double().T @ duals).T * scale
    bias = gain * INTERCEPT * duals.sum(dim=0) + offsets - weight @ centre.double()
    return Probe(weight.float(), bias.float(), (gain * outputs + offsets).float())


def _gram(features: Tensor) -> Tensor:
    return (features @ features.T).double() + INTERCEPT


def _factor(gram: Tensor, penalty: float) -> Tensor:
    return torch.linalg.cholesky(gram + penalty * torch.eye(len(gram), dtype=gram.dtype))


def _left_out(gram: Tensor, targets: Tensor, penalty: float) -> Tensor:
    inverse = torch.cholesky_inverse(_factor(gram, penalty))
    return targets - inverse @ targets / inverse.diagonal()[:, None]


@torch.inference_mode(False)
@torch.enable_grad()
def _calibrate(outputs: Tensor, targets: Tensor, labels: LabelSpace) -> tuple[float, Tensor]:
    """The one gain and each class's offset that make logits of a regression's outputs."""
    middle = outputs - 0.5

    def cost(values: np.ndarray) -> tuple[float, np.ndarray]:
        tried = torch.tensor(values, requires_grad=True)
        wanted, logs = labels.outcomes(targets, tried[0].exp() * middle + tried[1:])
        # Rows that are all right would ask for an endless gain, so one more is taken to be anything.
        wanted = wanted + (1 / wanted.shape[-1] - wanted) / (len(targets) + 1)
        total = -(wanted * logs).sum() + 2 * tried[1:].square().sum()
        return total.item(), torch.autograd.grad(total, tried)[0].numpy()

    start, free = np.r_[2.0, np.zeros(targets.shape[1])], [(None, None)] * targets.shape[1]
    found = minimize(cost, start, jac=True, bounds=[(0, 6), *free], options={"maxiter": 30})
    gain = float(np.exp(found.x[0]))
    return gain, torch.from_numpy(found.x[1:]) - 0.5 * gain
