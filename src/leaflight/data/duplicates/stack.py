"""Several sets of images read as one, a few megabytes at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from leaflight.data.imageset import ImageSet

BATCH_BYTES = 2**22


@dataclass(frozen=True, eq=False)
class Stack:
    """Chosen `rows` of sets of one image size, which are numbered one after another."""

    sets: Sequence[ImageSet]
    rows: np.ndarray

    @classmethod
    def of(cls, sets: Sequence[ImageSet]) -> "Stack":
        return cls(sets, np.arange(sum(map(len, sets))))

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def size(self) -> int:
        return self.sets[0].preprocessing.size

    @property
    def batch_size(self) -> int:
        return max(1, BATCH_BYTES // (self.size**2 * 3))

    def take(self, positions: np.ndarray) -> "Stack":
        return replace(self, rows=self.rows[positions])

    def pixels(self) -> np.ndarray:
        starts = np.cumsum([0, *map(len, self.sets)])
        owners = np.searchsorted(starts, self.rows, side="right") - 1
        batch = np.empty((len(self), self.size, self.size, 3), np.uint8)
        for owner in np.unique(owners):
            batch[owners == owner] = self.sets[owner].pixels(self.rows[owners == owner] - starts[owner])
        return batch

    def pieces(self) -> Iterator["Stack"]:
        step = self.batch_size
        return (replace(self, rows=self.rows[start : start + step]) for start in range(0, len(self), step))

    def batches(self) -> Iterator[np.ndarray]:
        return (piece.pixels() for piece in self.pieces())


def shrink(batch: np.ndarray, side: int) -> np.ndarray:
    """Average a batch down to at most `side`. Stacked into one tall image, it takes one call."""
    count, size, _, *channels = batch.shape
    side = min(side, size)
    tall = cv2.resize(batch.reshape(count * size, size, *channels), (side, count * side), interpolation=cv2.INTER_AREA)
    return tall.reshape(count, side, side, *channels)


def brightness(batch: np.ndarray) -> np.ndarray:
    """Luma, which compression keeps far better than colour."""
    return cv2.cvtColor(batch.reshape(-1, *batch.shape[2:]), cv2.COLOR_RGB2GRAY).reshape(batch.shape[:3])


def turned(batch: np.ndarray, views: np.ndarray) -> np.ndarray:
    """Each square in one of its eight views. The bits of a view flip its rows, flip its columns, and swap the two."""
    batch = batch.copy()
    for bit, change in ((1, lambda x: x[:, ::-1]), (2, lambda x: x[:, :, ::-1]), (4, lambda x: x.swapaxes(1, 2))):
        batch[views & bit > 0] = change(batch[views & bit > 0])
    return batch
