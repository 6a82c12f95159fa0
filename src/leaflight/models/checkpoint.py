"""What a checkpoint holds beside weights and options. It is all plain values and tensors, so it loads weights-only."""

import io
import json
import pickle
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from leaflight import plugins
from leaflight.errors import LeaflightError, some
from leaflight.labels import LabelSpace
from leaflight.storage import atomic_write

if TYPE_CHECKING:
    from leaflight.models.classifier import ImageClassifier

KEY = "leaflight"
FORMAT_VERSION = 1


@dataclass(frozen=True, eq=False)
class Provenance:
    """What a model knows of the data that made it.

    Attributes:
        preprocessing: The fields of its `Preprocessing`; None until it is trained on an `ImageDataModule`.
        flips: Whether mirroring, and turning upside down, keep an image's class.
        trained_on: The fingerprints of its training images, which must never count towards a score.
        validated_on: The fingerprints of the images that chose its epoch and its calibration.
    """

    preprocessing: dict[str, Any] | None = None
    flips: tuple[bool, bool] = (False, False)
    trained_on: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    validated_on: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))

    def after_training(
        self, preprocessing: dict[str, Any], flips: tuple[bool, bool], fingerprints: Mapping[str, np.ndarray]
    ) -> "Provenance":
        return Provenance(preprocessing, flips, np.union1d(self.trained_on, fingerprints["train"]), fingerprints["val"])


def plain(options: dict[str, Any]) -> dict[str, Any]:
    """Options with NumPy values as Python's and paths as text, since either would stop a weights-only load."""
    return json.loads(json.dumps(options, default=lambda value: getattr(value, "tolist", value.__str__)()))


def describe(model: "ImageClassifier", own_code: list[str]) -> dict[str, Any]:
    """The entry that a model adds to its checkpoint."""
    provenance = model.provenance
    return {
        "format_version": FORMAT_VERSION,
        "allow_empty": model.labels.allow_empty,
        "preprocessing": provenance.preprocessing,
        "flips": list(provenance.flips),
        "trained_on": torch.from_numpy(provenance.trained_on),
        "validated_on": torch.from_numpy(provenance.validated_on),
        "backbone_package": plugins.package_of(plugins.BACKBONES, model.hparams["backbone"]),
        "class_name": type(model).__name__,
        "own_code": own_code,
    }


def restore(checkpoint: dict[str, Any], labels: LabelSpace) -> tuple[LabelSpace, Provenance]:
    """The labels and provenance in a checkpoint, whose classes must be those of the model that loads it."""
    entry, options = _entry(checkpoint, "The checkpoint"), checkpoint["hyper_parameters"]
    if (options["task"], tuple(options["classes"])) != (labels.task, labels.classes):
        raise LeaflightError(
            f"The checkpoint is for a {options['task']} task with the classes {some(options['classes'], 20)}, "
            f"but this is a {labels.task} task with {some(labels.classes, 20)}."
        )
    seen = (entry[name].cpu().numpy() for name in ("trained_on", "validated_on"))
    provenance = Provenance(entry["preprocessing"], tuple(entry["flips"]), *seen)
    return replace(labels, allow_empty=entry["allow_empty"]), provenance


def write(checkpoint: dict[str, Any], path: Path) -> None:
    """Save a checkpoint atomically."""
    # Through memory, because torch hides the cause when a write to a file fails.
    torch.save(checkpoint, contents := io.BytesIO())
    with atomic_write(path) as partial:
        partial.write_bytes(contents.getbuffer())


def read(path: Path) -> dict[str, Any]:
    """A leaflight checkpoint's contents. Only weights and plain values load, so no code in the file can run."""
    try:
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise LeaflightError(
            f"{path} is not a checkpoint of weights and plain values, so it was not opened."
        ) from error
    except Exception as error:
        raise LeaflightError(f"{path} is damaged, or is not a checkpoint: {str(error).split('.')[0]}.") from error
    package = _entry(checkpoint, str(path))["backbone_package"]
    if package and not plugins.package_of(plugins.BACKBONES, backbone := checkpoint["hyper_parameters"]["backbone"]):
        raise LeaflightError(f"{path} needs the backbone {backbone!r}. Install the package {package}.")
    return checkpoint


def _entry(checkpoint: Any, name: str) -> dict[str, Any]:
    if not isinstance(checkpoint, dict) or KEY not in checkpoint:
        raise LeaflightError(f"{name} was not made by leaflight.")
    if (version := checkpoint[KEY]["format_version"]) > FORMAT_VERSION:
        raise LeaflightError(
            f"{name} has format {version}, and this leaflight reads up to {FORMAT_VERSION}. Upgrade it."
        )
    return checkpoint[KEY]
