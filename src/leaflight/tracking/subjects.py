"""What the dashboard describes: a Trainer's settings, its held-out predictions and its model."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning import Trainer

from leaflight import runs
from leaflight.data.imageset import ImageSet
from leaflight.data.manifest import Manifest
from leaflight.data.module import ImageDataModule
from leaflight.data.preprocessing import Preprocessing
from leaflight.evaluation.scores import score
from leaflight.inference.mistakes import worst_mistakes
from leaflight.inference.network import predict_raw
from leaflight.models.classifier import ImageClassifier
from leaflight.models.recipe import as_floats
from leaflight.training.config import resolved_config
from leaflight.training.results import Results
from leaflight.training.run_folder import RunFolder

# A plain loader's images are held in memory, so they are limited to about 600 MB.
MOST_LOADER_PIXELS = 4000 * 224**2


def settings(trainer: Trainer, model: ImageClassifier, run_folder: RunFolder | None) -> dict[str, Any]:
    """The resolved settings. The model's are at the top, where they replace the unresolved ones that Lightning logs."""
    data = getattr(trainer, "datamodule", None)
    if not isinstance(data, ImageDataModule):
        return dict(model.hparams)
    config = resolved_config(trainer, model, data, run_folder.config if run_folder else None)
    model_section, data_section = config.pop("model"), config.pop("data")
    return {**config, **model.hparams, **model_section["init_args"], "data": data_section["init_args"]}


def held_out_results(trainer: Trainer, model: ImageClassifier, *, mistakes: bool) -> Results | None:
    """The uncalibrated results of the model's present weights, if there are validation images."""
    data = getattr(trainer, "datamodule", None)
    images = data.parts.val if isinstance(data, ImageDataModule) else _loaded_images(trainer.val_dataloaders, model)
    if not images:
        return None
    modes, device = [(module, module.training) for module in model.modules()], model.device
    try:
        predictions = predict_raw(model.to(trainer.strategy.root_device).eval(), images)
        worst = worst_mistakes(predictions, [model], [images]) if mistakes else []
    finally:
        model.to(device)
        for module, training in modes:
            module.training = training
    return Results(score(predictions), predictions, worst)


def model_files(out: Path) -> dict[str, Path]:
    """The files of a finished run that `leaflight.load` needs, with its settings and scores, by their names in it."""
    paths = [*runs.checkpoints(out), *(out / name for name in (runs.MARKER, runs.CONFIG, runs.METRICS))]
    return {path.relative_to(out).as_posix(): path for path in paths}


def _loaded_images(loaders: Any, model: ImageClassifier) -> ImageSet | None:
    """The images of a plain validation loader, or of the first of several, numbered in its order."""
    if not loaders:
        return None
    pixels, targets, count = [], [], 0
    for images, classes, *_ in loaders[0] if isinstance(loaders, list | tuple) else loaders:
        pixels.append((as_floats(images) * 255).round().byte().expand(-1, 3, -1, -1).permute(0, 2, 3, 1))
        targets.append(model.labels.as_matrix(classes) > 0.5)
        count += images[:, 0].numel()
        if count >= MOST_LOADER_PIXELS:
            break
    sources = np.ascontiguousarray(torch.cat(pixels).cpu())
    manifest = Manifest([str(row) for row in range(len(sources))], sources, torch.cat(targets).cpu().numpy())
    return ImageSet.load(manifest, Preprocessing(max(sources.shape[1:3])), progress=False)
