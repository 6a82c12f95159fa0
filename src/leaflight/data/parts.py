"""Decode a layout's labelled images, and divide them into training, validation and test parts."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from leaflight.data.duplicates.stack import Stack
from leaflight.data.imageset import ImageSet
from leaflight.data.joined import JoinedSet
from leaflight.data.kinship import HeldOutGroups, Kinship
from leaflight.data.layouts import Layout
from leaflight.data.layouts.groups import Grouping
from leaflight.data.preprocessing import Preprocessing
from leaflight.data.provenance import Provenance, fingerprints
from leaflight.data.split import assign_parts
from leaflight.errors import LeaflightError, some

MOST_UNREADABLE = 0.02
VAL_SHARE = 0.2
# More validation images than this hardly narrow a score's interval, and are worth more in training.
MOST_VAL_IMAGES = 4000
# Groups keep a part from having exactly its share.
MOST_SHARE_CHANGE = 0.1
# In place of a fold's number.
TRAIN, TEST = -1, -2


@dataclass(frozen=True)
class Parts:
    """One split.

    Attributes:
        val_share: The share that was drawn for validation; None for folds and for a validation set that was given.
        groups: Those of `val` and `test`, under these names.
        left_out: The id and the reason for each training image that is a copy of a held-out one.
        lines: What was found of groups and copies, for people to read.
    """

    train: ImageSet
    val: ImageSet
    test: ImageSet | None
    val_share: float | None
    groups: dict[str, HeldOutGroups] = field(default_factory=dict)
    left_out: list[tuple[str, str]] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)

    @cached_property
    def provenance(self) -> Provenance:
        """That of a model that knows only this split."""
        return Provenance.of(self.train, self.val)


@dataclass(frozen=True)
class Pool:
    """The labelled images of a layout: its main set, and the validation and test sets that it gives."""

    main: ImageSet
    val: ImageSet | None
    test: ImageSet | None
    grouping: Grouping | None = None
    _kinships: dict[bool, Kinship] = field(default_factory=dict, repr=False)

    @classmethod
    def load(cls, layout: Layout, preprocessing: Preprocessing) -> "Pool":
        """Decode them all. A few unreadable images are left out; more than that is an error."""
        main = ImageSet.load(layout.train, preprocessing)
        val, test = (
            ImageSet.load(manifest, preprocessing) if manifest and manifest.targets is not None else None
            for manifest in (layout.val, layout.test)
        )
        pool = cls(main, val, test, layout.grouping)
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

    def kinship(self, by_pixels: bool = True) -> Kinship:
        """How the images of `sets` are related. All folds share one search."""
        if by_pixels not in self._kinships:
            self._kinships[by_pixels] = Kinship.of(self.sets, self.grouping, by_pixels)
        return self._kinships[by_pixels]

    def rows_of(self, images: ImageSet) -> np.ndarray:
        """Where one of `sets` lies when they are taken one after another."""
        return sum(map(len, self.sets[: self.sets.index(images)])) + np.arange(len(images))

    def split(
        self,
        *,
        val_share: float | None,
        test_share: float,
        fold: int,
        folds: int,
        group_duplicates: bool,
        seed: int,
        earlier: Sequence[Provenance] = (),
        refit: bool = False,
    ) -> Parts:
        """Hold out the test share, then the validation share or one of several folds.

        `earlier` are the first folds of a run on these very images, whose sides stand. With `refit`, the validation
        images are training images too.
        """
        val_share, kinship = self._checked_share(val_share, test_share, folds), self.kinship(group_duplicates)
        targets, groups = np.asarray(self.main.manifest.targets), kinship.groups[: len(self.main)]
        sides = self._earlier_sides(earlier, val_share, test_share)
        is_drawn = sides is None
        if sides is None:
            sides = np.full(len(targets), TRAIN)
            if test_share:  # On its own, so that these images are the same with any folds and any validation share.
                drawn = assign_parts(targets, [1 - test_share, test_share], groups=[groups], seed=seed)
                sides[drawn == 1] = TEST
        free, first = np.flatnonzero(sides == TRAIN), 0 if is_drawn else len(earlier)
        if folds > max(first, 1):
            sides[free] = first + assign_parts(targets[free], [1] * (folds - first), groups=[groups[free]], seed=seed)
        elif is_drawn and val_share:
            shares = [1 - val_share - test_share, val_share]
            sides[free] = TRAIN + assign_parts(targets[free], shares, groups=[groups[free]], seed=seed)

        held_out = {"val": self._held_out(self.val, sides == fold), "test": self._held_out(self.test, sides == TEST)}
        train = np.flatnonzero((sides != fold) & (sides != TEST))
        kept_apart = np.arange(len(self.main), len(kinship.groups))
        if refit:
            train, kept_apart = np.union1d(train, held_out["val"][1]), held_out["test"][1]
            held_out["val"] = self._held_out(None, np.zeros(0, bool))
        copied = kinship.copied_rows(train, kept_apart)
        train = train[~np.isin(train, list(copied))]
        images = JoinedSet(Stack([self.main, self.val], train)) if refit and self.val else self.main.take(train)
        if len(np.unique(np.asarray(images.manifest.targets), axis=0)) < 2:
            cause = f", once {len(copied):,} copies of held-out images are left out" if copied else ""
            raise LeaflightError(f"The training images all have the same labels{cause}: {some(images.manifest.ids)}.")
        groups_of = {name: kinship.held_out(rows, train) for name, (_, rows) in held_out.items()}
        left_out = [(kinship.ids[row], f"a copy of the held-out {kinship.ids[twin]}") for row, twin in copied.items()]
        return Parts(
            train=images,
            val=held_out["val"][0],
            test=held_out["test"][0] or None,
            val_share=val_share,
            groups=groups_of,
            left_out=left_out,
            lines=kinship.describe(groups_of, [image_id for image_id, _ in left_out]),
        )

    def _checked_share(self, val_share: float | None, test_share: float, folds: int) -> float | None:
        """The share to draw for validation, or None where folds or the data give the images."""
        if self.val is not None and (folds > 1 or val_share):
            raise LeaflightError(
                "The data has its own validation set, so --folds and --data.val_share do not apply. "
                "To use them, give the training folder alone as the data."
            )
        if self.test is not None and test_share:
            raise LeaflightError("The data has its own labelled test set, so --data.test_share does not apply.")
        if val_share is None:
            val_share = min(VAL_SHARE, round(MOST_VAL_IMAGES / len(self.main), 4))
        if not (val_share > 0 and test_share >= 0 and val_share + test_share < 1):
            raise LeaflightError(
                f"--data.val_share ({val_share}) must be above 0, and with --data.test_share ({test_share}) below 1."
            )
        return None if self.val or folds > 1 else val_share

    def _earlier_sides(
        self, earlier: Sequence[Provenance], val_share: float | None, test_share: float
    ) -> np.ndarray | None:
        """Each main image's fold or side in an earlier run, unless the images or the shares have changed since."""
        if not earlier or (self.val and not test_share):
            return None
        prints = fingerprints(self.main)
        sides = np.where(np.isin(prints, earlier[0].trained_on), TRAIN, TEST)
        for fold, each in enumerate(() if self.val else earlier):
            if not np.isin(each.validated_on, prints).all():
                return None
            sides[np.isin(prints, each.validated_on)] = fold
        changes = [np.mean(sides == side) - share for side, share in ((0, val_share), (TEST, test_share)) if share]
        is_alike = all(abs(change) <= MOST_SHARE_CHANGE for change in changes)
        return sides if is_alike and (sides == TEST).any() == bool(test_share) else None

    def _held_out(self, given: ImageSet | None, drawn: np.ndarray) -> tuple[ImageSet, np.ndarray]:
        """A held-out part, and its rows among all the images."""
        rows = np.flatnonzero(drawn)
        return (given, self.rows_of(given)) if given else (self.main.take(rows), rows)
