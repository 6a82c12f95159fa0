"""Probable label errors: images that a model which never saw them gives to another class."""

import numpy as np
import pandas as pd
import torch
from sklearn.kernel_approximation import Nystroem
from sklearn.preprocessing import scale

from leaflight.analysis.components import principal_components
from leaflight.data.split import assign_parts
from leaflight.labels import LabelSpace

FOLDS = 5
# Strong, for features of unit length, so that the model cannot learn the wrong labels as well.
PENALTY = 0.3
STEPS = 60
# A class with fewer images in the other folds has not been learnt, and all its images would look wrong.
LEAST_EXAMPLES = 2
LANDMARKS = 512


def rank_labels(
    features: np.ndarray, targets: np.ndarray, labels: LabelSpace, groups: np.ndarray, seed: int
) -> pd.DataFrame:
    """Each image's `suggested` label and `score`, from out-of-fold logistic regression.

    The score runs from 0 to 1, and is above 0.5 when another answer is likelier than the label. It is NaN for an image
    whose class is too rare to learn. Images of one group share a fold, so that a copy cannot vouch for a label.
    """
    features = scale(features.astype(np.float64)).astype(np.float32) / np.float32(np.sqrt(features.shape[1]))
    inputs, truth = torch.from_numpy(features), torch.from_numpy(targets).float()
    logits, judged = torch.zeros_like(truth), np.zeros(len(targets), dtype=bool)
    fold_count = min(FOLDS, len(np.unique(groups)))
    folds = assign_parts(targets, [1] * fold_count, groups=[groups], seed=seed)
    for fold in range(fold_count if fold_count > 1 else 0):
        held_out = folds == fold
        weights, bias = _fit_logistic(inputs[~held_out], truth[~held_out], labels)
        logits[held_out] = inputs[held_out] @ weights + bias
        unlearnt = targets[~held_out].sum(axis=0) < LEAST_EXAMPLES
        judged[held_out] = ~targets[held_out][:, unlearnt].any(axis=1)
    given, log_probabilities = labels.outcomes(truth, logits)
    probabilities = log_probabilities.exp()
    margins = (probabilities * (1 - given)).amax(dim=-1) - (probabilities * given).sum(dim=-1)
    scores = (1 + margins.reshape(len(targets), -1).amax(dim=1).double().numpy()) / 2
    suggested = labels.decode(labels.decide(labels.activate(logits).numpy()))
    return pd.DataFrame({"suggested": suggested, "score": np.where(judged, scores, np.nan)})


def kernel_features(pixels: np.ndarray, seed: int) -> np.ndarray:
    """What stands in for pretrained features: each image's likeness to a few hundred others.

    A linear model on raw pixels is too weak to tell a wrong label from an unusual picture.
    """
    scores = principal_components(pixels, standardise=False, seed=seed)[0]
    spread = float(scores.var(axis=0).sum()) or 1.0
    landmarks = min(LANDMARKS, len(scores) // 4 + 1)
    return Nystroem(gamma=1 / spread, n_components=landmarks, random_state=seed).fit_transform(scores)


def _fit_logistic(inputs: torch.Tensor, truth: torch.Tensor, labels: LabelSpace) -> tuple[torch.Tensor, torch.Tensor]:
    """One fit serves every task, and classes that a fold lacks, which scikit-learn's would drop or refuse."""
    weights = torch.zeros(inputs.shape[1], truth.shape[1], requires_grad=True)
    bias = torch.tensor(
        labels.prior_logits(truth.sum(dim=0).tolist(), len(truth)), dtype=torch.float32, requires_grad=True
    )
    optimizer = torch.optim.LBFGS([weights, bias], max_iter=STEPS, history_size=10, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        optimizer.zero_grad()
        given, log_probabilities = labels.outcomes(truth, inputs @ weights + bias)
        value = (PENALTY / 2 * weights.square().sum() - (given * log_probabilities).sum()) / len(inputs)
        value.backward()
        return value.detach()

    optimizer.step(loss)
    return weights.detach(), bias.detach()
