"""Progressive resizing: most steps of a run see small images, and the last ones see them at full size."""

from typing import Any

import torch
from lightning import Trainer
from lightning.pytorch.callbacks import EarlyStopping, Timer
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.hooks import RemovableHandle

from leaflight.models.callbacks.step_hooks import StepHooks

# Each scale, and the share of the run until which it holds. Together they cost two fifths of full size throughout.
SCALES = ((3 / 7, 1 / 3), (4 / 7, 2 / 3), (5 / 7, 13 / 15))
LEAST_SIDE, STRIDE = 96, 32
# A run with a far-off limit is likely to be stopped by hand, so it gets to full size within this many epochs.
MOST_EPOCHS = 20
# How much of the lost resolution a random crop may win back, so that fine detail is learnt from the start.
CROP_SHARE = 0.6


class ProgressiveResizing(StepHooks):
    """Shrinks images on their way into the normalisation, so that a step of the user's own gains too.

    Validation has the size of the latest step, or the full size if the run is stopping, and logs it as `image_size`.

    Attributes:
        side: The side of the latest images.
        is_shrunken: Whether they were shrunken.
    """

    def __init__(self) -> None:
        super().__init__()
        self.is_shrunken, self.side = False, 0

    def attach(self, trainer: Trainer, model: Any) -> list[RemovableHandle]:
        def shrink(module: nn.Module, inputs: tuple[Tensor]) -> tuple[Tensor]:
            (images,) = inputs
            self.side = full_side = images.shape[-1]
            if images.shape[-2] == full_side and (trainer.training or not trainer.should_stop):
                self.side = side_at(trainer, trainer.global_step - (not trainer.training), full_side)
            self.is_shrunken = self.side < full_side
            return (shrunken(images, self.side, crop=trainer.training),)

        return [model.normalisation.register_forward_pre_hook(shrink)] if trainer.state.fn == "fit" else []

    def on_validation_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        if trainer.state.fn == "fit":
            pl_module.log("image_size", torch.tensor(float(self.side)))


def suits(trainer: Trainer) -> bool:
    """Not if the run may stop before it reaches full size, nor on XLA, which compiles again for each size."""
    may_stop = any(isinstance(callback, EarlyStopping | Timer) for callback in trainer.callbacks)  # type: ignore[attr-defined]
    return not may_stop and trainer.strategy.root_device.type != "xla"


def side_at(trainer: Trainer, step: int, full_side: int) -> int:
    """The images' side at this step of a run."""
    longest = MOST_EPOCHS * trainer.num_training_batches / trainer.accumulate_grad_batches
    progress = (step + 1) / min(trainer.estimated_stepping_batches, longest)
    for scale, until in SCALES:
        if 0 < progress <= until:
            return _scaled(full_side, scale)
    return full_side


def mean_cost(full_side: int) -> tuple[int, float]:
    """A run's first side, and where its mean count of pixels lies from that side's, at 0, to the full one's, at 1."""
    scales, ends = zip(*SCALES, (1, 1), strict=True)
    sides = [_scaled(full_side, scale) for scale in scales[:-1]] + [full_side]
    pixels = sum(side**2 * (end - start) for side, start, end in zip(sides, (0, *ends), ends, strict=False))
    return sides[0], (pixels - sides[0] ** 2) / max(1, full_side**2 - sides[0] ** 2)


def _scaled(full_side: int, scale: float) -> int:
    return min(full_side, max(LEAST_SIDE, STRIDE * round(full_side * scale / STRIDE)))


def shrunken(images: Tensor, side: int, *, crop: bool) -> Tensor:
    """Images at this side: whole, or a random part of each."""
    if side == images.shape[-1]:
        return images
    if not crop:
        return F.interpolate(images, size=side, mode="bilinear")
    draws = torch.rand(len(images), 3, 1, device=images.device)
    kept = 1 / (1 + draws[:, :1] * CROP_SHARE * (images.shape[-1] / side - 1))
    centres = (1 - kept) * (2 * draws[:, 1:] - 1)
    matrices = torch.cat([kept * torch.eye(2, device=images.device), centres], dim=2)
    # Half precision would move pixels by a visible amount.
    with torch.autocast(images.device.type, enabled=False):
        grid = F.affine_grid(matrices.float(), [*images.shape[:2], side, side], align_corners=False)
        return F.grid_sample(images.float(), grid, align_corners=False).to(images.dtype)
