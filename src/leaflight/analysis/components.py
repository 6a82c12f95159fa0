"""Principal components of pixels or features, and k-means on them."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler
from sklearn.utils import gen_batches

from leaflight.analysis.clusters import cluster_counts, match_clusters
from leaflight.analysis.collection import sample_rows
from leaflight.data.thumbnails import thumbnail

THUMBNAIL_SIDE = 32
COMPONENTS = 50
# Leading components are settled by this many rows, and no more are ever held as floats.
MOST_FITTED_ROWS = 4000


@dataclass(frozen=True, eq=False)
class Projection:
    """Standardised PCA of some images, and k-means on the result with a cluster for each class.

    Attributes:
        rows: The images' rows in their collection.
        scores: Each image's value on up to 50 components.
        explained: Each component's share of the variance.
        clusters: Each image's cluster.
        counts: The images of each class (columns) in each cluster (rows).
        matched: The class column that is matched to each cluster.
        agreement: The share of images that have their cluster's class.
    """

    rows: np.ndarray
    scores: np.ndarray
    explained: np.ndarray
    clusters: np.ndarray
    counts: np.ndarray
    matched: np.ndarray
    agreement: float

    @classmethod
    def of(cls, values: np.ndarray, rows: np.ndarray, targets: np.ndarray, seed: int) -> "Projection":
        """Analyse `values`, which describe the given rows of `targets`."""
        targets = targets[rows]
        scores, explained = principal_components(values, standardise=True, seed=seed)
        cluster_count = min(targets.shape[1], len(np.unique(scores.round(3), axis=0)))
        clusters = KMeans(cluster_count, n_init=3, random_state=seed).fit_predict(scores)
        matched = match_clusters(clusters, targets)
        agreement = float(targets[np.arange(len(rows)), matched[clusters]].mean())
        return cls(rows, scores, explained, clusters, cluster_counts(clusters, targets), matched, agreement)

    def extremes(self, component: int, count: int = 16) -> tuple[np.ndarray, np.ndarray]:
        """The collection's rows that score highest on a component, counted from 0, and those that score lowest."""
        ranked = self.rows[np.argsort(self.scores[:, component], kind="stable")]
        count = min(count, len(ranked) // 2)
        return ranked[::-1][:count], ranked[:count]


def principal_components(values: np.ndarray, *, standardise: bool, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Every row's scores on the leading components, and each component's share of the variance."""
    scaler = StandardScaler(with_std=standardise)
    sample = scaler.fit_transform(values[sample_rows(len(values), MOST_FITTED_ROWS, seed)].astype(np.float32))
    # Identical images have no variance to share out.
    with np.errstate(invalid="ignore"):
        pca = PCA(min(COMPONENTS, *sample.shape), svd_solver="randomized", random_state=seed).fit(sample)
    batches = gen_batches(len(values), MOST_FITTED_ROWS)
    scores = np.concatenate([pca.transform(scaler.transform(values[batch].astype(np.float32))) for batch in batches])
    return scores, np.nan_to_num(pca.explained_variance_ratio_)


def thumbnails(images: Iterable[np.ndarray]) -> np.ndarray:
    """Each image averaged down to at most 32 pixels a side, as one row of uint8."""
    return np.stack([thumbnail(pixels, THUMBNAIL_SIDE).ravel() for pixels in images])
