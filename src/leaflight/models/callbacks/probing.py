"""Start a head from a linear probe of the frozen features, and fit it so again once the backbone has trained."""

import logging
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from lightning import Callback, Trainer
from torch import Tensor, nn
from torch.utils.data import DataLoader

from leaflight.data.batches import Batches, already_collated
from leaflight.data.contract import as_floats
from leaflight.data.imageset import ImageSet
from leaflight.data.loaders import map_batches
from leaflight.data.module import ImageDataModule
from leaflight.models.activations import StoredActivations
from leaflight.models.callbacks.own_inputs import batch_hooks, overrides
from leaflight.models.callbacks.scores import epoch_scores
from leaflight.models.description import is_stock
from leaflight.models.linear_probe import MOST_ROWS, fit_probe, standardising
from leaflight.models.modes import evaluating

log = logging.getLogger("leaflight")

BATCH_SIZE = 16
INPUT_HOOKS = ("train_dataloader", "val_dataloader", "dataset", "extra_inputs")
NETWORK_HOOKS = ("configure_head", "configure_model", "features", "forward", "unpack")
OBJECTIVE_HOOKS = ("configure_loss", "configure_optimizers", "step", "training_step", "validation_step")


def can_probe(model: Any, data: Any) -> bool:
    """Whether the logits are a linear head's, of the features of the data's own images."""
    is_stock_data = isinstance(data, ImageDataModule) and not any(overrides(data, hook) for hook in INPUT_HOOKS)
    is_stock_model = all(is_stock(type(model), hook) for hook in NETWORK_HOOKS) and not model.has_given_head
    return is_stock_data and is_stock_model and not batch_hooks(model, data)


def _is_plain(model: Any, data: ImageDataModule) -> bool:
    """Whether training asks for no more than a probe gives, which may then stand in for it."""
    recipe, options = model.recipe, data.options
    asked = (recipe.class_weights, recipe.label_smoothing, recipe.l2, options.mixup, options.cutmix, options.teacher)
    is_own = not all(is_stock(type(model), hook) for hook in OBJECTIVE_HOOKS) or "configure_optimizers" in vars(model)
    is_own_augmentation = overrides(data, "configure_augmentation") or data.augment != recipe.augment
    return recipe.loss == "cross_entropy" and not (any(asked) or is_own or is_own_augmentation)


class ProbedHead(Callback):
    """Fits a new head before the first step and after the last. On a CPU it stores the frozen layers' activations.

    Attributes:
        scores: The validation scores of the first fit, if a run may keep it as its epoch 0.
        weights: The trainable weights as they were then; None unless a run may keep them.
    """

    def __init__(self) -> None:
        self.scores: dict[str, float] = {}
        self.weights: dict[str, Tensor] | None = None
        self._rows = np.empty(0, int)
        self._ends_with_probe = False

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        self.scores, self.weights, self._ends_with_probe = {}, None, False
        data, head = trainer.datamodule, pl_module.head  # type: ignore[attr-defined]
        if trainer.fast_dev_run or not pl_module.recipe.probe or type(head) is not nn.Linear:  # type: ignore[attr-defined]
            return
        train, val = data.parts.train, data.parts.val
        rows = np.random.default_rng(data.seed).permutation(len(train))
        # A Trainer that is told to take few batches is not kept waiting for all the images.
        rows = rows[: int((trainer.num_training_batches + 1) * data.batch_size * trainer.world_size)]
        self._rows = rows[:MOST_ROWS]
        is_new, is_plain = not head.weight.any(), _is_plain(pl_module, data)
        is_unchanged = data.augment == "none" and not overrides(data, "configure_augmentation")
        self._ends_with_probe = is_plain and len(train) <= len(self._rows)
        store = _store(trainer, pl_module, len(val) + len(rows) * is_unchanged)
        # A resumed run records the same batches as an unbroken one, and so the same numbers.
        with store.recording() if store is not None and is_unchanged else nullcontext():
            features = _features(trainer, pl_module, train, self._rows) if is_new or is_unchanged else None
            if store is not None and is_unchanged and len(rows) > MOST_ROWS:
                _features(trainer, pl_module, train, rows[MOST_ROWS:], width=1)
        if is_new and features is not None:
            self._fit(pl_module, data, _standardised(pl_module.backbone, features))
        if trainer.enable_validation and (is_new or store is not None):
            count = min(len(val), int(trainer.num_val_batches[0]) * data.batch_size * trainer.world_size)
            with store.recording() if store is not None else nullcontext():
                logits = _features(trainer, pl_module, val, np.arange(count), head=head)
            if is_new:
                self._note(trainer, pl_module, logits, np.asarray(val.manifest.targets)[:count], is_plain=is_plain)
        if is_new and is_plain:
            trained = (item for item in pl_module.named_parameters() if item[1].requires_grad)
            self.weights = {name: weight.detach().to("cpu", copy=True) for name, weight in trained}

    def on_train_batch_end(self, trainer: Trainer, pl_module: Any, *step: Any) -> None:
        # The head has learnt from some of the patches, and from a backbone that kept changing.
        if self._ends_with_probe and trainer.global_step == trainer.estimated_stepping_batches:
            data, self._ends_with_probe = trainer.datamodule, False  # type: ignore[attr-defined]
            self._fit(pl_module, data, _features(trainer, pl_module, data.parts.train, self._rows))

    def teardown(self, trainer: Trainer, pl_module: Any, stage: str) -> None:
        store, pl_module.backbone_pass.stored, self.weights = pl_module.backbone_pass.stored, None, None
        if store is not None:
            store.close()

    def on_exception(self, trainer: Trainer, pl_module: Any, exception: BaseException) -> None:
        self.teardown(trainer, pl_module, "fit")

    @torch.no_grad()
    def _fit(self, model: Any, data: ImageDataModule, features: Tensor) -> None:
        targets = torch.from_numpy(np.asarray(data.parts.train.manifest.targets)[self._rows])
        probe = fit_probe(features, targets, model.labels, getattr(model.backbone, "emphases", ()))
        # The head is to lean as the sampler and the class weights would make it.
        lean = torch.tensor(model.labels.prior_shift or 0.0)
        if model.recipe.class_weights and hasattr(model.criterion, "class_weights"):
            lean = lean + model.criterion.class_weights.cpu().clamp(min=1e-4).log()
        if model.head.weight.requires_grad:
            model.head.weight.copy_(probe.weight)
            model.head.bias.copy_(probe.bias + lean)

    def _note(self, trainer: Trainer, model: Any, logits: Tensor, truth: np.ndarray, *, is_plain: bool) -> None:
        scores = epoch_scores(model, logits, truth, "val")[1]
        if trainer.is_global_zero:
            log.info(f"Epoch 0, a linear probe of the frozen features: validation accuracy {scores['accuracy']:.4f}")
        if is_plain:
            self.scores = {f"val_{name}": value for name, value in scores.items() if not isinstance(value, list)}


def _store(trainer: Trainer, model: Any, images: int) -> StoredActivations | None:
    """Looking an image up would make an accelerator wait, and each of several processes would need them all."""
    if trainer.strategy.root_device.type != "cpu" or trainer.world_size > 1:
        return None
    if hasattr(model.backbone, "frozen_layers") and model.backbone.frozen_layers():
        model.backbone_pass.stored = StoredActivations(model.backbone, images)
    return model.backbone_pass.stored


def _features(
    trainer: Trainer,
    model: Any,
    images: ImageSet,
    rows: np.ndarray,
    *,
    width: int | None = None,
    head: nn.Module | None = None,
) -> Tensor:
    """The first `width` features of some images, or what a `head` makes of them, on the CPU of every process."""
    precision = trainer.precision_plugin

    def step(batch: list[Tensor]) -> list[Tensor]:
        floats = precision.convert_input(as_floats(batch[0].to(trainer.strategy.root_device)))
        with precision.forward_context():
            features = model.features(floats)
            return [head(features) if head else features[:, :width].clone()]

    loader = DataLoader(Batches(images, None), BATCH_SIZE, collate_fn=already_collated)
    with evaluating(model):
        return map_batches(step, loader, rows.tolist(), trainer.strategy)[0]


def _standardised(backbone: Any, features: Tensor) -> Tensor:
    """Give a backbone that can standardise its features the statistics of these, so that one rate suits them all."""
    if not hasattr(backbone, "spread"):
        return features
    centre, spread = standardising(features)
    backbone.centre += backbone.spread * centre.to(backbone.centre)
    backbone.spread *= spread.to(backbone.spread)
    return (features - centre) / spread
