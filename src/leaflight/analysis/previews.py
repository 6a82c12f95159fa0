"""What augmentation and isolation would do to a data set's images."""

import copy
from dataclasses import dataclass, replace

import numpy as np
import torch

from leaflight.analysis.collection import Collection, StreamedImageSet, each_image, sample_rows
from leaflight.analysis.components import Projection, thumbnails
from leaflight.data.batches import as_tensor
from leaflight.data.imageset import ImageSet
from leaflight.data.isolation import METHODS, RECOMMENDED
from leaflight.data.module import ImageDataModule
from leaflight.data.parts import Parts

MOST_SAMPLES_A_CLASS = 8
MOST_SAMPLES = 200
ISOLATION_EXAMPLES = 8
# Isolating takes far longer than decoding, so unless it is asked for, only this many images are tried.
ISOLATION_TRIAL = 150


@dataclass(frozen=True, eq=False)
class Samples:
    """Some images of a class. `augmented` has their pixels as training might see them, or is None without that."""

    rows: np.ndarray
    augmented: np.ndarray | None


@dataclass(frozen=True, eq=False)
class Isolation:
    """Training images with their subject isolated.

    Attributes:
        method: The method that the data names, or else the recommended one.
        images: Its results, for the rows of `projection`.
        projection: PCA and k-means, repeated on those.
        example_rows: A few of the rows.
        examples: Each method's pixels for them.
    """

    method: str
    images: ImageSet
    projection: Projection
    example_rows: np.ndarray
    examples: dict[str, np.ndarray]

    def pixels(self, rows: np.ndarray) -> np.ndarray:
        """The isolated pixels of some of the projection's rows."""
        return self.images.pixels(np.searchsorted(self.projection.rows, rows))


def sample_classes(data: ImageDataModule, images: Collection) -> dict[str, Samples]:
    """Random images of each class that has any, fewer when there are many classes."""
    # The DataModule chooses flips from its training part. Making its real split would refuse some data that is
    # worth exploring, and would search for duplicates a second time.
    unsplit = copy.copy(data)
    unsplit.parts = Parts(images.sets["train"], images.sets["train"], None, None)
    augmentation = unsplit.configure_augmentation()
    count = int(np.clip(MOST_SAMPLES // len(data.classes), 1, MOST_SAMPLES_A_CLASS))
    samples = {}
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.default_generator.manual_seed(data.seed)
        for name, present in zip(data.classes, images.targets.T, strict=True):
            if not present.any():
                continue
            rows, augmented = np.flatnonzero(present)[sample_rows(present.sum(), count, data.seed)], None
            if augmentation is not None:
                changed = augmentation(as_tensor(images.pixels(rows)) / 255)
                augmented = (changed.clamp(0, 1) * 255).round().byte().permute(0, 2, 3, 1).cpu().numpy()
            samples[name] = Samples(rows, augmented)
    return samples


def try_isolation(data: ImageDataModule, images: Collection) -> Isolation:
    """Isolate all the training images if the data names a method, and otherwise a sample of them."""
    manifest, chosen = images.sets["train"].manifest, data.preprocessing.isolate

    def isolated(rows: np.ndarray, method: str, cache: bool = False) -> ImageSet:
        return StreamedImageSet.load(manifest.take(rows), replace(data.preprocessing, isolate=method), cache=cache)

    rows = sample_rows(len(manifest), len(manifest) if chosen else ISOLATION_TRIAL, data.seed)
    results = isolated(rows, chosen or RECOMMENDED, cache=bool(chosen))
    projection = Projection.of(thumbnails(each_image(results)), rows, images.targets, data.seed)
    example_rows = sample_rows(len(manifest), ISOLATION_EXAMPLES, data.seed)
    examples = {method: np.stack(list(each_image(isolated(example_rows, method)))) for method in METHODS}
    return Isolation(chosen or RECOMMENDED, results, projection, example_rows, examples)
