"""The LightningModule: normalisation, backbone, head and one shared step."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal

import torch
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor, nn
from torchmetrics import MetricCollection

from leaflight.data.contract import as_floats, extra_arguments, split_batch
from leaflight.errors import LeaflightError
from leaflight.evaluation.calibration import soften
from leaflight.labels import LabelSpace, Task
from leaflight.models.backbones import create_backbone, default_backbone
from leaflight.models.lifecycle import BuiltOnce
from leaflight.models.losses import Loss, LossName
from leaflight.models.optimizers import create_optimizer, one_cycle
from leaflight.models.recipe import Mode
from leaflight.models.views import views
from leaflight.options import chosen
from leaflight.sizes import TINY_SIDE


class ImageClassifier(BuiltOnce):
    """A binary, multiclass or multilabel classifier of N x 3 x H x W images, uint8 or floats from 0 to 1.

    An option left at None comes from `defaults`, where a subclass can state it, or else from the backbone's `Recipe`,
    the data and the hardware. `recipe` holds the outcome.

    Args:
        task: `binary`, `multiclass` or `multilabel`.
        classes: The class names, in the order of the outputs.
        backbone: A plugin's name or one of timm's, also `hf-hub:NAME` or `local-dir:FOLDER`, or in Python any module
            that returns features. By default `dinov2`, a pretrained ConvNeXt or `small_cnn`, whichever suits the data.
        pretrained: Whether a named backbone starts from its published weights; it does by default.
        backbone_options: Options for the named backbone.
        image_size: The images' side. It is taken from the data.
        freeze: How many of a timm backbone's first stages keep their weights: 1 of the default ConvNeXt, 8 blocks of
            `dinov2`, else none.
        progressive: Train and validate on shrunken images first, and at full size last. The default ConvNeXt does,
            except on a TPU and in runs that may stop early.
        lr: The peak learning rate.
        weight_decay: AdamW's weight decay: 0.01.
        l2: A penalty of half this times the squared weights; or one number for each layer.
        loss: `cross_entropy` (the default), `focal` or `asymmetric`.
        class_weights: A weight for each class, or `balanced`.
        label_smoothing: The share of each target that is spread evenly: 0.1 for `small_cnn` in a multiclass task,
            else none. The temperature undoes it in the probabilities.
        centre_pixels: Subtract each pixel's mean over the training rows, in place of the backbone's normalisation.
        bfloat16: Run the backbone in bfloat16. By default it does where the hardware is fast at that, unless the
            Trainer has a half or double precision of its own.
        cuda_graphs: On one CUDA GPU, replay the training passes of backbones that allow it, as by default.
        monitor: The logged score that picks the best epoch: `val_calibrated_log_loss` by default.
        mode: Whether the `min` or the `max` of `monitor` is best. Built-in scores and most metrics say so themselves.
        tta: Average predictions over flipped or shifted views, whichever suit the data.
        calibrate: Fit a temperature on the validation images when a run ends, as by default.
        tune_thresholds: Fit a threshold for each label of a multilabel task when a run ends.
    """

    defaults: ClassVar[Mapping[str, Any]] = {}

    def __init__(
        self,
        task: Task | None = None,
        classes: Sequence[str] | None = None,
        backbone: str | nn.Module | None = None,
        *,
        pretrained: bool | None = None,
        backbone_options: dict[str, Any] | None = None,
        image_size: int | None = None,
        freeze: int | None = None,
        progressive: bool | None = None,
        lr: float | None = None,
        weight_decay: float | None = None,
        l2: float | list[float] | None = None,
        loss: LossName | None = None,
        class_weights: Literal["balanced"] | list[float] | None = None,
        label_smoothing: float | None = None,
        centre_pixels: bool | None = None,
        bfloat16: bool | None = None,
        cuda_graphs: bool | None = None,
        monitor: str | None = None,
        mode: Mode | None = None,
        tta: bool | None = None,
        calibrate: bool | None = None,
        tune_thresholds: bool | None = None,
    ) -> None:
        options = chosen(
            type(self), self.defaults,
            task=task, classes=classes, backbone=backbone, pretrained=pretrained, backbone_options=backbone_options,
            image_size=image_size, freeze=freeze, progressive=progressive, lr=lr, weight_decay=weight_decay, l2=l2,
            loss=loss, class_weights=class_weights, label_smoothing=label_smoothing, centre_pixels=centre_pixels,
            bfloat16=bfloat16, cuda_graphs=cuda_graphs, monitor=monitor, mode=mode, tta=tta, calibrate=calibrate,
            tune_thresholds=tune_thresholds,
        )  # fmt: skip
        if "task" not in options or "classes" not in options:
            raise LeaflightError(
                "Give the task and the classes: ImageClassifier(task=data.task, classes=data.classes)."
            )
        super().__init__(LabelSpace(options.pop("task"), tuple(map(str, options.pop("classes")))), options)
        self.save_hyperparameters(ignore="backbone" if self.has_given_backbone else None)
        if type(self) is ImageClassifier and backbone is not None and image_size:
            self.build_layers()  # Nothing is left to wait for.

    def configure_backbone(self) -> nn.Module:
        """The module that turns normalised images into features. See `BackboneFactory` for what it may offer."""
        recipe = self.recipe
        name = recipe.backbone or default_backbone(recipe.image_size)
        return create_backbone(name, recipe.image_size, recipe.pretrained, recipe.backbone_options or {})

    def configure_head(self, features: int) -> nn.Module:
        """The module that turns this many features into a logit for each class."""
        head = nn.Linear(features, len(self.labels.classes))
        if self.is_pretrained:
            nn.init.zeros_(head.weight)  # A random head would send noise into good features during the first steps.
        getattr(self.backbone, "initialise_head", lambda head: None)(head)
        return head

    def configure_loss(self) -> nn.Module:
        """The loss of logits and targets. Targets are class numbers, or a matrix if multilabel or mixed."""
        weights = self.recipe.class_weights
        weights = self.data_spec.balancing_weights() if isinstance(weights, str) else weights
        return Loss(self.labels, self.recipe.loss, self.recipe.label_smoothing, weights)

    def configure_metrics(self) -> MetricCollection:
        """Metrics to log and report beside the built-in scores. They get all probabilities and targets at once."""
        return MetricCollection([])

    def configure_optimizers(self) -> OptimizerLRScheduler:
        """The recipe's optimiser, with one cycle of the learning rate."""
        optimizer = create_optimizer(self, self.backbone, self.recipe, self.trainer)
        scheduler = one_cycle(optimizer, self.trainer.estimated_stepping_batches)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": scheduler, "interval": "step"}}

    def transform_images(self, images: Tensor) -> Tensor:
        """Override this for a fixed change to float images. It applies in every stage, and is exported."""
        return images

    def features(self, images: Tensor) -> Tensor:
        """The backbone's N x F features."""
        images = self.normalisation(self.transform_images(as_floats(images)))
        # Predictions for tiny images are cheap enough in float32, where every device agrees.
        bfloat16 = self.recipe.bfloat16 if self.training or self.working_side > TINY_SIDE else False
        return self.backbone_pass(self.backbone, images, bfloat16)

    def forward(self, images: Tensor) -> Tensor:
        """Logits. Further arguments that a subclass gives this are filled from the batch."""
        return self.head(self.features(images))

    def raw_probabilities(self, images: Tensor, *extras: Any) -> Tensor:
        """Probabilities before calibration, averaged over views with `tta`."""
        seen = views(images, *self.data_spec.flips) if self.recipe.tta else [images]
        return torch.stack([self.labels.activate(self(view, *extras)) for view in seen]).mean(dim=0)

    def probabilities(self, images: Tensor, *extras: Any) -> Tensor:
        """Final, calibrated probabilities."""
        return soften(self.labels, self.raw_probabilities(images, *extras), self.temperature)

    def unpack(self, batch: Any) -> tuple[list[Any], Tensor | None]:
        """A batch's arguments for `forward`, of which the images are first, and its targets if it has any."""
        (images, *extras), targets = split_batch(batch, extra_arguments(type(self).forward))
        return [as_floats(images), *extras], None if targets is None else self.labels.checked_targets(targets)

    def step(self, batch: Any, stage: str) -> Tensor:
        """The loss of a batch, in the stage `train`, `val` or `test`."""
        inputs, targets = self.unpack(batch)
        if targets is None:
            raise LeaflightError(f"A {stage} batch has no targets: they come second, or under the key `label`.")
        return self.criterion(self(*inputs).float(), targets)

    def training_step(self, batch: Any, batch_idx: int) -> Tensor:
        return self.step(batch, "train")

    def validation_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> Tensor:
        return self.step(batch, "val")

    def test_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> Tensor:
        return self.step(batch, "test")

    def predict_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> Tensor:
        return self.probabilities(*self.unpack(batch)[0])
