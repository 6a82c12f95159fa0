"""Which network suits the data, where the user has named none."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from lightning import Trainer

from leaflight.data.layouts import Layout
from leaflight.data.module import ImageDataModule
from leaflight.data.pixel_choices import native_size
from leaflight.models import backbones, evidence, hardware
from leaflight.models.callbacks.probing import can_probe
from leaflight.models.description import is_stock
from leaflight.sizes import TINY_SIDE

log = logging.getLogger("leaflight")

DINOV2, DINOV2_OPTIONS = "dinov2", {"size", "side", "tuning", "folder"}
# Counts of labelled images. Up to the first, detail is cheap. From the second, training a whole network can pay.
FEW_IMAGES, MANY_IMAGES = 600, 2500
# Each of these means something for one network only, so with it the default is the one that always is.
NETWORK_OPTIONS = ("backbone_options", "centre_pixels", "freeze", "lr", "progressive")
# Enlarged to this, tiny photos have objects of a size that a pretrained network knows.
TINY_WORKING_SIDE = 128
QUICK_SIDE = 168


@dataclass(frozen=True)
class Plan:
    """A network, and why it was chosen.

    Attributes:
        backbone: Its name.
        options: Its `backbone_options`, from which its recipe follows.
        length: How many times its recipe's epochs it gets.
        reason: A phrase to follow "as".
    """

    backbone: str
    options: dict[str, Any] = field(default_factory=dict)
    reason: str = ""
    length: int = 1

    def __str__(self) -> str:
        options = ", ".join(f"{name} {value}" for name, value in self.options.items())
        return self.backbone + (f" ({options})" if options else "") + (f", as {self.reason}" if self.reason else "")


def is_open(model: Any) -> bool:
    """Whether the choice of a model's network is still leaflight's to make."""
    return not (model.is_built or model.recipe.backbone or model.has_given_backbone) and is_stock(
        type(model), "configure_backbone"
    )


def general_plan(model: Any, data: ImageDataModule) -> Plan | None:
    """The network that this model's options or hooks call for, if they leave no choice."""
    name, given = backbones.default_backbone(data.image_size), model.given_options
    if given.get("pretrained") is False:
        return Plan(name, reason="--model.pretrained is false")
    if given.get("backbone_options") and given["backbone_options"].keys() <= DINOV2_OPTIONS:
        return Plan(DINOV2, given["backbone_options"], "its options are given")
    if option := next((each for each in NETWORK_OPTIONS if given.get(each) not in (None, {})), None):
        return Plan(name, reason=f"--model.{option} is given and no backbone is")
    if not is_stock(type(model), "configure_optimizers") or "configure_optimizers" in vars(model):
        return Plan(name, reason="the optimiser is your own")
    if not can_probe(model, data):
        return Plan(name, reason="the head or its inputs are your own")
    return None


def default_plan(model: Any, data: ImageDataModule, trainer: Trainer | None) -> Plan:
    """The best network whose weights can be had. It depends on the data and the device, and hardly on the split."""
    if plan := general_plan(model, data):
        return plan
    general = backbones.default_backbone(data.image_size)
    is_accelerated = trainer.strategy.root_device.type != "cpu" if trainer else hardware.has_accelerator()
    for plan in _candidates(data, is_accelerated):
        if plan.backbone == general or has_weights(plan):
            return plan
        advice = " If you have its model.safetensors, give --model.backbone_options.folder FOLDER." * (
            plan.backbone == DINOV2
        )
        log.warning(f"The weights of {plan.backbone} cannot be had, so the model will be a weaker one.{advice}")
    return Plan(general, reason="the weights of a better network cannot be had")


def has_weights(plan: Plan) -> bool:
    """Download a plan's weights if they are not here yet."""
    from leaflight.models import dinov2, timm_sources  # Slow to import, and digits never need them.

    is_dinov2 = plan.backbone == DINOV2
    return timm_sources.fetch(dinov2.timm_name(plan.options.get("size", "small")) if is_dinov2 else plan.backbone)


def image_count(layout: Layout) -> int:
    return len(layout.train) + (len(layout.val) if layout.val else 0)


def _candidates(data: ImageDataModule, is_accelerated: bool) -> Iterator[Plan]:
    count, is_tiny = image_count(data.layout), data.image_size <= TINY_SIDE
    # On an accelerator, starting and reading take most of a run's time, so more training costs little.
    tuning, length = ({"tuning": "deep"}, 2) if is_accelerated else ({}, 1)
    if is_tiny:
        if native_size(data.layout.train) > TINY_SIDE:
            yield Plan(backbones.TINY_BACKBONE, reason="the images are shrunken to a tiny size")
        elif reason := evidence.needs_no_pretraining(data.parts.train):
            yield Plan(backbones.TINY_BACKBONE, reason=reason)
        if count <= FEW_IMAGES:
            yield Plan(DINOV2, tuning, "the images are few")
        yield Plan(backbones.PHOTO_BACKBONE, {"side": TINY_WORKING_SIDE}, "the images are tiny photos", length)
        return
    is_quick = count > FEW_IMAGES and not is_accelerated and not data.is_size_chosen
    options = {"side": QUICK_SIDE} if is_quick else tuning
    if count < MANY_IMAGES:
        yield Plan(DINOV2, options, f"there are fewer than {MANY_IMAGES:,} images")
    elif has_weights(Plan(DINOV2)) and evidence.is_easy_for_frozen_features(data.parts.train, data.labels):
        yield Plan(DINOV2, options, "its frozen features already tell the classes apart")
    yield Plan(backbones.PHOTO_BACKBONE, reason="there are images enough to train most of it", length=length)
