"""Apply the sampler that a user names to the training rows."""

from typing import Any

import numpy as np

from leaflight import plugins
from leaflight.data.batches import Batches, Sampler
from leaflight.labels import LabelSpace


def resampled(
    batches: Batches, labels: LabelSpace, sampler: Any, options: dict[str, Any], seed: int
) -> tuple[Batches, np.ndarray, Sampler | None]:
    """The rows to train on, their classes as a boolean matrix, and what chooses among them in each epoch."""
    targets = batches.images.manifest.targets
    assert targets is not None
    if isinstance(sampler, str):
        sampler = plugins.create(plugins.SAMPLERS, sampler, **options)
    return batches, targets, sampler
