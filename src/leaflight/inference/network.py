"""Run a network over decoded images. Every prediction that leaflight writes comes through here."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from leaflight.data.batches import as_tensor
from leaflight.data.imageset import ImageSet
from leaflight.evaluation.predictions import Predictions
from leaflight.models.classifier import ImageClassifier
from leaflight.models.modes import evaluating

# Small batches stay in a processor's cache; an accelerator wants more at once.
CPU_BATCH_PIXELS = 16 * 224**2
ACCELERATOR_BATCH_PIXELS = 64 * 224**2


def map_images(
    function: Callable[[torch.Tensor], torch.Tensor], images: ImageSet, device: torch.device, strategy: Any = None
) -> np.ndarray:
    """Apply a function to uint8 batches of a set that is not empty, and return a float32 row for each image.

    With a Trainer's or a Fabric's strategy, each process does a share, and all get the whole result.
    """
    rank, processes = (strategy.global_rank, strategy.world_size) if strategy else (0, 1)
    budget = CPU_BATCH_PIXELS if device.type == "cpu" else ACCELERATOR_BATCH_PIXELS
    batch_size = int(np.clip(budget // images.preprocessing.size**2, 1, 512))
    share = -(-len(images) // processes)
    rows = np.arange(rank * share, (rank + 1) * share) % len(images)
    outputs = []
    with torch.no_grad():
        for start in range(0, share, batch_size):
            chosen = rows[start : start + batch_size]
            # XLA compiles once for each shape, so its last batch is filled up.
            filled = np.resize(chosen, batch_size) if device.type == "xla" else chosen
            output = function(as_tensor(images.pixels(filled)).to(device)).float()
            outputs.append((output.cpu() if device.type == "xla" else output)[: len(chosen)])
    result = torch.cat(outputs)
    if processes > 1:
        result = strategy.all_gather(result.to(device)).flatten(0, 1)
    return result[: len(images)].cpu().numpy()


def predict_raw(model: ImageClassifier, images: ImageSet, strategy: Any = None, fold: int | None = None) -> Predictions:
    """One model's predictions before calibration."""
    with evaluating(model):
        probabilities = map_images(model.raw_probabilities, images, model.mean.device, strategy)
    manifest, folds = images.manifest, None if fold is None else np.full(len(images), fold)
    return Predictions(
        model.labels, manifest.ids, probabilities, model.labels.decide(probabilities), manifest.targets, folds
    )
