"""What a baseline knows of an image, from one number to a pretrained network's features."""

import numpy as np
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import gen_batches

from leaflight.analysis.collection import sample_rows
from leaflight.analysis.features import network_features
from leaflight.data.imageset import ImageSet
from leaflight.data.thumbnails import thumbnails
from leaflight.models.classifier import ImageClassifier

PIXEL_SIDE = 32
PIXEL_COMPONENTS = 100
# Scales and leading components are settled by this many rows, and no more are ever held as floats.
MOST_FITTED_ROWS = 4000


def describe(images: ImageSet, network: ImageClassifier | None) -> dict[str, np.ndarray]:
    """Each set of features, with a row for each image. An image's row depends on no other image."""
    pixels = thumbnails(images, PIXEL_SIDE)
    channel_means = pixels.mean(axis=(1, 2))
    features = {
        "mean_pixel": channel_means.mean(axis=1, keepdims=True),
        "channel_means": channel_means,
        "all_pixels": pixels.reshape(len(images), -1),
    }
    return features if network is None else {**features, "pretrained": network_features(images, network)}


def standardise(parts: dict[str, np.ndarray], *, reduce: bool, seed: int) -> dict[str, np.ndarray]:
    """Every part's features, scaled and perhaps reduced by PCA. Both are fitted on the `train` part alone."""
    sample = parts["train"][sample_rows(len(parts["train"]), MOST_FITTED_ROWS, seed)].astype(np.float32)
    steps = [PCA(min(PIXEL_COMPONENTS, *sample.shape), svd_solver="randomized", random_state=seed)] if reduce else []
    # Identical images have no variance to share out.
    with np.errstate(invalid="ignore"):
        pipeline = make_pipeline(StandardScaler(), *steps).fit(sample)
    return {
        name: np.concatenate(
            [pipeline.transform(values[rows].astype(np.float32)) for rows in gen_batches(len(values), MOST_FITTED_ROWS)]
        )
        for name, values in parts.items()
    }
