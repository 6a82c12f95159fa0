"""The task and its classes. This is the only place that branches on the task."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from leaflight.errors import LeaflightError, some

Task = Literal["binary", "multiclass", "multilabel"]
SEPARATOR = "|"


@dataclass(frozen=True)
class LabelSpace:
    """The task and the ordered class names.

    Every task has one form outside this class: targets are N x C matrices of 0 and 1, and probabilities are N x C
    too. A binary task has two columns, of which the second is the positive class.

    Attributes:
        task: `"binary"`, `"multiclass"` or `"multilabel"`.
        classes: The class names, in the order of the columns.
        allow_empty: Whether a multilabel prediction may have no label, as some training image had none.
    """

    task: Task
    classes: tuple[str, ...]
    allow_empty: bool = False

    def __post_init__(self) -> None:
        if self.task not in get_args(Task):
            raise LeaflightError(f"The task must be one of {some(get_args(Task))}, not {self.task!r}.")
        if len(self.classes) < (2 if self.exclusive else 1):
            raise LeaflightError(f"A classifier needs two classes or more, but there is only: {some(self.classes)}.")
        if self.task == "binary" and len(self.classes) != 2:
            raise LeaflightError(f"A binary task has two classes, not {len(self.classes)}: {some(self.classes)}.")
        if repeated := [name for name, count in Counter(self.classes).items() if count > 1]:
            raise LeaflightError(f"These classes are named twice: {some(repeated)}.")

    @property
    def exclusive(self) -> bool:
        """Whether each image has exactly one class."""
        return self.task != "multilabel"

    def encode(self, rows: Sequence[Iterable[str]]) -> np.ndarray:
        """Turn each image's class names into a boolean N x C matrix."""
        columns = {name: column for column, name in enumerate(self.classes)}
        targets = np.zeros((len(rows), len(columns)), dtype=bool)
        unknown = set()
        for row, names in enumerate(rows):
            for name in names:
                if name in columns:
                    targets[row, columns[name]] = True
                else:
                    unknown.add(name)
        if unknown:
            raise LeaflightError(
                f"The data has classes that the model lacks: {some(sorted(unknown))}. "
                f"The model's classes are {some(self.classes, 20)}."
            )
        if self.exclusive and (wrong := int((targets.sum(axis=1) != 1).sum())):
            raise LeaflightError(f"A {self.task} task needs exactly one class an image, but {wrong:,} images differ.")
        return targets

    def decode(self, targets: np.ndarray) -> list[str]:
        """Name the classes in each row of an N x C matrix, joined by `|`."""
        return [SEPARATOR.join(self.classes[column] for column in np.flatnonzero(row)) for row in targets]
