"""Rebuild a classifier from a checkpoint, offline, without running or importing anything that the file names."""

import inspect
from pathlib import Path
from typing import Any

from leaflight.errors import LeaflightError, some
from leaflight.models import checkpoint as stored
from leaflight.models.classifier import ImageClassifier


def load_classifier(
    path: Path, model_class: type[ImageClassifier] = ImageClassifier, **options: Any
) -> ImageClassifier:
    """The classifier in a checkpoint file, on the CPU and in evaluation mode. `options` replace the stored ones."""
    checkpoint = stored.read(path)
    entry, saved = checkpoint[stored.KEY], checkpoint["hyper_parameters"]
    needed = [code for code in entry["own_code"] if code not in options]
    if model_class is ImageClassifier and needed:
        raise LeaflightError(
            f"{path} was made by a {entry['class_name']} with its own {some(needed)}, and leaflight imports nothing "
            "that a checkpoint names. Give the class, as --model module.Class or leaflight.load(run, Class), "
            "or the module, as leaflight.load(run, backbone=module)."
        )
    parameters = inspect.signature(model_class).parameters
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        saved = {name: value for name, value in saved.items() if name in parameters}
    # A timm backbone's options can name files and addresses to load weights from, which a checkpoint has no need of.
    if not entry["backbone_package"] and saved.get("backbone_options"):
        sources = ("pretrained", "checkpoint_path", "cache_dir")
        saved["backbone_options"] = {k: v for k, v in saved["backbone_options"].items() if not k.startswith(sources)}
    model = model_class(**{**saved, **({"pretrained": False} if "pretrained" in saved else {}), **options})
    load_weights(model, checkpoint)
    return model.eval()


def load_weights(model: ImageClassifier, checkpoint: dict[str, Any]) -> None:
    """Give a model a checkpoint's weights, calibration and provenance."""
    model.on_load_checkpoint(checkpoint)
    # A subclass may keep tensors of its own, such as its loss's weights, which prediction does not need.
    own, network = model.state_dict(), ("backbone.", "head.")
    weights = {name: value for name, value in own.items() if not name.startswith(network)}
    weights |= {
        name: value for name, value in checkpoint["state_dict"].items() if name in own or name.startswith(network)
    }
    try:
        model.load_state_dict(weights)
    except RuntimeError as error:
        raise LeaflightError(f"The checkpoint's weights do not fit the model: {str(error)[:400]}") from error
