"""The default training recipe, chosen from the size of the images and of the set."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.optim import AdamW, Optimizer
from torch.optim.lr_scheduler import LambdaLR

from leaflight.errors import LeaflightError
from leaflight.labels import LabelSpace
from leaflight.models.muon import Muon
from leaflight.models.small import SmallConvNet
from leaflight.sizes import TINY_SIDE

PHOTO_BACKBONE = "convnext_tiny.fb_in22k"
TINY_BACKBONE = "small_cnn"
# The photo backbone's first stage suits any photo as it is, and is the dearest to train.
PHOTO_FROZEN_STAGES = 1
TINY_RATE, TINY_SMOOTHING = 3e-2, 0.1
WARM_UP_SHARE = 0.25
# A run of a few hundred steps needs shorter memories than Adam's usual ones.
BETAS = (0.8, 0.95)
# A new head has everything to learn, and a pretrained body little.
HEAD_RATE_FACTOR = 10


def default_backbone(image_size: int) -> str:
    return TINY_BACKBONE if image_size <= TINY_SIDE else PHOTO_BACKBONE


def default_rate(backbone: nn.Module, pretrained: bool) -> float:
    """The peak learning rate. Networks with batch norm bear a higher one than those with layer norm."""
    if isinstance(backbone, SmallConvNet):
        return TINY_RATE
    if any(isinstance(module, nn.BatchNorm2d) for module in backbone.modules()):
        return 1e-3 if pretrained else 4e-3
    if pretrained and not any(isinstance(module, nn.Conv2d) and module.groups > 1 for module in backbone.modules()):
        return 5e-5  # A plain transformer forgets what it knew at a convolutional network's rate.
    return 4e-4 if pretrained else 1e-3


def default_smoothing(backbone: str | None, labels: LabelSpace) -> float:
    """Smoothing spares the tiny network a sixth of its mistakes, but would drown a rare label's probabilities."""
    return TINY_SMOOTHING if backbone == TINY_BACKBONE and labels.task == "multiclass" else 0.0


def default_epochs(steps_per_epoch: int, pretrained: bool, backbone: str | None) -> int:
    """Enough epochs that a small set gets enough steps too."""
    wanted_steps, fewest, most = (200, 4, 20) if pretrained else (1200, 6, 100)
    if backbone == (PHOTO_BACKBONE if pretrained else TINY_BACKBONE):
        fewest = 3 if pretrained else 4  # These have recipes of their own, which learn faster.
    return min(max(round(wanted_steps / steps_per_epoch), fewest), most)


def optimizer(backbone: nn.Module, head: list[nn.Parameter], lr: float, head_lr: float, weight_decay: float) -> AdamW:
    """AdamW that spares biases and norms from decay, with Muon for the convolutions of the network for tiny images."""
    groups: list[dict[str, Any]] = [
        {"params": chosen, "lr": rate, "weight_decay": weight_decay if decayed else 0.0}
        for parameters, rate in ((list(backbone.parameters()), lr), (head, head_lr))
        for decayed in (True, False)
        if (chosen := [p for p in parameters if p.requires_grad and (p.ndim > 1) == decayed])
    ]
    if isinstance(backbone, SmallConvNet):
        return Muon([{**group, "orthogonal": group["params"][0].ndim == 4} for group in groups])
    return AdamW(groups, betas=BETAS, fused=head[0].device.type in ("cpu", "cuda"))


def one_cycle(optimizer: Optimizer, steps: float) -> LambdaLR:
    """A linear rise to the peak rate, and a linear fall. It suits any number of steps, even one."""
    if math.isinf(steps):
        raise LeaflightError("The default schedule needs an end. Set max_epochs or max_steps, or choose an optimiser.")
    rise = max(1, round(WARM_UP_SHARE * steps))

    def factor(step: int) -> float:
        if step < rise:
            return (step + 1) / rise
        return max(0, (steps - step) / (steps + 1 - rise))

    return LambdaLR(optimizer, factor)


def freeze_wide_depthwise_kernels(backbone: nn.Module) -> None:
    """On a CPU their gradients take a third of a step, for a few thousandths of the weights."""
    for module in backbone.modules():
        if isinstance(module, nn.Conv2d) and module.groups > 1 and module.kernel_size[0] > 3:
            module.requires_grad_(False)


def as_floats(images: Tensor) -> Tensor:
    """Pixels from 0 to 1."""
    return images / 255 if images.dtype == torch.uint8 else images


def views(images: Tensor, mirror: bool, upside_down: bool) -> list[Tensor]:
    """Views for test-time augmentation: the flips that keep the class, or else small shifts."""
    flipped = [images, images.flip(3)] if mirror else [images]
    if upside_down:
        flipped += [view.flip(2) for view in flipped]
    if len(flipped) > 1:
        return flipped
    height, width = images.shape[2:]
    step = max(1, height // 28)
    padded = F.pad(as_floats(images), [step] * 4, mode="replicate")
    corners = [(step, step), (0, step), (2 * step, step), (step, 0), (step, 2 * step)]
    return [padded[:, :, top : top + height, left : left + width] for top, left in corners]
