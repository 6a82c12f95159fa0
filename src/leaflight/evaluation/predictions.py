"""What a model said about a list of images."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from leaflight.errors import LeaflightError, some
from leaflight.labels import SEPARATOR, LabelSpace
from leaflight.spreadsheet import read_csv

PROBABILITY_PREFIX = "prob_"
_ARRAYS = ("probabilities", "decisions", "targets", "folds", "groups", "trained_groups")


@dataclass(frozen=True, eq=False)
class Predictions:
    """Probabilities and decisions, with the truth where it is known. Matrices are N x C, in the order of `labels`.

    Attributes:
        groups: A name for each image. Those that share one are related, such as one patient's, and are not independent.
        trained_groups: Whether each image's group also has training images, as a split that the data gives may cause.
    """

    labels: LabelSpace
    ids: Sequence[str]
    probabilities: np.ndarray
    decisions: np.ndarray
    targets: np.ndarray | None = None
    folds: np.ndarray | None = None
    groups: np.ndarray | None = None
    trained_groups: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def truth(self) -> np.ndarray:
        """The targets, for work that cannot do without them."""
        if self.targets is None:
            raise ValueError("These predictions have no targets.")
        return self.targets

    @property
    def group_numbers(self) -> np.ndarray:
        """Each image's group as a number from 0. An image with no relatives is a group of its own."""
        if self.groups is None:
            return np.arange(len(self))
        return pd.factorize(np.asarray(self.groups), use_na_sentinel=False)[0]

    @property
    def has_groups(self) -> bool:
        """Whether any two images are related."""
        return bool(self.group_numbers.max(initial=-1) + 1 < len(self))

    def take(self, rows: np.ndarray) -> "Predictions":
        """The predictions with the given row numbers."""
        arrays = (None if (array := getattr(self, name)) is None else array[rows] for name in _ARRAYS)
        return Predictions(self.labels, [self.ids[row] for row in rows], *arrays)  # type: ignore[arg-type]

    @classmethod
    def concatenate(cls, parts: Sequence["Predictions"]) -> "Predictions":
        """Held-out predictions of several folds as one."""
        columns = ([getattr(part, name) for part in parts] for name in _ARRAYS)
        arrays = (None if any(each is None for each in column) else np.concatenate(column) for column in columns)
        return cls(parts[0].labels, [image_id for part in parts for image_id in part.ids], *arrays)  # type: ignore[arg-type]

    @staticmethod
    def blend(members: Sequence["Predictions"], thresholds: np.ndarray | float = 0.5) -> "Predictions":
        """Several models' predictions of the same images as their ensemble's, which knows every group that they do."""
        first, trained = members[0], [each.trained_groups for each in members if each.trained_groups is not None]
        probabilities = np.mean([each.probabilities for each in members], axis=0)
        return replace(
            first,
            probabilities=probabilities,
            decisions=first.labels.decide(probabilities, thresholds),
            folds=None,
            trained_groups=np.any(trained, axis=0) if trained else None,
        )

    def to_frame(self) -> pd.DataFrame:
        """A table of `id`, then `fold` and `truth` where known, `prediction` and `prob_<class>`."""
        columns: dict[str, object] = {"id": list(self.ids)}
        if self.folds is not None:
            columns["fold"] = self.folds
        if self.targets is not None:
            columns["truth"] = self.labels.decode(self.targets)
        columns["prediction"] = self.labels.decode(self.decisions)
        # Widened, so that a CSV holds the very numbers that were scored.
        columns.update(zip(_probability_columns(self.labels), self.probabilities.astype(np.float64).T, strict=True))
        return pd.DataFrame(columns)

    @classmethod
    def read(cls, path: Path, labels: LabelSpace) -> "Predictions":
        """Read a `validation.csv` back."""
        frame = read_csv(path)
        if missing := [name for name in _probability_columns(labels) if name not in frame]:
            raise LeaflightError(f"{path} is for other classes: it lacks {some(missing)}.")

        def encode(cells: Sequence[str]) -> np.ndarray:
            return labels.encode(
                [[cell] if labels.exclusive else filter(None, cell.split(SEPARATOR)) for cell in cells]
            )

        return cls(
            labels,
            list(frame["id"]),
            frame[_probability_columns(labels)].to_numpy().astype(np.float64),
            encode(frame["prediction"]),
            encode(frame["truth"]),
            frame["fold"].to_numpy().astype(int),
        )


@dataclass(frozen=True, eq=False)
class Mistake:
    """One wrong prediction. `heat` shows the image under the heat map of `suspect`, the likeliest predicted class."""

    id: str
    truth: str
    prediction: str
    suspect: str
    probability: float
    pixels: np.ndarray
    heat: np.ndarray


def _probability_columns(labels: LabelSpace) -> list[str]:
    return [PROBABILITY_PREFIX + name for name in labels.classes]
