"""A trained model, or an ensemble of folds, ready to predict."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from lightning import Fabric
from PIL import Image
from torch import Tensor, nn
from tqdm.auto import tqdm

from leaflight import runs
from leaflight.data.imageset import ImageSet
from leaflight.data.layouts import LayoutOptions, read_unlabelled
from leaflight.data.manifest import Manifest
from leaflight.data.preprocessing import Preprocessing
from leaflight.errors import LeaflightError
from leaflight.evaluation.predictions import Predictions
from leaflight.inference.loading import load_classifier
from leaflight.inference.network import map_images
from leaflight.models.classifier import ImageClassifier

# Images are decoded this many pixels at a time, so that memory does not grow with the folder.
CHUNK_PIXELS = 256 * 224**2


class Predictor(nn.Module):
    """Turns images into final probabilities: the mean of its models'. Make one with `leaflight.load`.

    Args:
        models: Trained classifiers with the same classes and preprocessing, in evaluation mode.
        strategy: A Trainer's or a Fabric's strategy, to share the work among processes.
    """

    def __init__(self, models: Sequence[ImageClassifier], strategy: Any = None) -> None:
        super().__init__()
        self.models, self.strategy = list(models), strategy
        self.members = nn.ModuleList(models)
        self.labels = self.models[0].labels
        self.preprocessing = Preprocessing(**(models[0].provenance.preprocessing or {"size": models[0].image_size}))

    @property
    def thresholds(self) -> np.ndarray:
        """The probability from which each label of a multilabel task is predicted."""
        return self.models[0].thresholds.float().cpu().numpy()

    def forward(self, images: Tensor) -> Tensor:
        """Probabilities of N x 3 x H x W images at the model's size, on the device that they came from."""
        moved = images.to(self.models[0].mean.device)
        return torch.stack([model.probabilities(moved) for model in self.models]).mean(dim=0).to(images.device)

    def predict(self, images: Any, options: LayoutOptions | None = None) -> pd.DataFrame:
        """A row of `id`, `prediction`, `prob_<class>...` and `error` for each image.

        Args:
            images: A file, a folder, a zip or a table; a PIL image; an array of images; or a list of paths, PIL images
                or arrays. An image that cannot be read gets a row with only its `error`.
            options: How to read a table.
        """
        manifest = self.manifest_of(images, options)
        frames = []
        errors: dict[str, str] = {}
        for chunk in self.decode(manifest):
            errors.update(chunk.failures)
            frames.append(self.predict_set(chunk).to_frame())
        found = pd.concat(frames).drop_duplicates("id")
        table = pd.DataFrame({"id": list(manifest.ids)}).merge(found, how="left", on="id")
        return table.fillna({"prediction": ""}).assign(error=[errors.get(image_id, "") for image_id in manifest.ids])

    def predict_set(self, images: ImageSet) -> Predictions:
        """Predictions for images that are already decoded."""
        if len(images):
            probabilities = map_images(self, images, self.models[0].mean.device, self.strategy)
        else:
            probabilities = np.empty((0, len(self.labels.classes)), np.float32)
        decisions = self.labels.decide(probabilities, self.thresholds)
        return Predictions(self.labels, images.manifest.ids, probabilities, decisions, images.manifest.targets)

    def manifest_of(self, images: Any, options: LayoutOptions | None = None) -> Manifest:
        """The images that `predict` would read."""
        if isinstance(images, Image.Image) or _is_one_picture(images):
            images = [images]
        if isinstance(images, list | tuple) and not all(isinstance(item, str | os.PathLike) for item in images):
            ids = [os.fspath(item) if isinstance(item, str | os.PathLike) else str(n) for n, item in enumerate(images)]
            return Manifest(ids, images)
        return read_unlabelled(images, options or LayoutOptions())

    def decode(self, manifest: Manifest) -> Iterator[ImageSet]:
        """A manifest's images, a chunk at a time. Nothing is cached."""
        step = max(1, CHUNK_PIXELS // self.preprocessing.size**2)
        with tqdm(total=len(manifest), desc="Predicting", unit=" images", leave=False, disable=None) as bar:
            for start in range(0, len(manifest), step):
                chunk = manifest.take(np.arange(start, min(start + step, len(manifest))))
                yield ImageSet.load(chunk, self.preprocessing, cache=False, progress=False)
                bar.update(len(chunk))


def load(
    run: str | os.PathLike[str],
    model_class: type[ImageClassifier] = ImageClassifier,
    *,
    fabric: Fabric | None = None,
    **options: Any,
) -> Predictor:
    """Open a run folder or a checkpoint for prediction. It needs no network, and runs no code from the files.

    Args:
        run: A run folder, whose folds predict as an ensemble, or a checkpoint file.
        model_class: The subclass that was trained, if it changes how the network is built or run.
        fabric: Lightning's choice of devices; by default the best single one.
        options: Options of `ImageClassifier` to change, such as `tta=True` or `bfloat16=False`.
    """
    fabric = fabric or Fabric(devices=1)
    paths = runs.checkpoints(Path(run))
    models = [load_classifier(path, model_class, **options).to(fabric.device) for path in paths]
    if len({model.labels.classes for model in models}) > 1:
        raise LeaflightError(f"The folds of {run} do not have the same classes.")
    return Predictor(models, fabric.strategy).eval()


def _is_one_picture(images: Any) -> bool:
    return isinstance(images, np.ndarray) and images.ndim == 3 and images.shape[2] in (3, 4)
