"""What a classifier takes from the data that it is about to train on."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import torch
from lightning import Trainer
from torch import nn

from leaflight.data.loaders import first_batch, first_loader
from leaflight.data.module import ImageDataModule
from leaflight.data.preprocessing import Preprocessing
from leaflight.data.spec import DataSpec
from leaflight.errors import LeaflightError, some
from leaflight.models.backbone_pass import feature_count
from leaflight.models.backbones import default_backbone
from leaflight.models.callbacks.own_inputs import suspected


def training_spec(model: Any, trainer: Trainer) -> DataSpec:
    """The `DataSpec` of a Trainer's `ImageDataModule`, or as much of one as a batch of other loaders shows."""
    data, known = trainer.datamodule, model.data_spec  # type: ignore[attr-defined]
    if isinstance(data, ImageDataModule):
        spec = data.spec
        if (spec.labels.task, spec.labels.classes) != (model.labels.task, model.labels.classes):
            raise LeaflightError(
                f"The model's classes are {some(model.labels.classes, 20)}, and the data's {some(data.classes, 20)}."
            )
    else:
        size = _loader_size(model, trainer) or model.image_size
        spec = replace(known, preprocessing=replace(known.preprocessing or Preprocessing(guess_range=False), size=size))
    return replace(spec, own_inputs=suspected(model, data))


def meet_training_data(model: Any, data: Any) -> None:
    """Check that the layers suit the data, and start those that are statistics of it."""
    spec, recipe, backbone = model.data_spec, model.recipe, model.backbone
    if model.image_size != recipe.image_size and not model.chosen_size:
        _require_any_size(model)
    if recipe.progressive and getattr(backbone, "working_side", None):
        raise LeaflightError("--model.progressive would save nothing, as this backbone resizes its images to one side.")
    if recipe.progressive and not getattr(backbone, "any_size", False):
        try:
            feature_count(backbone, max(1, model.image_size * 2 // 3))
        except LeaflightError:
            raise LeaflightError("--model.progressive needs a backbone that takes images of any size.") from None
    if recipe.progressive and recipe.centre_pixels:
        raise LeaflightError("--model.progressive and --model.centre_pixels exclude each other.")
    model.probes = {}
    model.temperature.fill_(1.0)
    model.thresholds.fill_(0.5)
    if not isinstance(data, ImageDataModule):
        if recipe.centre_pixels:
            raise LeaflightError("centre_pixels needs an ImageDataModule, whose training rows give the mean.")
        return
    if recipe.centre_pixels and not model.normalisation.mean.any():
        model.normalisation.centre_on(data.parts.train)
    head = model.head
    if isinstance(head, nn.Linear) and head.bias is not None and not head.weight.any():
        head.bias.data.copy_(torch.from_numpy(spec.labels.prior_logits(spec.class_counts, spec.train_images)))
    model.provenance = model.provenance.after(data.parts.provenance)


def _require_any_size(model: Any) -> None:
    recipe, size = model.recipe, model.image_size
    is_default = recipe.backbone == default_backbone(recipe.image_size) and not model.hparams_initial.get("backbone")
    is_wrong_default = is_default and recipe.backbone != default_backbone(size) and not model.defaults.get("backbone")
    with suppress(LeaflightError):
        is_free = not recipe.centre_pixels and not is_wrong_default
        if is_free and (getattr(model.backbone, "any_size", False) or feature_count(model.backbone, size)):
            return
    raise LeaflightError(
        f"The layers were used before the data was known, and so were built for {recipe.image_size} pixels, "
        f"but the images have {size}. Make the model with image_size={size}."
    )


def _loader_size(model: Any, trainer: Trainer) -> int | None:
    trainer.fit_loop.setup_data()
    loader = first_loader(trainer.train_dataloader)
    if loader is None or isinstance(loader, Iterator):  # A look would use a batch up.
        return None
    with suppress(LeaflightError), torch.random.fork_rng(devices=[]):
        images = model.unpack(first_batch(loader))[0][0]
        return images.shape[-1] if images.ndim == 4 and images.shape[1] in (1, 3) else None
    return None
