"""The LightningModule: normalisation, backbone, thresholds and one shared step."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any, ClassVar, Literal

import numpy as np
import torch
from lightning import Callback, LightningModule
from lightning.pytorch.loggers import WandbLogger
from lightning.pytorch.strategies import SingleDeviceStrategy
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor, nn
from torchmetrics import MetricCollection

from leaflight.errors import LeaflightError
from leaflight.evaluation.calibration import soften
from leaflight.labels import LabelSpace, Task
from leaflight.models import checkpoint as stored
from leaflight.models import hardware, progressive, recipe
from leaflight.models.backbones import TimmBackbone, create_backbone
from leaflight.models.epoch import EpochOutputs, epoch_scores
from leaflight.models.graphs import GraphedPasses
from leaflight.models.losses import Loss, LossName
from leaflight.models.modes import evaluating
from leaflight.models.regularisation import l2_penalty
from leaflight.sizes import PHOTO_SIZE, TINY_SIDE


class ImageClassifier(LightningModule):
    """A binary, multiclass or multilabel classifier of N x 3 x H x W images, uint8 or floats from 0 to 1.

    An option left at None is chosen from the data and the hardware. A subclass can state other choices for those in
    `defaults`, and can override `configure_backbone`, `configure_loss`, `configure_metrics` and `configure_optimizers`.

    Args:
        task: `binary`, `multiclass` or `multilabel`.
        classes: The class names, in the order of the outputs.
        backbone: The name of one of timm's networks or of a plugin, or in Python any module that returns features.
            By default a pretrained ConvNeXt, or `small_cnn` for images of up to 64 pixels.
        pretrained: Whether a named backbone starts from its published weights; it does by default.
        backbone_options: Options for the named backbone.
        image_size: The images' side. It is taken from an `ImageDataModule`.
        freeze: How many of a timm backbone's first stages keep their weights: 1 of the default backbone, else none.
        progressive: Train and validate on shrunken images first, and at full size last. The default backbone does,
            except on a TPU and in runs that may stop early.
        lr: The peak learning rate.
        weight_decay: AdamW's weight decay.
        l2: A penalty of half this times the squared weights, added to the loss; or one number for each layer.
        loss: `cross_entropy` (the default), `focal` or `asymmetric`.
        class_weights: A weight for each class, or `balanced`.
        label_smoothing: The share of each target that is spread evenly: 0.1 for `small_cnn` in a multiclass task,
            else none.
        centre_pixels: Subtract each pixel's mean over the training rows, in place of the backbone's normalisation.
        bfloat16: Run the backbone in bfloat16. By default it does where the hardware is fast at that, unless the
            Trainer has a half or double precision of its own.
        cuda_graphs: On one CUDA GPU, replay the training passes of backbones that allow it, without Python.
        monitor: The logged score that picks the best epoch: `val_log_loss`, or with smoothed labels `val_loss`.
        tta: Average predictions over flipped or shifted views, whichever suit the data.
        calibrate: Fit a temperature on the validation images when a run ends.
        tune_thresholds: Fit a threshold for each label of a multilabel task when a run ends.
    """

    defaults: ClassVar[Mapping[str, Any]] = {}
    mean: Tensor
    std: Tensor
    temperature: Tensor
    thresholds: Tensor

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
        weight_decay: float = 0.01,
        l2: float | list[float] = 0.0,
        loss: LossName | None = None,
        class_weights: Literal["balanced"] | list[float] | None = None,
        label_smoothing: float | None = None,
        centre_pixels: bool = False,
        bfloat16: bool | None = None,
        cuda_graphs: bool = True,
        monitor: str | None = None,
        tta: bool | None = None,
        calibrate: bool = True,
        tune_thresholds: bool = False,
    ) -> None:
        given = dict(locals())
        super().__init__()
        names = list(inspect.signature(ImageClassifier.__init__).parameters)[1:]
        options: dict[str, Any] = {
            name: self.defaults.get(name) if given[name] is None else given[name] for name in names
        }
        if options["task"] is None or options["classes"] is None:
            raise LeaflightError(
                "Give the task and the classes: ImageClassifier(task=data.task, classes=data.classes)."
            )
        options["classes"] = [str(name) for name in options["classes"]]
        options["pretrained"] = options["pretrained"] is not False
        options["loss"] = options["loss"] or "cross_entropy"
        self._given_backbone = [options.pop("backbone")] if isinstance(options["backbone"], nn.Module) else []
        self._keep({"backbone": None, **options})
        self.labels = LabelSpace(options["task"], tuple(options["classes"]))
        self.provenance = stored.Provenance()
        self.register_buffer("temperature", torch.tensor(1.0))
        self.register_buffer("thresholds", torch.full((len(self.labels.classes),), 0.5))
        self._outputs = {"train": EpochOutputs(), "val": EpochOutputs(), "test": EpochOutputs()}
        self._built_size: int | None = None
        self._graphed = GraphedPasses()
        # The default backbone, and the width of a given module, depend on the images' size, so they wait for the data.
        if options["image_size"] or options.get("backbone"):
            self.configure_model()

    def configure_backbone(self) -> nn.Module:
        """The module that turns normalised images into features. See `BackboneFactory` for what it may offer."""
        if self._given_backbone:
            return self._given_backbone[0]
        options = self.hparams
        if options["backbone"] is None:
            options["backbone"] = recipe.default_backbone(self.image_size)
        return create_backbone(
            options["backbone"], self.image_size, options["pretrained"], options["backbone_options"] or {}
        )

    def configure_loss(self) -> nn.Module:
        """The loss of logits and targets. Targets are class numbers, or a matrix if multilabel or mixed."""
        weights = self.hparams["class_weights"]
        weights = None if weights == "balanced" else weights
        smoothing = self.hparams["label_smoothing"]
        if smoothing is None:
            smoothing = recipe.default_smoothing(self.hparams["backbone"], self.labels)
        return Loss(self.labels, self.hparams["loss"], smoothing, weights)

    def configure_metrics(self) -> MetricCollection:
        """Metrics to log beside the built-in scores. They get an epoch's probabilities and targets at once."""
        return MetricCollection([])

    def configure_optimizers(self) -> OptimizerLRScheduler:
        """AdamW, or Muon for `small_cnn`, with one cycle of the learning rate."""
        in_backbone = set(self.backbone.parameters())
        head = [parameter for parameter in self.parameters() if parameter not in in_backbone]
        lr = self.hparams["lr"]
        head_lr = lr * recipe.HEAD_RATE_FACTOR if self.is_pretrained else lr
        optimizer = recipe.optimizer(self.backbone, head, lr, head_lr, self.hparams["weight_decay"])
        scheduler = recipe.one_cycle(optimizer, self.trainer.estimated_stepping_batches)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": scheduler, "interval": "step"}}

    def configure_callbacks(self) -> list[Callback]:
        """The W&B dashboard, if the Trainer logs there."""
        if not any(isinstance(logger, WandbLogger) for logger in self.trainer.loggers):
            return []
        from leaflight.tracking import Dashboard  # Only on request, as it imports wandb.

        return [Dashboard(self.trainer)]

    @property
    def image_size(self) -> int:
        return self.hparams["image_size"] or PHOTO_SIZE

    @property
    def is_pretrained(self) -> bool:
        return self.hparams["pretrained"] and not getattr(self.backbone, "from_scratch", False)

    def recommended_epochs(self, data: Any, devices: int = 1) -> int:
        """The epochs that `leaflight fit` gives this model on an `ImageDataModule`."""
        self._fit_size(data.image_size)
        steps = max(1, len(data.parts.train) // data.batch_size // devices)
        return recipe.default_epochs(steps, self.is_pretrained, self.hparams["backbone"])

    def configure_model(self) -> None:
        """Build the layers, unless they exist."""
        if self._built_size is not None:
            return
        self._built_size = size = self.image_size
        self.backbone = self.configure_backbone().to(memory_format=torch.channels_last)
        for name, uncentred in (("mean", 0.0), ("std", 1.0)):
            values = uncentred if self.hparams["centre_pixels"] else getattr(self.backbone, name, 0.5)
            side = size if self.hparams["centre_pixels"] and name == "mean" else 1
            self.register_buffer(name, torch.as_tensor(values).view(-1, 1, 1).expand(3, side, side).clone())
        try:
            with evaluating(self.backbone):
                width = self.backbone(torch.zeros(1, 3, size, size)).shape[1]
        except RuntimeError as error:
            raise LeaflightError(f"The backbone cannot take images of {size} pixels: {error}") from error
        self.head = nn.Linear(width, len(self.labels.classes))
        if self.is_pretrained:
            # A random head would send noise into good features during the first steps.
            nn.init.zeros_(self.head.weight)
        getattr(self.backbone, "initialise_head", lambda head: None)(self.head)
        self.criterion = self.configure_loss()

    def setup(self, stage: str) -> None:
        data = getattr(self.trainer, "datamodule", None)
        if data is not None and hasattr(data, "follow"):
            data.follow(self.labels, self.provenance.preprocessing)
            self._fit_size(data.image_size)
            if stage == "fit":
                self._learn_from(data)
        self.configure_model()
        if stage == "fit":
            self._settle_recipe()

    def features(self, images: Tensor) -> Tensor:
        """The backbone's N x F features."""
        self.configure_model()
        if images.ndim != 4 or images.shape[1] not in (1, 3):
            raise LeaflightError(f"Images must be N x 3 x H x W, not {tuple(images.shape)}.")
        images = recipe.as_floats(images).to(self.mean.dtype)
        images = ((images - self.mean) / self.std).contiguous(memory_format=torch.channels_last)
        # Predictions for tiny images are cheap enough in float32, where every device agrees.
        bfloat16 = self.hparams["bfloat16"] if self.training or self.image_size > TINY_SIDE else False
        replay = images.is_cuda and self.training and self._may_replay()
        with hardware.fastest(images, bfloat16):
            features = self._graphed(self.backbone, images, self.global_step) if replay else self.backbone(images)
        features = features.to(self.head.weight.dtype)
        return features.mean(dim=(2, 3)) if features.ndim == 4 else features

    def forward(self, images: Tensor) -> Tensor:
        """Logits."""
        features = self.features(images)
        return self.head(features)

    def raw_probabilities(self, images: Tensor) -> Tensor:
        """Probabilities before calibration, averaged over views with `tta`."""
        views = recipe.views(images, *self.provenance.flips) if self.hparams["tta"] else [images]
        return torch.stack([self.labels.activate(self(view)) for view in views]).mean(dim=0)

    def probabilities(self, images: Tensor) -> Tensor:
        """Final, calibrated probabilities."""
        return soften(self.labels, self.raw_probabilities(images), self.temperature)

    def step(self, batch: Sequence[Tensor], stage: str) -> Tensor:
        """The loss of a batch of images, targets and perhaps row numbers, whose outputs are kept for the scores."""
        images, targets, *rest = batch
        logits = self(images).float()
        loss = self.criterion(logits, targets)
        numbered = rest and stage != "train"  # A sampler repeats training rows on purpose.
        rows = rest[0] if numbered else torch.full((len(images),), -1, device=images.device)
        self._outputs[stage].add(rows, logits, self.labels.as_matrix(targets), loss.expand(len(images)))
        return loss

    def training_step(self, batch: Sequence[Tensor], batch_idx: int) -> Tensor:
        loss = self.step(self._resized(batch, self.global_step), "train")
        return loss + l2_penalty(self, self.hparams["l2"]) if self.hparams["l2"] else loss

    def validation_step(self, batch: Sequence[Tensor], batch_idx: int) -> None:
        self.step(self._resized(batch, self.global_step - 1), "val")

    def test_step(self, batch: Sequence[Tensor], batch_idx: int) -> None:
        self.step(batch, "test")

    def predict_step(self, batch: Sequence[Tensor] | Tensor, batch_idx: int) -> Tensor:
        return self.probabilities(batch if isinstance(batch, Tensor) else batch[0])

    def on_train_epoch_end(self) -> None:
        self._log_scores("train")

    def on_validation_epoch_end(self) -> None:
        self._log_scores("val")

    def on_test_epoch_end(self) -> None:
        self._log_scores("test")

    def teardown(self, stage: str) -> None:
        self._graphed = GraphedPasses()  # Frees the recording's memory.

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        # The weights are in the checkpoint, so opening it must not fetch the published ones.
        checkpoint["hyper_parameters"] = {**checkpoint["hyper_parameters"], "pretrained": False}
        if self.hparams["bfloat16"]:
            checkpoint["hyper_parameters"]["bfloat16"] = None  # The hardware that opens it may be another.
        if options := getattr(self.backbone, "saved_options", None):
            checkpoint["hyper_parameters"]["backbone_options"] = options
        checkpoint[stored.KEY] = stored.describe(self, self._own_code())

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.labels, self.provenance = stored.restore(checkpoint, self.labels)
        saved = checkpoint["hyper_parameters"]
        self._fit_size(saved["image_size"] or self.image_size)
        if saved["backbone"] != self.hparams["backbone"]:
            raise LeaflightError(f"The checkpoint's backbone is {saved['backbone']}, not {self.hparams['backbone']}.")

    def _keep(self, options: dict[str, Any]) -> None:
        self.save_hyperparameters(ignore="backbone")
        self.hparams.update(stored.plain({**self.hparams, **options}))

    def _resized(self, batch: Sequence[Tensor], step: int) -> Sequence[Tensor]:
        if not self.hparams["progressive"] or self.trainer.state.fn != "fit":
            return batch
        side = progressive.side_at(self.trainer, step, batch[0].shape[-1])
        return [progressive.shrunken(batch[0], side, crop=self.trainer.training), *batch[1:]]

    def _may_replay(self) -> bool:
        """Whether this is a plain step: one pass and one update, on one device."""
        wanted = self.hparams["cuda_graphs"] and getattr(self.backbone, "replayable", False)
        if not wanted or self._trainer is None or torch.compiler.is_compiling():
            return False
        plain = self.automatic_optimization and self.trainer.accumulate_grad_batches == 1
        return plain and self.trainer.training and isinstance(self.trainer.strategy, SingleDeviceStrategy)

    def _own_code(self) -> list[str]:
        """What prediction needs that is not leaflight's, and that a checkpoint therefore cannot rebuild."""
        hooks = ("configure_backbone", "configure_model", "features", "forward", "raw_probabilities", "probabilities")
        changed = [hook for hook in hooks if getattr(type(self), hook) is not getattr(ImageClassifier, hook)]
        return changed + ["backbone"] * len(self._given_backbone)

    def _fit_size(self, size: int) -> None:
        if self.hparams["image_size"] not in (None, size):
            raise LeaflightError(f"The model takes images of {self.image_size} pixels, but the data's have {size}.")
        self.hparams["image_size"] = size
        any_size = self._built_size and getattr(self.backbone, "any_size", False)
        if self._built_size != size and (self.hparams["centre_pixels"] or not any_size):
            self._built_size = None
        self.configure_model()

    def _learn_from(self, data: Any) -> None:
        """Take from an `ImageDataModule` what prediction will need. Only training rows shape the model."""
        train = data.parts.train
        targets = train.manifest.targets
        self.labels = replace(self.labels, allow_empty=not targets.any(axis=1).all())
        if self.provenance.preprocessing is None and not self.head.weight.any():
            self.head.bias.data.copy_(torch.from_numpy(self.labels.prior_logits(targets)))
        self.provenance = self.provenance.after_training(
            asdict(data.preprocessing), data.flips, data.parts.fingerprints
        )
        self.temperature.fill_(1.0)
        self.thresholds.fill_(0.5)
        if self.hparams["class_weights"] == "balanced":
            self.hparams["class_weights"] = self.labels.balancing_weights(targets)
            self.criterion = self.configure_loss()
        if self.hparams["centre_pixels"]:
            chunks = np.array_split(np.arange(len(train)), len(train) // 64 + 1)
            total = sum(train.pixels(rows).sum(axis=0, dtype=np.float64) for rows in chunks)
            self.mean.copy_(torch.as_tensor(total / len(train) / 255).permute(2, 0, 1))

    def _settle_recipe(self) -> None:
        options = self.hparams
        if options["class_weights"] == "balanced":
            raise LeaflightError("Balanced class weights need an ImageDataModule. Give the weights as a list.")
        is_default = options["backbone"] == recipe.PHOTO_BACKBONE and self.is_pretrained
        if options["freeze"] is None:
            options["freeze"] = recipe.PHOTO_FROZEN_STAGES if is_default else 0
        if options["freeze"]:
            if not isinstance(self.backbone, TimmBackbone):
                raise LeaflightError("--model.freeze applies to timm's backbones only.")
            self.backbone.freeze_stages(options["freeze"])
            recipe.freeze_wide_depthwise_kernels(self.backbone)
        if options["progressive"] is None:
            options["progressive"] = is_default and not options["centre_pixels"] and progressive.suits(self.trainer)
        if options["label_smoothing"] is None:
            options["label_smoothing"] = recipe.default_smoothing(options["backbone"], self.labels)
        if options["monitor"] is None:
            # Against true labels, a smoothed model's best epoch would be its boldest.
            options["monitor"] = "val_loss" if options["label_smoothing"] else "val_log_loss"
        if options["lr"] is None:
            options["lr"] = recipe.default_rate(self.backbone, self.is_pretrained)

    def _log_scores(self, stage: str) -> None:
        if not self._outputs[stage].steps:
            return
        outputs = self._outputs[stage].gather(self.trainer)
        scores = epoch_scores(self.labels, outputs, self.temperature, self.thresholds, self.configure_metrics())
        for name, value in scores.items():
            shown = stage == "val" and name in ("loss", "accuracy")
            # Every process has the same gathered value, so there is nothing to sync. As a tensor it stays on the
            # host; a plain number would go to the device, and make XLA compile the next step again.
            self.log(f"{stage}_{name}", torch.as_tensor(value), prog_bar=shown)
