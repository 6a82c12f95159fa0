"""Run a model over batches as Lightning does, hook for hook. Every prediction that leaflight writes comes this way."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader

from leaflight.data.batches import Batches, already_collated
from leaflight.data.imageset import ImageSet
from leaflight.data.module import ImageDataModule
from leaflight.models.callbacks.own_inputs import overrides
from leaflight.models.classifier import ImageClassifier
from leaflight.models.description import own_hooks

# Small batches stay in a processor's cache; an accelerator wants more at once.
CPU_BATCH_PIXELS = 16 * 224**2
ACCELERATOR_BATCH_PIXELS = 64 * 224**2


def set_loader(data: Any, images: ImageSet, model: ImageClassifier) -> DataLoader[Any]:
    """A loader of decoded images, with the `extra_inputs` and the batch size of any `ImageDataModule` that is given."""
    budget = CPU_BATCH_PIXELS if model.temperature.device.type == "cpu" else ACCELERATOR_BATCH_PIXELS
    size = int(np.clip(budget // model.working_side**2, 1, 512))
    if not isinstance(data, ImageDataModule):
        return DataLoader(Batches(images, None), size, collate_fn=already_collated)
    return DataLoader(
        data.dataset(images, model.labels), max(data.options.batch_size or 0, 0) or size, collate_fn=already_collated
    )


def on_device(model: ImageClassifier, data: Any, batch: Any) -> Any:
    """A batch after the three hooks that move it: each is the DataModule's if that has one, and else the model's."""

    def owner(hook: str) -> Any:
        is_stock_transfer = hook == "transfer_batch_to_device" and isinstance(data, ImageDataModule)
        return data if is_stock_transfer or overrides(data, hook) else model

    batch = owner("on_before_batch_transfer").on_before_batch_transfer(batch, 0)
    batch = owner("transfer_batch_to_device").transfer_batch_to_device(batch, model.temperature.device, 0)
    return owner("on_after_batch_transfer").on_after_batch_transfer(batch, 0)


def uncalibrated(model: ImageClassifier, batch: Any) -> Tensor:
    """The probabilities of a batch on the device, before the temperature."""
    (images, *extras), dtype = model.unpack(batch)[0], model.temperature.dtype
    extras = [each.to(dtype) if isinstance(each, Tensor) and each.is_floating_point() else each for each in extras]
    if not {"predict_step", "probabilities"}.intersection(own_hooks(type(model))):
        return model.raw_probabilities(images, *extras)
    # The user's hook may or may not apply the temperature, which is therefore neutral while it runs.
    temperature, spec = model.temperature, model.data_spec
    model.temperature = torch.ones_like(temperature)
    model.data_spec = replace(spec, labels=replace(spec.labels, prior_shift=()))
    try:
        output = model.predict_step(batch, 0)
        return output if _are_probabilities(model, output, images.shape[0]) else model.probabilities(images, *extras)
    finally:
        model.temperature, model.data_spec = temperature, spec


def _are_probabilities(model: ImageClassifier, output: Any, count: int) -> bool:
    """A `predict_step` may also return labels, logits or anything else, for the user's own `Trainer.predict`."""
    if not isinstance(output, Tensor) or output.shape != (count, len(model.labels.classes)):
        return False
    if torch.compiler.is_exporting():
        return output.is_floating_point()  # The export is then checked against what this decides by the values.
    sums_to_one = not model.labels.exclusive or bool(((output.sum(dim=1) - 1).abs() < 0.02).all())
    return output.is_floating_point() and sums_to_one and bool(((output >= 0) & (output <= 1)).all())
