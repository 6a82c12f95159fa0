"""SMOTE (Chawla et al., 2002) that never holds the images as floats."""

from dataclasses import dataclass

import numpy as np
from imblearn.over_sampling import SMOTE
from scipy import sparse
from sklearn import config_context

from leaflight.data.blends import Blends
from leaflight.data.imageset import ImageSet
from leaflight.data.samplers import ByRatio
from leaflight.data.thumbnails import thumbnails
from leaflight.errors import LeaflightError, some
from leaflight.labels import LabelSpace

THUMBNAIL_SIDE = 8
DISTANCE_MEGABYTES = 64


@dataclass(frozen=True)
class Smote(ByRatio):
    """Fills small classes with blends of an image and one of its nearest neighbours in that class.

    Args:
        ratio: The least size of the smallest class afterwards, as a share of the largest. 1 makes them equal.
        neighbours: How many of an image's nearest neighbours it may be blended with.
    """

    neighbours: int = 5

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.neighbours, int) or self.neighbours < 1:
            raise LeaflightError(f"SMOTE's neighbours must be a whole number of 1 or more, not {self.neighbours!r}.")

    def blends(self, images: ImageSet, labels: LabelSpace, seed: int) -> Blends:
        """The real rows, then the new ones."""
        if not labels.exclusive:
            raise LeaflightError(
                "SMOTE does not apply to a multilabel task, since it blends images of one class. "
                "Use --data.sampler balanced, or --data.mixup, which blends the labels too."
            )
        assert images.manifest.targets is not None
        classes = images.manifest.targets.argmax(axis=1)
        sizes, grown = np.bincount(classes), self.grown_sizes(classes)
        if few := [f"{labels.classes[n]} has {sizes[n]}" for n in grown if sizes[n] <= self.neighbours]:
            raise LeaflightError(
                f"SMOTE needs more training images in a class than its {self.neighbours} neighbours, but {some(few)}. "
                "Lower --data.sampler_options.neighbours, or use --data.sampler oversample."
            )
        if not grown:
            return Blends.of_real(np.arange(len(images)))
        # imbalanced-learn does not say which rows it blended, so each row carries a column of its own. Those add the
        # same to every distance, and come back holding the two rows' shares.
        looks = thumbnails(images, THUMBNAIL_SIDE).reshape(len(images), -1) / np.float32(255)
        marked = sparse.hstack([sparse.csr_matrix(looks), sparse.identity(len(images), np.float32)], format="csr")
        with config_context(working_memory=DISTANCE_MEGABYTES):
            smote = SMOTE(sampling_strategy=grown, k_neighbors=self.neighbours, random_state=seed)
            shares = smote.fit_resample(marked, classes)[0][:, looks.shape[1] :]
        first, last = shares.indptr[:-1], shares.indptr[1:] - 1
        return Blends(shares.indices[first], shares.indices[last], shares.data[last])
