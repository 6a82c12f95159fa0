"""Read config files as UTF-8 whatever the locale, and tell a run's recorded choices from the user's own."""

from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import yaml
from jsonargparse import get_loader

from leaflight.config_text import as_argument
from leaflight.errors import LeaflightError

# Every run's config has these, resolved. One that a person wrote, or that `--print_config` did, lacks some.
RECORDED = (("model", "label_smoothing"), ("model", "freeze"), ("model", "progressive"), ("model", "monitor"))


def read(path: Path) -> dict[str, Any]:
    try:
        text = path.read_text(encoding="utf-8-sig")
        config = yaml.safe_load(text)
        # A run writes a name such as 1e5 as text, and a person writes a rate so.
        config = config if is_recorded(config) else get_loader("yaml")(text)
    except (ValueError, yaml.YAMLError) as error:
        raise LeaflightError(f"{path} is not YAML in UTF-8: {' '.join(str(error).split())}") from error
    if not isinstance(config, dict):
        raise LeaflightError(f"{path} holds no options.")
    return config


def is_recorded(config: Any) -> bool:
    """Whether a run wrote this config."""
    is_whole = isinstance(config, dict) and {"seed_everything", "trainer", "folds"} <= config.keys()
    return is_whole and all(section(config, part).get(name, 0) is not None for part, name in RECORDED)


def section(config: dict[str, Any], name: str) -> dict[str, Any]:
    """The options of the model or of the data, with or without a class path beside them."""
    part = config.get(name)
    return (part.get("init_args") or {} if "init_args" in part else part) if isinstance(part, dict) else {}


def for_fit(typed: Collection[str]) -> Callable[[Path], str]:
    """A reader of configs in which what a run chose by itself gives way to the options that were `typed`."""

    def read_for_fit(path: Path) -> str:
        config = read(path)
        if not is_recorded(config):
            # By its path where any locale can read it, since it may name files beside itself.
            return str(path) if path.read_bytes().isascii() else as_argument(config)
        model, data = section(config, "model"), section(config, "data")
        unset = [(model, "lr"), (model, "weight_decay")] if config.get("optimizer") or "optimizer" in typed else []
        unset += [(model, "bfloat16")] if "trainer.precision" in typed else []
        unset += [(model, "tune_thresholds")] if model.get("task") != "multilabel" else []
        unset += [(data, "seed")] if data.get("seed") == config["seed_everything"] else []
        unset += [(data, "teacher_weight")] if not data.get("teacher") else []
        for name in ("task", "classes", "image_size"):
            unset += [(model, name)] if f"data.{name}" in typed else [(data, name)] if f"model.{name}" in typed else []
        for options, name in unset:
            options.pop(name, None)
        return as_argument(config)

    return read_for_fit


def flat(config: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Each value under its option's name."""
    values: dict[str, Any] = {}
    for key, value in config.items():
        name = prefix if key == "init_args" else f"{prefix}{key}."
        values |= flat(value, name) if isinstance(value, dict) else {name.rstrip("."): value}
    return values
