"""From a classifier's options to its recipe, refusing each one that could not take effect."""

from collections.abc import Mapping, MutableMapping
from dataclasses import replace
from typing import Any

from lightning import Trainer
from torch import nn

from leaflight.data.module import ImageDataModule
from leaflight.errors import LeaflightError, some
from leaflight.labels import LabelSpace
from leaflight.models import backbones
from leaflight.models.callbacks import progressive
from leaflight.models.checkpoint import Record
from leaflight.models.losses import Loss
from leaflight.models.recipe import ARCHITECTURE, Recipe

# A checkpoint's optimiser, or the epochs that it has compared, hold these.
KEPT_ON_RESUME = ("lr", "weight_decay", "freeze", "monitor", "mode")


def checked(recipe: Recipe, labels: LabelSpace, *, has_given_backbone: bool) -> Recipe:
    """The recipe, if it suits the task."""
    weights = None if isinstance(recipe.class_weights, str) else recipe.class_weights
    Loss(labels, recipe.loss, recipe.label_smoothing, weights)
    if recipe.tune_thresholds and labels.exclusive:
        raise LeaflightError(f"--model.tune_thresholds is for multilabel tasks, and this one is {labels.task}.")
    if has_given_backbone and recipe.backbone_options:
        raise LeaflightError("backbone_options are for a backbone that is named, and this one is a module.")
    return recipe


def resolve(
    backbone: nn.Module, labels: LabelSpace, options: Mapping[str, Any], trainer: Trainer | None = None
) -> Recipe:
    """The backbone's own recipe, as far as it suits the task and the Trainer, with the options in it."""
    pretrained = options.get("pretrained", True) and not getattr(backbone, "from_scratch", False)
    recipe = backbones.recipe_of(backbone, pretrained)
    if labels.task != "multiclass":
        recipe = replace(recipe, label_smoothing=0.0)  # It would drown a rare label's probabilities.
    if options.get("centre_pixels") or (trainer and not progressive.suits(trainer)):
        recipe = replace(recipe, progressive=False)
    return replace(recipe, **options)


def stored_architecture(record: Record, options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that build stored weights' layers, with no download."""
    architecture = {name: record.options[name] for name in ARCHITECTURE}
    merged = {**(architecture["backbone_options"] or {}), **(options.get("backbone_options") or {})}
    return {**architecture, "backbone_options": backbones.without_sources(architecture["backbone"], merged or None)}


def require_match(
    record: Record, labels: LabelSpace, options: Mapping[str, Any], built: Recipe | None, model: Any
) -> None:
    """Refuse stored weights that are for other classes, or for other layers than were asked for or built."""
    stored = record.spec.labels
    if (stored.task, stored.classes) != (labels.task, labels.classes):
        raise LeaflightError(
            f"The checkpoint is for a {stored.task} task with the classes {some(stored.classes, 20)}, "
            f"but this is a {labels.task} task with {some(labels.classes, 20)}."
        )
    wanted = dict(built.options() if built else options)
    sizes = {record.options["image_size"]}
    if record.spec.preprocessing and (not built or getattr(model.backbone, "any_size", False)):
        sizes.add(record.spec.preprocessing.size)
    if wanted.get("image_size") in sizes or (
        built and "image_size" not in options and getattr(model.backbone, "any_size", False)
    ):
        del wanted["image_size"]
    for name in ("backbone", "image_size", "centre_pixels"):
        if wanted.get(name) not in (None, record.options[name]):
            raise LeaflightError(f"The checkpoint's {name} is {record.options[name]}, not {wanted[name]}.")


def require_resumable(record: Record, trainer: Trainer, recipe: Recipe, options: Mapping[str, Any]) -> None:
    """Refuse a Trainer's `ckpt_path` that would overrule an option, or that was trained on other pixels."""
    data = trainer.datamodule  # type: ignore[attr-defined]
    trained_with = record.spec.preprocessing
    if isinstance(data, ImageDataModule) and trained_with not in (None, data.preprocessing):
        raise LeaflightError(f"The checkpoint was trained with {trained_with}, but the data has {data.preprocessing}.")
    if trainer.state.fn != "fit":
        return
    for name in KEPT_ON_RESUME:
        stored, wanted = record.options.get(name), getattr(recipe, name)
        if (name in options or name == "freeze") and stored not in (None, wanted):
            raise LeaflightError(
                f"The run was started with --model.{name} {stored}, and cannot resume with {wanted}. "
                "To change it, start a new run from its model.ckpt."
            )


def edits(hparams: Mapping[str, Any], before: Mapping[str, Any]) -> dict[str, Any]:
    """Options that the user has since set in `hparams`, as Lightning's guides do."""
    names = [name for name in Recipe().options() if hparams.get(name) is not None]
    changed = {name: hparams[name] for name in names if repr(hparams[name]) != repr(before.get(name))}
    if fixed := [name for name in changed if name in ARCHITECTURE]:
        raise LeaflightError(f"{some(fixed)} cannot be changed in hparams. Give it to the constructor.")
    return changed


def show(hparams: MutableMapping[str, Any], recipe: Recipe) -> dict[str, Any]:
    """Fill the automatic choices into `hparams`, for loggers and subclasses to read, and return a copy of it."""
    for name, value in recipe.options().items():
        if hparams.get(name) is None:
            hparams[name] = value
    return dict(hparams)
