"""All that relates a data set's images to each other: the groups in its layout, and what their pixels show."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from leaflight.data.duplicates import Relatives, find_relatives
from leaflight.data.imageset import ImageSet
from leaflight.data.layouts.groups import UNGROUPED, Grouping
from leaflight.errors import some
from leaflight.evaluation.predictions import Predictions
from leaflight.linking import joined

# Where leaving copies out would leave less of the training set, the parts are frames or exposures of the same things.
LEAST_KEPT_SHARE = 0.1


@dataclass(frozen=True, eq=False)
class HeldOutGroups:
    """For each of some held-out images, its group, and whether that also has training images."""

    ids: Sequence[str]
    groups: np.ndarray
    trained: np.ndarray

    def onto(self, predictions: Predictions) -> Predictions:
        """The predictions with their groups, unless a user's own loader has made them of other images."""
        places = {image_id: row for row, image_id in enumerate(self.ids)}
        if list(predictions.ids) == list(self.ids):
            rows = list(range(len(self.ids)))
        elif all(image_id in places for image_id in predictions.ids):
            rows = [places[image_id] for image_id in predictions.ids]
        else:
            return predictions
        return replace(predictions, groups=self.groups[rows], trained_groups=self.trained[rows])


@dataclass(frozen=True, eq=False)
class Kinship:
    """How the images of some sets are related. Each array has a number for each image, which related ones share.

    Attributes:
        named: The layout's groups.
        relatives: What the pixels show.
        groups: What stays on one side of a split, and is resampled as one for an interval.
        related: The same, with any scene that is a whole class, and so has to lie on both sides.
    """

    ids: Sequence[str]
    grouping: Grouping | None
    named: np.ndarray
    relatives: Relatives
    groups: np.ndarray
    related: np.ndarray

    @classmethod
    def of(cls, sets: Sequence[ImageSet], grouping: Grouping | None, by_pixels: bool) -> "Kinship":
        manifests = [images.manifest for images in sets]
        ids = [image_id for manifest in manifests for image_id in manifest.ids]
        names = [name for manifest in manifests for name in manifest.groups or [UNGROUPED] * len(manifest)]
        named = joined(len(ids), [[None if name.startswith(UNGROUPED) else name for name in names]])
        relatives = find_relatives(sets) if by_pixels else Relatives(*[np.arange(len(ids))] * 4)
        # A scene that recurs, such as a blank frame, can chain the layout's groups into one.
        most = max(len(ids) / 2, 1.5 * np.bincount(named).max())
        for by_sight in (relatives.scenes, relatives.copies, relatives.identical):
            if np.bincount(groups := joined(len(ids), [named, by_sight])).max() <= most or grouping is None:
                break
        # What most of the set shows is the camera's fixed view, which new images will have too.
        is_backdrop = np.bincount(relatives.lookalikes)[relatives.lookalikes] > len(ids) / 2
        related = joined(len(ids), [groups, np.where(is_backdrop, len(ids) + groups, relatives.lookalikes)])
        return cls(ids, grouping, named, relatives, groups, related)

    def copied_rows(self, training: np.ndarray, held_out: np.ndarray) -> dict[int, int]:
        """The training rows that are copies of held-out rows, each with one of those."""
        for copies in (self.relatives.copies, self.relatives.identical):
            rows = training[np.isin(copies[training], copies[held_out])]
            if len(rows) <= (1 - LEAST_KEPT_SHARE) * len(training):
                break
        twins = dict(zip(copies[held_out].tolist(), held_out.tolist(), strict=True))
        return {row: twins[copies[row]] for row in rows.tolist()}

    def held_out(self, rows: np.ndarray, training: np.ndarray) -> HeldOutGroups:
        trained = np.isin(self.related[rows], self.related[training])
        return HeldOutGroups([self.ids[row] for row in rows], self.groups[rows], trained)

    def describe(self, held_out: dict[str, HeldOutGroups], left_out: Sequence[str]) -> list[str]:
        """What was found, and what came of it."""
        sources = {f"by {self.grouping.description}": self.named} if self.grouping else {}
        found = [
            f"{(sizes > 1).sum():,} {source}, with {sizes[sizes > 1].sum():,} images"
            for source, groups in (sources | {"of copies or frames": self.relatives.scenes}).items()
            if (sizes := np.bincount(groups)).max() > 1
        ]
        lines = [f"Groups:  {'; '.join(found) or 'none found'}"]
        largest, kept = (np.bincount(groups).max() for groups in (self.relatives.lookalikes, self.groups))
        if largest > max(len(self.ids) / 2, kept):
            lines.append(f"{largest:,} images show nearly the same view, which is too many to keep on one side.")
        if left_out:
            lines.append(f"Left out {len(left_out):,} training copies of held-out images: {some(left_out, 3)}.")
        for name, title in (("val", "validation"), ("test", "test")):
            if mixed := held_out[name].trained.sum():
                total = len(held_out[name].ids)
                lines.append(f"{mixed:,} of {total:,} {title} images share a group with training images.")
        return lines
