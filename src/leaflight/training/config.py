"""A run's settings as resolved, in the form that `leaflight fit --config` reads."""

import copy
import inspect
import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from lightning import Trainer

from leaflight.data.module import ImageDataModule
from leaflight.models import hardware
from leaflight.models.checkpoint import plain
from leaflight.models.classifier import ImageClassifier

TRAINER_SETTINGS = ("max_epochs", "max_steps", "accumulate_grad_batches", "gradient_clip_val", "limit_train_batches")
# With `--optimizer`, these are not used.
OPTIMIZER_OPTIONS = ("lr", "weight_decay")


def resolved_config(trainer: Trainer, model: ImageClassifier, given: Mapping[str, Any] | None) -> dict[str, Any]:
    """The settings that were `given` on the command line, if any, with every automatic choice filled in.

    Python objects that have no written form, such as arrays or a module passed as the backbone, are left out.
    """
    config, data = copy.deepcopy(dict(given or {})), trainer.datamodule  # type: ignore[attr-defined]
    config.setdefault("seed_everything", getattr(data, "seed", 0))
    settings = config.setdefault("trainer", {})
    settings.update({name: getattr(trainer, name) for name in TRAINER_SETTINGS})
    if trainer.precision != "32-true":
        settings["precision"] = trainer.precision
    options = {**model.hparams, **model.recipe.options(), "image_size": model.image_size}
    options |= {"task": model.labels.task, "classes": model.labels.classes}
    options |= {name: value for name, value in model.hparams.items() if name in _own_parameters(type(model))}
    if options["bfloat16"] is None:
        options["bfloat16"] = trainer.precision == "32-true" and hardware.fast_at_bfloat16(trainer.strategy.root_device)
    if config.get("optimizer"):
        options |= dict.fromkeys(OPTIMIZER_OPTIONS)
    config["model"] = _section(model, options, config.get("model"))
    if isinstance(data, ImageDataModule):
        config["data"] = _section(data, {"root": data.root, **data.settings()}, config.get("data"))
        if data.root and "root" in config["data"]["init_args"]:
            config["data"]["init_args"]["root"] = str(data.root.resolve())
    config["folds"] = getattr(data, "folds", 1)
    return config


def _own_parameters(kind: type) -> list[str]:
    """What a subclass's constructor names, to which it may give a meaning of its own."""
    return [] if kind.__init__ is ImageClassifier.__init__ else list(inspect.signature(kind).parameters)  # type: ignore[misc]


def _section(component: object, resolved: dict[str, Any], given: dict[str, Any] | None) -> dict[str, Any]:
    kind = type(component)
    parameters = inspect.signature(kind).parameters
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    arguments = dict((given or {}).get("init_args", {}))
    for name, value in resolved.items():
        # The command line's parser has worked out what the class takes.
        is_taken = name in arguments or name in ("task", "classes") if given else takes_any or name in parameters
        if is_taken and (takes_any or name in parameters) and arguments.get(name) is None:
            arguments[name] = None
            with suppress(TypeError):
                arguments[name] = json.loads(json.dumps(plain(value)))
    return {"class_path": f"{kind.__module__}.{kind.__qualname__}", "init_args": arguments}
