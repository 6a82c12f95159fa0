"""Which images there are and what is known of them, with nothing decoded."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd


@dataclass(frozen=True, eq=False)
class Manifest:
    """A list of images.

    Attributes:
        ids: The table's id as typed, or else the file's path relative to the data, with forward slashes.
        sources: One file for each image, which need not exist: decoding reports those that don't. For a pixel table
            or an array, the pixels themselves, N x H x W (grey) or N x H x W x 3 (RGB): uint8, unless they are deeper.
        targets: A boolean N x C matrix in the order of a `LabelSpace`, or None for unlabelled images.
        groups: A name for each image. Images that share one stay on one side of a split.
        columns: What tables say of the images beside their labels, as text, with a row for each image in order.
    """

    ids: Sequence[str]
    sources: Sequence[Path] | np.ndarray
    targets: np.ndarray | None = None
    groups: Sequence[str] | None = None
    columns: pd.DataFrame | None = None

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, rows: Sequence[int] | np.ndarray) -> "Manifest":
        """The manifest of the given rows, in their order."""
        rows = np.asarray(rows, dtype=np.intp)
        return Manifest(
            ids=[self.ids[row] for row in rows],
            sources=self.sources[rows] if isinstance(self.sources, np.ndarray) else [self.sources[row] for row in rows],
            targets=None if self.targets is None else self.targets[rows],
            groups=None if self.groups is None else [self.groups[row] for row in rows],
            columns=None if self.columns is None else self.columns.iloc[rows],
        )
