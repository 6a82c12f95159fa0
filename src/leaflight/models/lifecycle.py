"""When a classifier's layers are built, and from which choices: `DataSpec`, then `Recipe`, then the layers, once."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, Self

import torch
from lightning import LightningModule, Trainer
from torch import Tensor, nn

from leaflight.data.module import ImageDataModule
from leaflight.data.provenance import Provenance
from leaflight.data.spec import DataSpec
from leaflight.evaluation.predictions import Predictions
from leaflight.labels import LabelSpace
from leaflight.models import backbones, choices, hardware, plans
from leaflight.models.backbone_pass import BackbonePass, feature_count
from leaflight.models.callbacks.attaching import attach_callbacks
from leaflight.models.callbacks.probing import can_probe
from leaflight.models.checkpoint import Record, upgrade
from leaflight.models.description import describe, is_stock, require_hooks
from leaflight.models.losses import Loss
from leaflight.models.normalisation import Normalisation
from leaflight.models.recipe import ARCHITECTURE, Recipe
from leaflight.models.training_data import meet_training_data, training_spec
from leaflight.sizes import PHOTO_SIZE

LAYERS = ("backbone", "head", "normalisation")


class BuiltOnce(LightningModule):
    """Builds `backbone`, `head` and `normalisation` when they are first needed, and never again.

    That is after a subclass's constructor has run, and as a rule when a Trainer has the data or weights are loaded,
    either of which says the images' size. Layers that are used sooner are built for `image_size`, or else for photos.
    """

    backbone: nn.Module
    head: nn.Module
    normalisation: Normalisation
    criterion: Callable[[Tensor, Tensor], Tensor]
    temperature: Tensor
    thresholds: Tensor

    def __init__(self, labels: LabelSpace, options: dict[str, Any]) -> None:
        super().__init__()
        self.register_buffer("temperature", torch.tensor(1.0))
        self.register_buffer("thresholds", torch.full((len(labels.classes),), 0.5))
        self._options: dict[str, Any] = {**vars(self).get("_options", {}), **options}
        self.has_given_backbone = isinstance(options.get("backbone"), nn.Module)
        if self.has_given_backbone:
            self.backbone = self._options.pop("backbone")
        self.data_spec, self.provenance = DataSpec(labels), Provenance()
        self.recipe = choices.checked(Recipe(**self._options), labels, has_given_backbone=self.has_given_backbone)
        self.plan: plans.Plan | None = None
        self.has_given_head = False
        self.last_validation: Predictions | None = None
        self.probes: dict[str, Any] = {}
        self._shown: dict[str, Any] | None = None
        self._is_built, self._process = False, os.getpid()

    def configure_backbone(self) -> nn.Module:
        raise NotImplementedError

    def configure_head(self, features: int) -> nn.Module:
        raise NotImplementedError

    def configure_loss(self) -> nn.Module:
        raise NotImplementedError

    @property
    def labels(self) -> LabelSpace:
        """The task and the classes."""
        return self.data_spec.labels

    @property
    def chosen_size(self) -> int | None:
        """The images' side, if it was set."""
        return self._options.get("image_size")

    @property
    def image_size(self) -> int:
        """The side of the images that the model takes."""
        return self.data_spec.preprocessing.size if self.data_spec.preprocessing else self.recipe.image_size

    @property
    def working_side(self) -> int:
        """The side of the images that the network computes on, which says what one costs."""
        return getattr(self.backbone, "working_side", None) or self.image_size

    @property
    def is_built(self) -> bool:
        return self._is_built

    @property
    def given_options(self) -> dict[str, Any]:
        """The options that were set, and not left to the recipe."""
        return dict(self._options)

    @property
    def is_pretrained(self) -> bool:
        return self.recipe.pretrained and not getattr(self.backbone, "from_scratch", False)

    @property
    def lr(self) -> float:
        """The peak learning rate. Setting it, as `Tuner.lr_find` does, holds for every later fit."""
        return self._options.get("lr") or self.recipe.lr

    @lr.setter
    def lr(self, rate: float | None) -> None:
        if rate is not None:
            self._options = {**vars(self).get("_options", {}), "lr": rate}
            self.hparams["lr"] = rate

    def recommended_epochs(self, data: Any, devices: int = 1, trainer: Trainer | None = None) -> int:
        """The epochs that `leaflight fit` gives this model on an `ImageDataModule`.

        This builds its layers, for the device of the `trainer` or else for the best that there is.
        """
        matched = data.for_model(self)
        if matched.layout is vars(data).get("layout") and matched.preprocessing == data.preprocessing:
            matched.pool = data.pool  # The fit will need it too.
        self._choose(matched, trainer)
        self._build(matched.image_size)
        steps = len(matched.parts.train) // matched.batch_size // devices
        return self.fitting_recipe(matched, trainer).epochs(steps) * (self.plan.length if self.plan else 1)

    def setup(self, stage: str) -> None:
        self._prepare()

    def configure_model(self) -> None:
        # For a subclass whose `setup` does not call this one's, and for callbacks that need the layers before it.
        self._prepare()

    def record(self) -> Record:
        """What a checkpoint keeps beside the weights."""
        options = self.recipe.options()
        options["backbone_options"] = getattr(self.backbone, "saved_options", options["backbone_options"])
        if options["bfloat16"]:
            options["bfloat16"] = None  # The hardware that opens it may be another.
        return Record(self.data_spec, options, self.provenance)

    def build_for(self, record: Record) -> None:
        """Build the layers that stored weights need, with no download, unless there are layers already."""
        if not self._is_built:
            choices.require_match(record, self.labels, self._options, None, self)
            architecture = choices.stored_architecture(record, self._options)
            self.data_spec = record.spec
            self._build(architecture["image_size"], {**architecture, "pretrained": False})
            self.recipe = choices.resolve(self.backbone, self.labels, {**self._options, **architecture})

    def restore(self, record: Record) -> None:
        """Take up the choices that stored weights were made with, and build their layers if there are none yet."""
        self.build_for(record)
        choices.require_match(record, self.labels, self._options, self.recipe, self)
        self.data_spec, self.provenance = record.spec, record.provenance
        if self._running_trainer():
            kept = {name: record.options[name] for name in choices.KEPT_ON_RESUME if name in record.options}
            self.recipe = replace(self.recipe, **{name: kept[name] for name in kept if name not in self._options})
            return
        architecture = choices.stored_architecture(record, self._options) | {"image_size": self.recipe.image_size}
        self.recipe = choices.resolve(self.backbone, self.labels, {**record.options, **self._options, **architecture})
        # A subclass's further layers and its loss may have weights to load too.
        self.configure_model()
        if not is_stock(type(self), "configure_loss"):
            self.criterion  # noqa: B018

    def get_extra_state(self) -> Tensor:
        self.build_layers()
        return self.record().to_tensor()

    def set_extra_state(self, state: Tensor) -> None:
        self.restore(Record.from_tensor(state))

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        describe(self, checkpoint)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        upgrade(checkpoint, "The checkpoint")
        if trainer := self._running_trainer():
            choices.require_resumable(Record.of(checkpoint), trainer, self.recipe, self._options)
        if not trainer or trainer.state.fn != "fit":
            require_hooks(type(self), checkpoint)

    def __getstate__(self) -> dict[str, Any]:
        if not self._is_built:
            self._prepare()  # Callbacks that average weights copy the model before its own `setup`.
        return super().__getstate__()

    def __getattr__(self, name: str) -> Any:
        if name in LAYERS and vars(self).get("_is_built") is False and name not in dict(self.named_children()):
            self.build_layers()
        if name == "criterion" and "_is_built" in vars(self) and name not in dict(self.named_children()):
            self.build_layers()
            self.criterion = criterion = self.configure_loss()
            return criterion.to(self.temperature.device) if isinstance(criterion, nn.Module) else criterion
        return super().__getattr__(name)

    def named_parameters(self, *arguments: Any, **options: Any) -> Iterator[tuple[str, nn.Parameter]]:
        # Lightning walks the weights of a model that it has just spawned, before the data can say their size.
        if os.getpid() == self._process:
            self.build_layers()
        return super().named_parameters(*arguments, **options)

    def named_modules(self, *arguments: Any, **options: Any) -> Any:
        self._build_if_settled()
        return super().named_modules(*arguments, **options)

    def apply(self, fn: Callable[[nn.Module], None]) -> Self:
        self.build_layers()
        return super().apply(fn)

    def build_layers(self) -> None:
        """Build the layers now, unless they exist."""
        if not self._is_built:
            self._prepare()
            self._build()

    def _prepare(self) -> None:
        """Take up what a running Trainer brings. Doing it again changes nothing."""
        if (trainer := self._running_trainer()) is None:
            return
        hardware.require_kernels(trainer.strategy.root_device)
        data: Any = trainer.datamodule  # type: ignore[attr-defined]
        # Lightning may have made the accelerator the default device, which suits neither loaders nor downloads.
        with torch.device("cpu"):
            if trainer.state.fn == "fit":
                self._options |= choices.edits(self.hparams, self._shown or self.hparams_initial)
                self.data_spec = training_spec(self, trainer)
                self._choose(data, trainer)
                self._build(self.image_size)
                self.recipe = self.fitting_recipe(data, trainer)
                meet_training_data(self, data)
                if isinstance(dict(self.named_children()).get("criterion"), Loss):
                    del self.criterion  # It has no weights, and follows the recipe and the data.
                self._shown = choices.show(self.hparams, self.recipe)
            else:
                self._build(data.image_size if isinstance(data, ImageDataModule) else None)
            self.backbone.to(memory_format=hardware.memory_format(trainer.strategy.root_device))
            self.criterion  # noqa: B018 - built now, so that it moves to the device with the rest
        attach_callbacks(trainer, self, self.recipe.callbacks() if trainer.state.fn == "fit" else [])

    def _choose(self, data: Any, trainer: Trainer | None) -> None:
        if self.plan is None and isinstance(data, ImageDataModule) and plans.is_open(self):
            self.has_given_head = "head" in dict(self.named_children())
            self.plan = plans.default_plan(self, data, trainer)

    def fitting_recipe(self, data: Any, trainer: Trainer | None) -> Recipe:
        """The recipe by which the built layers would be fitted to this data."""
        kept = {name: getattr(self.recipe, name) for name in ARCHITECTURE}
        recipe = choices.resolve(self.backbone, self.labels, {**self._options, **kept}, trainer)
        if not recipe.probe or not can_probe(self, data):
            return recipe.without_probe()
        return recipe if "lr" in self._options else recipe.gentle_for(len(data.layout.train) / data.batch_size)

    @torch.inference_mode(False)
    def _build(self, size: int | None = None, stored: dict[str, Any] | None = None) -> None:
        if self._is_built:
            return
        size, given = (size if stored else self.chosen_size or size) or PHOTO_SIZE, dict(self.named_children())
        self.has_given_backbone, self.has_given_head = "backbone" in given, "head" in given
        is_named = not self.has_given_backbone and is_stock(type(self), "configure_backbone")
        name = self.recipe.backbone or (backbones.default_backbone(size) if is_named else None)
        architecture: dict[str, Any] = {"backbone": name, "image_size": size}
        if self.plan and is_named and not self.recipe.backbone:
            options = self.recipe.backbone_options or self.plan.options or None
            architecture |= {"backbone": self.plan.backbone, "backbone_options": options}
        architecture |= stored or {}
        self.recipe, self._is_built = replace(self.recipe, **architecture), True
        try:
            self.backbone = given["backbone"] if "backbone" in given else self.configure_backbone()
            self.recipe = choices.resolve(self.backbone, self.labels, {**self._options, **architecture})
            self.normalisation = Normalisation(self.backbone, size if self.recipe.centre_pixels else None)
            self.backbone_pass = BackbonePass(self.backbone)
            self.head = given["head"] if "head" in given else self.configure_head(feature_count(self.backbone, size))
        except BaseException:
            for name in set(LAYERS).intersection(dict(self.named_children())).difference(given):
                delattr(self, name)
            self.recipe, self._is_built = Recipe(**self._options), False
            raise
        for layer in (self.backbone, self.normalisation, self.head):
            layer.to(self.temperature.device, self.temperature.dtype)
            if not self.training:
                layer.eval()
        self.backbone.to(memory_format=hardware.memory_format(self.temperature.device))

    def _build_if_settled(self) -> None:
        """Moving a model walks its modules too, which must not commit it to a size."""
        if vars(self).get("_is_built") is False and self._attached_trainer() is None:
            name = self.recipe.backbone
            if self.chosen_size or (name and backbones.serves_any_size(name)):
                self._build()

    def _attached_trainer(self) -> Trainer | None:
        with suppress(RuntimeError):
            return self.trainer if isinstance(self.trainer, Trainer) else None
        return None

    def _running_trainer(self) -> Trainer | None:
        trainer = self._attached_trainer()
        return trainer if trainer and trainer.state.status == "running" and trainer.lightning_module is self else None
