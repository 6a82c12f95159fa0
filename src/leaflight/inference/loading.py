"""Rebuild a classifier from a checkpoint, offline, without running or importing anything that the file names."""

import inspect
import re
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from torch.nn import Parameter
from torch.overrides import TorchFunctionMode

from leaflight.errors import LeaflightError, some
from leaflight.inference.probes import same_network
from leaflight.models import checkpoint as stored
from leaflight.models.backbones import without_sources
from leaflight.models.classifier import ImageClassifier
from leaflight.models.description import layer_types
from leaflight.models.lifecycle import LAYERS
from leaflight.options import suggestion

# The options that change how trained weights predict.
PREDICTION_OPTIONS = ("tta", "bfloat16")
COMPILED = "OptimizedModule"


class _WithoutRandomWeights(TorchFunctionMode):
    """Makes new layers' weights zero. Drawing them at random takes longer than loading those that replace them."""

    DRAWS = ("uniform_", "normal_", "kaiming_uniform_")

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        weight = args[0] if args else kwargs.get("tensor")
        if isinstance(weight, Parameter) and getattr(func, "__name__", None) in self.DRAWS:
            weight.detach().zero_()
            return weight
        return func(*args, **kwargs)


def load_classifier(
    path: Path, model_class: type[ImageClassifier] = ImageClassifier, **options: Any
) -> ImageClassifier:
    """The classifier in a checkpoint file, on the CPU and in evaluation mode. `options` replace the stored ones."""
    checkpoint = stored.read(path)
    entry, saved = checkpoint[stored.KEY], checkpoint["hyper_parameters"]
    head = options.pop("head", None)
    changes = {name: options.pop(name) for name in PREDICTION_OPTIONS if name in options}
    lacking = [code for code in entry["own_code"] if code not in options and not _has_own(model_class, code)]
    if lacking:
        raise _needs_code(path, entry, lacking)
    is_same_class = model_class.__name__ == entry["class_name"]
    if is_same_class and (unsaved := [name for name in entry["unsaved_arguments"] if name not in options]):
        raise LeaflightError(
            f"{path} could not keep the argument {some(unsaved)}, which is not a plain value. "
            f"Give it again: leaflight.load(run, {model_class.__name__}, {unsaved[0]}=...)."
        )
    saved = {name: value for name, value in saved.items() if not name.startswith("_")}
    saved["backbone_options"] = without_sources(saved.get("backbone"), saved.get("backbone_options"))
    # The code of a subclass or a plugin may derive something that is not stored from its first weights.
    is_stock = model_class is ImageClassifier and entry["backbone_package"] in (None, "leaflight") and not options
    with _WithoutRandomWeights() if is_stock else nullcontext():
        model = _construct(model_class, saved, options)
        if head is not None:
            model.head = head
        model.build_for(stored.Record.of(checkpoint))
    if other := [name for name, kind in entry["layers"].items() if kind not in (layer_types(model)[name], COMPILED)]:
        raise _needs_code(path, entry, other)
    load_weights(model, checkpoint)
    model.probes = entry.get("probes", {})
    if not same_network(model, model.probes):
        raise LeaflightError(
            f"As a {model_class.__name__}, {path} does not compute what the trained {entry['class_name']} did. "
            "Give that class, with layers that were changed by hand built in its hooks, and give load any "
            "argument that its constructor changes or takes from **kwargs."
        )
    model.recipe = replace(model.recipe, **{name: value for name, value in changes.items() if value is not None})
    return model.eval()


def load_weights(model: ImageClassifier, checkpoint: dict[str, Any]) -> None:
    """Give a model a checkpoint's weights, calibration and record. Its layers are built for them if need be."""
    # Weights may start a model of another class.
    model.on_load_checkpoint({**checkpoint, stored.KEY: {**checkpoint[stored.KEY], "own_code": []}})
    model.build_for(stored.Record.of(checkpoint))
    # `torch.compile` wraps a layer, and renames its weights.
    own, stored_weights = model.state_dict(), checkpoint["state_dict"].items()
    weights = {name if name in own else name.replace("._orig_mod.", "."): value for name, value in stored_weights}
    try:
        missing, unexpected = model.load_state_dict(weights, strict=False)
    except RuntimeError as error:
        raise LeaflightError(f"The checkpoint's weights do not fit the model: {str(error)[:400]}") from error
    # A subclass may keep tensors of its own, such as its loss's weights, which prediction does not need.
    wrong = [name for name in missing if not name.startswith("criterion.")]
    if wrong := wrong + [name for name in unexpected if name.partition(".")[0] in LAYERS]:
        raise LeaflightError(
            f"The checkpoint's weights do not fit the model: they differ in {some(wrong)}. "
            f"It was made by a {checkpoint[stored.KEY]['class_name']}."
        )


def _has_own(model_class: type, hook: str) -> bool:
    return getattr(model_class, hook, None) is not getattr(ImageClassifier, hook, None) or (
        hook == "backbone" and model_class is not ImageClassifier  # Its constructor may make the module.
    )


def _needs_code(path: Path, entry: dict[str, Any], code: list[str]) -> LeaflightError:
    return LeaflightError(
        f"{path} was made by a {entry['class_name']} with its own {some(code)}, and leaflight imports nothing "
        "that a checkpoint names. Give the class, as --model module.Class or leaflight.load(run, Class), "
        "or the module, as leaflight.load(run, backbone=module) or head=module."
    )


def _construct(model_class: type[ImageClassifier], saved: dict[str, Any], options: dict[str, Any]) -> ImageClassifier:
    """Call a class with those of the saved arguments that it takes.

    They include what a subclass passes on by itself, and only the call can tell which those are.
    """
    arguments = {**saved, **options}
    while True:
        try:
            return model_class(**arguments)
        except TypeError as error:
            refused = re.search(r"(?:multiple values for|unexpected) (?:keyword )?argument '(\w+)'", str(error))
            if not refused or refused[1] not in arguments:
                raise
            if refused[1] in options:
                hint = suggestion(refused[1], [*PREDICTION_OPTIONS, *inspect.signature(model_class).parameters])
                raise LeaflightError(f"{model_class.__name__} takes no option {refused[1]!r}.{hint}") from error
            del arguments[refused[1]]
