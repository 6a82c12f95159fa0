"""How a model knows the images that it has seen."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from leaflight.data.duplicates.signatures import LENGTH, signatures
from leaflight.data.duplicates.stack import Stack
from leaflight.data.imageset import ImageSet
from leaflight.data.layouts.groups import UNGROUPED

_no_numbers = partial(np.empty, 0, np.int64)
_no_signatures = partial(np.empty, (0, LENGTH), np.int8)


@dataclass(frozen=True, eq=False)
class Provenance:
    """The images that a model has seen. Checkpoints of format 1 have only the fingerprints.

    Attributes:
        trained_on: The fingerprints of its training images, which must never count towards a score.
        validated_on: Those of the images that chose its epoch and its calibration.
        trained_signatures: What its training images are known by once they are saved again.
        validated_signatures: The same for the validation images.
        trained_groups: The fingerprints of the names of its training images' groups.
    """

    trained_on: np.ndarray = field(default_factory=_no_numbers)
    validated_on: np.ndarray = field(default_factory=_no_numbers)
    trained_signatures: np.ndarray = field(default_factory=_no_signatures)
    validated_signatures: np.ndarray = field(default_factory=_no_signatures)
    trained_groups: np.ndarray = field(default_factory=_no_numbers)

    @classmethod
    def of(cls, train: ImageSet, val: ImageSet) -> "Provenance":
        names = sorted({name for name in train.manifest.groups or () if not name.startswith(UNGROUPED)})
        return cls(fingerprints(train), fingerprints(val), signatures(train), signatures(val), name_fingerprints(names))

    @property
    def is_format_1(self) -> bool:
        return len(self.validated_on) > len(self.validated_signatures)

    def after(self, later: "Provenance") -> "Provenance":
        """That of these weights once they are trained on another split too."""
        rows = np.concatenate([self.trained_signatures, later.trained_signatures])
        return Provenance(
            np.union1d(self.trained_on, later.trained_on),
            later.validated_on,
            np.unique(rows.view(f"V{LENGTH}")).view(np.int8).reshape(-1, LENGTH),
            later.validated_signatures,
            np.union1d(self.trained_groups, later.trained_groups),
        )


def fingerprints(images: ImageSet) -> np.ndarray:
    """A 64-bit number for each image's pixels."""
    return pixel_fingerprints(pixels for batch in Stack.of([images]).batches() for pixels in batch)


def pixel_fingerprints(images: Iterable[np.ndarray]) -> np.ndarray:
    """`fingerprints` of uint8 H x W x 3 arrays."""
    return _digests(pixels.data for pixels in images)


def name_fingerprints(names: Sequence[str]) -> np.ndarray:
    """A 64-bit number for each name, so that a checkpoint holds no patient's id as text."""
    return _digests(name.encode(errors="backslashreplace") for name in names)


def _digests(contents: Iterable[bytes | memoryview]) -> np.ndarray:
    return np.frombuffer(b"".join(hashlib.sha256(each).digest()[:8] for each in contents), dtype="<i8").copy()
