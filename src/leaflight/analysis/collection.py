"""All the readable images of a data set, numbered as one list."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from leaflight.data.imageset import ImageSet
from leaflight.data.layouts import Layout
from leaflight.data.manifest import Manifest
from leaflight.data.opening import opened
from leaflight.data.preprocessing import Preprocessing
from leaflight.errors import LeaflightError, some
from leaflight.labels import LabelSpace

BATCH_PIXELS = 2**22


class StreamedImageSet(ImageSet):
    """For passes over more pixels than should stay in memory: those that were read do not remain mapped."""

    def pixels(self, rows: Sequence[int] | np.ndarray) -> np.ndarray:
        # A copy maps the cache anew, and its pages leave the process with it.
        return ImageSet.pixels(copy.copy(self), rows)


@dataclass(frozen=True, eq=False)
class Collection:
    """The parts of a layout one after another, with the labelled ones first.

    Attributes:
        sets: The images of `train`, and of `val` and `test` where the data has them.
        skipped: The id and the reason for each input that is left out.
    """

    labels: LabelSpace
    sets: dict[str, ImageSet]
    skipped: list[tuple[str, str]]

    @classmethod
    def load(cls, layout: Layout, preprocessing: Preprocessing) -> "Collection":
        """Decode every part. Unlike training, this bears any number of unreadable files: it is how they are found."""
        manifests = {"train": layout.train, "val": layout.val, "test": layout.test}
        sets = {name: StreamedImageSet.load(part, preprocessing) for name, part in manifests.items() if part}
        if len(sets["train"]) < 2:
            reasons = some(f"{image_id} ({reason})" for image_id, reason in sets["train"].failures)
            raise LeaflightError(f"Exploring needs two readable training images or more. Unreadable: {reasons}.")
        readable = [(name, images) for name, images in sets.items() if len(images)]
        return cls(
            layout.labels,
            dict(sorted(readable, key=lambda part: part[1].manifest.targets is None)),
            [*layout.skipped, *(failure for images in sets.values() for failure in images.failures)],
        )

    @property
    def labelled_sets(self) -> list[ImageSet]:
        return [images for images in self.sets.values() if images.manifest.targets is not None]

    @cached_property
    def targets(self) -> np.ndarray:
        """The boolean matrix of the labelled images, which are the first rows."""
        return np.concatenate([np.asarray(images.manifest.targets) for images in self.labelled_sets])

    @cached_property
    def table(self) -> pd.DataFrame:
        """Each image's `id`, `part`, `label` (empty if it has none), and its `width` and `height` as stored."""
        rows = [
            (image_id, part, *size)
            for part, images in self.sets.items()
            for image_id, size in zip(images.manifest.ids, _stored_sizes(images.manifest), strict=True)
        ]
        table = pd.DataFrame(rows, columns=["id", "part", "width", "height"])
        table.insert(2, "label", self.labels.decode(self.targets) + [""] * (len(table) - len(self.targets)))
        return table

    def divide(self, rows: np.ndarray) -> Iterator[ImageSet]:
        """Ascending row numbers, as a subset of each part in turn."""
        start = 0
        for images in self.sets.values():
            yield images.take(rows[(rows >= start) & (rows < start + len(images))] - start)
            start += len(images)

    def pixels(self, rows: Sequence[int] | np.ndarray) -> np.ndarray:
        """The given rows as N x size x size x 3 uint8 RGB."""
        ascending, positions = np.unique(np.asarray(rows, dtype=np.intp), return_inverse=True)
        return np.concatenate([images.pixels(np.arange(len(images))) for images in self.divide(ascending)])[positions]


def each_image(*sets: ImageSet) -> Iterator[np.ndarray]:
    """The pixels of every image in turn, read a few megabytes at a time."""
    for images in sets:
        step = max(1, BATCH_PIXELS // images.preprocessing.size**2)
        for start in range(0, len(images), step):
            yield from images.pixels(np.arange(start, min(start + step, len(images))))


def sample_rows(count: int, most: int, seed: int) -> np.ndarray:
    """At most `most` of `count` row numbers, in order."""
    return np.sort(np.random.default_rng(seed).permutation(count)[:most])


def _stored_sizes(manifest: Manifest) -> Iterator[tuple[int, int]]:
    for source in manifest.sources:
        with opened(source) as image:
            yield image.size
