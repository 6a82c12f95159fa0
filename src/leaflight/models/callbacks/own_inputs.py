"""Find out which of the user's code shapes the model's inputs, so that prediction is never done without it."""

from dataclasses import replace
from typing import Any

import numpy as np
from lightning import Callback, LightningDataModule, LightningModule, Trainer

from leaflight.data.contract import as_bytes, as_floats
from leaflight.data.module import ImageDataModule
from leaflight.data.provenance import pixel_fingerprints
from leaflight.errors import LeaflightError

BATCH_HOOKS = ("on_before_batch_transfer", "transfer_batch_to_device", "on_after_batch_transfer")
# Stands for a loader whose images are not what leaflight makes of a file: square, and from 0 to 1.
OWN_LOADER = "loader"
# Stands for inputs beside the images.
EXTRA_INPUTS = "extras"
# Interpolation can overshoot a little.
MOST_OVERSHOOT = 0.25


def overrides(component: object, name: str) -> bool:
    """Whether a model or a DataModule has its own form of one of Lightning's or `ImageDataModule`'s methods."""
    kinds = (ImageDataModule, LightningDataModule, LightningModule)
    stock = next((kind for kind in kinds if isinstance(component, kind)), None)
    return stock is not None and getattr(type(component), name, None) is not getattr(stock, name, None)


def batch_hooks(model: object, data: object) -> list[str]:
    """The user's hooks that Lightning calls on each batch, such as `data.on_after_batch_transfer`."""
    owners = (("data", data), ("model", model))
    return [f"{role}.{hook}" for role, owner in owners for hook in BATCH_HOOKS if overrides(owner, hook)]


def suspected(model: object, data: object) -> tuple[str, ...]:
    """All of the user's code that could change a validation batch."""
    own_loader = isinstance(data, ImageDataModule) and overrides(data, "val_dataloader")
    hooks = batch_hooks(model, data)
    # Prediction can call hooks, but cannot make a loader's images.
    return tuple(hooks or [OWN_LOADER] * own_loader)


class OwnInputs(Callback):
    """Looks at the first validation batch, and corrects the model's `DataSpec` by what it finds.

    A hook that only augments training batches, or a loader that only reorders, then asks nothing of prediction.
    """

    def on_validation_batch_start(
        self, trainer: Trainer, pl_module: Any, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        if batch_idx or dataloader_idx or trainer.state.fn != "fit":
            return
        try:
            images, *extras = pl_module.unpack(batch)[0]
        except LeaflightError:
            return
        spec, data = pl_module.data_spec, trainer.datamodule  # type: ignore[attr-defined]
        own, preprocessing = suspected(pl_module, data), spec.preprocessing
        is_usual = images.ndim == 4 and images.shape[1] in (1, 3) and images.shape[2] == images.shape[3]
        if isinstance(data, ImageDataModule):
            if own and is_usual and _are_validation_images(images, data):
                own = tuple(name for name in own if extras and name != OWN_LOADER)  # A hook may be what adds them.
        elif not own and is_usual and (as_floats(images) - 0.5).abs().max() <= 0.5 + MOST_OVERSHOOT:
            # Training may see smaller crops, and prediction is to be like validation.
            preprocessing = replace(preprocessing, size=images.shape[3])
        else:
            own = own or (OWN_LOADER,)
        pl_module.data_spec = replace(
            spec, preprocessing=preprocessing, own_inputs=(*own, *[EXTRA_INPUTS][: len(extras)])
        )


def _are_validation_images(images: Any, data: ImageDataModule) -> bool:
    pixels = as_bytes(images)
    # Rounding and clipping must not hide a change.
    is_exact = (as_floats(images).float().cpu() - pixels.permute(0, 3, 1, 2) / 255).abs().max() < 1e-3
    return bool(is_exact and np.isin(pixel_fingerprints(pixels.numpy()), data.parts.provenance.validated_on).all())
