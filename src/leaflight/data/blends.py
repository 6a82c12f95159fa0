"""Training rows that lie between two real images, and are made only when they are asked for."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np

from leaflight.data.batches import Batches
from leaflight.data.imageset import ImageSet
from leaflight.labels import LabelSpace


@dataclass(frozen=True, eq=False)
class Blends:
    """For each row, two real rows of one class and the second's share. A real row is its own first and second."""

    first: np.ndarray
    second: np.ndarray
    share: np.ndarray

    @classmethod
    def of_real(cls, rows: np.ndarray) -> "Blends":
        return cls(rows, rows, np.zeros(len(rows), np.float32))

    def take(self, rows: np.ndarray) -> "Blends":
        return Blends(self.first[rows], self.second[rows], self.share[rows])

    def mix(self, fetch: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """Blend whatever `fetch` gives for real rows, pixels or features. It is done in floats, as uint8 would wrap."""
        first = fetch(self.first).astype(np.float32)
        return first + self.share.reshape(-1, *[1] * (first.ndim - 1)) * (fetch(self.second) - first)


@runtime_checkable
class Blender(Protocol):
    """A sampler that makes new rows, for which it needs to see the images."""

    def blends(self, images: ImageSet, labels: LabelSpace, seed: int) -> Blends:
        """All the rows to train on, the real ones too."""
        ...


class BlendedBatches(Batches):
    """Batches whose rows are blends of another data set's."""

    def __init__(self, real: Batches, blends: Blends) -> None:
        extras = None if real.extras is None else real.extras[blends.first]
        super().__init__(real.images, real.targets[blends.first], extras)
        self.blends = blends

    def pixels(self, rows: np.ndarray) -> np.ndarray:
        return self.blends.take(rows).mix(self.images.pixels).round().astype(np.uint8)
