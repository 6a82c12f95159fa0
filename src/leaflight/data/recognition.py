"""Which images of some labelled data a run's models have seen."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from leaflight.data.duplicates.signatures import originals, signatures
from leaflight.data.imageset import ImageSet
from leaflight.data.layouts.groups import UNGROUPED
from leaflight.data.parts import Pool
from leaflight.data.pixel_choices import native_size
from leaflight.data.provenance import Provenance, fingerprints, name_fingerprints


@dataclass(frozen=True, eq=False)
class Recognition:
    """Boolean matrices with a row for each model and a column for each image, and the images' `groups`.

    Attributes:
        trained: The model was trained on the image, or on a copy of it.
        validated: It was validated on the image, and not trained on it.
        trained_groups: It was trained on some image of the same group.
    """

    trained: np.ndarray
    validated: np.ndarray
    trained_groups: np.ndarray
    groups: np.ndarray


def recognise(pool: Pool, images: ImageSet, provenances: Sequence[Provenance]) -> Recognition:
    """What the models know of one of the pool's sets. Its other sets can show that an image is a crop of a seen one."""
    kinship, rows = pool.kinship(), pool.rows_of(images)
    prints, looks = (np.concatenate(list(map(describe, pool.sets))) for describe in (fingerprints, signatures))
    names = name_fingerprints(images.manifest.groups or [UNGROUPED] * len(images))
    size, columns = native_size(images.manifest), []
    for provenance in provenances:
        trained, validated = _sides(provenance, prints, looks, size)
        copied = np.isin(kinship.relatives.copies[rows], kinship.relatives.copies[trained])
        related = np.isin(kinship.related[rows], kinship.related[trained]) | np.isin(names, provenance.trained_groups)
        columns.append((copied, validated[rows] & ~copied, related))
    trained, validated, trained_groups = map(np.stack, zip(*columns, strict=True))
    return Recognition(trained, validated, trained_groups, kinship.groups[rows])


def _sides(provenance: Provenance, prints: np.ndarray, looks: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Which images a model was trained on, and which it was only validated on."""
    trained = np.isin(prints, provenance.trained_on)
    validated = np.isin(prints, provenance.validated_on) & ~trained
    rest = np.flatnonzero(~trained & ~validated)
    known = provenance.trained_signatures, provenance.validated_signatures
    trained[rest], validated[rest] = originals(looks[rest], *known, size)
    return trained, validated
