"""Distillation: soften training targets with an earlier run's out-of-fold predictions."""

from pathlib import Path

import numpy as np

from leaflight import runs
from leaflight.data.manifest import Manifest
from leaflight.errors import LeaflightError
from leaflight.evaluation.predictions import Predictions
from leaflight.labels import LabelSpace


def softened_targets(manifest: Manifest, labels: LabelSpace, teacher: Path, weight: float) -> np.ndarray:
    """Targets mixed with the teacher's probabilities. Rows that it never held out keep their label."""
    assert manifest.targets is not None
    path = teacher / runs.VALIDATION
    if not path.is_file():
        raise LeaflightError(f"--data.teacher must be a finished run, but there is no {path}.")
    taught = Predictions.read(path, labels)
    known = dict(zip(taught.ids, taught.probabilities, strict=True))
    if not known.keys() & set(manifest.ids):
        raise LeaflightError(f"{path} has none of the training images. Train the teacher on this data with --folds.")
    targets = manifest.targets.astype(np.float32)
    probabilities = np.stack([known.get(image_id, row) for image_id, row in zip(manifest.ids, targets, strict=True)])
    return ((1 - weight) * targets + weight * probabilities).astype(np.float32)
