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
WHOLE_SHARE = 0.2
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
        scores: The validation scores of the first fit, which a run may keep as its epoch 0.
        weights: The trainable weights as they were then; None if the head was not new.
        is_plain: Whether training asks for no more than a probe gives.
    """

    def __init__(self) -> None:
        self.scores: dict[str, float] = {}
        self.weights: dict[str, Tensor] | None = None
        self._rows = np.empty(0, int)
        self.is_plain = self._ends_with_probe = self._is_whole = False

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        self.scores, self.weights, self._ends_with_probe = {}, None, False
        data, head = trainer.datamodule, pl_module.head  # type: ignore[attr-defined]
        if trainer.fast_dev_run or not pl_module.recipe.probe or type(head) is not nn.Linear:  # type: ignore[attr-defined]
            return
        train, val = data.parts.train, data.parts.val
        rows = np.random.default_rng(data.seed).permutation(len(train))
        rows = rows[: _limit(trainer, trainer.limit_train_batches, trainer.num_training_batches)]
        val_rows = np.arange(len(val) * trainer.enable_validation)
        if len(val_rows):
            val_rows = val_rows[: _limit(trainer, trainer.limit_val_batches, trainer.num_val_batches[0])]
        is_new, self.is_plain = not head.weight.any(), _is_plain(pl_module, data)
        self._rows, self._ends_with_probe = rows[:MOST_ROWS], self.is_plain and len(train) <= min(len(rows), MOST_ROWS)
        # Augmented images never come again. A resumed run records the same batches, and so the same numbers.
        is_repeated = data.augment == "none" and not overrides(data, "configure_augmentation")
        store = _store(trainer, pl_module, len(val_rows) + len(rows) * is_repeated)
        train_store = store if is_repeated else None
        if is_new or train_store is not None:
            features = _features(trainer, pl_module, train, self._rows, train_store)
            if is_new:
                self._fit(pl_module, data, _standardised(pl_module.backbone, features))
        if train_store is not None and len(rows) > MOST_ROWS:
            _features(trainer, pl_module, train, rows[MOST_ROWS:], store, head)
        if len(val_rows) and (is_new or store is not None):
            logits = _features(trainer, pl_module, val, val_rows, store, head)
            if is_new:
                self._note(trainer, pl_module, logits, np.asarray(val.manifest.targets)[val_rows])
        if is_new:
            trained = (item for item in pl_module.named_parameters() if item[1].requires_grad)
            self.weights = {name: weight.detach().to("cpu", copy=True) for name, weight in trained}

    def on_train_batch_start(self, trainer: Trainer, pl_module: Any, *step: Any) -> None:
        # With no second probe, the head must get used to whole images in its steps. Only this mode drops patches.
        is_late = trainer.global_step >= (1 - WHOLE_SHARE) * trainer.estimated_stepping_batches
        backbone = pl_module.backbone
        self._is_whole = (
            is_late and not self._ends_with_probe and hasattr(backbone, "kept_patches") and backbone.training
        )
        if self._is_whole:
            backbone.training = False

    def on_train_batch_end(self, trainer: Trainer, pl_module: Any, *step: Any) -> None:
        if self._is_whole:
            pl_module.backbone.training = True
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

    def _note(self, trainer: Trainer, model: Any, logits: Tensor, truth: np.ndarray) -> None:
        scores = epoch_scores(model, logits, truth, "val")[1]
        if trainer.is_global_zero:
            log.info(f"Epoch 0, a linear probe of the frozen features: validation accuracy {scores['accuracy']:.4f}")
        self.scores = {f"val_{name}": value for name, value in scores.items() if not isinstance(value, list)}


def _store(trainer: Trainer, model: Any, images: int) -> StoredActivations | None:
    """Looking an image up would make an accelerator wait, and each of several processes would need them all."""
    if trainer.strategy.root_device.type != "cpu" or trainer.world_size > 1:
        return None
    if hasattr(model.backbone, "frozen_layers") and model.backbone.frozen_layers():
        model.backbone_pass.stored = StoredActivations(model.backbone, images)
    return model.backbone_pass.stored


def _limit(trainer: Any, limit: float, batches: float) -> int | None:
    """A Trainer that is told to take only some batches is not kept waiting for all the images."""
    is_all = isinstance(limit, float) and limit == 1
    return None if is_all else int(batches) * trainer.datamodule.batch_size * trainer.world_size


def _features(
    trainer: Trainer,
    model: Any,
    images: ImageSet,
    rows: np.ndarray,
    store: StoredActivations | None = None,
    head: nn.Module | None = None,
) -> Tensor:
    """Some images' features, or what a `head` makes of them, on every process's CPU. A `store` records the images."""
    precision = trainer.precision_plugin

    def step(batch: list[Tensor]) -> list[Tensor]:
        floats = precision.convert_input(as_floats(batch[0].to(trainer.strategy.root_device)))
        with precision.forward_context():
            features = model.features(floats)
            return [features if head is None else head(features)]

    loader = DataLoader(Batches(images, None), BATCH_SIZE, collate_fn=already_collated)
    with evaluating(model), nullcontext() if store is None else store.recording():
        return map_batches(step, loader, rows.tolist(), trainer.strategy)[0]


def _standardised(backbone: Any, features: Tensor) -> Tensor:
    """Give a backbone that can standardise its features the statistics of these, so that one rate suits them all."""
    if not hasattr(backbone, "spread"):
        return features
    centre, spread = standardising(features)
    backbone.centre += backbone.spread * centre.to(backbone.centre)
    backbone.spread *= spread.to(backbone.spread)
    return (features - centre) / spread
