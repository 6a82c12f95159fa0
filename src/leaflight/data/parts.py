"""Decode a layout's labelled images, and divide them into training, validation and test parts."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from leaflight.data.duplicates import duplicate_groups
from leaflight.data.imageset import ImageSet
from leaflight.data.layouts import Layout
from leaflight.data.preprocessing import Preprocessing
from leaflight.data.split import assign_parts
from leaflight.errors import LeaflightError, some

MOST_UNREADABLE = 0.02
VAL_SHARE = 0.2
# More validation images than this hardly narrow a score's interval, and are worth more in training.
MOST_VAL_IMAGES = 4000


@dataclass(frozen=True)
class Parts:
    """One split.

    Attributes:
        val_share: The share that was drawn for validation; None for folds and for a validation set that was given.
        leaked: The ids of given validation or test images that also appear among the training images.
    """

    train: ImageSet
    val: ImageSet
    test: ImageSet | None
    val_share: float | None
    leaked: list[str]

    @cached_property
    def fingerprints(self) -> dict[str, np.ndarray]:
        """The fingerprints of the training and of the validation images."""
        return {"train": fingerprints(self.train), "val": fingerprints(self.val)}


@dataclass(frozen=True)
class Pool:
    """The labelled images of a layout: its main set, and the validation and test sets that it gives."""

    main: ImageSet
    val: ImageSet | None
    test: ImageSet | None

    @classmethod
    def load(cls, layout: Layout, preprocessing: Preprocessing) -> "Pool":
        """Decode them all. A few unreadable images are left out; more than that is an error."""
        main = ImageSet.load(layout.train, preprocessing)
        val, test = (
            ImageSet.load(manifest, preprocessing) if manifest and manifest.targets is not None else None
            for manifest in (layout.val, layout.test)
        )
        pool = cls(main, val, test)
        total = len(pool.failures) + sum(map(len, pool.sets))
        if len(pool.failures) > max(1, MOST_UNREADABLE * total) or not all(map(len, pool.sets)):
            listing = "".join(f"\n  {image_id}: {reason}" for image_id, reason in pool.failures)
            raise LeaflightError(
                f"{len(pool.failures):,} of {total:,} images cannot be read, which is too many to leave out "
                f"(the limit is {MOST_UNREADABLE:.0%}):{listing}"
            )
        return pool

    @property
    def sets(self) -> list[ImageSet]:
        return [images for images in (self.main, self.val, self.test) if images is not None]

    @property
    def failures(self) -> list[tuple[str, str]]:
        return [failure for images in self.sets for failure in images.failures]

    @cached_property
    def copies(self) -> list[np.ndarray]:
        """For each of `sets`, a number for each image, which copies of one picture share."""
        return np.split(duplicate_groups(*self.sets), np.cumsum([len(images) for images in self.sets[:-1]], dtype=int))

    def split(
        self, *, val_share: float | None, test_share: float, fold: int, folds: int, group_duplicates: bool, seed: int
    ) -> Parts:
        """Hold out the test share, then the validation share or one of several folds."""
        manifest = self.main.manifest
        assert manifest.targets is not None
        if self.val is not None and (folds > 1 or val_share):
            raise LeaflightError(
                "The data has its own validation set, so --folds and --data.val_share do not apply. "
                "To use them, give the training folder alone as the data."
            )
        if self.test is not None and test_share:
            raise LeaflightError("The data has its own labelled test set, so --data.test_share does not apply.")
        if val_share is None:
            val_share = min(VAL_SHARE, round(MOST_VAL_IMAGES / len(manifest), 4))
        if not (val_share > 0 and test_share >= 0 and val_share + test_share < 1):
            raise LeaflightError(
                f"--data.val_share ({val_share}) must be above 0, and with --data.test_share ({test_share}) below 1."
            )
        if folds > 1:
            shares = [(1 - test_share) / folds] * folds
        else:
            shares = [1 - test_share] if self.val else [1 - val_share - test_share, val_share]
        groups = [self.copies[0]] if group_duplicates else []
        if manifest.groups is not None:
            groups.append(np.asarray(manifest.groups))
        parts = assign_parts(
            manifest.targets, [*shares, test_share] if test_share else shares, groups=groups, seed=seed
        )
        in_test = parts == len(shares)
        in_val = (parts == (fold if folds > 1 else 1)) & ~in_test
        in_train = ~in_val & ~in_test
        if len(np.unique(manifest.targets[in_train], axis=0)) < 2:
            raise LeaflightError(f"The training images all have the same labels: {some(manifest.ids)}.")
        leaked = [
            images.manifest.ids[int(row)]
            for images, copies in zip(self.sets[1:], self.copies[1:] if len(self.sets) > 1 else [], strict=True)
            for row in np.flatnonzero(np.isin(copies, self.copies[0][in_train]))
        ]
        return Parts(
            train=self.main.take(np.flatnonzero(in_train)),
            val=self.val or self.main.take(np.flatnonzero(in_val)),
            test=self.main.take(np.flatnonzero(in_test)) if test_share else self.test,
            val_share=None if self.val or folds > 1 else val_share,
            leaked=leaked,
        )


def fingerprints(images: ImageSet) -> np.ndarray:
    """A 64-bit number for each image's pixels, by which a model knows the images that it has seen."""
    chunks = (images.pixels(np.arange(start, min(start + 64, len(images)))) for start in range(0, len(images), 64))
    return pixel_fingerprints(pixels for chunk in chunks for pixels in chunk)


def pixel_fingerprints(images: Iterable[np.ndarray]) -> np.ndarray:
    """`fingerprints` of uint8 H x W x 3 arrays."""
    digests = [hashlib.sha256(pixels.data).digest()[:8] for pixels in images]
    return np.frombuffer(b"".join(digests), dtype="<i8").copy()
