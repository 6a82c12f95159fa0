"""What a reader finds, and what is made of it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from leaflight.data.layouts.groups import Grouping
from leaflight.data.layouts.names import Split
from leaflight.data.layouts.spec import LayoutSpec
from leaflight.data.layouts.table import Table, rows_named
from leaflight.data.manifest import Manifest
from leaflight.errors import some
from leaflight.labels import LabelSpace, Task

Labels = tuple[str, ...]


@dataclass(frozen=True)
class Layout:
    """A data set as it was understood.

    Attributes:
        description: Where the images and labels were found, in one phrase.
        labels: The task and the classes.
        train: The labelled images.
        val: A validation set that the data came with.
        test: A test set, labelled or not. With a sample submission, it has exactly that file's ids, in order.
        sample_submission: Its headers and cells as text, exactly as in the file. The first column holds the ids.
        skipped: The id of each input that the reader left out, with the reason.
        notes: Sentences that the user should see.
        grouping: Where the manifests' groups come from, if they have any.
        spec: The choices that were made in reading it.
    """

    description: str
    labels: LabelSpace
    train: Manifest
    val: Manifest | None = None
    test: Manifest | None = None
    sample_submission: pd.DataFrame | None = None
    skipped: list[tuple[str, str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    grouping: Grouping | None = None
    spec: LayoutSpec = field(default_factory=LayoutSpec)


@dataclass(frozen=True, eq=False)
class Part:
    """A manifest whose labels are still names. `rows` are their numbers in the table called `origin`."""

    images: Manifest
    labels: Sequence[Labels] | None = None
    origin: str = ""
    rows: Sequence[int] | None = None

    def take(self, positions: Sequence[int]) -> "Part":
        """The images at the given positions."""
        labels = None if self.labels is None else [self.labels[position] for position in positions]
        rows = None if self.rows is None else [self.rows[position] for position in positions]
        return Part(self.images.take(positions), labels, self.origin, rows)

    @property
    def files(self) -> list[str]:
        """The path of each image. Empty for pixels that are in memory."""
        return [] if isinstance(self.images.sources, np.ndarray) else list(map(str, self.images.sources))

    def locate(self, positions: Sequence[int]) -> str:
        """Where the user finds the images at these positions."""
        if self.rows is None:
            return some((self.images.ids[position] for position in positions), 2)
        return f"{rows_named(self.rows[position] for position in positions)} of {self.origin}"


@dataclass
class Findings:
    """What a reader has found so far.

    Attributes:
        description: Where the images and labels are, in one phrase.
        parts: The images and their labels.
        class_order: The classes, if the data itself orders them.
        task: The task, if more than the images' labels tell it.
        tables: Those that gave labels, the one for training first.
        spec: The choices made so far.
        trained: The choices that were made for a model's training data, to be made again.
    """

    description: str = ""
    parts: dict[Split, Part] = field(default_factory=dict)
    class_order: list[str] | None = None
    task: Task | None = None
    sample_submission: pd.DataFrame | None = None
    skipped: list[tuple[str, str]] = field(default_factory=list)
    skipped_files: set[str] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    spec: LayoutSpec = field(default_factory=LayoutSpec)
    trained: LayoutSpec | None = None

    def record(self, **choices: Any) -> None:
        """Set attributes of the spec."""
        self.spec = replace(self.spec, **choices)

    def skip(self, ids: Sequence[str], reason: str, files: Iterable[object] = ()) -> None:
        """Leave images out, and say so. Their `files` are remembered, so that none is counted twice."""
        if ids:
            self.skipped_files.update(map(str, files))
            self.skipped += [(image_id, reason) for image_id in ids]
            self.notes.append(
                f"Left out {len(ids):,} {'image' if len(ids) == 1 else 'images'} ({reason}): {some(ids, 3)}."
            )

    def take_back(self, ids: set[str]) -> None:
        """Unsay that these images are left out."""
        for reason in {reason for image_id, reason in self.skipped if image_id in ids}:
            rest = [image_id for image_id, own in self.skipped if own == reason and image_id not in ids]
            self.skipped = [entry for entry in self.skipped if entry[1] != reason]
            self.notes = [note for note in self.notes if f"({reason}): " not in note]
            self.skip(rest, reason)

    def used_files(self) -> set[str]:
        """The files in any of the parts."""
        return {file for part in self.parts.values() for file in part.files}
