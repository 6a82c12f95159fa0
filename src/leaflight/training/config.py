"""A run's settings as resolved, in the form that `leaflight fit --config` reads."""

import copy
import inspect
import json
from collections.abc import Mapping
from typing import Any

from lightning import Trainer

from leaflight.data.module import ImageDataModule
from leaflight.models import hardware
from leaflight.models.classifier import ImageClassifier

TRAINER_SETTINGS = ("max_epochs", "max_steps", "accumulate_grad_batches", "gradient_clip_val", "limit_train_batches")


def resolved_config(
    trainer: Trainer, model: ImageClassifier, data: ImageDataModule, given: Mapping[str, Any] | None
) -> dict[str, Any]:
    """The settings that were `given` on the command line, if any, with every automatic choice filled in.

    Python objects that have no written form, such as arrays or a module passed as the backbone, are left out.
    """
    config = copy.deepcopy(dict(given or {}))
    config.setdefault("seed_everything", data.seed)
    settings = config.setdefault("trainer", {})
    settings.update({name: getattr(trainer, name) for name in TRAINER_SETTINGS})
    if trainer.precision != "32-true":
        settings["precision"] = trainer.precision
    options = dict(model.hparams)
    if options["bfloat16"] is None:
        options["bfloat16"] = trainer.precision == "32-true" and hardware.fast_at_bfloat16(trainer.strategy.root_device)
    config["model"] = _section(model, options, config.get("model"))
    root = {"root": str(data.root.resolve())} if data.root else {}
    config["data"] = _section(data, {**root, **data.settings()}, config.get("data"))
    config["folds"] = data.folds
    return config


def _section(component: object, resolved: dict[str, Any], given: dict[str, Any] | None) -> dict[str, Any]:
    kind = type(component)
    parameters = inspect.signature(kind).parameters
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    arguments = dict((given or {}).get("init_args", {}))
    for name, value in resolved.items():
        if takes_any or name in parameters:
            try:
                arguments[name] = json.loads(json.dumps(value))
            except TypeError:
                arguments.setdefault(name, None)
    return {"class_path": f"{kind.__module__}.{kind.__qualname__}", "init_args": arguments}
