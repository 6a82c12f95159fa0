"""K-means clusters, matched to classes."""

import numpy as np
from scipy.optimize import linear_sum_assignment


def match_clusters(clusters: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The class column matched to each cluster number, one to one, so that as many images as possible agree.

    Args:
        clusters: Each image's cluster, counted from 0.
        targets: A boolean N x C matrix, for any task.

    Returns:
        At least C columns, so that empty clusters have one too. Clusters beyond the classes get their commonest.
    """
    counts = cluster_counts(clusters, targets)
    matched = counts.argmax(axis=1)
    rows, columns = linear_sum_assignment(counts, maximize=True)
    matched[rows] = columns
    return matched


def cluster_counts(clusters: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """How many images of each class (columns) each cluster (rows) holds."""
    counts = np.zeros((max(clusters.max() + 1, targets.shape[1]), targets.shape[1]), dtype=int)
    np.add.at(counts, clusters, targets)
    return counts
