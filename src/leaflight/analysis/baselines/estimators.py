"""The baselines' models. Each is fitted on features and a matrix of targets, and returns its predicting function."""

import warnings
from collections.abc import Callable

import numpy as np
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from leaflight.analysis.clusters import cluster_counts, match_clusters
from leaflight.labels import LabelSpace

# From N x F features to N x C probabilities and N x C decisions.
Predict = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
# scikit-learn's C times the features' total variance. At a fixed C, a thousand features would be learnt by heart.
LOGISTIC_FREEDOM = 30


def majority(targets: np.ndarray, labels: LabelSpace) -> Predict:
    """Gives every image the training rows' shares of the classes."""

    def predict(features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        probabilities = np.tile(targets.mean(axis=0), (len(features), 1))
        return probabilities, labels.decide(probabilities)

    return predict


def logistic(features: np.ndarray, targets: np.ndarray, labels: LabelSpace, seed: int) -> Predict:
    """Logistic regression: one softmax over the classes, or one model for each label of a multilabel task."""
    if labels.exclusive:
        models = [_regress(features, targets.argmax(axis=1), len(labels.classes), seed)]
    else:
        models = [_regress(features, present.astype(int), 2, seed) for present in targets.T]

    def predict(features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        probabilities = np.hstack([model(features)[:, 0 if labels.exclusive else 1 :] for model in models])
        return probabilities, labels.decide(probabilities)

    return predict


def kmeans(features: np.ndarray, targets: np.ndarray, labels: LabelSpace, seed: int) -> Predict:
    """A cluster for each class. It predicts its matched class, and its probabilities are its training rows' shares."""
    model = KMeans(min(len(labels.classes), len(features)), n_init=3, random_state=seed)
    # Fewer distinct images than clusters leave some empty, which the matching allows for.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        clusters = model.fit_predict(features)
    counts = cluster_counts(clusters, targets)
    # One average image is added to each cluster, so that none is certain.
    shares = (counts + targets.mean(axis=0)) / (np.bincount(clusters, minlength=len(counts))[:, None] + 1)
    decisions = match_clusters(clusters, targets)[:, None] == np.arange(len(labels.classes))

    def predict(features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        nearest = model.predict(features)
        return shares[nearest], decisions[nearest]

    return predict


def _regress(features: np.ndarray, outcomes: np.ndarray, count: int, seed: int) -> Callable[[np.ndarray], np.ndarray]:
    """Probabilities of all `count` outcomes, also of those that no training row has."""
    columns = np.eye(count)[np.unique(outcomes)]
    if len(columns) == 1:
        return lambda features: columns.repeat(len(features), axis=0)
    freedom = LOGISTIC_FREEDOM / max(float(features.var(axis=0).sum()), 1.0)
    model = LogisticRegression(C=freedom, max_iter=1000, random_state=seed).fit(features, outcomes)
    return lambda features: model.predict_proba(features) @ columns
