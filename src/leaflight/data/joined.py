"""Images of several sets as one set, with nothing decoded or copied again."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from leaflight.data.duplicates.stack import Stack
from leaflight.data.imageset import ImageSet
from leaflight.data.layouts.groups import UNGROUPED
from leaflight.data.manifest import Manifest


class JoinedSet(ImageSet):
    """The rows of a `Stack` of labelled sets, such as a training folder and a validation folder."""

    def __init__(self, stack: Stack) -> None:
        self.stack, self.preprocessing = stack, stack.sets[0].preprocessing
        self.failures = [failure for images in stack.sets for failure in images.failures]

    @cached_property
    def manifest(self) -> Manifest:
        return _joined([images.manifest for images in self.stack.sets]).take(self.stack.rows)

    def __len__(self) -> int:
        return len(self.stack)

    def pixels(self, rows: Sequence[int] | np.ndarray) -> np.ndarray:
        return self.take(rows).stack.pixels()

    def take(self, rows: Sequence[int] | np.ndarray) -> "JoinedSet":
        return JoinedSet(self.stack.take(np.asarray(rows, dtype=np.intp)))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "manifest"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)


def _joined(manifests: list[Manifest]) -> Manifest:
    groups = [name for each in manifests for name in each.groups or [UNGROUPED + image_id for image_id in each.ids]]
    tables = [pd.DataFrame(index=range(len(each))) if each.columns is None else each.columns for each in manifests]
    columns = pd.concat(tables, ignore_index=True).fillna("")
    return Manifest(
        ids=[image_id for each in manifests for image_id in each.ids],
        sources=[source for each in manifests for source in each.sources],
        targets=np.concatenate([np.asarray(each.targets) for each in manifests]),
        groups=groups if any(each.groups for each in manifests) else None,
        columns=None if columns.empty else columns,
    )
