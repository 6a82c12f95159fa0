"""A trained model, or an ensemble of folds, ready to predict."""

import copy
import os
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from lightning import Fabric, LightningDataModule, Trainer
from PIL import Image
from torch import Tensor, nn
from tqdm.auto import tqdm

from leaflight import runs
from leaflight.data.imageset import ImageSet
from leaflight.data.layouts import LayoutOptions, read_unlabelled
from leaflight.data.layouts.files import is_image
from leaflight.data.layouts.pixels import arranged
from leaflight.data.loaders import map_batches
from leaflight.data.manifest import Manifest
from leaflight.data.module import ImageDataModule
from leaflight.data.preprocessing import Preprocessing
from leaflight.errors import LeaflightError
from leaflight.evaluation.calibration import soften
from leaflight.evaluation.predictions import Predictions
from leaflight.inference.loading import load_classifier
from leaflight.inference.loop import on_device, set_loader, uncalibrated
from leaflight.inference.probes import same_inputs
from leaflight.models import hardware
from leaflight.models.callbacks.own_inputs import EXTRA_INPUTS, OWN_LOADER, batch_hooks
from leaflight.models.classifier import ImageClassifier

# Images are decoded this many pixels at a time, so that memory does not grow with the folder.
CHUNK_PIXELS = 256 * 224**2


class Predictor(nn.Module):
    """Turns images into final probabilities: the mean of its models'. Make one with `leaflight.load`.

    Args:
        models: Trained classifiers with the same classes and preprocessing, in evaluation mode.
        strategy: A Trainer's or a Fabric's strategy, to share the work among processes.
        data: The DataModule whose `extra_inputs` and batch hooks the models were trained with, if they need any.
    """

    def __init__(
        self, models: Sequence[ImageClassifier], strategy: Any = None, data: LightningDataModule | None = None
    ) -> None:
        super().__init__()
        self.models, self.strategy = list(models), strategy
        self.members = nn.ModuleList(models)
        self.labels = self.models[0].labels
        self.preprocessing = models[0].data_spec.preprocessing or Preprocessing(models[0].image_size)
        self.data: Any = ImageDataModule() if data is None else copy.copy(data)
        if batch_hooks(models[0], self.data):
            # Hooks ask their Trainer whether it is training.
            self.data.trainer = Trainer(accelerator="cpu", logger=False, enable_checkpointing=False)
            for model in self.models:
                model.trainer = self.data.trainer
            if not self._missing_hooks(models[0]) and not same_inputs(models[0], self.data, models[0].probes):
                raise LeaflightError(
                    f"This {type(self.data).__name__} changes images in another way than in training. "
                    "Give it the arguments that it had then, which the run's config.yaml may show."
                )

    def with_data(self, data: LightningDataModule) -> Self:
        """The same models, with this DataModule's `extra_inputs` and batch hooks."""
        return type(self)(self.models, self.strategy, data).eval()

    @property
    def thresholds(self) -> np.ndarray:
        """The probability from which each label of a multilabel task is predicted."""
        return self.models[0].thresholds.float().cpu().numpy()

    def forward(self, images: Tensor, *extras: Tensor) -> Tensor:
        """Probabilities of N x 3 x H x W images at the model's size, on the device that they came from."""
        no_targets = torch.full((images.shape[0],), -1)
        return self._probabilities([images, no_targets, *extras]).to(images.device)

    def predict(self, images: Any, options: LayoutOptions | None = None) -> pd.DataFrame:
        """A row of `id`, `prediction`, `prob_<class>...` and `error` for each image.

        Args:
            images: A file, a folder, a zip or a table; an array of images; or one or a list of paths, PIL images,
                arrays, bytes or open files. An image that cannot be read gets a row with only its `error`.
            options: How to read a table.
        """
        self._require_same_table(images)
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
            probabilities = self._map(self._probabilities, images)
        else:
            probabilities = np.empty((0, len(self.labels.classes)), np.float32)
        decisions = self.labels.decide(probabilities, self.thresholds)
        return Predictions(self.labels, images.manifest.ids, probabilities, decisions, images.manifest.targets)

    def predict_raw(self, images: ImageSet, fold: int) -> Predictions:
        """One model's predictions before calibration."""
        probabilities = self._map(lambda batch: self._uncalibrated(self.models[fold], batch), images)
        ids, targets, folds = images.manifest.ids, images.manifest.targets, np.full(len(images), fold)
        return Predictions(self.labels, ids, probabilities, self.labels.decide(probabilities), targets, folds)

    def manifest_of(self, images: Any, options: LayoutOptions | None = None) -> Manifest:
        """The images that `predict` would read."""
        if isinstance(images, Tensor):
            images = images.detach().cpu().numpy()
        if _is_one_picture(images, self.preprocessing, options):
            images = [images]
        if isinstance(images, list | tuple) and not all(isinstance(item, str | os.PathLike) for item in images):
            ids = [os.fspath(item) if isinstance(item, str | os.PathLike) else str(n) for n, item in enumerate(images)]
            return Manifest(ids, [item.read() if hasattr(item, "read") else item for item in images])
        is_measured = self.preprocessing.value_range or self.preprocessing.bands
        if isinstance(images, np.ndarray) and images.dtype.kind in "uif" and images.size and is_measured:
            # Values that happen to look like 8-bit pixels or transparency are still measurements.
            pixels = arranged(images, options.pixel_shape if options else None, "the image array")
            return Manifest([str(number) for number in range(1, len(pixels) + 1)], pixels)
        return read_unlabelled(images, options or LayoutOptions())

    def decode(self, manifest: Manifest) -> Iterator[ImageSet]:
        """A manifest's images, a chunk at a time. Nothing is cached."""
        step = max(1, CHUNK_PIXELS // self.preprocessing.size**2)
        with tqdm(total=len(manifest), desc="Predicting", unit=" images", leave=False, disable=None) as bar:
            for start in range(0, len(manifest), step):
                chunk = manifest.take(np.arange(start, min(start + step, len(manifest))))
                yield ImageSet.load(chunk, self.preprocessing, cache=False, progress=False)
                bar.update(len(chunk))

    def require_pixels_suffice(self) -> None:
        """Refuse to give the models images as leaflight makes them, if they were validated on other ones."""
        if OWN_LOADER in self.models[0].data_spec.own_inputs:
            raise LeaflightError(
                "The model was validated on images that a DataLoader of your own had changed, so the same files would "
                "give it other inputs. Predict with Trainer.predict and such a loader, or train again on square images "
                "from 0 to 1 with the change in the model's transform_images."
            )

    def _require_same_table(self, images: Any) -> None:
        """Two tables may share ids, and `extra_inputs` would then take the columns of the wrong one."""
        root = getattr(self.data, "root", None)
        if EXTRA_INPUTS in self.models[0].data_spec.own_inputs and root and isinstance(images, str | os.PathLike):
            table = Path(images).expanduser()
            if root.is_file() and table.is_file() and not is_image(str(table)) and not table.samefile(root):
                raise LeaflightError(f"The further inputs come from a DataModule of {root}. Load with one of {table}.")

    def _map(self, function: Any, images: ImageSet) -> np.ndarray:
        self.require_pixels_suffice()
        loader = set_loader(self.data, images, self.models[0])
        return map_batches(lambda batch: [function(batch)], loader, range(len(images)), self.strategy)[0].numpy()

    def _probabilities(self, batch: Any) -> Tensor:
        each = [soften(self.labels, self._uncalibrated(model, batch), model.temperature) for model in self.models]
        return torch.stack(each).mean(dim=0)

    def _missing_hooks(self, model: ImageClassifier) -> list[str]:
        present = batch_hooks(model, self.data)
        return [name for name in model.data_spec.own_inputs if name.startswith("data.") and name not in present]

    def _uncalibrated(self, model: ImageClassifier, batch: Any) -> Tensor:
        missing, batch = self._missing_hooks(model), on_device(model, self.data, list(batch))
        if EXTRA_INPUTS in model.data_spec.own_inputs and len(model.unpack(batch)[0]) == 1:
            missing.append("data.extra_inputs")
        if missing:
            raise LeaflightError(
                f"The model was trained with its DataModule's own {missing[0].removeprefix('data.')}, which shapes "
                "its inputs. Give that class, as --data module.Class or leaflight.load(run, data=Class())."
            )
        precision = getattr(self.strategy, "precision", None)
        with precision.forward_context() if precision else nullcontext():
            return uncalibrated(model, batch)


def load(
    run: str | os.PathLike[str],
    model_class: type[ImageClassifier] = ImageClassifier,
    *,
    data: LightningDataModule | None = None,
    fabric: Fabric | None = None,
    scored: bool = False,
    **options: Any,
) -> Predictor:
    """Open a run folder or a checkpoint for prediction. It needs no network, and runs no code from the files.

    Args:
        run: A run folder, whose folds predict as an ensemble, or a checkpoint file.
        model_class: The subclass that was trained, if it changes how the network is built or run.
        data: A DataModule of the class that was trained with, if that changes batches or has `extra_inputs`.
        fabric: Lightning's choice of devices and precision; by default the best single one.
        scored: Of a run with `refit`, open the models that its validation scores are of, and not the final one.
        options: Options of `ImageClassifier` to change, such as `tta=True` or `bfloat16=False`, or a `backbone` or
            `head` that was given as a module.
    """
    fabric = fabric or Fabric(devices=1)
    hardware.require_kernels(fabric.device)
    paths = runs.checkpoints(Path(run).expanduser(), scored=scored)
    models = [load_classifier(path, model_class, **options).to(fabric.device) for path in paths]
    if len({model.labels.classes for model in models}) > 1:
        raise LeaflightError(f"The folds of {run} do not have the same classes.")
    for model in models:
        model.backbone.to(memory_format=hardware.memory_format(fabric.device))
        fabric.strategy.precision.convert_module(model)
    return Predictor(models, fabric.strategy, data).eval()


def _is_one_picture(images: Any, preprocessing: Preprocessing, options: LayoutOptions | None) -> bool:
    if not isinstance(images, np.ndarray):
        return isinstance(images, Image.Image | bytes | bytearray | memoryview) or hasattr(images, "read")
    if images.ndim != 2:
        # A model of chosen bands takes no stack of grey images.
        return images.ndim == 3 and (images.shape[2] in (1, 3, 4) or preprocessing.bands is not None)
    size = preprocessing.size
    # A matrix is one grey image, unless each of its rows is an image of the model's size or of a stated shape.
    is_rows = images.shape[1] in (size**2, 3 * size**2) and images.shape[0] != images.shape[1]
    return not is_rows and not (options and options.pixel_shape)
