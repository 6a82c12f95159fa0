"""Look at all of a run's data before any training time is spent, and say what was found."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from leaflight.data.imageset import ImageSet
from leaflight.data.module import ImageDataModule
from leaflight.data.parts import MOST_UNREADABLE
from leaflight.errors import LeaflightError, some
from leaflight.evaluation.predictions import Predictions
from leaflight.evaluation.submission import fill_submission


@dataclass(frozen=True)
class DataSummary:
    """What a run reads.

    Attributes:
        sample_submission: The data's, if it has one.
        to_submit: The decoded images of the sample submission, if one can be written.
        skipped: The id and the reason for each input that is left out.
        lines: What was found, for people to read.
        train_images: How many images are trained on, where that is known.
    """

    sample_submission: pd.DataFrame | None = None
    to_submit: ImageSet | None = None
    skipped: list[tuple[str, str]] = field(default_factory=list)
    lines: list[str] = field(
        default_factory=lambda: ["Data:    loaders of your own. Ids are the rows of their data sets."]
    )
    train_images: int = 0

    @classmethod
    def of(cls, data: ImageDataModule, choices: Sequence[str] = ()) -> "DataSummary":
        """`choices` are lines on the model that will train on it."""
        layout, parts, pool = data.layout, data.parts, data.pool
        notes, failures, to_submit = list(layout.notes), list(pool.failures), None
        if layout.sample_submission is not None and layout.test is not None:
            to_submit = pool.test or ImageSet.load(layout.test, data.preprocessing)
            failures += [failure for failure in to_submit.failures if to_submit is not pool.test]
            if problem := _submission_problem(data, to_submit):
                notes.append(f"No submission will be written. {problem}")
                to_submit = None
            elif to_submit.failures:
                notes.append("In the submission, test images that cannot be read keep the sample's values.")
        if failures:
            listing = "".join(f"\n  {image_id}: {reason}" for image_id, reason in failures)
            notes.append(f"Left out, as they cannot be read:{listing}")
        counts = np.sum([images.manifest.targets.sum(axis=0) for images in pool.sets], axis=0)  # type: ignore[union-attr]
        sizes = {"training": parts.train, "validation": parts.val, "test": parts.test, "to submit": to_submit}
        split = ", ".join(f"{len(images):,} {name}" for name, images in sizes.items() if images)
        title, fold = ("Refit:", "") if data.is_refit else ("Split:", f" (in the first of {data.folds} folds)")
        lines = [
            f"Layout:  {layout.description}",
            f"Task:    {data.task}, at {data.image_size} pixels",
            "Classes: " + some((f"{name} ({count:,})" for name, count in zip(data.classes, counts, strict=True)), 12),
            f"{title}   {split}{fold if data.folds > 1 else ''}",
            f"Mirror:  {data.mirroring}",
            *data.pixel_notes,
            *parts.lines,
            *choices,
        ]
        skipped = [*layout.skipped, *failures, *parts.left_out]
        return cls(layout.sample_submission, to_submit, skipped, lines + notes, len(parts.train))

    def followed_by(self, later: "DataSummary") -> "DataSummary":
        """This, and what only another split of the same data has to say."""
        known = dict(self.skipped)
        skipped = [(image_id, reason) for image_id, reason in later.skipped if image_id not in known]
        lines = [line for line in later.lines if line not in self.lines]
        return replace(self, skipped=self.skipped + skipped, lines=self.lines + lines)


def _submission_problem(data: ImageDataModule, images: ImageSet) -> str | None:
    if not len(images) or len(images.failures) > max(1, MOST_UNREADABLE * (len(images) + len(images.failures))):
        return f"{len(images.failures):,} of its images cannot be read."
    nothing = np.empty((0, len(data.classes)))
    try:
        fill_submission(data.layout.sample_submission, Predictions(data.labels, [], nothing, nothing > 0))
    except LeaflightError as error:
        return str(error)
    return None
