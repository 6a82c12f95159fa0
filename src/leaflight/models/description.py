"""What a checkpoint says of the class that made it, so that it is never opened as another without a word."""

import inspect
from contextlib import suppress
from typing import Any

from torch import nn

from leaflight import plugins
from leaflight.errors import LeaflightError, some
from leaflight.models.checkpoint import plain
from leaflight.models.migrations import FORMAT_VERSION, KEY, RECORD_KEY

PREDICTION_HOOKS = (
    *("configure_backbone", "configure_head", "configure_model", "transform_images", "features", "forward"),
    *("raw_probabilities", "probabilities", "predict_step"),
)


def is_stock(kind: type, hook: str) -> bool:
    return getattr(kind, hook).__module__.startswith("leaflight.")


def own_hooks(kind: type) -> list[str]:
    """The hooks that prediction needs and that this class does not take from leaflight."""
    return [hook for hook in PREDICTION_HOOKS if not is_stock(kind, hook)]


def require_hooks(kind: type, checkpoint: dict[str, Any]) -> None:
    """Refuse to open a checkpoint as a class that lacks hooks which its own class had."""
    entry = checkpoint[KEY]
    if lacking := [hook for hook in entry["own_code"] if hook in PREDICTION_HOOKS and is_stock(kind, hook)]:
        raise LeaflightError(
            f"The checkpoint was made by a {entry['class_name']} with its own {some(lacking)}. Open it as that class."
        )


def layer_types(model: nn.Module) -> dict[str, str]:
    """Weights can fit a layer that computes something else, so its class is recorded too."""
    return {name: type(getattr(model, name)).__name__ for name in ("backbone", "head")}


def describe(model: Any, checkpoint: dict[str, Any]) -> None:
    """Add leaflight's entry to a model's checkpoint, and leave in it only arguments that open safely and offline."""
    arguments: dict[str, Any] = {}
    for name, value in model.hparams.items():
        with suppress(TypeError):
            arguments[name] = plain(value)
    # Weight averaging saves a copy of the model, whose record is from before the training.
    checkpoint["state_dict"][RECORD_KEY] = model.get_extra_state()
    recorded = model.record().options
    arguments |= {name: plain(recorded[name]) for name in ("backbone_options", "bfloat16")}
    arguments |= {"task": model.labels.task, "classes": list(model.labels.classes), "pretrained": False}
    arguments.setdefault("backbone", recorded["backbone"])
    checkpoint["hyper_parameters"] = arguments

    parameters = inspect.signature(type(model)).parameters.values()
    named = [each.name for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    model_hooks = [name.removeprefix("model.") for name in model.data_spec.own_inputs if name.startswith("model.")]
    checkpoint[KEY] = {
        "format_version": FORMAT_VERSION,
        "backbone_package": plugins.package_of(plugins.BACKBONES, recorded["backbone"]),
        "class_name": type(model).__name__,
        "own_code": own_hooks(type(model)) + model_hooks + ["backbone"] * model.has_given_backbone,
        "layers": layer_types(model),
        "unsaved_arguments": [name for name in dict.fromkeys([*named, *model.hparams]) if name not in arguments],
    }
