"""A manifest with its decoded pixels."""

import math
import mmap
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from leaflight.data.cache import cached_pixels, map_slots
from leaflight.data.manifest import Manifest
from leaflight.data.preprocessing import Preprocessing, Sources, preprocess_all
from leaflight.data.scale import byte_range, to_eight_bits
from leaflight.errors import LeaflightError, some

# A mapped cache of more bytes than this is let go after each read, where the system allows it.
MOST_RESIDENT = 2**28 if hasattr(mmap, "MADV_DONTNEED") else math.inf


@dataclass(eq=False, repr=False)
class ImageSet:
    """The readable images of a manifest, decoded. Make one with `ImageSet.load`.

    Pixels from the cache are memory-mapped, and a pickled set carries only the name of their file.

    Attributes:
        preprocessing: How the pixels were made.
        failures: The id and the reason for each image that could not be read. Nothing stands in for these.
    """

    preprocessing: Preprocessing
    failures: list[tuple[str, str]]
    _loaded: Manifest
    _rows: np.ndarray  # Each image's row in `_loaded`.
    _store: np.ndarray
    _slots: np.ndarray  # Each image's row in `_store`.

    @classmethod
    def load(
        cls, manifest: Manifest, preprocessing: Preprocessing, *, cache: bool = True, progress: bool = True
    ) -> "ImageSet":
        """Decode a manifest's images in parallel, or find them decoded.

        Args:
            manifest: The images.
            preprocessing: How they become pixels.
            cache: Whether files go through the cache on disk. If not, their pixels are held in memory, like arrays'.
            progress: Whether a terminal shows a progress bar.
        """
        sources = manifest.sources
        square = (preprocessing.size, preprocessing.size)
        outcomes: Sequence[int | str]
        if isinstance(sources, np.ndarray) and len(sources):
            sources = _scaled_together(sources, preprocessing)
        if (
            isinstance(sources, np.ndarray)
            and sources.dtype == np.uint8
            and not (preprocessing.isolate or preprocessing.bands)
            and sources.shape[1:] in (square, (*square, 3))
        ):
            store, outcomes = sources, range(len(sources))
        elif cache and len(sources) and not isinstance(sources, np.ndarray):
            store, outcomes = cached_pixels(sources, preprocessing, progress=progress)
        else:
            store, outcomes = _decode_into_memory(sources, preprocessing, progress)
        failures = [(manifest.ids[row], reason) for row, reason in enumerate(outcomes) if isinstance(reason, str)]
        rows = np.flatnonzero([isinstance(outcome, int) for outcome in outcomes])
        slots = np.array([outcomes[row] for row in rows], dtype=np.intp)
        return cls(preprocessing, failures, manifest, rows, store, slots)

    @cached_property
    def manifest(self) -> Manifest:
        """The readable images, in the order of this set's rows."""
        whole = np.array_equal(self._rows, np.arange(len(self._loaded)))
        return self._loaded if whole else self._loaded.take(self._rows)

    def __len__(self) -> int:
        return len(self._rows)

    def pixels(self, rows: Sequence[int] | np.ndarray) -> np.ndarray:
        """A fresh, writable `len(rows)` x size x size x 3 array of uint8 RGB."""
        batch = np.asarray(self._store)[self._slots[_as_index(rows)]]
        mapping = self._store.base
        if isinstance(mapping, mmap.mmap) and self._store is not self._loaded.sources and len(mapping) > MOST_RESIDENT:
            # The pages stay in the system's file cache, but no longer count as this process's memory.
            mapping.madvise(mmap.MADV_DONTNEED)
        return batch if batch.ndim == 4 else np.stack([batch] * 3, axis=-1)

    def take(self, rows: Sequence[int] | np.ndarray) -> "ImageSet":
        """The given rows, in their order, as a set that shares this one's pixels."""
        rows = _as_index(rows)
        return replace(self, _rows=self._rows[rows], _slots=self._slots[rows])

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name != "manifest"}
        if isinstance(self._store, np.memmap) and self._store is not self._loaded.sources:
            state["_store"] = self._store.filename
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if isinstance(state["_store"], np.ndarray):
            return
        try:
            self._store = map_slots(Path(state["_store"]), self.preprocessing.size)
        except FileNotFoundError:
            # Another run cleared or compacted the cache after this set was loaded.
            again = ImageSet.load(self._loaded, self.preprocessing, progress=False)
            if len(lost := np.setdiff1d(self._rows, again._rows)):
                names = some(self._loaded.ids[row] for row in lost)
                raise LeaflightError(
                    f"These images could be read when the run began, but no longer: {names}."
                ) from None
            self._store, self._slots = again._store, again._slots[np.searchsorted(again._rows, self._rows)]


def _as_index(rows: Sequence[int] | np.ndarray) -> np.ndarray:
    # An empty list would become floats.
    return np.asarray(rows, dtype=None if len(rows) else np.intp)


def _scaled_together(images: np.ndarray, preprocessing: Preprocessing) -> np.ndarray:
    """An array's grey or RGB images as uint8, where one range serves them all. That is far quicker than one by one."""
    if images.dtype == np.uint8 or images.shape[3:] not in ((), (3,)):
        return images
    by_type = not preprocessing.guess_range and images.dtype.kind in "iu" and images.itemsize == 2
    value_range = preprocessing.value_range or (None if by_type else byte_range(images))
    return to_eight_bits(images, value_range) if value_range else images


def _decode_into_memory(
    sources: Sources, preprocessing: Preprocessing, progress: bool
) -> tuple[np.ndarray, list[int | str]]:
    store = np.empty((len(sources), preprocessing.size, preprocessing.size, 3), np.uint8)
    outcomes: list[int | str] = []
    for row, result in enumerate(preprocess_all(sources, preprocessing, progress=progress)):
        if isinstance(result, str):
            outcomes.append(result)
        else:
            store[row] = result
            outcomes.append(row)
    return store, outcomes
